"""What a job's ad says, in people's terms. Each tuple of names lists what a function reads."""

import os
import re
import shlex
import signal
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kuntur.classad import ClassAd
from kuntur.cli.output import Style
from kuntur.cli.tables import Column
from kuntur.client.pool import Pool, caller_in
from kuntur.errors import KunturError
from kuntur.formats.arguments import job_arguments
from kuntur.model.ids import JobId
from kuntur.model.jobs import NODE_PLACEHOLDER, Status

ID = ("ClusterId", "ProcId")
STATE = (*ID, "JobStatus", "RemoteHost", "ExitBySignal", "ExitCode", "JobSuccessExitCode")
ENDING = (*STATE, "ExitSignal")
COMMAND = ("Cmd", "Args", "Arguments")
RUN_TIME = ("JobStatus", "RemoteWallClockTime", "JobCurrentStartDate")

STYLES: dict[str, Style] = {
    "running": "green",
    "succeeded": "green",
    "suspended": "yellow",
    "held": "yellow",
    "failed": "red",
    "removed": "dim",
}


class Audience(NamedTuple):
    """Whose jobs a listing shows: one's own, unless one names jobs, asks for all or administers."""

    mine: bool = False
    viewer: str | None = None  # where the owners are to be shown

    @classmethod
    def of(cls, pool: Pool, ids: Sequence[str], all_users: bool) -> "Audience":
        if (caller := caller_in(pool)) is None:
            return cls()
        if ids or all_users or caller.lists_all:
            return cls(viewer=caller.user)
        return cls(mine=True)

    def columns(self, columns: Sequence[Column]) -> list[Column]:
        """With the owner's as the second, if it is to be shown."""
        return [columns[0], *([Column("OWNER")] if self.viewer else []), *columns[1:]]

    def owner(self, ad: ClassAd) -> list[str]:
        """The cell of that column. It reads `User`."""
        if self.viewer is None:
            return []
        return [ad.string("User", "").removesuffix(f"@{self.viewer.rpartition('@')[2]}")]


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


def fatal_signal(ad: ClassAd) -> str | None:
    """Such as `signal 9 (SIGKILL)`, if one killed the job."""
    if not ad.boolean("ExitBySignal", False):
        return None
    number = ad.integer("ExitSignal", 0)
    try:
        return f"signal {number} ({signal.Signals(number).name})"
    except ValueError:
        return f"signal {number}"


def command_line(ad: ClassAd) -> str:
    """To be read, so only what would pass for several words, or none, is quoted."""
    try:
        arguments = [
            word if re.fullmatch(r"[^\s']+", word) else shlex.quote(word)
            for word in job_arguments(ad)
        ]
    except KunturError:  # an edit may have left anything there
        arguments = [ad.string("Arguments", "")]
    line = " ".join([os.path.basename(ad.string("Cmd", "")), *arguments])
    return line.replace(NODE_PLACEHOLDER, "$(Node)")


def run_time(ad: ClassAd, now: float) -> float:
    """Seconds, over all its attempts. As in HTCondor, time spent suspended counts."""
    earlier = ad.real("RemoteWallClockTime", 0.0)
    if ad.integer("JobStatus", None) not in (Status.RUNNING, Status.SUSPENDED):
        return earlier
    return earlier + now - ad.real("JobCurrentStartDate", now)


def anywhere(
    pool: Pool,
    ids: Sequence[str],
    attributes: Sequence[str],
    *,
    constraint: str | None = None,
    limit: int | None = None,
) -> Iterator[ClassAd]:
    """Each of the jobs once, whether it is in the queue or the history, or just moving there."""
    seen = set()
    for search in (pool.query, pool.history):
        for ad in search(ids, constraint=constraint, attributes=[*ID, *attributes], limit=limit):
            if (job := job_id(ad)) not in seen:
                seen.add(job)
                yield ad


def why_absent(pool: Pool, target: str) -> str:
    """For an id that names nothing in the queue."""
    name = f"{'job' if '.' in target else 'cluster'} {target}"
    if next(pool.history(target, attributes=ID, limit=1), None) is None:
        return f"there is no {name}: see `kuntur q`"
    return f"{name} has left the queue: see `kuntur history {target}`"


def absent(pool: Pool, ids: Sequence[str]) -> list[str]:
    """Those of the ids that name nothing in the queue."""
    return [target for target in ids if not list(pool.query(target, attributes=ID, limit=1))]
