"""Set a machine aside while it fails job after job, so that it cannot spoil a whole queue.

The evidence must point at the machine. A fault that no job could have caused counts. One that is
unclear counts only once it has struck more than one user. Any job that starts wipes the slate.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from kuntur.model.ids import JobId
from kuntur.model.tickets import Blame, Cause, Ticket, Who
from kuntur.scheduler.jobs import Job
from kuntur.scheduler.queue import Queue
from kuntur.scheduler.workers.roster import Roster, Worker

_FAULTS_IN_A_ROW = 3
_MOST_DOUBLINGS = 6
_REMEDY = "Mend the machine, then run `kuntur reconfig` to try it again at once."


@dataclass(slots=True)
class _Record:
    certain: int = 0
    unclear: dict[JobId, str] = field(default_factory=dict)  # with each job's owner
    times_set_aside: int = 0
    cause: Cause | None = None
    until: float = 0.0

    def is_damning(self) -> bool:
        counted = len(self.unclear) if len(set(self.unclear.values())) > 1 else 0
        return self.certain + counted >= _FAULTS_IN_A_ROW


class Health:
    def __init__(self, queue: Queue, roster: Roster, on_change: Callable[[], None]) -> None:
        self.set_aside_seconds = 60.0
        self._queue = queue
        self._roster = roster
        self._on_change = on_change
        self._records: dict[str, _Record] = {}  # by name, so that connecting again is no cure

    def connected(self, worker: Worker) -> None:
        if record := self._records.get(worker.name):
            worker.set_aside = record.cause

    def until(self, worker: Worker) -> float:
        return self._records[worker.name].until

    def is_set_aside(self, worker_name: str) -> bool:
        return worker_name in self._records and self._records[worker_name].cause is not None

    def started(self, worker_name: str) -> None:
        if (record := self._records.get(worker_name)) and record.cause is None:
            del self._records[worker_name]

    def ended(self, job: Job, ticket: Ticket) -> None:
        cause, name = ticket.cause, ticket.worker
        if cause.who not in (Who.SETUP, Who.TRANSFER) or cause.blame in (Blame.JOB, Blame.NOBODY):
            return
        record = self._records.setdefault(name, _Record())
        if record.cause is not None or not self.set_aside_seconds:
            return
        if cause.blame is Blame.MACHINE:
            record.certain += 1
        else:
            record.unclear[job.id] = str(job.ad.get("User"))
        # A job that is alone in the queue is better held, with the reason, than kept waiting.
        if record.is_damning() and self._queue.size > 1:
            seconds = self.set_aside_seconds * 2 ** min(record.times_set_aside, _MOST_DOUBLINGS)
            record.times_set_aside += 1
            record.until = self._queue.now + seconds
            reason = f"{name} is set aside, as it failed job after job. The last: {cause.reason}"
            self._set(name, Cause(Who.MACHINE, reason, evidence=cause.evidence, remedy=_REMEDY))
            self._queue.changes.notices.append((True, f"{reason}. Next try in {seconds:g} s"))

    def tick(self) -> None:
        """A machine comes back on trial: its record stands, so one more fault is enough."""
        for name, record in self._records.items():
            if record.cause is not None and self._queue.now >= record.until:
                self._set(name, None)

    def forgive(self) -> None:
        for name in self._records:
            self._set(name, None)
        self._records.clear()

    def _set(self, name: str, cause: Cause | None) -> None:
        self._records[name].cause = cause
        if worker := self._roster.workers.get(name):
            self._roster.set_aside(worker, cause)
            self._on_change()
