"""The ticket: the one durable record of how an attempt ended."""

from enum import StrEnum

from msgspec import Struct


class Who(StrEnum):
    """Who or what ended an attempt."""

    JOB = "job"  # its program exited, or died of a signal that Kuntur did not send
    USER = "user"
    POLICY = "policy"
    LEASE = "lease"
    KERNEL = "kernel"  # for passing its memory limit
    MACHINE = "machine"  # its policy or limits, a drain or a shutdown; or it lost the attempt
    REFUSAL = "refusal"  # the worker did not take the offer
    SETUP = "setup"
    TRANSFER = "transfer"
    GANG = "gang"  # a node was stopped because another one had ended the attempt


class Blame(StrEnum):
    """Whose fault an ending is, which decides what becomes of the job."""

    NOBODY = "nobody"
    JOB = "job"  # another try would fail too: hold at once
    UNCLEAR = "unclear"  # try again a few times, then hold
    MACHINE = "machine"  # the same; no job could have caused it, so it counts against the machine


class Evidence(Struct, frozen=True, omit_defaults=True):
    """The expression and its values, or the failed operation, behind a cause."""

    expression: str | None = None
    values: dict[str, str] = {}
    operation: str | None = None
    path: str | None = None
    errno: int | None = None
    knob: str | None = None  # that holds the expression, if it is the site's policy for jobs


class Cause(Struct, frozen=True, omit_defaults=True):
    """Why an attempt ended, or a job or slot changed.

    `hold_code` is a HoldCode, for if it holds the job, or a VacateCode, if it is an eviction.
    """

    who: Who
    reason: str
    blame: Blame = Blame.NOBODY
    hold_code: int = 0
    hold_subcode: int = 0
    evidence: Evidence | None = None
    remedy: str = ""  # where whoever saw it knows better than a general rule would

    @property
    def is_eviction(self) -> bool:
        return self.hold_code >= 1000


class Moment(Struct, frozen=True, omit_defaults=True):
    """A change in a job's life. `what` is `held`, `released` or `removed`, or the state and
    activity that its slot entered, such as `Claimed/Suspended`. In a parallel job, `node` and
    `slot` say where."""

    when: float
    what: str
    cause: Cause
    node: int | None = None
    slot: str = ""


class Usage(Struct, frozen=True, omit_defaults=True):
    """What the job's processes have used in this attempt."""

    user_seconds: float = 0.0
    system_seconds: float = 0.0
    peak_memory_kib: int = 0
    disk_kib: int = 0

    @property
    def cpu_seconds(self) -> float:
        return self.user_seconds + self.system_seconds


class Exit(Struct, frozen=True, omit_defaults=True):
    """How the job's program ended: with a code, or else by a signal."""

    code: int | None = None
    signal: int | None = None
    core_dumped: bool = False

    def __str__(self) -> str:
        if self.signal is not None:
            return f"was killed by signal {self.signal}"
        return f"exited with code {self.code}"


class Ticket(Struct, frozen=True, omit_defaults=True):
    """`exit` is None if the program never started, or if nobody saw it end.

    A parallel job's has each node's own in `nodes`. Its `cause`, `exit`, `stderr_tail`, `worker`
    and `slot` are those of `node`, the one that ended the attempt, or of node 0 if none did.
    """

    cause: Cause
    exit: Exit | None = None
    usage: Usage = Usage()
    stderr_tail: str = ""
    # The server fills these in: one clock, and no worker speaks for another.
    when: float = 0.0
    worker: str = ""
    attempt: int = 0
    slot: str = ""
    granted: dict[str, int] = {}
    offered_at: float = 0.0
    started_at: float | None = None
    moments: list[Moment] = []
    node: int | None = None
    nodes: list["Ticket"] = []
