"""What a workflow is told, and what it asks for in return. Facts are stored in the journal."""

from typing import Literal, NamedTuple

from msgspec import Struct

from kuntur.formats.dag.model import ScriptKind

JobState = Literal["idle", "running", "held"]


class _Record(Struct, frozen=True, omit_defaults=True):
    pass


class Cluster(NamedTuple):
    id: int
    size: int  # 1 for a parallel job, whose nodes end together
    is_lazy: bool = False  # its jobs are made as there is room


class Submitting(_Record, frozen=True, tag="submitting"):
    """Stored before the request is sent, with all that it takes to repeat it. NOOP has no jobs."""

    node: str
    submission: str = ""
    clusters: tuple[Cluster, ...] = ()


class Withdrawn(_Record, frozen=True, tag="withdrawn"):
    """The pool does not have the node's jobs after all, so the node is ready again."""

    node: str


class SubmitFailed(_Record, frozen=True, tag="submit_failed"):
    node: str
    error: str


class JobChanged(_Record, frozen=True, tag="job_changed"):
    cluster: int
    proc: int
    state: JobState


class JobEnded(_Record, frozen=True, tag="job_ended"):
    """`status` is the exit code, minus the signal, or None for a job that was removed."""

    cluster: int
    proc: int
    status: int | None


class ClusterEnded(_Record, frozen=True, tag="cluster_ended"):
    """Those of its jobs that have not ended never will."""

    cluster: int
    error: str = ""


class ScriptEnded(_Record, frozen=True, tag="script_ended"):
    node: str
    kind: ScriptKind
    status: int
    time: float = 0.0
    error: str = ""  # why it did not start
    output: str = ""  # the end of what it printed, if it failed


class Removed(_Record, frozen=True, tag="removed"):
    """The DAG's own job was removed."""


class Halted(_Record, frozen=True, tag="halted"):
    """The halt file is there, and nothing runs any more."""


class Rescued(_Record, frozen=True, tag="rescued"):
    path: str


Fact = (
    Submitting
    | Withdrawn
    | SubmitFailed
    | JobChanged
    | JobEnded
    | ClusterEnded
    | ScriptEnded
    | Removed
    | Halted
    | Rescued
)


class RemoveJobs(NamedTuple):
    clusters: list[int]
    reason: str


class KillScripts(NamedTuple):
    pass


class SaveProgress(NamedTuple):
    """A node with a SAVE_POINT_FILE is about to start."""

    node: str


class Milestone(NamedTuple):
    """A line of the job state log, other than a job's event."""

    node: str
    name: str
    detail: str
    retries: int


Effect = str | RemoveJobs | KillScripts | SaveProgress | Milestone
"""A string is a line for `.dagman.out`, in HTCondor's words, which Pegasus reads."""
