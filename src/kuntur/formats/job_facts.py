"""What a job's ad says, in people's terms."""

import posixpath
import re
import shlex

from kuntur.classad import ClassAd
from kuntur.errors import KunturError
from kuntur.formats.arguments import job_arguments
from kuntur.model.ids import JobId
from kuntur.model.jobs import NODE_PLACEHOLDER, Status


def job_id(ad: ClassAd) -> JobId:
    return JobId(ad.integer("ClusterId", 0), ad.integer("ProcId", 0))


def state(ad: ClassAd) -> str:
    """The name of the field of `Progress` that counts this job."""
    match ad.integer("JobStatus", None):
        case Status.IDLE:
            return "starting" if "RemoteHost" in ad else "idle"
        case Status.HELD:
            return "held"
        case Status.SUSPENDED:
            return "suspended"
        case Status.REMOVED:
            return "removed"
        case Status.COMPLETED:
            good = ad.integer("ExitCode", 0) == ad.integer("JobSuccessExitCode", 0)
            return "succeeded" if good and not ad.boolean("ExitBySignal", False) else "failed"
        case _:
            return "running"


def command_line(ad: ClassAd) -> str:
    """To be read, so only what would pass for several words, or none, is quoted."""
    try:
        arguments = [
            word if re.fullmatch(r"[^\s']+", word) else shlex.quote(word)
            for word in job_arguments(ad)
        ]
    except KunturError:  # an edit may have left anything there
        arguments = [ad.string("Arguments", "")]
    line = " ".join([posixpath.basename(ad.string("Cmd", "")), *arguments])
    return line.replace(NODE_PLACEHOLDER, "$(Node)")


def run_time(ad: ClassAd, now: float) -> float:
    """Seconds, over all its attempts. As in HTCondor, time spent suspended counts."""
    earlier = ad.real("RemoteWallClockTime", 0.0)
    if ad.integer("JobStatus", None) not in (Status.RUNNING, Status.SUSPENDED):
        return earlier
    return earlier + now - ad.real("JobCurrentStartDate", now)
