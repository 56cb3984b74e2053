"""The questions and answers of `kuntur why`. The words are the server's; readers lay them out."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from kuntur.model.ids import JobId
from kuntur.protocol.api import WireAd

JobState = Literal[
    "failed", "held", "idle", "suspended", "removed", "starting", "running", "succeeded"
]
Wait = Literal[
    "unmatchable",  # it fits no machine, even an empty one
    "not_now",  # a clause that reads the clock or the load fails
    "closed",  # the machines that it fits are drained, set aside or their owners'
    "over_limit",  # it needs more of a limit, a quota or a ceiling than there is in all
    "busy",
    "fair_share",  # they are busy, and another user's turn comes first
    "limit",
    "quota",
    "ceiling",
    "reserved",  # for another job
    "own_reservation",
    "other_gang",  # a parallel job waits for another, whose turn came first
    "other_server",
    "refused",
    "deferred",
    "no_worker",
    "pilot",  # no machine here would run it, but a pilot would
    "not_materialized",
    "next",  # nothing is in its way
]
NodeState = Literal[
    "starting",
    "staged",  # it has its inputs, and waits for the others
    "running",
    "suspended",  # by its own machine, or by a user
    "paused",  # because the job is suspended
    "out_of_contact",
    "stopping",
    "ended",
]


class Question(Struct, frozen=True, forbid_unknown_fields=True):
    """Explain these jobs or clusters (all queued jobs, if empty) that are in one of `states`."""

    jobs: list[str] = []
    states: list[JobState] | None = None


class Finding(Struct, frozen=True):
    """A piece of evidence."""

    text: str
    details: list[str] = []
    values: dict[str, str] = {}  # what the words rest on, in ClassAd syntax
    # Of a clause that fails: whose it is, and how many machines it rules out.
    clause: str | None = None
    side: Literal["job", "machine"] | None = None
    machines: int | None = None
    # Of a program's stderr: whose it is, where it is, and its last lines.
    job: str | None = None
    path: str | None = None
    tail: list[str] | None = None


class Advice(Struct, frozen=True):
    text: str
    submit_lines: list[str] = []
    commands: list[str] = []


class Happening(Struct, frozen=True):
    """A line of a timeline. `when` is on the server's clock; `seconds` is how long a run took."""

    when: float
    text: str
    attempt: int | None = None
    machine: str | None = None
    seconds: float | None = None


class NodeReport(Struct, frozen=True, kw_only=True):
    """A node of a parallel job's present attempt, or else of its last."""

    node: int
    machine: str
    slot: str
    state: NodeState
    text: str  # what follows "Node 2 on slot1@a"
    exit_code: int | None = None
    signal: int | None = None
    stopped: bool = False  # by Kuntur, so that an exit code of 0 is no success


class NodeCause(Struct, frozen=True, kw_only=True):
    """`count` nodes of a DAG with one cause. A sub-DAG's are named `outer/inner`."""

    nodes: list[str]  # the first of them
    count: int
    state: str  # a `JobState`, or "waiting" for nodes that the runner keeps back
    waits_for: str | None = None  # a `Wait`, or the throttle
    cause: str
    job: str | None = None  # that of the first node


class DagReport(Struct, frozen=True, kw_only=True):
    file: str
    total: int  # nodes
    done: int
    failed: int
    futile: int  # cannot run, since a node above them failed
    is_stuck: bool  # nothing more will happen until someone acts
    causes: list[NodeCause]  # trouble first
    rescue_file: str | None = None


class Span(Struct, frozen=True):
    """A cluster's jobs from `first` to `last`, both included."""

    cluster: int
    first: int
    last: int


class Explanation(Struct, frozen=True, kw_only=True):
    """Why `count` jobs are in one state. The cause, evidence and timeline are those of `job`."""

    job: str
    state: JobState
    waits_for: Wait | None = None
    cause: str
    evidence: list[Finding] = []
    advice: list[Advice] = []
    timeline: list[Happening] = []
    count: int
    spans: list[Span]
    causes_vary: bool = False  # in particulars, such as a path or a number
    nodes: list[NodeReport] | None = None  # None unless the job is parallel
    dag: DagReport | None = None  # None unless the job runs a DAG

    def job_ids(self) -> Iterator[JobId]:
        for span in self.spans:
            yield from (JobId(span.cluster, proc) for proc in range(span.first, span.last + 1))


class Sample(Struct, frozen=True):
    """A job that was just submitted, which stands for `count` that ask for the same."""

    job: JobId
    ad: WireAd  # what it has of its own
    count: int
