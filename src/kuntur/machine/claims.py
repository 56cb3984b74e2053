"""An attempt as the worker holds it."""

from dataclasses import dataclass, field
from enum import Enum, auto

from msgspec import Struct

from kuntur.model.ids import AttemptId
from kuntur.model.slots import Resources
from kuntur.model.tickets import Cause, Exit, Who
from kuntur.model.transfers import Catalog, OutputRules
from kuntur.protocol import starter
from kuntur.protocol.link import Cargo


class Stage(Enum):
    AWAITING_DISK = auto()  # its disk is still held by sandboxes that are being deleted
    FETCHING = auto()
    DEFERRED = auto()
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
    vacate_seconds: float
    rules: OutputRules | None = None  # None if the job transfers no files
    catalog: Catalog = {}
    checkpoint_exit: Exit | None = None
    save_on_eviction: bool = False
    success_code: int | None = None  # if outputs come back only on success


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
    launch: starter.Launch | None = None  # until it is sent
    window: tuple[int, int] | None = None  # the first and last second of a deferred start
    transfers: list[Fetch | Send] = field(default_factory=list)  # the first is next, or under way
    transferring: bool = False
    dropping: bool = False  # the transfer under way has been cancelled
    broken_transfers: int = 0
    announced: bool = False
    started_at: float | None = None
    stop: starter.Stop | None = None
    ended: starter.Ended | None = None
    cause: Cause | None = None

    def is_returning_results(self) -> bool:
        return (
            self.stage is Stage.RETURNING and self.cause is not None and self.cause.who is Who.JOB
        )


def claim_key(pool: str, attempt: AttemptId) -> str:
    """Unique across pools, and the name of the sandbox."""
    return f"job-{attempt}-{pool}"
