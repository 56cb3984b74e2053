"""Whose turn it is."""

from kuntur.scheduler.jobs import Attempt, Job
from kuntur.scheduler.queue import Queue
from kuntur.scheduler.roster import Roster


class Shares:
    def __init__(self, queue: Queue, roster: Roster) -> None:
        self.steady = 0.0
        self.is_shared = False
        self._queue = queue
        self._roster = roster

    def charge(self, job: Job, attempt: Attempt) -> None:
        """The attempt has `attempt.granted` from now on: it was offered, or taken up again."""

    def discharge(self, job: Job, attempt: Attempt) -> None:
        """It no longer has that."""

    def tick(self, steady: float) -> None:
        """To be called about once a second."""
