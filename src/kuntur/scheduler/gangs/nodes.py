"""A node of a gang's present attempt: a job that no user sees, with an ordinary attempt."""

from kuntur.classad import ClassAd, Expr, Value, parse, unparse
from kuntur.model.events import JobEvent
from kuntur.model.ids import AttemptId
from kuntur.model.jobs import NODE_PLACEHOLDER, Status
from kuntur.model.tickets import Ticket, Usage
from kuntur.protocol.api import WireAd
from kuntur.protocol.link import Staged
from kuntur.scheduler.gangs.gang import Gang
from kuntur.scheduler.jobs import Attempt, Job, JobState

HOST_LISTS = ("RemoteHosts", "AllRemoteHosts")
MOST_LISTED = 256  # in a larger gang, a copy of those for each node would be too much

Attributes = dict[str, Value | Expr]


class Node(Job):
    """It has its proc's id, and its ad lies over its proc's. Once it has ended, it has a `ticket`
    in place of its attempt. Its events wait in `events`, for the gang to make its own of them."""

    __slots__ = (
        "counted", "events", "gang", "last", "last_change", "last_seen", "node", "proc", "staged",
        "ticket",
    )  # fmt: skip

    node: int
    last: Attempt  # its attempt, ended or not

    def __init__(self, gang: Gang, proc: Job, node: int, ad: ClassAd, number: int) -> None:
        super().__init__(proc.cluster, proc.id.proc, ad, JobState(Status.IDLE, number))
        self.gang = gang
        self.proc = proc
        self.node = node
        self.ticket: Ticket | None = None
        self.staged: Staged | None = None  # on its present link
        self.last_seen: float | None = None  # if it ended while it was out of contact
        self.events: list[JobEvent] = []
        self.counted = Usage()  # these two are as far as the gang has taken note
        self.last_change: float | None = None

    @property
    def slot(self) -> str:
        return self.last.slot_name

    def attempt_id(self) -> AttemptId:
        return AttemptId(self.id.cluster, self.id.proc, self.attempts, self.node)

    def wire_ad(self) -> WireAd:
        """What it has beyond its cluster's ad."""
        ad = self.proc.ad.copy()
        for name in HOST_LISTS if len(self.gang.nodes) > MOST_LISTED else ():
            ad.pop(name, None)
        ad.update(self.ad.own_items())
        return ad.to_wire(own=True)

    def follow_edit(self, values: ClassAd, varying: Attributes) -> None:
        for name in values:
            if name.lower() != "node":
                self.ad.pop(name, None)
        self.ad.update(numbered(varying, self.node))


def varying(ad: ClassAd) -> Attributes:
    """The attributes that hold `$(Node)`."""
    return {
        name: stored
        for name, stored in ad.items()
        if not isinstance(stored, int | float)
        and NODE_PLACEHOLDER in (stored if isinstance(stored, str) else unparse(stored))
    }


def numbered(attributes: Attributes, node: int) -> Attributes:
    return {
        name: stored.replace(NODE_PLACEHOLDER, str(node))
        if isinstance(stored, str)
        else parse(unparse(stored).replace(NODE_PLACEHOLDER, str(node)))
        for name, stored in attributes.items()
    }
