"""Guess which attempts will be over in a moment, so that their room can be offered ahead.

A round trip to the server takes longer than such a job does. So a slot counts the room of its brief
attempts as free, and the next jobs, chosen by the usual rules, wait for it on the worker. If the
guess was wrong, the worker hands those offers back within a moment, at no cost to their jobs.

Fair share compares what submitters hold, and would go wrong with jobs that only wait. So room is
offered ahead only while one submitter has idle jobs, and its usage leaves out those that wait.
"""

from collections import defaultdict

from kuntur.model.slots import Resources, SlotKind, has_devices
from kuntur.model.tickets import Ticket, Who
from kuntur.scheduler.jobs import Attempt, Job
from kuntur.scheduler.matching.classes import IdleJobs
from kuntur.scheduler.sharing.shares import Shares
from kuntur.scheduler.workers.roster import Roster, Slot, Worker

_BRIEF_SECONDS = 0.02
_BRIEF_BYTES = 2**20
_STREAK = 8  # brief attempts in a row, of one user's program
_OVERDUE_SECONDS = 1.0
_MOST_PROGRAMS = 1000


class _Waiting:
    """The brief attempts on one slot whose room is still in use, the oldest first."""

    def __init__(self) -> None:
        self.attempts: dict[Job, Attempt] = {}
        self._booked: Resources = defaultdict(int)

    def add(self, job: Job, attempt: Attempt) -> None:
        self.attempts[job] = attempt
        for name, amount in attempt.granted.items():
            self._booked[name] += amount

    def discard(self, job: Job) -> None:
        if attempt := self.attempts.pop(job, None):
            for name, amount in attempt.granted.items():
                self._booked[name] -= amount

    def has_room_for(self, attempt: Attempt, free: Resources) -> bool:
        """If it goes ahead of all these, whose room is booked and so not in `free`."""
        return all(
            n <= free.get(name, 0) + self._booked[name] for name, n in attempt.granted.items()
        )


class Brevity:
    def __init__(self, roster: Roster, idle: IdleJobs, shares: Shares) -> None:
        self._roster = roster
        self._idle = idle
        self._shares = shares
        self._streaks: dict[tuple[str, str], int] = {}
        self._counted: dict[Worker, dict[Job, Attempt]] = {}
        self._waiting: dict[Worker, dict[str, _Waiting]] = {}  # by slot

    def review(self) -> None:
        """Before each step of matching."""
        if self._counted and self._is_contested():
            for worker in list(self._counted):
                self._forget(worker)

    def placed(self, job: Job, attempt: Attempt, slot: Slot) -> bool:
        """Before its room is booked. Is it a brief one that will have to wait for that?"""
        worker = slot.worker
        attempt.is_early = slot.name in worker.brief
        if not (
            self._streaks.get(_program(job), 0) >= _STREAK
            and slot.kind is SlotKind.PARTITIONABLE
            and slot not in self._roster.shared  # servers take turns there
            and job.node is None
            and not has_devices(attempt.granted)
            and not self._is_contested()
        ):
            return False
        if worker not in self._counted:
            self._counted[worker], self._waiting[worker] = {}, defaultdict(_Waiting)
        self._counted[worker][job] = attempt
        worker.count_brief(slot.name, attempt.granted, +1)
        waiting = self._waiting[worker][slot.name]
        if waiting.attempts or not waiting.has_room_for(attempt, worker.booking.free(slot.name)):
            waiting.add(job, attempt)
        return job in waiting.attempts

    def unplaced(self, job: Job, attempt: Attempt) -> None:
        """Before its room is given back."""
        worker = self._roster.workers.get(attempt.worker)
        if worker is not None and job in self._counted.get(worker, ()):
            del self._counted[worker][job]
            worker.count_brief(attempt.slot, attempt.granted, -1)
            self._waiting[worker][attempt.slot].discard(job)

    def room_was_freed(self, worker: Worker | None, slot: str) -> None:
        """The worker's word that the next have it may come only with that of their end."""
        if worker is None or worker not in self._waiting or slot not in worker.slots:
            return
        waiting, free = self._waiting[worker][slot], worker.booking.free(slot)
        while waiting.attempts:
            job, attempt = next(iter(waiting.attempts.items()))
            if not waiting.has_room_for(attempt, free):
                return
            waiting.discard(job)
            self._shares.end_wait(job, attempt)

    def ended(self, job: Job, attempt: Attempt, ticket: Ticket) -> None:
        program = _program(job)
        if (
            ticket.cause.who is Who.JOB
            and ticket.when - (attempt.started_at or 0) < _BRIEF_SECONDS
            and attempt.bytes_in + attempt.bytes_out < _BRIEF_BYTES
        ):
            if len(self._streaks) >= _MOST_PROGRAMS and program not in self._streaks:
                self._streaks.clear()
            self._streaks[program] = self._streaks.get(program, 0) + 1
        else:
            self._streaks.pop(program, None)

    def doubt(self, worker: Worker) -> None:
        """Its brief attempts are not all brief."""
        for job in self._counted.get(worker, ()):
            self._streaks.pop(_program(job), None)
        self._forget(worker)

    def tick(self, now: float) -> None:
        for worker, counted in list(self._counted.items()):
            oldest = next(iter(counted.values()), None)
            is_due = oldest is not None and abs(now - oldest.offered_at) < _OVERDUE_SECONDS
            if not (is_due and self._roster.is_linked(worker)):
                self.doubt(worker)

    def _is_contested(self) -> bool:
        return len(self._idle.of_submitter) > 1

    def _forget(self, worker: Worker) -> None:
        for waiting in self._waiting.pop(worker, {}).values():
            for job, attempt in waiting.attempts.items():
                self._shares.end_wait(job, attempt)
        if self._counted.pop(worker, None):
            self._roster.forget_brief(worker)


def _program(job: Job) -> tuple[str, str]:
    return job.cluster.user, str(job.cluster.ad.get("Cmd"))
