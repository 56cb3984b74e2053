"""What is free in each slot, and whose jobs have the rest. The worker alone decides that."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from kuntur.machine.claims import Claim, Terms
from kuntur.machine.settings import SlotSpec
from kuntur.model.slots import Resources, SlotKind
from kuntur.scheduler.booking import Booking
from kuntur.scheduler.slot_ads import slot_id

_NOBODY = ""  # holds what its server has given up on, until that has been killed


class _Entry(NamedTuple):
    server: str
    slot: str
    held: Resources


class Ledger:
    """Slots go by their ids here, since each server may have its own names for them."""

    def __init__(self) -> None:
        self.is_changed = False  # since the servers were last told
        self._layout: dict[str, tuple[SlotKind, Resources]] = {}
        self._booking = Booking()
        self._entries: dict[Claim, _Entry] = {}
        self._holders: Counter[str] = Counter()
        self._trash: dict[str, dict[Claim, int]] = {}  # the disk of sandboxes to be deleted

    def configure(self, slots: Iterable[SlotSpec]) -> None:
        self._layout = {slot_id(slot.name): (slot.kind, slot.capacity) for slot in slots}
        self._booking.configure(self._layout)
        self.is_changed = True

    def has_slot(self, slot: str) -> bool:
        return slot in self._layout

    def free(self, slot: str) -> Resources:
        """Counts the trash as free, since deleting it is only a matter of time."""
        return self._booking.free(slot)

    def free_of_others(self, slot: str, server: str) -> Resources:
        """What would be free if the worker had no other server."""
        alone = Booking()
        alone.configure(self._layout)
        for entry in self._entries.values():
            if entry.server == server:
                alone.take(entry.slot, entry.held)
        return alone.free(slot)

    def held_by_others(self, server: str) -> dict[str, Resources]:
        held: dict[str, Counter[str]] = {}
        if self._holders[server] < len(self._entries):
            for entry in self._entries.values():
                if entry.server != server and entry.held:
                    held.setdefault(entry.slot, Counter()).update(entry.held)
        return {slot: dict(amounts) for slot, amounts in held.items()}

    def cores(self) -> Counter[str]:
        """By server."""
        cores: Counter[str] = Counter()
        for entry in self._entries.values():
            cores[entry.server] += entry.held.get("Cpus", 0)
        return cores

    def is_waiting_for_trash(self, slot: str) -> bool:
        trash = sum(self._trash.get(slot, {}).values())
        return trash > 0 and trash > self.free(slot).get("Disk", 0)

    def take(self, claim: Claim) -> None:
        self._hold(claim, claim.terms.granted)

    def disown(self, claim: Claim) -> None:
        if entry := self._entries.get(claim):
            self._hold(claim, entry.held)

    def park(self, claim: Claim) -> None:
        """Its program has ended, and its sandbox must wait for a server that is away."""
        held = {"Disk": disk} if (disk := _disk_to_clear(claim.terms)) else {}
        if claim not in self._entries or self._entries[claim].held != held:
            self._hold(claim, held)

    def vacate(self, claim: Claim) -> None:
        self._release(claim)
        self._trash.setdefault(slot_id(claim.terms.slot), {})[claim] = _disk_to_clear(claim.terms)

    def forget(self, claim: Claim) -> None:
        self._release(claim)
        self._trash.get(slot_id(claim.terms.slot), {}).pop(claim, None)

    def _hold(self, claim: Claim, held: Resources) -> None:
        self.forget(claim)
        server = _NOBODY if claim.is_disowned else claim.peer.key
        entry = self._entries[claim] = _Entry(server, slot_id(claim.terms.slot), held)
        self._booking.take(entry.slot, held)
        self._holders[server] += 1
        self.is_changed = True

    def _release(self, claim: Claim) -> None:
        if entry := self._entries.pop(claim, None):
            self._booking.give_back(entry.slot, entry.held)
            self._holders[entry.server] -= 1
            self.is_changed = True


def _disk_to_clear(terms: Terms) -> int:
    """A static slot's job has all its disk, so charging that would make each start wait."""
    return 0 if terms.dynamic_slot == terms.slot else terms.granted.get("Disk", 0)
