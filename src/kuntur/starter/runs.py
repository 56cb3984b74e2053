"""What the starter knows of each attempt, and how it learns that again from the journal."""

import logging
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from kuntur.host.daemon import boot_clock
from kuntur.host.logs import job_of
from kuntur.protocol.starter import Ended, Launch, Limits, Stop
from kuntur.starter import causes, processes
from kuntur.starter.containers.handle import Keeper
from kuntur.starter.family import Family
from kuntur.starter.journal import Launched, Record, Released, Spawned
from kuntur.starter.meter import Meter


@dataclass(slots=True, eq=False)
class Run:
    record: Launched
    launch: Launch | None  # None if it was read back from the journal
    spawned: Spawned | None = None  # the latest spawn
    started_at: float | None = None  # of the first
    family: Family | None = None  # while the program lives
    keeper: Keeper | None = None  # while its container is prepared, and while that lives
    meter: Meter = field(default_factory=Meter)
    stamp: int | None = None  # of its sandbox, if that may become a spare
    paused: bool = False
    pause_note: str = ""
    met_full_disk: bool = False
    stop: Stop | None = None
    kill_at: float = math.inf
    is_spawning: bool = False
    give_up_at: float = math.inf  # on a spawn that hangs, once the job is to stop
    ended: Ended | None = None

    @property
    def key(self) -> str:
        return self.record.key

    @property
    def limits(self) -> Limits:
        return self.launch.limits if self.launch else Limits()

    @property
    def needs_all_processes(self) -> bool:
        return self.launch is not None and self.launch.needs_all_processes


def recover(journal: Iterable[Record]) -> dict[str, Run]:
    """Take over from a starter that was killed. We cannot wait for its children, so end them."""
    runs: dict[str, Run] = {}
    for record in journal:
        match record, runs.get(record.key):
            case Launched(), None:
                runs[record.key] = Run(record, None)
            case Launched(), Run() as run:
                run.ended = None
            case Spawned(), Run() as run:
                run.spawned, run.started_at = record, run.started_at or record.at
            case Ended(), Run() as run:
                run.ended = record
            case Released(), Run():
                del runs[record.key]
    for key, run in runs.items():
        if run.ended is None:
            logging.info("%s: killing it, as its starter died", job_of(key))
            pid, at = (run.spawned.pid, run.spawned.at) if run.spawned else (None, 0.0)
            processes.kill_survivors(processes.mark_of(run.record.sandbox, run.record.uid), pid, at)
            run.ended = Ended(key, boot_clock(), causes.STARTER_DIED)
    return runs


def records(runs: Iterable[Run]) -> Iterator[Record]:
    """The shortest journal from which `recover` gets these."""
    for run in runs:
        yield from filter(None, (run.record, run.spawned, run.ended))
