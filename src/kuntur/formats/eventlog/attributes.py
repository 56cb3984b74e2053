"""An event as the attributes that HTCondor's `JobEventLog` gives, and XML and JSON logs hold."""

from collections.abc import Mapping, Sequence
from typing import assert_never

from kuntur.classad import ClassAd, Expr, Value, unparse
from kuntur.formats.eventlog.fields import (
    DAG_NODE,
    LONGEST_INFO,
    NO_CPU_TIMES,
    UNKNOWN,
    clip,
    cpu_times,
    is_attribute_name,
    legible,
    local_time,
    read_property,
    subproc,
)
from kuntur.model import events
from kuntur.model.events import JobEvent, Resource, Usage

Attributes = dict[str, "Value | Expr"]
# None and the empty string stand for an attribute that is left out.
_Fields = dict[str, "Value | Expr | None"]

# For each event number, its MyType and its name in HTCondor's source.
_NAMES = {
    0: ("SubmitEvent", "ULOG_SUBMIT"),
    1: ("ExecuteEvent", "ULOG_EXECUTE"),
    4: ("JobEvictedEvent", "ULOG_JOB_EVICTED"),
    5: ("JobTerminatedEvent", "ULOG_JOB_TERMINATED"),
    6: ("JobImageSizeEvent", "ULOG_IMAGE_SIZE"),
    7: ("ShadowExceptionEvent", "ULOG_SHADOW_EXCEPTION"),
    8: ("GenericEvent", "ULOG_GENERIC"),
    9: ("JobAbortedEvent", "ULOG_JOB_ABORTED"),
    10: ("JobSuspendedEvent", "ULOG_JOB_SUSPENDED"),
    11: ("JobUnsuspendedEvent", "ULOG_JOB_UNSUSPENDED"),
    12: ("JobHeldEvent", "ULOG_JOB_HELD"),
    13: ("JobReleaseEvent", "ULOG_JOB_RELEASED"),
    14: ("NodeExecuteEvent", "ULOG_NODE_EXECUTE"),
    15: ("NodeTerminatedEvent", "ULOG_NODE_TERMINATED"),
    16: ("PostScriptTerminatedEvent", "ULOG_POST_SCRIPT_TERMINATED"),
    21: ("RemoteErrorEvent", "ULOG_REMOTE_ERROR"),
    22: ("JobDisconnectedEvent", "ULOG_JOB_DISCONNECTED"),
    23: ("JobReconnectedEvent", "ULOG_JOB_RECONNECTED"),
    24: ("JobReconnectFailedEvent", "ULOG_JOB_RECONNECT_FAILED"),
    28: ("JobAdInformationEvent", "ULOG_JOB_AD_INFORMATION"),
    35: ("ClusterSubmitEvent", "ULOG_CLUSTER_SUBMIT"),
    36: ("ClusterRemoveEvent", "ULOG_CLUSTER_REMOVE"),
    37: ("FactoryPausedEvent", "ULOG_FACTORY_PAUSED"),
    38: ("FactoryResumedEvent", "ULOG_FACTORY_RESUMED"),
    40: ("FileTransferEvent", "ULOG_FILE_TRANSFER"),
}
_HEADER = {"mytype", "eventtypenumber", "eventtime", "cluster", "proc", "subproc"}


def name_of(event: JobEvent) -> str:
    return _NAMES[event.number][1]


def event_attributes(event: JobEvent) -> Attributes:
    second = int(event.time)
    milliseconds = min(999, round((event.time - second) * 1000))
    fraction = f".{milliseconds:03}" if milliseconds else ""
    attributes: Attributes = {
        "MyType": _NAMES[event.number][0],
        "EventTypeNumber": event.number,
        "EventTime": local_time(second).replace(" ", "T") + fraction,
        "Cluster": event.job.cluster,
        "Subproc": subproc(event),
    }
    if event.job.proc >= 0:
        attributes["Proc"] = event.job.proc
    if isinstance(event, events.JobAdInformation):
        # A job's own attribute called Cluster must not make this another job's event.
        properties = _properties(event.attributes)
        return attributes | {k: v for k, v in properties.items() if k.lower() not in _HEADER}
    for name, value in _fields(event).items():
        if value is not None and value != "":
            attributes[name] = legible(value) if isinstance(value, str) else value
    return attributes


def job_ad_information(event: JobEvent, values: Mapping[str, Value]) -> events.JobAdInformation:
    """The event that follows `event` for a job with `job_ad_information_attrs`.

    It repeats the attributes of `event`, and adds those of `values` that are numbers, booleans or
    strings.
    """
    ad = ClassAd(event_attributes(event))
    for name, value in values.items():
        if isinstance(value, int | float | str):
            ad[name] = value
    ad["EventTypeNumber"] = events.JobAdInformation.number
    ad["TriggerEventTypeNumber"] = event.number
    ad["TriggerEventTypeName"] = _NAMES[event.number][1]
    return events.JobAdInformation(event.job, event.time, {name: unparse(ad[name]) for name in ad})


def _fields(event: JobEvent) -> _Fields:
    match event:
        case events.Submitted():
            return _submission(event) | {"Warnings": clip(event.warnings)}
        case events.ClusterSubmitted():
            return _submission(event)
        case events.Executing():
            return _placement(event)
        case events.NodeExecuting():
            return _placement(event) | {"Node": event.node}
        case events.Evicted():
            return _eviction(event)
        case events.Terminated():
            return _ending(event) | {"ToE": _ticket_of_execution(event)}
        case events.NodeTerminated():
            return _ending(event) | {
                "Node": event.node,
                "ReturnValue": event.exit_code if event.signal is None else -1,
                "TerminatedBySignal": -1 if event.signal is None else event.signal,
            }
        case events.PostScriptTerminated():
            return _exit_status(event.exit_code, event.signal) | {
                "DAGNodeName": clip(event.dag_node)
            }
        case events.ImageSize():
            return {
                "Size": event.image_size_kb,
                "MemoryUsage": event.memory_usage_mb,
                "ResidentSetSize": event.resident_set_size_kb or 0,
                "ProportionalSetSize": event.proportional_set_size_kb,
            }
        case events.ShadowException():
            return _bytes_moved(event) | {"Message": event.message or UNKNOWN}
        case events.Generic():
            return {"Info": clip(event.info, LONGEST_INFO)}
        case events.Aborted() | events.Released() | events.ClusterResumed():
            return {"Reason": event.reason}
        case events.Suspended():
            return {"NumberOfPIDs": event.processes}
        case events.Unsuspended() | events.JobAdInformation():
            return {}
        case events.Held():
            return _hold_codes(event) | {"HoldReason": event.reason}
        case events.RemoteError():
            return (_hold_codes(event) if event.code else {}) | {
                "Daemon": event.daemon,
                "ExecuteHost": event.host,
                "ErrorMsg": event.message,
                "CriticalError": None if event.critical else 0,
            }
        case events.Disconnected():
            return {
                "EventDescription": "Job disconnected, attempting to reconnect",
                "StartdName": event.slot or UNKNOWN,
                "StartdAddr": event.host or UNKNOWN,
                "DisconnectReason": clip(event.reason) or UNKNOWN,
            }
        case events.Reconnected():
            return {
                "EventDescription": "Job reconnected",
                "StartdName": event.slot or UNKNOWN,
                "StartdAddr": event.host or UNKNOWN,
                "StarterAddr": event.starter_host or event.host or UNKNOWN,
            }
        case events.ReconnectFailed():
            return {
                "EventDescription": "Job reconnect impossible: rescheduling job",
                "StartdName": event.slot or UNKNOWN,
                "Reason": clip(event.reason) or UNKNOWN,
            }
        case events.ClusterRemoved():
            return {
                "NextProcId": event.jobs,
                "NextRow": event.items,
                "Completion": int(event.completion),
                "Notes": event.notes,
            }
        case events.ClusterPaused():
            return {
                "Reason": event.reason,
                "PauseCode": event.pause_code,
                "HoldCode": event.hold_code,
            }
        case events.FileTransfer():
            return {
                "Type": int(event.stage),
                "QueueingDelay": event.queue_seconds,
                "Host": event.host,
            }
        case _:
            assert_never(event)


def _submission(event: events.Submitted | events.ClusterSubmitted) -> _Fields:
    fields: _Fields = {
        "SubmitHost": event.host,
        "LogNotes": clip(event.notes),
        "UserNotes": clip(event.user_notes),
    }
    if event.notes.startswith(DAG_NODE):
        node = clip(event.notes).removeprefix(DAG_NODE)
        fields["StructuredNotes"] = ClassAd({"DAGNodeName": node})
    return fields


def _properties(texts: Mapping[str, str]) -> Attributes:
    return {name: read_property(text) for name, text in texts.items() if is_attribute_name(name)}


def _placement(event: events.Executing | events.NodeExecuting) -> _Fields:
    properties = _properties(event.properties)
    return {
        "ExecuteHost": event.host,
        "SlotName": event.slot,
        "ExecuteProps": ClassAd(properties) if properties else None,
    }


def _eviction(event: events.Evicted) -> _Fields:
    fields: _Fields = {
        **_bytes_moved(event.usage),
        "Checkpointed": event.checkpointed and not event.requeued,
        "TerminatedAndRequeued": event.requeued,
        "TerminatedNormally": False,
        "RunRemoteUsage": cpu_times(event.usage),
        "RunLocalUsage": NO_CPU_TIMES,
        "Reason": event.reason,
    }
    if event.code:
        fields |= {"ReasonCode": event.code, "ReasonSubCode": event.subcode or None}
    if event.requeued:
        fields |= _exit_status(event.exit_code, event.signal, event.core_file)
    return fields


def _ending(event: events.Terminated | events.NodeTerminated) -> _Fields:
    return {
        **_resources(event.resources),
        **_exit_status(event.exit_code, event.signal, event.core_file),
        **_bytes_moved(event.usage),
        **_bytes_moved(event.total_usage, "Total"),
        "RunRemoteUsage": cpu_times(event.usage),
        "RunLocalUsage": NO_CPU_TIMES,
        "TotalRemoteUsage": cpu_times(event.total_usage),
        "TotalLocalUsage": NO_CPU_TIMES,
    }


def _ticket_of_execution(event: events.Terminated) -> ClassAd | None:
    if event.exited_at is None:
        return None
    ticket = ClassAd({"Who": "itself", "How": "OF_ITS_OWN_ACCORD", "HowCode": 0})
    ticket["When"] = int(event.exited_at)
    ticket["ExitBySignal"] = event.signal is not None
    if event.signal is None:
        ticket["ExitCode"] = event.exit_code
    else:
        ticket["ExitSignal"] = event.signal
    return ticket


def _exit_status(exit_code: int, signal: int | None, core_file: str = "") -> _Fields:
    if signal is None:
        return {"TerminatedNormally": True, "ReturnValue": exit_code}
    return {"TerminatedNormally": False, "TerminatedBySignal": signal, "CoreFile": core_file}


def _bytes_moved(usage: Usage | events.ShadowException, span: str = "") -> _Fields:
    return {
        f"{span}SentBytes": float(usage.bytes_sent),
        f"{span}ReceivedBytes": float(usage.bytes_received),
    }


def _hold_codes(event: events.Held | events.RemoteError) -> _Fields:
    return {"HoldReasonCode": event.code, "HoldReasonSubCode": event.subcode}


def _resources(resources: Sequence[Resource]) -> _Fields:
    fields: _Fields = {}
    for row in resources:
        if is_attribute_name(row.name):
            fields[f"{row.name}Usage"] = _whole(row.usage)
            fields[f"Request{row.name}"] = _whole(row.request)
            fields[row.name] = _whole(row.allocated)
            fields[f"Assigned{row.name}"] = row.assigned
    return fields


def _whole(number: float | None) -> float | None:
    """Storing an event turns a count into a float. This turns it back."""
    return number if number is None or number % 1 else int(number)
