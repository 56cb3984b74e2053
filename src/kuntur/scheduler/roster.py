"""The server's view of its workers' slots. It is only a view: a worker may refuse any offer."""

from collections.abc import Iterable, Iterator

from kuntur.classad import ClassAd, Expr
from kuntur.model.jobs import VacateCode
from kuntur.model.slots import Resources, SlotKind, amounts
from kuntur.model.tickets import Cause
from kuntur.protocol.link import SlotAdvert
from kuntur.scheduler.booking import Booking

LANES = (SlotKind.SCHEDULER, SlotKind.LOCAL, SlotKind.PARTITIONABLE)
"""Jobs line up for one of these. Static slots serve the same line as partitionable ones."""


class Slot:
    """Made anew for each advertisement, so whatever is cached for one stays true."""

    def __init__(self, worker: "Worker", advert: SlotAdvert) -> None:
        self.worker = worker
        self.name = advert.name
        self.kind = advert.kind
        self.lane = SlotKind.PARTITIONABLE if self.kind.is_vanilla else self.kind
        self.ad = ClassAd.from_wire(advert.ad)
        self.capacity = advert.capacity
        self.free = dict(advert.capacity)
        self.kept_for: float | None = None  # the least Rank that may have what is free
        self._closed = advert.closed
        self._scarce = "Cpus" if self.kind.is_vanilla else "Jobs"  # every job takes some of it

    @property
    def closed(self) -> Cause | None:
        """Why it takes no jobs for now: its state, or that its worker is set aside."""
        return self._closed or self.worker.set_aside

    def has_room(self) -> bool:
        return self.free[self._scarce] > 0 and not self.closed

    def job_attributes_read(self) -> Iterator[str]:
        for name in amounts(self.capacity):
            yield from (f"request{name.lower()}", f"require{name.lower()}")
        for stored in self.ad.values():
            if isinstance(stored, Expr):
                yield from stored.references.target
                yield from (name for name in stored.references.bare if name not in self.ad)


class Worker:
    """One link to a worker. Connecting again makes a new one, so nothing stale reaches it."""

    def __init__(self, name: str, address: str) -> None:
        self.name = name
        self.address = address
        self.slots: dict[str, Slot] = {}
        self.shared_clusters: set[int] = set()
        self.set_aside: Cause | None = None
        self.booking = Booking()
        self.is_overdrawn = False

    def is_leaving(self) -> bool:
        causes = (slot.closed for slot in self.slots.values())
        return any(cause and cause.hold_code == VacateCode.StartdShutdown for cause in causes)


class Roster:
    def __init__(self) -> None:
        self.workers: dict[str, Worker] = {}
        # Dicts as ordered sets, so that a seed decides a simulation's every step.
        self.slots: dict[SlotKind, dict[Slot, None]] = {lane: {} for lane in LANES}
        self.with_room: dict[SlotKind, dict[Slot, None]] = {lane: {} for lane in LANES}
        self.ranking: dict[Slot, None] = {}  # the slots that prefer some jobs to others

    def set_slots(self, worker: Worker, adverts: Iterable[SlotAdvert]) -> None:
        slots = {advert.name: Slot(worker, advert) for advert in adverts}
        for slot in worker.slots.values():
            del self.slots[slot.lane][slot]
            self.with_room[slot.lane].pop(slot, None)
            self.ranking.pop(slot, None)
        worker.slots = slots
        for slot in slots.values():
            self.slots[slot.lane][slot] = None
            if slot.kind.is_vanilla and isinstance(slot.ad.get("Rank"), Expr):
                self.ranking[slot] = None
        worker.booking.configure({name: (slot.kind, slot.capacity) for name, slot in slots.items()})
        self._recount(worker, None)

    def set_aside(self, worker: Worker, cause: Cause | None) -> None:
        worker.set_aside = cause
        for slot in worker.slots.values():
            self._note_room(slot)

    def take(self, worker_name: str, slot_name: str, granted: Resources) -> None:
        if worker := self.workers.get(worker_name):
            worker.booking.take(slot_name, granted)
            self._recount(worker, slot_name)

    def give_back(self, worker_name: str, slot_name: str, granted: Resources) -> None:
        if worker := self.workers.get(worker_name):
            worker.booking.give_back(slot_name, granted)
            self._recount(worker, slot_name)

    def _recount(self, worker: Worker, slot_name: str | None) -> None:
        """Just the one slot, unless it is None or jobs of an earlier layout are in the way."""
        slots: Iterable[Slot]
        if slot_name in worker.slots and not worker.is_overdrawn:
            slots = (worker.slots[slot_name],)
        else:
            slots, worker.is_overdrawn = worker.slots.values(), worker.booking.is_overdrawn()
        for slot in slots:
            slot.free = worker.booking.free(slot.name)
            self._note_room(slot)

    def _note_room(self, slot: Slot) -> None:
        if slot.has_room():
            self.with_room[slot.lane][slot] = None
        else:
            self.with_room[slot.lane].pop(slot, None)
