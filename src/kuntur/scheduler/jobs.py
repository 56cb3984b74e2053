"""The queue's records: clusters, their jobs, and each job's present attempt."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING, cast

from msgspec import Struct

from kuntur.classad import ERROR, ClassAd, EvaluationLimit, Expr, Value
from kuntur.model.accounts import FileOwner
from kuntur.model.events import JobEvent
from kuntur.model.ids import AttemptId, JobId
from kuntur.model.jobs import Status
from kuntur.model.kinds import is_factory, is_parallel
from kuntur.model.slots import Activity, Resources, State
from kuntur.model.tickets import Moment, Ticket, Usage
from kuntur.model.transfers import Rename, TransferFailure
from kuntur.protocol.api import JobsLine, WireAd
from kuntur.protocol.codec import Decoder
from kuntur.protocol.link import Pause, Stop
from kuntur.scheduler.gangs.gang import Gang
from kuntur.scheduler.sharing.charges import Charge

if TYPE_CHECKING:
    from kuntur.protocol import why
    from kuntur.scheduler.changes import EventLog
    from kuntur.scheduler.matching.classes import JobClass
    from kuntur.scheduler.matching.line import Entry

_decode_batch = Decoder[JobsLine](JobsLine)


def abridged(moments: Sequence[Moment]) -> list[Moment]:
    """A job can be suspended or held without end, so only the first and the latest are kept."""
    return list(moments) if len(moments) <= 100 else [*moments[:20], *moments[-80:]]


class Phase(StrEnum):
    """A job's state as people count it, which is finer than its JobStatus."""

    IDLE = "idle"
    STARTING = "starting"  # it has an attempt whose program has not started
    RUNNING = "running"
    SUSPENDED = "suspended"
    HELD = "held"
    HELD_BRIEFLY = "held_briefly"  # its own policy is about to release or remove it
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    REMOVED = "removed"


ENDED = (Phase.SUCCEEDED, Phase.FAILED, Phase.REMOVED)


def state_of(phase: Phase | None) -> "why.JobState":
    """What people are told."""
    return cast(
        "why.JobState", "held" if phase is Phase.HELD_BRIEFLY else (phase or Phase.IDLE).value
    )


class Attempt(Struct, omit_defaults=True):
    """One try at a job, from its offer until its ticket is committed. Stored with the job."""

    number: int
    worker: str
    address: str
    slot: str
    requested: Resources
    granted: Resources
    lease: float
    offered_at: float
    expanded: WireAd = {}  # the attributes that held $$() macros
    dynamic_slot: str | None = None  # known once the worker has accepted
    sandbox: str = ""
    started_at: float | None = None
    usage: Usage = Usage()
    transfer_stage: int = 0  # the last that was logged
    bytes_in: int = 0
    bytes_out: int = 0
    step: str = ""  # what it is waiting for before it starts, other than its inputs
    state: State = State.CLAIMED
    activity: Activity = Activity.IDLE
    moments: list[Moment] = []  # the changes of those two after the start
    last_change: float | None = None  # the worker's stamp on the latest
    last_checkpoint: float | None = None  # and on the latest of those
    stop: Stop | None = None
    pause: Pause | None = None  # a user's order, for as long as it must be repeated on a new link
    postponed: list[JobEvent] = []  # what must follow the attempt's end in the event log
    ticket: Ticket | None = None  # set while `outputs` are being renamed
    outputs: list[Rename] = []
    upload_failure: TransferFailure | None = None  # as the server saw it
    charge: Charge | None = None
    serial: int = 0  # of the offer, until that is answered
    is_tentative: bool = False  # the worker does not begin before the server confirms
    is_early: bool = False  # its offer may have to wait on the worker; see `brevity`
    times_repeated: int = 0  # the offer, to a worker that came back without it
    boot: str = ""  # the worker's, at the offer
    is_remote: bool = False
    is_forced: bool = False  # removed by force, so nobody waits for a worker that is away
    lost_at: float | None = None  # if it is out of contact: when its worker was last heard
    given_up_at: float = 0.0  # and when its lease will have run out
    is_loss_logged: bool = False
    absences: list[Moment] = []  # when contact was lost and regained

    def is_sound(self) -> bool:
        """Could a server have stored this?"""
        amounts = (*self.granted.values(), *self.requested.values())
        times = (self.lease, self.offered_at, self.started_at or 0)
        return all(0 <= time < 2**40 for time in times) and all(0 <= n < 2**62 for n in amounts)

    @property
    def slot_name(self) -> str:
        return self.dynamic_slot or self.slot

    @property
    def is_overruled(self) -> bool:
        """Has a hold or a removal decided the job's next status, however this ends?"""
        return self.stop is not None and not self.stop.cause.is_eviction

    @property
    def is_logged(self) -> bool:
        """Once the log says that a policy held the job, it must not show the job going on."""
        return not self.is_overruled or bool(self.postponed)


class JobState(Struct, omit_defaults=True):
    """What is stored of a job besides its ad."""

    status: Status
    attempts: int = 0
    setbacks: int = 0
    attempt: Attempt | None = None
    moments: tuple[Moment, ...] = ()


class Cluster:
    """The jobs of one submit. They wait in `backlog`, still encoded, until they are admitted."""

    def __init__(self, cluster_id: int, submission: str, ad: ClassAd, size: int) -> None:
        self.id = cluster_id
        self.submission = submission
        self.ad = ad  # never changes; an edit goes into each job's own ad
        self.size = size
        self.admitted = 0
        self.cancelled = False  # it was removed before all its jobs were admitted
        self.closed = False  # all its jobs are in the history
        self.edits = ClassAd(base=ad)  # for the jobs yet to be admitted
        self.backlog: deque[bytes] = deque()
        self.decoded: deque[WireAd] = deque()
        self.jobs: dict[int, Job] = {}
        self.phases: Counter[Phase] = Counter()  # of all admitted jobs, those in the history too
        self.attempts = 0
        self.classes: Counter[JobClass] = Counter()
        self.costly: dict[Expr | tuple[Expr, ...], EvaluationLimit] = {}
        self.gang = Gang(self) if is_parallel(ad) else None
        self.logs: tuple[EventLog, ...] | None = None  # of its jobs that name none themselves
        self._mixed_priorities: bool | None = None

    @cached_property
    def user(self) -> str:
        """`name@domain`. Like the next, it comes from attributes that only the server sets."""
        return str(self.ad.get("User"))

    @property
    def file_owner(self) -> FileOwner:
        return self.id if self.ad.get("IsSpooled") is True else str(self.ad.get("Owner"))

    def is_factory(self) -> bool:
        return is_factory(self.ad)

    def has_mixed_priorities(self) -> bool:
        if self._mixed_priorities is None:
            self._mixed_priorities = any(b'"JobPrio":' in batch for batch in self.backlog)
        return self._mixed_priorities

    def next_ad(self) -> WireAd:
        if not self.decoded:
            self.decoded.extend(_decode_batch(self.backlog.popleft()).ads)
        return self.decoded.popleft()

    def waiting_ads(self) -> Iterator[ClassAd]:
        batches = list(self.backlog)
        yield from (ClassAd.from_wire(ad, base=self.edits) for ad in list(self.decoded))
        for batch in batches:
            yield from (ClassAd.from_wire(ad, base=self.edits) for ad in _decode_batch(batch).ads)


class Job:
    """Whoever changes one must call `Queue.changed`, which stores it and updates the indexes."""

    __slots__ = (
        "ad", "attempt", "attempts", "cluster", "departure", "entry", "id", "job_class", "moments",
        "phase", "refusals", "setbacks", "status",
    )  # fmt: skip

    node: int | None = None  # only a gang's Node has a number

    def __init__(self, cluster: Cluster, proc: int, ad: ClassAd, state: JobState) -> None:
        self.id = JobId(cluster.id, proc)
        self.cluster = cluster
        self.ad = ad
        self.status = state.status
        self.attempts = state.attempts
        self.setbacks = state.setbacks  # attempts in a row that a machine lost or botched
        self.refusals = 0  # in a row
        self.attempt = state.attempt
        self.moments = state.moments  # its holds, releases and removal
        self.departure: int | None = None  # its place in the history, once it is there
        self.phase: Phase | None = None
        self.job_class: JobClass | None = None  # these two while it waits for a slot
        self.entry: Entry | None = None

    def state(self) -> JobState:
        return JobState(self.status, self.attempts, self.setbacks, self.attempt, self.moments)

    def attempt_id(self) -> AttemptId:
        return AttemptId(self.id.cluster, self.id.proc, self.attempts)

    def wire_ad(self) -> WireAd:
        """What it has beyond its cluster's ad."""
        return self.ad.to_wire(own=True)

    def fellows(self) -> "Sequence[Job]":
        """The jobs that share its fate, itself among them."""
        return (self,) if self.cluster.gang is None else self.cluster.gang.procs

    def matched_ad(self) -> ClassAd:
        """The ad as the present attempt sees it, with its $$() macros expanded."""
        if self.attempt is None or not self.attempt.expanded:
            return self.ad
        return ClassAd.from_wire(self.attempt.expanded, base=self.ad)

    def has_failed(self, now: float) -> bool:
        """By how its program last ended."""
        wanted = self.integer("JobSuccessExitCode", 0, now)
        return (
            self.ad.get("ExitBySignal") is True or self.integer("ExitCode", wanted, now) != wanted
        )

    def evaluate(self, name: str, now: float) -> Value:
        """May raise EvaluationLimit. A cluster pays for a runaway expression only once."""
        stored = self.ad.get(name)
        if not isinstance(stored, Expr):
            return self.ad.evaluate(name)
        if self.cluster.costly and stored in self.cluster.costly:
            raise self.cluster.costly[stored].with_traceback(None)
        try:
            return stored.evaluate(self.ad, now=now)
        except EvaluationLimit as limit:
            self.cluster.costly[stored] = limit
            raise

    def value(self, name: str, now: float) -> Value:
        try:
            return self.evaluate(name, now)
        except EvaluationLimit:
            return ERROR

    def integer(self, name: str, default: int, now: float) -> int:
        value = self.value(name, now)
        return int(value) if isinstance(value, int | float) and abs(value) < 2**63 else default

    def text(self, name: str, now: float) -> str:
        value = self.value(name, now)
        return value if isinstance(value, str) else ""
