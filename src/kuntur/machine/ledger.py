"""What is free in each slot. The worker alone decides that."""

from collections import Counter

from kuntur.machine.claims import Terms
from kuntur.machine.settings import SlotSpec
from kuntur.model.slots import Resources


class Ledger:
    def __init__(self) -> None:
        self._used: dict[str, Counter[str]] = {}
        self._trash: Counter[str] = Counter()  # the disk of sandboxes that are not yet deleted

    def free(self, slot: SlotSpec) -> Resources:
        """Counts the trash as free, since deleting it is only a matter of time."""
        used = self._used.setdefault(slot.name, Counter())
        return {name: amount - used[name] for name, amount in slot.capacity.items()}

    def is_waiting_for_trash(self, slot: SlotSpec) -> bool:
        return self._trash[slot.name] > max(self.free(slot).get("Disk", 0), 0)

    def take(self, terms: Terms) -> None:
        self._used.setdefault(terms.slot, Counter()).update(terms.granted)

    def vacate(self, terms: Terms) -> None:
        self._used[terms.slot].subtract(terms.granted)
        self._trash[terms.slot] += terms.granted.get("Disk", 0)

    def deleted(self, terms: Terms) -> None:
        self._trash[terms.slot] -= terms.granted.get("Disk", 0)
