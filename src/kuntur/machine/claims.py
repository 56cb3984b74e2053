"""An attempt as the worker holds it."""

import math
from dataclasses import dataclass, field
from enum import Enum, auto

from msgspec import Struct

from kuntur.classad import ClassAd
from kuntur.machine.peers import Peer
from kuntur.model.accounts import Account
from kuntur.model.ids import AttemptId
from kuntur.model.slots import Activity, Resources, State
from kuntur.model.tickets import Cause, Exit, Usage, Who
from kuntur.model.transfers import Catalog, OutputRules
from kuntur.protocol import starter
from kuntur.protocol.link import Cargo, Changed, Stop


class Stage(Enum):
    AWAITING_DISK = auto()  # its disk is still held by sandboxes that are being deleted
    FETCHING = auto()
    DEFERRED = auto()
    STAGED = auto()  # a node that waits for the rest of its gang
    LAUNCHED = auto()
    CHECKPOINTING = auto()
    RETURNING = auto()
    REPORTED = auto()  # from here on it holds only disk
    CLEANING = auto()


class Terms(Struct, omit_defaults=True):
    """All that a worker needs to see a launched attempt through.

    The starter keeps it as its note, so it is also read by later versions of the worker.
    """

    pool: str
    attempt: AttemptId
    slot: str
    dynamic_slot: str
    granted: Resources
    sandbox: str
    kill_signal: int
    vacate_seconds: float | None = None  # the job's own limit
    stdout: str = "/dev/null"  # where the program's streams are while it runs
    stderr: str = "/dev/null"
    rules: OutputRules | None = None  # None if the job transfers no files
    catalog: Catalog = {}
    checkpoint_exit: Exit | None = None
    save_on_eviction: bool = False
    success_code: int | None = None  # if outputs come back only on success
    server: str = ""  # the key of the server that gave it
    lease: float = 0.0
    account: Account | None = None  # that it runs as; None: the worker's own
    nodes: int = 0  # in its gang, if it is a node of a parallel job
    port: int = 0  # that this machine keeps for the gang

    def gpus(self) -> int:
        """However the site spells that resource."""
        return next((n for name, n in self.granted.items() if name.lower() == "gpus"), 0)


class Stillness(Struct, frozen=True, omit_defaults=True):
    """Why a job's processes are stopped. The starter keeps the latest for the next worker."""

    suspension: Cause | None = None  # by its machine or its user
    by_user: bool = False
    is_held: bool = False
    since: float | None = None  # for whichever reason
    earlier_seconds: float = 0.0
    entered_activity: float = 0.0


class Fetch(Struct, frozen=True):
    """Effect: fill the sandbox with the attempt's inputs."""

    key: str
    terms: Terms


class Send(Struct, frozen=True):
    """Effect: upload stdout and stderr as `rules` has them, and `listed` (None: what is new)."""

    key: str
    terms: Terms
    cargo: Cargo
    rules: OutputRules
    listed: list[str] | None


class Cancel(Struct, frozen=True):
    """Effect: break off the attempt's transfer."""

    key: str


@dataclass(slots=True, eq=False)
class Claim:
    key: str
    terms: Terms
    stage: Stage
    peer: Peer
    serial: int = 0  # of its offer
    is_tentative: bool = False  # it may not begin until the server confirms it
    is_disowned: bool = False  # its server no longer wants it, and may use its id again
    launch: starter.Launch | None = None  # until it is sent
    window: tuple[int, int] | None = None  # the first and last second of a deferred start
    transfers: list[Fetch | Send] = field(default_factory=list)  # the first is next, or under way
    transferring: bool = False
    dropping: bool = False  # the transfer under way has been cancelled
    broken_transfers: int = 0
    broke_at: float | None = None  # the last of those, on the boot clock
    announced: bool = False
    started_at: float | None = None
    stop: starter.Stop | None = None
    ended: starter.Ended | None = None
    cause: Cause | None = None
    usage: Usage = field(default_factory=Usage)
    measured_at: float = 0.0
    cores_in_use: float = 0.0
    told_usage: tuple[float, Usage] | None = None  # when the server last heard, and what
    # For a node
    go_by: float = math.inf  # on the boot clock, as is `linger_until`
    is_held: bool = False  # by the server, whatever its own activity
    finish: Stop | None = None  # its gang has finished, and this is to follow at `linger_until`
    linger_until: float = math.inf
    # For the machine's policy
    job: ClassAd | None = None  # a new worker has none until the server describes the job
    state: State = State.CLAIMED
    activity: Activity = Activity.BUSY  # once it has started
    changes: list[Changed] = field(default_factory=list)
    retiring: dict[int, Cause] = field(default_factory=dict)  # by vacate code
    paused_by_user: bool = False
    suspension: Cause | None = None  # of the latest
    still_since: float | None = None  # while it is suspended or held
    suspended_seconds: float = 0.0  # of such times that are over
    entered_state: float = 0.0  # on the boot clock, as are the next two; 0: at the start
    entered_activity: float = 0.0
    kill_at: float = 0.0

    def is_active(self) -> bool:
        """Is its program yet to end for good?"""
        return self.stage not in (Stage.RETURNING, Stage.REPORTED, Stage.CLEANING)

    def is_still(self) -> bool:
        """Should its processes be stopped?"""
        return self.is_held or self.activity is Activity.SUSPENDED

    def is_heard(self) -> bool:
        """Is the server there to take its reports and files?"""
        return self.peer.pool == self.terms.pool and not self.is_disowned

    def is_returning_results(self) -> bool:
        return (
            self.stage is Stage.RETURNING and self.cause is not None and self.cause.who is Who.JOB
        )


def claim_key(tag: str, attempt: AttemptId) -> str:
    """The name of the sandbox. The tag stands for the worker, the server and the pool."""
    return f"job-{attempt}-{tag}"
