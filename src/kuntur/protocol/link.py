"""The messages between a worker and its server.

Each WebSocket frame is a list of them. A link begins with `Hello` and `Welcome`, which settle
what each side holds, so no other message has to survive a broken link. The link itself stands for
the pool's id and the server's epoch; a file transfer names them in a header.

Workers give times as "seconds ago", so that all times are on the server's clock.
"""

from enum import StrEnum

from msgspec import Struct

from kuntur.model.ids import AttemptId
from kuntur.model.slots import Resources, SlotKind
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


class Cargo(StrEnum):
    INPUTS = "inputs"
    OUTPUTS = "outputs"
    CHECKPOINT = "checkpoint"


class SlotAdvert(Struct, frozen=True):
    """`capacity` is what this server may fill, its own present attempts included."""

    name: str
    kind: SlotKind
    ad: WireAd
    capacity: Resources


class Hello(Struct, frozen=True, tag="hello"):
    """`attempts` lists what the worker holds, by the id of the pool that gave it."""

    version: int
    name: str
    address: str
    slots: list[SlotAdvert]
    attempts: dict[str, list[AttemptId]]


class Advertise(Struct, frozen=True, tag="advertise"):
    slots: list[SlotAdvert]


class Refused(Struct, frozen=True, tag="refused"):
    attempt: AttemptId
    cause: Cause


class Accepted(Struct, frozen=True, tag="accepted"):
    attempt: AttemptId
    slot: str
    granted: Resources
    sandbox: str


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


Report = Refused | Accepted | Started | Measured | Checkpointed | Ended
FromWorker = Hello | Advertise | Renew | Reconfigured | Report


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
    | Acknowledge
    | Renewed
    | Reconfigure
    | Retire
)
