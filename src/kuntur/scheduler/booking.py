"""What is free in each of one machine's slots. The worker and the server keep the same sums."""

from collections import Counter
from collections.abc import Mapping

from kuntur.model.slots import Resources, SlotKind


class Booking:
    """Jobs outlast a change of the slots' layout, so the machine as a whole is booked too."""

    def __init__(self) -> None:
        self._slots: Mapping[str, tuple[SlotKind, Resources]] = {}
        self._capacity: Counter[str] = Counter()
        self._used: dict[str, Counter[str]] = {}
        self._all_used: Counter[str] = Counter()

    def configure(self, slots: Mapping[str, tuple[SlotKind, Resources]]) -> None:
        self._slots = slots
        self._capacity = sum((Counter(capacity) for _, capacity in slots.values()), Counter())

    def take(self, slot: str, granted: Resources) -> None:
        self._book(slot, granted, +1)

    def give_back(self, slot: str, granted: Resources) -> None:
        self._book(slot, granted, -1)

    def free(self, slot: str) -> Resources:
        (kind, capacity), used = self._slots[slot], self._used.get(slot) or Counter()
        if kind is SlotKind.STATIC and used["Cpus"]:
            return dict.fromkeys(capacity, 0)
        return {
            name: min(amount - used[name], self._capacity[name] - self._all_used[name])
            for name, amount in capacity.items()
        }

    def is_overdrawn(self) -> bool:
        """Does a slot's job hold what is now another slot's? Only then do slots affect others."""
        return any(
            amount > (self._slots[slot][1].get(name, 0) if slot in self._slots else 0)
            for slot, used in self._used.items()
            for name, amount in used.items()
        )

    def _book(self, slot: str, granted: Resources, sign: int) -> None:
        if slot not in self._used:
            self._used[slot] = Counter()
        used = self._used[slot]
        for name, amount in granted.items():
            used[name] += sign * amount
            self._all_used[name] += sign * amount
