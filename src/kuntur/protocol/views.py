"""The pool in people's terms, a page at a time: for the web page and `kuntur q`."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from kuntur.protocol.absence import Absence
from kuntur.protocol.tailing import Stream
from kuntur.protocol.why import JobState

MOST_CLUSTERS = 1000  # that a batch lists

Doing = Literal["waiting", "held", "transfer", "running", "suspended"]


class Browse(Struct, frozen=True, forbid_unknown_fields=True):
    """As a query string. `after` is the `next` of the page before."""

    text: Annotated[str, Meta(max_length=200)] = ""
    after: Annotated[str, Meta(max_length=300)] = ""
    limit: Annotated[int, Meta(ge=1, le=1000)] = 50


class BrowseBatches(Browse, frozen=True):
    batch: int | None = None  # its id, which also finds one that ended lately; or a queued cluster
    mine: bool = False
    ended: bool = False  # the latest to leave the queue, in place of those in it; no `next` then


class BrowseJobs(BrowseBatches, frozen=True):
    state: JobState | None = None
    constraint: Annotated[str, Meta(max_length=4096)] | None = None


class JobRow(Struct, frozen=True, kw_only=True):
    """Memory is in MiB."""

    id: str
    state: str  # a `JobState`
    user: str
    batch: str
    node: str  # of a DAG
    command: str
    submitted: int
    seconds: float  # that it has run, over all attempts
    cpus: int | None
    memory: int | None
    memory_used: int | None
    machine: str
    hold_reason: str


class JobList(Struct, frozen=True):
    """A request examines only so many jobs, so a page may be short and still have a `next`."""

    jobs: list[JobRow]
    next: str | None
    examined: int
    is_cut: bool = False  # the history, which has no next page, has older jobs


class Batch(Struct, frozen=True, kw_only=True):
    """A cluster, or a user's clusters that share a batch name, or a DAG, which counts its nodes."""

    id: int  # the cluster that began it
    name: str
    user: str
    submitted: int
    counts: dict[str, int]  # by `JobState`; a DAG also has `waiting` and `futile`
    clusters: list[int]  # the first of those in the queue
    cluster_count: int
    nodes: int  # of its queued parallel jobs
    runner: str | None  # if it is a DAG: the state of its own job


class BatchList(Struct, frozen=True):
    batches: list[Batch]
    next: str | None
    queued: dict[str, int]  # everyone's jobs, or `mine`, by state; `ended` if they stay after that


class Stretch(Struct, frozen=True):
    doing: Doing
    start: float
    end: float


class Lane(Struct, frozen=True, kw_only=True):
    """An attempt, or one of its nodes; or with no `attempt`, the job's time in the queue."""

    attempt: int | None = None
    node: int | None = None
    machine: str = ""
    stretches: list[Stretch]
    memory_used: int | None = None
    memory_granted: int | None = None


class JobDetail(Struct, frozen=True, kw_only=True):
    """All but the first three are for its owner and administrators."""

    job: JobRow
    is_queued: bool
    batch: int  # its id, or the job's cluster if the batch is forgotten
    is_yours: bool = False
    lanes: list[Lane] = []
    lanes_left_out: int = 0
    nodes: list[int] = []  # the numbers of its first, if it is a parallel job
    output: str = ""
    error: str = ""
    stderr_tail: str = ""


class ReadLastOutput(Struct, frozen=True, forbid_unknown_fields=True):
    stream: Stream = "stdout"
    node: int | None = None


class SlotRow(Struct, frozen=True, kw_only=True):
    """A partitionable slot's amounts are what it has left."""

    name: str
    state: str
    activity: str
    reason: str
    job: str
    user: str
    is_partitionable: bool
    cpus: int
    memory: int
    gpus: int


class Amount(Struct):
    used: int = 0
    total: int = 0


class Machine(Struct, frozen=True, kw_only=True):
    name: str
    set_aside: str  # the reason, if it is
    resources: dict[str, Amount]
    slots: list[SlotRow]


class MachineList(Struct, frozen=True):
    machines: list[Machine]
    next: str | None


class Level(Struct, frozen=True):
    """The pool at one moment."""

    when: int
    idle: int
    running: int
    held: int
    cores_used: int
    cores: int


class Trouble(Struct, frozen=True):
    machine: str
    reason: str


class Period(Struct, frozen=True, forbid_unknown_fields=True):
    seconds: Annotated[int, Meta(ge=1, le=86400)] = 3600


class Overview(Struct, frozen=True, kw_only=True):
    when: float
    levels: list[Level]  # the last is of now
    machines: int
    set_aside: list[Trouble]
    absent: list[Absence]


class Visit(Struct, frozen=True):
    """The page's address, with a token that can only look at jobs and act on them."""

    url: str
    expires: int


class Health(Struct, frozen=True):
    status: Literal["ok", "cannot store"]
