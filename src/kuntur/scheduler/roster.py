"""The server's view of its workers' slots. It is only a view: a worker may refuse any offer."""

from collections.abc import Iterable, Iterator

from kuntur.classad import ClassAd, Expr
from kuntur.model.slots import Resources, SlotKind
from kuntur.protocol.link import SlotAdvert


class Slot:
    """Made anew for each advertisement, so whatever is cached for one stays true."""

    def __init__(self, worker: "Worker", advert: SlotAdvert) -> None:
        self.worker = worker
        self.name = advert.name
        self.kind = advert.kind
        self.ad = ClassAd.from_wire(advert.ad)
        self.capacity = advert.capacity
        self.free = dict(advert.capacity)
        # Every job takes some of this one.
        self._scarce = "Cpus" if self.kind is SlotKind.PARTITIONABLE else "Jobs"

    def has_room(self) -> bool:
        return self.free[self._scarce] > 0

    def job_attributes_read(self) -> Iterator[str]:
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


class Roster:
    def __init__(self) -> None:
        self.workers: dict[str, Worker] = {}
        # Dicts as ordered sets, so that a seed decides a simulation's every step.
        self.slots: dict[SlotKind, dict[Slot, None]] = {kind: {} for kind in SlotKind}
        self.with_room: dict[SlotKind, dict[Slot, None]] = {kind: {} for kind in SlotKind}

    def set_slots(self, worker: Worker, adverts: Iterable[SlotAdvert]) -> None:
        slots = {advert.name: Slot(worker, advert) for advert in adverts}
        for slot in worker.slots.values():
            del self.slots[slot.kind][slot]
            self.with_room[slot.kind].pop(slot, None)
        worker.slots = slots
        for slot in slots.values():
            self.slots[slot.kind][slot] = None
            self._note_room(slot)

    def take(self, worker_name: str, slot_name: str, amounts: Resources) -> None:
        self._adjust(worker_name, slot_name, amounts, -1)

    def give_back(self, worker_name: str, slot_name: str, amounts: Resources) -> None:
        self._adjust(worker_name, slot_name, amounts, +1)

    def _adjust(self, worker_name: str, slot_name: str, amounts: Resources, sign: int) -> None:
        worker = self.workers.get(worker_name)
        if worker is not None and (slot := worker.slots.get(slot_name)):
            for name in slot.free:
                slot.free[name] += sign * amounts.get(name, 0)
            self._note_room(slot)

    def _note_room(self, slot: Slot) -> None:
        if slot.has_room():
            self.with_room[slot.kind][slot] = None
        else:
            self.with_room[slot.kind].pop(slot, None)
