"""Notice when a small job is about to pass a larger one whose turn came first.

A class counts as passed only for room that appeared while it waited. So smaller jobs do fill
what was free when it came.
"""

from typing import NamedTuple

from kuntur.model.slots import Resources, SlotKind
from kuntur.scheduler.fit import Demand
from kuntur.scheduler.matching.classes import JobClass
from kuntur.scheduler.matching.reservations import Reservations, room_of
from kuntur.scheduler.matching.vacancies import Vacancies, least_of
from kuntur.scheduler.sharing.charges import Cap, Needs
from kuntur.scheduler.sharing.shares import Shares
from kuntur.scheduler.sharing.submitters import LAST_RESORT, Submitter
from kuntur.scheduler.workers.roster import Slot


class Missed(NamedTuple):
    """A slot that a class fits only when it is emptier."""

    slot: Slot
    demand: Demand
    rank: float


class Passing:
    """Keeps the first class of each submitter that found too little of a slot or a cap."""

    def __init__(self, shares: Shares, vacancies: Vacancies, reservations: Reservations) -> None:
        self._shares = shares
        self._vacancies = vacancies
        self._reservations = reservations
        self._at_slot: dict[Slot, dict[Submitter, tuple[JobClass, Missed]]] = {}
        self._at_cap: dict[Cap, dict[Submitter, tuple[JobClass, Needs]]] = {}

    def missed_slot(self, job_class: JobClass, missed: Missed) -> None:
        vacancy = self._vacancies.latest.get(missed.slot)
        if vacancy and vacancy.was_freed and vacancy.number > job_class.waiting_since:
            waiting = self._at_slot.setdefault(missed.slot, {})
            earlier, _ = waiting.setdefault(job_class.submitter, (job_class, missed))
            if not earlier.size or job_class.first() < earlier.first():
                waiting[job_class.submitter] = job_class, missed

    def missed_cap(self, job_class: JobClass, cap: Cap, needs: Needs) -> None:
        if job_class.has_seen_a_release:
            self._at_cap.setdefault(cap, {}).setdefault(job_class.submitter, (job_class, needs))

    def forget_slot(self, slot: Slot) -> None:
        self._at_slot.pop(slot, None)

    def forget_cap(self, cap: Cap) -> None:
        self._at_cap.pop(cap, None)

    def forget_all(self) -> None:
        self._at_slot, self._at_cap = {}, {}

    def reserves_before(
        self, small: JobClass, slot: Slot, rank: float, granted: Resources, needs: Needs, now: float
    ) -> bool:
        """Before a job gets this, reserve for one that it would pass. Says whether it did."""
        for cap in needs:
            for large, its_needs in list(self._at_cap.get(cap, {}).values()):
                is_larger = its_needs[cap] > needs[cap]
                if is_larger and self.is_due(large, small, now):
                    del self._at_cap[cap][large.submitter]
                    if self._reservations.keep_units(large, its_needs, now):
                        return True
        if slot not in self._at_slot or not self._reservations.may_keep_a_slot():
            return False
        for large, missed in list(self._at_slot[slot].values()):
            if rank > missed.rank or self._reservations.has_a_slot(large):
                continue
            if not self.is_due(large, small, now):
                continue
            room = room_of(large, slot, missed.demand, now).items()
            if not any(amount > slot.free[name] and granted.get(name) for name, amount in room):
                continue
            # If the room was enough when it appeared, it went to one whose turn came before.
            vacancy = self._vacancies.latest.get(slot)
            was_outranked = vacancy and all(n <= vacancy.free[name] for name, n in room)
            if large.submitter is small.submitter or not was_outranked:
                del self._at_slot[slot][large.submitter]
                if self._reservations.keep_slot(large, slot, now):
                    return True
        return False

    def is_due(self, large: JobClass, small: JobClass, now: float) -> bool:
        if not large.size or large is small:
            return False
        if large.submitter is small.submitter:
            return large.first() < small.first() and large.submitter.factor < LAST_RESORT
        own = self._shares.turn(large.submitter, SlotKind.PARTITIONABLE)
        rival = self._shares.turn(small.submitter, SlotKind.PARTITIONABLE)
        if own is None or rival is None or large.submitter.factor >= LAST_RESORT:
            return False
        if own[0] != rival[0]:
            return own[0] < rival[0]
        return large.submitter.may_hold_back(small.submitter, least_of(large, now)[0])
