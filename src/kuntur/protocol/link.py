"""The messages between a worker and its server.

Each WebSocket frame is a list of them, or one of `parcels`. A link begins with `Hello` and
`Welcome`, which settle what each side holds, so no other message has to survive a broken link. The
link itself stands for the pool's id and the server's epoch; a file transfer names it by the pass in
its `Welcome`.

Workers give times as "seconds ago", so that all times are on the server's clock. A message that
would do harm if it came again has a `serial`, which rises. Neither side trusts the other: the
bounds here are checked as a frame is decoded.
"""

from enum import StrEnum
from typing import Annotated, Literal

from msgspec import Meta, Struct

from kuntur.errors import PoolError
from kuntur.model.ids import AttemptId
from kuntur.model.slots import Activity, SlotKind, State
from kuntur.model.tickets import Cause, Ticket, Usage
from kuntur.protocol.api import WireAd
from kuntur.protocol.nodes import Member, Name, Place, Port, Whereabouts

VERSION = 3
ROUTE = "/worker/link"
FILES_ROUTE = "/worker/files"  # then /ATTEMPT/CARGO
PASS_HEADER = "Kuntur-Pass"
MAX_FRAME_BYTES = 256 * 2**20
MAX_WORKER_FRAME_BYTES = 16 * 2**20
MAX_SLOTS = 2048
COMPANION_PREFIX = "server@"  # of the name of the worker that runs a shared pool's local jobs
FASTEST_RENEWAL, SLOWEST_RENEWAL = 1.0, 3.0
EARLY_OFFER_SECONDS = 0.1
# Event logs and ads need an address of this form, though a personal pool opens no port.
LOCAL_ADDRESS = "<127.0.0.1:0>"

Seconds = Annotated[float, Meta(ge=-1e12, le=1e12)]
Serial = Annotated[int, Meta(ge=0, le=2**62)]
Room = Annotated[dict[str, Annotated[int, Meta(ge=0, le=2**53)]], Meta(max_length=4096)]
RoomBySlot = Annotated[dict[str, Room], Meta(max_length=MAX_SLOTS)]  # by the part before the `@`


class Breach(PoolError):
    """The other end has said what no sound one would, so the link is dropped."""


def renewal_seconds(shortest_lease: float | None) -> float:
    if shortest_lease is None:
        return SLOWEST_RENEWAL
    return min(max(shortest_lease // 20, FASTEST_RENEWAL), SLOWEST_RENEWAL)


def patience(renewal: float, *, is_local: bool) -> float:
    """The seconds of silence that end a link. A Unix socket breaks only by closing."""
    return 60 if is_local else 3 * renewal + 3


class DrainPace(StrEnum):
    PEACEFUL = "peaceful"  # jobs run to their end
    GRACEFUL = "graceful"  # they get their retirement time, then their time to vacate
    QUICK = "quick"  # only their time to vacate
    FAST = "fast"  # they are killed


class Cargo(StrEnum):
    INPUTS = "inputs"
    OUTPUTS = "outputs"
    CHECKPOINT = "checkpoint"


# From the worker to the server.


class SlotAdvert(Struct, frozen=True):
    """`capacity` is what this server may fill, its own present attempts included.

    `closed` says why the slot takes no jobs for now, in the Owner and Drained states.
    """

    name: str
    kind: SlotKind
    ad: WireAd
    capacity: Room
    closed: Cause | None = None


Adverts = Annotated[list[SlotAdvert], Meta(max_length=MAX_SLOTS)]


class Occupied(Struct, frozen=True, tag="occupied"):
    """What other servers' jobs hold, and the free room that is kept for one whose turn it is."""

    serial: Serial
    held: RoomBySlot
    kept: RoomBySlot


class Hello(Struct, frozen=True, tag="hello"):
    """`attempts` lists what the worker holds, by the id of the pool that gave it.

    Every version's has `version` and `name`.
    """

    version: int
    name: Name  # that it asks for
    address: Name
    slots: Adverts
    attempts: dict[str, list[AttemptId]]
    lapsed: list[AttemptId]  # those of them that it ended because their leases ran out
    key: Name  # a secret, by which the server knows it again
    boot: Annotated[str, Meta(max_length=100)]
    sent_at: Seconds  # as in `Renew`
    now: Seconds  # on the clock of the dates in `slots`
    occupied: Occupied | None = None


class Advertise(Struct, frozen=True, tag="advertise"):
    serial: Serial
    slots: Adverts
    now: Seconds


class Vitals(Struct, frozen=True, tag="vitals"):
    """New values of `model.slots.VITALS`, for all of the worker's slots."""

    values: dict[str, int | float]


class Refused(Struct, frozen=True, tag="refused"):
    attempt: AttemptId
    serial: Serial  # the offer's
    cause: Cause


class Outbid(Struct, frozen=True, tag="outbid"):
    """The job would have fitted, but the room is another server's."""

    attempt: AttemptId
    serial: Serial


class HandedBack(Struct, frozen=True, tag="handed_back"):
    """The room that an early offer waited for did not come, or the server had second thoughts."""

    attempt: AttemptId
    serial: Serial


class Accepted(Struct, frozen=True, tag="accepted"):
    attempt: AttemptId
    slot: Name
    granted: Room
    sandbox: str
    serial: Serial = 0  # the offer's, since a node that is withdrawn may be offered again


class Preparing(Struct, frozen=True, tag="preparing"):
    """What the attempt is waiting for, other than its inputs."""

    attempt: AttemptId
    step: str


class Staged(Struct, frozen=True, tag="staged"):
    """A node has its inputs, and waits for `Go`. Repeated on each link until that comes."""

    attempt: AttemptId
    whereabouts: Whereabouts
    port: Port = 0  # node 0 has one that is free


class Changed(Struct, frozen=True, tag="changed"):
    """The attempt's slot entered another state or activity. Repeated on each link.

    A `Hold` does not show here: a node is Suspended only by its own machine, or by a `Pause`.
    """

    attempt: AttemptId
    state: State
    activity: Activity
    cause: Cause
    ago: Seconds
    stamp: Seconds  # rises with each change, so that a repeat can be told


class Started(Struct, frozen=True, tag="started"):
    """`exec` succeeded."""

    attempt: AttemptId
    ago: Seconds


class Measured(Struct, frozen=True, tag="measured"):
    attempt: AttemptId
    usage: Usage


class Checkpointed(Struct, frozen=True, tag="checkpointed"):
    """A job that transfers no files has made a checkpoint. For others, the upload says so."""

    attempt: AttemptId
    stamp: Seconds


class Ended(Struct, frozen=True, tag="ended"):
    """Sent after the attempt's uploads, and again on each link until it is acknowledged."""

    attempt: AttemptId
    ticket: Ticket
    ago: Seconds


class Belated(Struct, frozen=True, tag="belated"):
    """How an attempt ended that the server had given up on. It is only evidence."""

    attempt: AttemptId
    ticket: Ticket


class Renew(Struct, frozen=True, tag="renew"):
    sent_at: Seconds  # on the worker's own clock; it comes back unread
    next_in: Annotated[float, Meta(ge=FASTEST_RENEWAL, le=SLOWEST_RENEWAL)]


class Reconfigured(Struct, frozen=True, tag="reconfigured"):
    applied: list[str]
    need_restart: list[str]
    problem: str | None = None
    request: int = 0


class Peeked(Struct, frozen=True, tag="peeked"):
    """The answer to `Peek`. `data` starts at `offset`, in a file that is `size` bytes long."""

    request: int
    data: bytes = b""
    offset: int = 0
    size: int = 0
    problem: str | None = None


Report = (
    Refused
    | Outbid
    | HandedBack
    | Accepted
    | Preparing
    | Staged
    | Started
    | Changed
    | Measured
    | Checkpointed
    | Ended
    | Belated
)
FromWorker = Hello | Advertise | Occupied | Vitals | Renew | Reconfigured | Peeked | Report


# From the server to the worker.


class Welcome(Struct, frozen=True, tag="welcome"):
    """The worker must stop this pool's attempts that are not in `wanted`."""

    pool: Name
    epoch: int
    host: str
    wanted: list[AttemptId]
    name: Name  # the worker's, in this pool
    address: Name
    is_local: bool
    transfer_pass: Annotated[str, Meta(pattern=r"\A[A-Za-z0-9_-]{0,100}\Z")]
    sent_at: Seconds  # the hello's
    now: Seconds
    serial: Serial  # any up to this one is from an earlier link


class Dismiss(Struct, frozen=True, tag="dismiss"):
    """Why the server ends the link. Every version must be able to read this."""

    reason: str


class ShareCluster(Struct, frozen=True, tag="share_cluster"):
    """Comes once on a link, before the cluster's first offer."""

    cluster: int
    ad: WireAd


class ForgetCluster(Struct, frozen=True, tag="forget_cluster"):
    cluster: int


class Offer(Struct, frozen=True, tag="offer"):
    """`ad` is what the job has beyond its cluster's ad.

    A `tentative` one does not begin before `Confirm`, and lapses with the link. So if it is never
    answered, the server need not wait out a lease.

    An early one, for room that is about to be free, waits until the slot has `waits_for`, for
    EARLY_OFFER_SECONDS at most. Any order about its attempt has it handed back.
    """

    attempt: AttemptId
    slot: str
    ad: WireAd
    serial: Serial
    lease: Annotated[float, Meta(ge=1, le=2**31)]
    tentative: bool = False
    place: Place | None = None  # if it is for a node of a parallel job
    waits_for: Room = {}


class Confirm(Struct, frozen=True, tag="confirm"):
    attempt: AttemptId


class Go(Struct, frozen=True, tag="go"):
    """Every node is staged: start. To be repeated for each `Staged` that comes after it."""

    attempt: AttemptId
    members: Annotated[list[Member], Meta(min_length=1)]  # by node
    port: Port
    secret: Annotated[str, Meta(pattern=r"\A[A-Za-z0-9_-]{16,200}\Z")]


class Withdraw(Struct, frozen=True, tag="withdraw"):
    """Forget a node that has had no `Go`. Its room is free at once, and no ticket follows."""

    attempt: AttemptId
    serial: Serial  # since the same node may be offered again


class Hold(Struct, frozen=True, tag="hold"):
    """Keep a node's processes stopped for the sake of its gang, or no longer.

    It outlasts links and workers, so the server says on each new link which way it stands.
    """

    attempt: AttemptId
    held: bool
    serial: Serial


class Want(Struct, frozen=True, tag="want"):
    """What the server's next job needs of each slot that it is waiting for.

    Where that is a gang, `since` has a date, the same for all workers. The earliest goes first.
    """

    serial: Serial
    room: RoomBySlot
    since: dict[str, Seconds] = {}


class Stop(Struct, frozen=True, tag="stop"):
    """Send `signal`, and kill the job if it is still there after `grace` seconds."""

    attempt: AttemptId
    cause: Cause
    signal: Annotated[int, Meta(ge=1, le=64)]
    grace: Annotated[float, Meta(ge=0, le=1e19)] | None  # None: as long as the machine allows
    # For a node whose gang has finished: it has this many seconds to exit by itself first, and its
    # outputs come back however it ends.
    linger: Annotated[float, Meta(ge=0, le=2**31)] | None = None


class Pause(Struct, frozen=True, tag="pause"):
    """A user suspends the job, or lets it continue."""

    attempt: AttemptId
    paused: bool
    cause: Cause
    serial: Serial = 0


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
    """Take no more of this server's jobs, and end those here at this pace. None: resume."""

    pace: DrainPace | None
    reason: str = ""
    resume: bool = False  # go back to work by itself once it is empty
    serial: Serial = 0


class Peek(Struct, frozen=True, tag="peek"):
    """Read a running job's stdout or stderr. A negative offset counts from the end."""

    request: int
    attempt: AttemptId
    stream: Literal["stdout", "stderr"]
    offset: Annotated[int, Meta(ge=-(2**62), le=2**62)]
    max_bytes: Annotated[int, Meta(ge=0, le=MAX_WORKER_FRAME_BYTES // 4)]
    file: str = ""  # in the sandbox, to read in place of the stream


class OpenShell(Struct, frozen=True, tag="open_shell"):
    """The job's owner wants a shell in it. Dial the server with this number, even to refuse."""

    request: Serial
    attempt: AttemptId


class Acknowledge(Struct, frozen=True, tag="acknowledge"):
    """The attempt's ticket is committed, so its sandbox can go."""

    attempt: AttemptId


class Renewed(Struct, frozen=True, tag="renewed"):
    sent_at: Seconds
    now: Seconds


class Reconfigure(Struct, frozen=True, tag="reconfigure"):
    request: int = 0


class Retire(Struct, frozen=True, tag="retire"):
    """A personal pool has had no work for long enough: stop, and take the starter along."""


class Servers(Struct, frozen=True, tag="servers"):
    """Where the pool's servers are, of which any may take over from this one."""

    addresses: list[str]


ToWorker = (
    Welcome
    | ShareCluster
    | ForgetCluster
    | Dismiss
    | Offer
    | Confirm
    | Go
    | Withdraw
    | Hold
    | Want
    | Stop
    | Pause
    | Displace
    | Describe
    | Drain
    | Peek
    | OpenShell
    | Acknowledge
    | Renewed
    | Reconfigure
    | Retire
    | Servers
)
