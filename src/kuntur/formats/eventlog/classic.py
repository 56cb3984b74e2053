"""Print an event in the classic style, byte for byte as HTCondor does.

An event is a header line, further lines, and `...`. Users' text is folded onto one line and never
starts one, so it can neither end an event nor pass for another.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from kuntur.classad import unparse
from kuntur.formats.eventlog.fields import (
    DAG_NODE,
    LONGEST_INFO,
    NO_CPU_TIMES,
    UNKNOWN,
    clip,
    cpu_times,
    is_attribute_name,
    local_time,
    one_line,
    read_property,
    subproc,
    utc_time,
)
from kuntur.formats.eventlog.resource_table import format_resources
from kuntur.model import events
from kuntur.model.events import Completion, JobEvent, TransferStage, Usage

_SAME_IN_BOTH_SYNTAXES = re.compile(r'0|[1-9][0-9]{0,17}|"[ !#-\[\]-~]*"')

_TRANSFER_STAGES = {
    TransferStage.INPUT_QUEUED: "Entered queue to transfer input files\n",
    TransferStage.INPUT_STARTED: "Started transferring input files\n",
    TransferStage.INPUT_FINISHED: "Finished transferring input files\n",
    TransferStage.OUTPUT_QUEUED: "Entered queue to transfer output files\n",
    TransferStage.OUTPUT_STARTED: "Started transferring output files\n",
    TransferStage.OUTPUT_FINISHED: "Finished transferring output files\n",
}

_COMPLETIONS = {
    Completion.ERROR: "Error -1",
    Completion.INCOMPLETE: "Incomplete",
    Completion.COMPLETE: "Complete",
    Completion.PAUSED: "Paused",
}


def format_classic(event: JobEvent) -> str:
    cluster, proc = event.job
    # Formatting with % takes half the time of an f-string here.
    header = "%03d (%03d.%03d.%03d)" % (event.number, cluster, proc, subproc(event))  # noqa: UP031
    return f"{header} {local_time(int(event.time))} {_BODIES[type(event)](event)}...\n"


_Kind = TypeVar("_Kind", bound=events.Event)
_BODIES: dict[type[events.Event], Callable[[Any], str]] = {}


def _body_of(kind: type[_Kind]) -> Callable[[Callable[[_Kind], str]], Callable[[_Kind], str]]:
    """Register what follows the time in an event of this kind."""
    return lambda body: _BODIES.setdefault(kind, body)


@_body_of(events.Submitted)
def _submitted(event: events.Submitted) -> str:
    # HTCondor's reader takes an address that starts with `...` for the event's end.
    text = f"Job submitted from host: {one_line(event.host).lstrip('.')}\n"
    text += _note(event.notes) + _note(event.user_notes)
    if event.warnings:
        preface = "WARNING: Committed job submission into the queue with the following warning(s)"
        text += _note(f"{preface}: {event.warnings}")
    return text


@_body_of(events.Executing)
def _executing(event: events.Executing) -> str:
    return f"Job executing on host: {_placement(event)}"


@_body_of(events.Evicted)
def _evicted(event: events.Evicted) -> str:
    codes = f" Code {event.code} Subcode {event.subcode}" if event.code else ""
    if event.requeued:
        outcome = "(0) Job terminated and was requeued"
        details = _exit_status(event) + _core_file(event) + _line(event.reason)
    else:
        outcome = "(1) Job was checkpointed." if event.checkpointed else "(0) CPU times"
        details = _line(event.reason, "\tReason: ")
    return (
        f"Job was evicted.{codes}\n\t{outcome}\n"
        f"{_cpu_usage(event.usage, 'Run')}{_bytes_moved(event.usage, 'Run', 'Job')}"
        f"{details}{format_resources(event.resources)}"
    )


@_body_of(events.Terminated)
def _terminated(event: events.Terminated) -> str:
    text = f"Job terminated.\n{_ending(event, 'Job')}"
    if event.exited_at is None:
        return text
    when = utc_time(int(event.exited_at))
    how = f"exit-code {event.exit_code}" if event.signal is None else f"signal {event.signal}"
    return f"{text}\n\tJob terminated of its own accord at {when} with {how}.\n"


@_body_of(events.ImageSize)
def _image_size(event: events.ImageSize) -> str:
    text = f"Image size of job updated: {event.image_size_kb}\n"
    if event.memory_usage_mb is not None:
        text += f"\t{event.memory_usage_mb}  -  MemoryUsage of job (MB)\n"
    text += f"\t{event.resident_set_size_kb or 0}  -  ResidentSetSize of job (KB)\n"
    if event.proportional_set_size_kb is not None:
        text += f"\t{event.proportional_set_size_kb}  -  ProportionalSetSize of job (KB)\n"
    return text


@_body_of(events.ShadowException)
def _shadow_exception(event: events.ShadowException) -> str:
    return f"Shadow exception!\n\t{one_line(event.message)}\n{_bytes_moved(event, 'Run', 'Job')}"


@_body_of(events.Generic)
def _generic(event: events.Generic) -> str:
    # HTCondor's reader skips blanks after the time, and takes a `...` there for the event's end.
    info = clip(one_line(event.info).lstrip(" \t"), LONGEST_INFO) or "-"
    return "... \n" if info == "..." else f"{info}\n"


@_body_of(events.Aborted)
def _aborted(event: events.Aborted) -> str:
    text = f"Job was aborted.\n{_line(event.reason)}"
    if (tag := event.tag) is None or not event.reason:
        return text
    ending = f"{tag.who} at {utc_time(int(tag.when))} (using method {tag.how_code}: {tag.how})."
    return f"{text}\n{_line(f'Job terminated by {ending}')}"


@_body_of(events.Suspended)
def _suspended(event: events.Suspended) -> str:
    return f"Job was suspended.\n\tNumber of processes actually suspended: {event.processes}\n"


@_body_of(events.Unsuspended)
def _unsuspended(event: events.Unsuspended) -> str:
    return "Job was unsuspended.\n"


@_body_of(events.Held)
def _held(event: events.Held) -> str:
    reason = _line(event.reason or "Reason unspecified")
    return f"Job was held.\n{reason}\tCode {event.code} Subcode {event.subcode}\n"


@_body_of(events.Released)
def _released(event: events.Released) -> str:
    return f"Job was released.\n{_line(event.reason)}"


@_body_of(events.NodeExecuting)
def _node_executing(event: events.NodeExecuting) -> str:
    return f"Node {event.node} executing on host: {_placement(event)}"


@_body_of(events.NodeTerminated)
def _node_terminated(event: events.NodeTerminated) -> str:
    return f"Node {event.node} terminated.\n{_ending(event, 'Node')}"


@_body_of(events.PostScriptTerminated)
def _post_script_terminated(event: events.PostScriptTerminated) -> str:
    node = _note(event.dag_node, f"    {DAG_NODE}")
    return f"POST Script terminated.\n{_exit_status(event)}{node}"


@_body_of(events.RemoteError)
def _remote_error(event: events.RemoteError) -> str:
    # HTCondor now writes "Message", but knows an error to be harmless only by the older word.
    severity = "Error" if event.critical else "Warning"
    text = f"{severity} from {one_line(event.daemon)} on {one_line(event.host)}:\n"
    for line in map(one_line, event.message.splitlines()):
        # The space keeps a line of the message from being read as the codes.
        text += f"\t {line}\n" if re.match(r"Code\s*[-+]?\d", line) else f"\t{line}\n"
    return f"{text}\tCode {event.code} Subcode {event.subcode}\n" if event.code else text


@_body_of(events.Disconnected)
def _disconnected(event: events.Disconnected) -> str:
    return (
        f"Job disconnected, attempting to reconnect\n{_note(event.reason or UNKNOWN)}"
        f"    Trying to reconnect to {_required(event.slot)} {_required(event.host)}\n"
    )


@_body_of(events.Reconnected)
def _reconnected(event: events.Reconnected) -> str:
    return (
        f"Job reconnected to {_required(event.slot)}\n"
        f"    startd address: {_required(event.host)}\n"
        f"    starter address: {_required(event.starter_host or event.host)}\n"
    )


@_body_of(events.ReconnectFailed)
def _reconnect_failed(event: events.ReconnectFailed) -> str:
    return (
        f"Job reconnection failed\n{_note(event.reason or UNKNOWN)}"
        f"    Can not reconnect to {_required(event.slot)}, rescheduling job\n"
    )


@_body_of(events.JobAdInformation)
def _job_ad_information(event: events.JobAdInformation) -> str:
    # HTCondor cannot read this event unless it has an attribute.
    attributes = _assignments(event.attributes, "") or f"EventTypeNumber = {event.number}\n"
    return f"Job ad information event triggered.\n{attributes}"


@_body_of(events.ClusterSubmitted)
def _cluster_submitted(event: events.ClusterSubmitted) -> str:
    notes = _note(event.notes) + _note(event.user_notes)
    return f"Cluster submitted from host: {one_line(event.host)}\n{notes}"


@_body_of(events.ClusterRemoved)
def _cluster_removed(event: events.ClusterRemoved) -> str:
    return (
        f"Cluster removed\n\tMaterialized {event.jobs} jobs from {event.items} items."
        f"\t{_COMPLETIONS[event.completion]}\n" + _note(event.notes, "\t")
    )


@_body_of(events.ClusterPaused)
def _cluster_paused(event: events.ClusterPaused) -> str:
    text = "Job Materialization Paused\n" + (_note(event.reason, "\t") or "\t\n")
    if event.pause_code:
        text += f"\tPauseCode {event.pause_code}\n"
    if event.hold_code:
        text += f"\tHoldCode {event.hold_code}\n"
    return text


@_body_of(events.ClusterResumed)
def _cluster_resumed(event: events.ClusterResumed) -> str:
    return "Job Materialization Resumed\n" + _note(event.reason, "\t")


@_body_of(events.FileTransfer)
def _file_transfer(event: events.FileTransfer) -> str:
    text = _TRANSFER_STAGES[event.stage]
    if event.queue_seconds is not None:
        text += f"\tSeconds spent in queue: {event.queue_seconds}\n"
    return text + _line(event.host, "\tTransferring to host: ")


def _line(text: str, prefix: str = "\t") -> str:
    """A line that is left out if it would say nothing."""
    return f"{prefix}{one_line(text)}\n" if text else ""


def _note(text: str, prefix: str = "    ") -> str:
    return f"{prefix}{clip(one_line(text))}\n" if text else ""


def _required(text: str) -> str:
    return one_line(text).strip(" \t,") or UNKNOWN


def _assignments(attributes: Mapping[str, str], indent: str) -> str:
    lines = ""
    for name in sorted(attributes, key=str.lower):
        text = attributes[name]
        if not _SAME_IN_BOTH_SYNTAXES.fullmatch(text):
            text = one_line(unparse(read_property(text), old=True))
        if is_attribute_name(name):
            lines += f"{indent}{name} = {text}\n"
    return lines


def _placement(event: events.Executing | events.NodeExecuting) -> str:
    slot = _line(event.slot, "\tSlotName: ")
    return f"{one_line(event.host)}\n{slot}" + _assignments(event.properties, "\t")


def _exit_status(
    event: events.Evicted | events.Terminated | events.NodeTerminated | events.PostScriptTerminated,
) -> str:
    if event.signal is None:
        return f"\t(1) Normal termination (return value {event.exit_code})\n"
    return f"\t(0) Abnormal termination (signal {event.signal})\n"


def _core_file(event: events.Evicted | events.Terminated | events.NodeTerminated) -> str:
    if event.signal is None:
        return ""
    return _line(one_line(event.core_file).strip(), "\t(1) Corefile in: ") or "\t(0) No core file\n"


def _ending(event: events.Terminated | events.NodeTerminated, subject: str) -> str:
    run, total = event.usage, event.total_usage
    return (
        f"{_exit_status(event)}{_core_file(event)}"
        f"{_cpu_usage(run, 'Run')}{_cpu_usage(total, 'Total')}"
        f"{_bytes_moved(run, 'Run', subject)}{_bytes_moved(total, 'Total', subject)}"
        f"{format_resources(event.resources)}"
    )


def _cpu_usage(usage: Usage, span: str) -> str:
    return (
        f"\t\t{cpu_times(usage)}  -  {span} Remote Usage\n"
        f"\t\t{NO_CPU_TIMES}  -  {span} Local Usage\n"
    )


def _bytes_moved(usage: Usage | events.ShadowException, span: str, subject: str) -> str:
    return (
        f"\t{usage.bytes_sent}  -  {span} Bytes Sent By {subject}\n"
        f"\t{usage.bytes_received}  -  {span} Bytes Received By {subject}\n"
    )
