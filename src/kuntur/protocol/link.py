"""The messages between a worker and its server.

Each WebSocket frame is a list of them. A link begins with `Hello` and `Welcome`, which settle
what each side holds, so no other message has to survive a broken link. The link itself stands for
the pool's id and the server's epoch; a file transfer names them in a header.

Workers give times as "seconds ago", so that all times are on the server's clock.
"""

from enum import StrEnum
from typing import Literal

from msgspec import Struct

from kuntur.model.ids import AttemptId
from kuntur.model.slots import Activity, Resources, SlotKind, State
from kuntur.model.tickets import Cause, Ticket, Usage
from kuntur.protocol.api import WireAd

VERSION = 1
ROUTE = "/worker/link"
FILES_ROUTE = "/worker/files"  # then /ATTEMPT/CARGO
EPOCH_HEADER = "Kuntur-Epoch"  # POOL:EPOCH
MAX_FRAME_BYTES = 256 * 2**20
RENEWAL_SECONDS = 5.0
# Event logs and ads need an address of this form, though a personal pool opens no port.
LOCAL_ADDRESS = "<127.0.0.1:0>"


class DrainPace(StrEnum):
    PEACEFUL = "peaceful"  # jobs run to their end
    GRACEFUL = "graceful"  # they get their retirement time, then their time to vacate
    QUICK = "quick"  # only their time to vacate
    FAST = "fast"  # they are killed


class Cargo(StrEnum):
    INPUTS = "inputs"
    OUTPUTS = "outputs"
    CHECKPOINT = "checkpoint"


class SlotAdvert(Struct, frozen=True):
    """`capacity` is what this server may fill, its own present attempts included.

    `closed` says why the slot takes no jobs for now, in the Owner and Drained states.
    """

    name: str
    kind: SlotKind
    ad: WireAd
    capacity: Resources
    closed: Cause | None = None


class Hello(Struct, frozen=True, tag="hello"):
    """`attempts` lists what the worker holds, by the id of the pool that gave it."""

    version: int
    name: str
    address: str
    slots: list[SlotAdvert]
    attempts: dict[str, list[AttemptId]]


class Advertise(Struct, frozen=True, tag="advertise"):
    slots: list[SlotAdvert]


class Vitals(Struct, frozen=True, tag="vitals"):
    """New values of `model.slots.VITALS`, for all of the worker's slots."""

    values: dict[str, int | float]


class Refused(Struct, frozen=True, tag="refused"):
    attempt: AttemptId
    cause: Cause


class Accepted(Struct, frozen=True, tag="accepted"):
    attempt: AttemptId
    slot: str
    granted: Resources
    sandbox: str


class Preparing(Struct, frozen=True, tag="preparing"):
    """What the attempt is waiting for, other than its inputs."""

    attempt: AttemptId
    step: str


class Changed(Struct, frozen=True, tag="changed"):
    """The attempt's slot entered another state or activity. Repeated on each link."""

    attempt: AttemptId
    state: State
    activity: Activity
    cause: Cause
    ago: float
    stamp: float  # rises with each change, so that a repeat can be told


class Started(Struct, frozen=True, tag="started"):
    """`exec` succeeded."""

    attempt: AttemptId
    ago: float


class Measured(Struct, frozen=True, tag="measured"):
    attempt: AttemptId
    usage: Usage


class Checkpointed(Struct, frozen=True, tag="checkpointed"):
    """A job that transfers no files has made a checkpoint. For others, the upload says so."""

    attempt: AttemptId


class Ended(Struct, frozen=True, tag="ended"):
    """Sent after the attempt's uploads, and again on each link until it is acknowledged."""

    attempt: AttemptId
    ticket: Ticket
    ago: float


class Renew(Struct, frozen=True, tag="renew"):
    sent_at: float  # on the worker's own clock; it comes back unread


class Reconfigured(Struct, frozen=True, tag="reconfigured"):
    applied: list[str]
    need_restart: list[str]
    problem: str | None = None


class Peeked(Struct, frozen=True, tag="peeked"):
    """The answer to `Peek`. `data` starts at `offset`, in a file that is `size` bytes long."""

    request: int
    data: bytes = b""
    offset: int = 0
    size: int = 0
    problem: str | None = None


Report = Refused | Accepted | Preparing | Started | Changed | Measured | Checkpointed | Ended
FromWorker = Hello | Advertise | Vitals | Renew | Reconfigured | Peeked | Report


class Welcome(Struct, frozen=True, tag="welcome"):
    """The worker must stop this pool's attempts that are not in `wanted`."""

    pool: str
    epoch: int
    host: str
    wanted: list[AttemptId]


class ShareCluster(Struct, frozen=True, tag="share_cluster"):
    """Comes once on a link, before the cluster's first offer."""

    cluster: int
    ad: WireAd


class ForgetCluster(Struct, frozen=True, tag="forget_cluster"):
    cluster: int


class Offer(Struct, frozen=True, tag="offer"):
    """`ad` is what the job has beyond its cluster's ad."""

    attempt: AttemptId
    slot: str
    ad: WireAd


class Stop(Struct, frozen=True, tag="stop"):
    """Send `signal`, and kill the job if it is still there after `grace` seconds."""

    attempt: AttemptId
    cause: Cause
    signal: int
    grace: float | None  # None: as long as the machine allows


class Pause(Struct, frozen=True, tag="pause"):
    """A user suspends the job, or lets it continue."""

    attempt: AttemptId
    paused: bool
    cause: Cause


class Displace(Struct, frozen=True, tag="displace"):
    """A job that the machine ranks higher needs this one's room; or, with no cause, no longer."""

    attempt: AttemptId
    cause: Cause | None


class Describe(Struct, frozen=True, tag="describe"):
    """The job's ad, as in `Offer`, for the machine's policy: after an edit, and on a new link.

    `activity` is the last that the server heard of, which a new worker cannot know.
    """

    attempt: AttemptId
    ad: WireAd
    activity: Activity


class Drain(Struct, frozen=True, tag="drain"):
    """Take no more jobs and clear the machine at this pace; or, with none, go back to work."""

    pace: DrainPace | None
    reason: str = ""
    resume: bool = False  # go back to work by itself once it is empty


class Peek(Struct, frozen=True, tag="peek"):
    """Read a running job's stdout or stderr. A negative offset counts from the end."""

    request: int
    attempt: AttemptId
    stream: Literal["stdout", "stderr"]
    offset: int
    max_bytes: int


class Acknowledge(Struct, frozen=True, tag="acknowledge"):
    """The attempt's ticket is committed, so its sandbox can go."""

    attempt: AttemptId


class Renewed(Struct, frozen=True, tag="renewed"):
    sent_at: float


class Reconfigure(Struct, frozen=True, tag="reconfigure"):
    pass


class Retire(Struct, frozen=True, tag="retire"):
    """A personal pool has had no work for long enough: stop, and take the starter along."""


ToWorker = (
    Welcome
    | ShareCluster
    | ForgetCluster
    | Offer
    | Stop
    | Pause
    | Displace
    | Describe
    | Drain
    | Peek
    | Acknowledge
    | Renewed
    | Reconfigure
    | Retire
)
