"""What the commands share about jobs. Each tuple of names lists what a function reads."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kuntur.classad import ClassAd
from kuntur.cli.output import Style
from kuntur.cli.tables import Column
from kuntur.client.pool import Pool
from kuntur.client.requests import caller_in
from kuntur.formats.job_facts import command_line as command_line
from kuntur.formats.job_facts import job_id as job_id
from kuntur.formats.job_facts import run_time as run_time
from kuntur.formats.job_facts import state as state
from kuntur.model import signals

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


def fatal_signal(ad: ClassAd) -> str | None:
    """Such as `signal 9 (SIGKILL)`, if one killed the job."""
    if not ad.boolean("ExitBySignal", False):
        return None
    return signals.described(ad.integer("ExitSignal", 0))


def anywhere(
    pool: Pool,
    ids: Sequence[str] | None,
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
