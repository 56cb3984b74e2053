"""A gang: a cluster whose jobs, its procs, run as one on several slots."""

from enum import StrEnum
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct

from kuntur.model.jobs import Status
from kuntur.model.kinds import node_count
from kuntur.model.tickets import Moment
from kuntur.protocol.link import Go

if TYPE_CHECKING:
    from kuntur.scheduler.gangs.blame import Ending
    from kuntur.scheduler.gangs.nodes import Node
    from kuntur.scheduler.jobs import Cluster, Job


class Stage(StrEnum):
    """How far a gang's attempt has come."""

    RESERVING = "reserving"  # each node has a tentative offer
    STAGING = "staging"  # all have accepted, and are fetching their inputs
    LAUNCHING = "launching"  # all have their inputs, and were told to go
    RUNNING = "running"
    ENDING = "ending"  # its end is decided, and the nodes that are left are being stopped


class Part(NamedTuple):
    """The nodes of one `queue` statement: `size` of them, numbered from `first`."""

    job: "Job"
    first: int
    size: int


class GangState(Struct, omit_defaults=True):
    """What is stored of a gang besides its procs and its nodes."""

    stage: Stage | None = None
    sizes: list[int] = []  # of its parts in this attempt, whatever was edited since
    waits_for_all: bool = False
    has_launched: bool = False  # the nodes were told to go, so any may be running
    order: Moment | None = None  # the first reason to end that was not a node's own
    last_withdrawal: Moment | None = None


class Gang:
    """Only the leader, its first proc, waits among the idle jobs, and only while all are ready."""

    def __init__(self, cluster: "Cluster") -> None:
        self.cluster = cluster
        self.state = GangState()
        self.is_backing_off = False  # its last start was withdrawn, and it is not in line yet
        self.clear()

    def clear(self) -> None:
        """Forget the attempt. All of this follows from what is stored, so none of it is."""
        self.nodes: list[Node] = []  # by number; the ended ones too
        self.nodes_of: dict[Job, list[Node]] = {}
        self.news: dict[Node, None] = {}  # those that changed since the last review
        self.living: set[int] = set()  # have no ticket yet
        self.unready: set[int] = set()  # have not accepted, or after that, are not staged
        self.unstarted: set[int] = set()
        self.suspended: set[int] = set()  # by their own machines, or by the user
        self.away: set[int] = set()
        self.go: Go | None = None
        self.is_held = False
        self.first: Ending | None = None  # the earliest reason to end that is known so far
        self.doom: Ending | None = None  # one for which the nodes get no time to finish
        self.is_doomed = False  # and they have been told
        self.withdrawal: Moment | None = None  # why the reservation has failed
        self.wait = 1.0  # how long a worker keeps a node that has had no Go
        self.due = 0.0  # the deadline of the present stage, on the steady clock

    @property
    def stage(self) -> Stage | None:
        return self.state.stage

    @property
    def last_withdrawal(self) -> Moment | None:
        return self.state.last_withdrawal

    @property
    def procs(self) -> list["Job"]:
        return list(self.cluster.jobs.values())

    @property
    def leader(self) -> "Job":
        return next(iter(self.cluster.jobs.values()))

    @property
    def size(self) -> int:
        return len(self.nodes) or sum(node_count(job.ad) for job in self.cluster.jobs.values())

    def parts(self) -> list[Part]:
        parts, first = [], 0
        for job in self.cluster.jobs.values():
            parts.append(Part(job, first, node_count(job.ad)))
            first += parts[-1].size
        return parts

    def add(self, node: "Node") -> None:
        self.nodes.append(node)
        self.nodes_of.setdefault(node.proc, []).append(node)
        self.news[node] = None

    def is_ready(self) -> bool:
        """May it be matched?"""
        cluster = self.cluster
        return (
            self.stage is None
            and cluster.admitted == cluster.size
            and all(
                job.status is Status.IDLE and job.attempt is None for job in cluster.jobs.values()
            )
        )
