"""A gang: a cluster whose jobs, its procs, run as one on several slots."""

from enum import StrEnum
from typing import TYPE_CHECKING, NamedTuple

from kuntur.classad import ClassAd
from kuntur.model.jobs import MAX_NODES, Status, Universe

if TYPE_CHECKING:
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


def is_parallel(ad: ClassAd) -> bool:
    universe = ad.get("JobUniverse", Universe.VANILLA.value)
    wants = universe == Universe.VANILLA and ad.get("WantParallelScheduling") is True
    return wants or universe == Universe.PARALLEL


def node_count(ad: ClassAd) -> int:
    """0 if the ad does not give a usable one."""
    count = ad.get("MaxHosts", 1)
    return count if type(count) is int and 0 < count <= MAX_NODES else 0


class Gang:
    """Only the leader, its first proc, waits among the idle jobs, and only while all are ready."""

    def __init__(self, cluster: "Cluster") -> None:
        self.cluster = cluster
        self.nodes: list[Node] = []  # of the present attempt, by number; the ended ones too
        self.stage: Stage | None = None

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
