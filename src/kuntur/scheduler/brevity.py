"""Guess which attempts will be over in a moment, so that their room can be offered ahead.

A round trip to the server takes longer than such a job does. So a slot counts the room of its brief
attempts as free, and the next jobs, chosen by the usual rules, wait for it on the worker. If the
guess was wrong, the worker hands those offers back within a moment, at no cost to their jobs.
"""

from kuntur.model.slots import SlotKind, has_devices
from kuntur.model.tickets import Ticket, Who
from kuntur.scheduler.jobs import Attempt, Job
from kuntur.scheduler.roster import Roster, Slot, Worker

_BRIEF_SECONDS = 0.02
_BRIEF_BYTES = 2**20
_STREAK = 8  # brief attempts in a row, of one user's program
_OVERDUE_SECONDS = 1.0
_MOST_PROGRAMS = 1000


class Brevity:
    def __init__(self, roster: Roster) -> None:
        self._roster = roster
        self._streaks: dict[tuple[str, str], int] = {}
        self._counted: dict[Worker, dict[Job, Attempt]] = {}

    def placed(self, job: Job, attempt: Attempt, slot: Slot) -> None:
        """Before its room is booked."""
        worker = slot.worker
        attempt.is_early = slot.name in worker.brief
        if (
            self._streaks.get(_program(job), 0) >= _STREAK
            and slot.kind is SlotKind.PARTITIONABLE
            and slot not in self._roster.shared  # servers take turns there
            and job.node is None
            and not has_devices(attempt.granted)
        ):
            self._counted.setdefault(worker, {})[job] = attempt
            worker.count_brief(slot.name, attempt.granted, +1)

    def unplaced(self, job: Job, attempt: Attempt) -> None:
        """Before its room is given back."""
        worker = self._roster.workers.get(attempt.worker)
        if worker is not None and job in self._counted.get(worker, ()):
            del self._counted[worker][job]
            worker.count_brief(attempt.slot, attempt.granted, -1)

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
        if counted := self._counted.pop(worker, None):
            for job in counted:
                self._streaks.pop(_program(job), None)
            self._roster.forget_brief(worker)

    def tick(self, now: float) -> None:
        for worker, counted in list(self._counted.items()):
            oldest = next(iter(counted.values()), None)
            is_due = oldest is not None and abs(now - oldest.offered_at) < _OVERDUE_SECONDS
            if not (is_due and self._roster.is_linked(worker)):
                self.doubt(worker)


def _program(job: Job) -> tuple[str, str]:
    return job.cluster.user, str(job.cluster.ad.get("Cmd"))
