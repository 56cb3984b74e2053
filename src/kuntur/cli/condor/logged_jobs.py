"""Jobs as far as an event log tells of them: `-userlog`."""

import contextlib
import os
import re
from datetime import datetime

from kuntur.classad import ClassAd
from kuntur.cli.condor.job_columns import ON_A_MACHINE
from kuntur.formats.eventlog import LogEntry, LogReader
from kuntur.formats.own_account import own_name
from kuntur.model import events
from kuntur.model.ids import JobId
from kuntur.model.jobs import Status

_LEADS_TO = {
    events.Submitted.number: Status.IDLE,
    events.Executing.number: Status.RUNNING,
    events.NodeExecuting.number: Status.RUNNING,
    events.Evicted.number: Status.IDLE,
    events.Terminated.number: Status.COMPLETED,
    events.ShadowException.number: Status.IDLE,
    events.Aborted.number: Status.REMOVED,
    events.Suspended.number: Status.SUSPENDED,
    events.Unsuspended.number: Status.RUNNING,
    events.Held.number: Status.HELD,
    events.Released.number: Status.IDLE,
    events.ReconnectFailed.number: Status.IDLE,
}
_HOLD = ("HoldReason", "HoldReasonCode", "HoldReasonSubCode")
_COPIED = {
    **{name: name for name in (*_HOLD, "SubmitHost", "MemoryUsage", "ResidentSetSize")},
    "ReturnValue": "ExitCode",
    "TerminatedBySignal": "ExitSignal",
}
_SIZES = {
    "ImageSize": re.compile(r"Image size of job updated: (\d{1,18})"),
    "MemoryUsage": re.compile(r"(\d{1,18})  -  MemoryUsage"),
    "ResidentSetSize": re.compile(r"(\d{1,18})  -  ResidentSetSize"),
}
_CPU_TIMES = re.compile(r"(?:Usr|Sys) (\d{1,9}) (\d\d):(\d\d):(\d\d)")
_BLOCK = 2**20


def jobs_in(log: str) -> list[ClassAd]:
    """In order of id. A log does not say whose they are, so they are taken to be the reader's."""
    shared = ClassAd({"MyType": "Job", "TargetType": "Machine", "Cmd": "???", "UserLog": log})
    shared.update(Owner=own_name(), JobPrio=0, ImageSize=0, CompletionDate=0, NumJobStarts=0)
    shared.update(RemoteWallClockTime=0.0, RemoteUserCpu=0.0, RemoteSysCpu=0.0, TotalSuspensions=0)
    jobs: dict[JobId, ClassAd] = {}
    reader = LogReader()
    with open(log, "rb") as file:
        written = os.fstat(file.fileno()).st_mtime
        while block := file.read(_BLOCK):
            for entry in reader.feed(block):
                if entry.job.proc < 0:
                    continue
                when = _moment(entry, written)
                if entry.job not in jobs:
                    ad = jobs[entry.job] = ClassAd(base=shared)
                    ad.update(ClusterId=entry.job.cluster, ProcId=entry.job.proc, QDate=when)
                    ad.update(JobStatus=Status.IDLE.value, EnteredCurrentStatus=when)
                _note_facts(jobs[entry.job], entry)
                if entry.number in _LEADS_TO:
                    _note_status(jobs[entry.job], entry, when)
    return [jobs[job] for job in sorted(jobs)]


def _moment(entry: LogEntry, written: float) -> int:
    stamp = str(entry.attributes.get("EventTime", ""))
    if stamp[2:3] == "/":  # the old style, which has no year
        stamp = f"{datetime.fromtimestamp(written).year}-{stamp.replace('/', '-')}"
    with contextlib.suppress(ValueError, OverflowError):
        return int(datetime.fromisoformat(stamp).timestamp())
    return 0


def _note_facts(ad: ClassAd, entry: LogEntry) -> None:
    told = entry.attributes
    if entry.number in (events.NodeTerminated.number, events.PostScriptTerminated.number):
        return  # whose exit is not the job's
    ad.update({new: told[old] for old, new in _COPIED.items() if type(told.get(old)) in (int, str)})
    if entry.number == events.ImageSize.number:
        ad.update({n: int(found[1]) for n, p in _SIZES.items() if (found := p.search(entry.text))})
        if isinstance(size := told.get("Size"), int):
            ad["ImageSize"] = size
    elif entry.number == events.Terminated.number:
        ad["ExitBySignal"] = not told.get("TerminatedNormally")
        times = _CPU_TIMES.findall(str(told.get("RunRemoteUsage", entry.text)))
        for name, parts in zip(("RemoteUserCpu", "RemoteSysCpu"), times, strict=False):
            days, hours, minutes, seconds = map(float, parts)
            ad[name] = ((days * 24 + hours) * 60 + minutes) * 60 + seconds


def _note_status(ad: ClassAd, entry: LogEntry, when: int) -> None:
    before, after = ad.integer("JobStatus", 0), _LEADS_TO[entry.number]
    if after == before:
        return
    ad.update(LastJobStatus=before, JobStatus=after.value, EnteredCurrentStatus=when)
    if after is Status.RUNNING and before not in ON_A_MACHINE:
        ad.update(JobCurrentStartDate=when, NumJobStarts=ad.integer("NumJobStarts", 0) + 1)
        ad["RemoteHost"] = str(entry.attributes.get("ExecuteHost", ""))
    elif before in ON_A_MACHINE and after not in ON_A_MACHINE:
        wall = float(when - ad.integer("JobCurrentStartDate", when))
        ad["LastRemoteWallClockTime"] = wall
        ad["RemoteWallClockTime"] = ad.integer("RemoteWallClockTime", 0) + wall
        ad["LastRemoteHost"] = ad.pop("RemoteHost", "")
    if before == Status.HELD:
        ad.update({f"Last{name}": ad.pop(name) for name in _HOLD if name in ad})
    reason = entry.attributes.get("Reason")
    if after is Status.SUSPENDED:
        ad["TotalSuspensions"] = ad.integer("TotalSuspensions", 0) + 1
    elif after is Status.COMPLETED:
        ad["CompletionDate"] = when
    elif after is Status.REMOVED and isinstance(reason, str):
        ad["RemoveReason"] = reason
    elif entry.number == events.Released.number and isinstance(reason, str):
        ad["ReleaseReason"] = reason
