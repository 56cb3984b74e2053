"""How far a node has come."""

from dataclasses import dataclass, field
from enum import IntEnum

from kuntur.dag.facts import JobState, Submitting
from kuntur.formats.dag.model import Node, NodeKind, Script, ScriptKind
from kuntur.protocol.dag_account import Stage

# What `$RETURN` is when no job gave a status.
SUBMIT_FAILED = -1001
JOB_REMOVED = -1002
JOB_SKIPPED = -1004
NOOP_JOB = (0, 2**31 - 1)


class Phase(IntEnum):
    """The numbers are those of a node status file."""

    NOT_READY = 0
    READY = 1
    PRERUN = 2  # also while the script waits for its turn
    SUBMITTED = 3
    POSTRUN = 4
    DONE = 5
    ERROR = 6
    FUTILE = 7


class DagStatus(IntEnum):
    OK = 0
    ERROR = 1
    NODE_FAILED = 2
    ABORT = 3
    RM = 4
    CYCLE = 5
    HALTED = 6


@dataclass(frozen=True, slots=True)
class Failure:
    stage: Stage
    status: int
    summary: str
    job: str = ""
    error: str = ""
    output: str = ""


@dataclass(slots=True)
class Attempt:
    """One pass through PRE, the jobs and POST. Jobs are keyed by cluster and proc."""

    pre_status: int = -1
    submitting: Submitting | None = None
    size: int = 0
    queued: dict[tuple[int, int], JobState] = field(default_factory=dict)
    ended: dict[tuple[int, int], int | None] = field(default_factory=dict)
    held: dict[tuple[int, int], None] = field(default_factory=dict)
    holds: int = 0
    failure: Failure | None = None  # the first before POST

    @property
    def clusters(self) -> list[int]:
        return [cluster.id for cluster in self.submitting.clusters] if self.submitting else []

    @property
    def last_job(self) -> tuple[int, int]:
        if self.submitting is None:
            return -1, -1
        if not self.submitting.clusters:
            return NOOP_JOB
        last = self.submitting.clusters[-1]
        return last.id, last.size - 1


@dataclass(slots=True, eq=False)
class NodeRun:
    node: Node
    phase: Phase = Phase.NOT_READY
    awaited: int = 0  # dependencies that are not met yet
    as_parent: list[int] = field(default_factory=list)  # positions in `Dag.dependencies`
    as_child: list[int] = field(default_factory=list)
    retries: int = 0
    submits: int = 0
    ticket: int = 0  # changes with each phase, so a queue can tell its stale entries
    attempt: Attempt | None = None
    failure: Failure | None = None  # once it has failed for good

    @property
    def name(self) -> str:
        return self.node.name

    @property
    def max_retries(self) -> int:
        node = self.node
        return node.retries if node.retries_left is None else node.retries_left

    @property
    def is_service(self) -> bool:
        return self.node.kind is NodeKind.SERVICE

    @property
    def is_final(self) -> bool:
        return self.node.kind is NodeKind.FINAL

    def current(self) -> Attempt:
        if self.attempt is None:
            self.attempt = Attempt()
        return self.attempt

    def script(self, kind: ScriptKind) -> Script | None:
        node = self.node
        return node.pre if kind == "PRE" else node.post if kind == "POST" else node.hold
