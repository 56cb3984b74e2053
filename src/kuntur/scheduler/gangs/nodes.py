"""A node of a gang's present attempt: a job that no user sees, with an ordinary attempt."""

from kuntur.classad import ClassAd
from kuntur.model.ids import AttemptId
from kuntur.model.jobs import Status
from kuntur.model.tickets import Ticket
from kuntur.scheduler.gangs.gang import Gang
from kuntur.scheduler.jobs import Job, JobState


class Node(Job):
    """It has its proc's id, and its ad lies over its proc's. Once it has ended, it has a `ticket`
    in place of its attempt."""

    __slots__ = ("gang", "node", "proc", "ticket")

    node: int

    def __init__(self, gang: Gang, proc: Job, node: int, ad: ClassAd, number: int) -> None:
        super().__init__(proc.cluster, proc.id.proc, ad, JobState(Status.IDLE, number))
        self.gang = gang
        self.proc = proc
        self.node = node
        self.ticket: Ticket | None = None

    def attempt_id(self) -> AttemptId:
        return AttemptId(self.id.cluster, self.id.proc, self.attempts, self.node)
