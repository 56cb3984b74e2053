"""What is stored of recipes and their pilots."""

from msgspec import Struct

from kuntur.protocol.link import DrainPace, SlotAdvert
from kuntur.protocol.pilots import PilotState, Recipe
from kuntur.server.coordinator import Coordinator


class Standing(Struct, frozen=True):
    recipe: Recipe
    failures: int = 0  # to start, in a row
    problem: str = ""
    retry_at: float = 0.0
    seen: SlotAdvert | None = None  # the latest pilot's slot
    lifespan: int | None = None
    removal: DrainPace | None = None


class Pilot(Struct, frozen=True):
    recipe: str
    token: str  # its id
    since: float  # when it came to its state
    state: PilotState = "submitting"
    id: str = ""
    detail: str = ""
    worker: str = ""  # once it has joined
    is_cancelled: bool = False  # by us


class Book:
    def __init__(self, coordinator: Coordinator) -> None:
        queue = coordinator.scheduler.queue
        self.standings = queue.records("pilots' recipe", Standing)
        self.pilots = queue.records("pilot", Pilot)
        self._store, self._count = coordinator.store, 0

    def new_label(self, recipe: str) -> str:
        """Unique among a user's jobs in the other system, whatever pools they have had."""
        self._count += 1
        return f"kuntur-{recipe}-{self._store.pool_id[:4]}-{self._store.epoch}-{self._count}"
