"""What is free in each slot. The worker alone decides that."""

from collections import Counter
from collections.abc import Iterable

from kuntur.machine.claims import Terms
from kuntur.machine.settings import SlotSpec
from kuntur.model.slots import Resources
from kuntur.scheduler.booking import Booking


class Ledger:
    def __init__(self) -> None:
        self._booking = Booking()
        self._trash: Counter[str] = Counter()  # the disk of sandboxes that are not yet deleted

    def configure(self, slots: Iterable[SlotSpec]) -> None:
        self._booking.configure({slot.name: (slot.kind, slot.capacity) for slot in slots})

    def free(self, slot: SlotSpec) -> Resources:
        """Counts the trash as free, since deleting it is only a matter of time."""
        return self._booking.free(slot.name)

    def is_waiting_for_trash(self, slot: SlotSpec) -> bool:
        trash = self._trash[slot.name]
        return trash > 0 and trash > self.free(slot).get("Disk", 0)

    def take(self, terms: Terms) -> None:
        self._booking.take(terms.slot, terms.granted)

    def vacate(self, terms: Terms) -> None:
        self._booking.give_back(terms.slot, terms.granted)
        self._trash[terms.slot] += _disk_to_clear(terms)

    def deleted(self, terms: Terms) -> None:
        self._trash[terms.slot] -= _disk_to_clear(terms)


def _disk_to_clear(terms: Terms) -> int:
    """A static slot's job has all its disk, so charging that would make each start wait."""
    return 0 if terms.dynamic_slot == terms.slot else terms.granted.get("Disk", 0)
