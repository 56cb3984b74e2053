"""What is free in each of one machine's slots. The worker and the server keep the same sums."""

from collections import defaultdict
from collections.abc import Mapping

from kuntur.model.slots import Resources, SlotKind

_STATIC = SlotKind.STATIC


class Booking:
    """Jobs outlast a change of the slots' layout, so the machine as a whole is booked too."""

    def __init__(self) -> None:
        self._slots: Mapping[str, tuple[SlotKind, Resources]] = {}
        self._capacity: Resources = {}
        self._used: dict[str, Resources] = defaultdict(lambda: defaultdict(int))
        self._all_used: Resources = defaultdict(int)

    def configure(self, slots: Mapping[str, tuple[SlotKind, Resources]]) -> None:
        self._slots = slots
        self._capacity = defaultdict(int)
        for _, capacity in slots.values():
            for name, amount in capacity.items():
                self._capacity[name] += amount

    def take(self, slot: str, granted: Resources) -> None:
        self._book(slot, granted, +1)

    def give_back(self, slot: str, granted: Resources) -> None:
        self._book(slot, granted, -1)

    def free(self, slot: str) -> Resources:
        (kind, capacity), used = self._slots[slot], self._used[slot]
        if kind is _STATIC and used["Cpus"]:
            return dict.fromkeys(capacity, 0)
        free, of_all, used_by_all = {}, self._capacity, self._all_used
        for name, amount in capacity.items():
            here, anywhere = amount - used[name], of_all[name] - used_by_all[name]
            free[name] = here if here < anywhere else anywhere
        return free

    def is_overdrawn(self) -> bool:
        """Does a slot's job hold what is now another slot's? Only then do slots affect others."""
        return any(
            amount > (self._slots[slot][1].get(name, 0) if slot in self._slots else 0)
            for slot, used in self._used.items()
            for name, amount in used.items()
        )

    def _book(self, slot: str, granted: Resources, sign: int) -> None:
        used, used_by_all = self._used[slot], self._all_used
        for name, amount in granted.items():
            used[name] += sign * amount
            used_by_all[name] += sign * amount
