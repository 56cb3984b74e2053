"""Bring back into line the one shelved class that should have some new room.

A slot is *fresh* from when room appears on it until no shelved class can use that. So a shelved
class fits no slot but fresh ones, and needs to be tried on no other.
"""

from operator import attrgetter

from kuntur.model.slots import SlotKind
from kuntur.scheduler.fit import Demand, Misfit
from kuntur.scheduler.matching.classes import IdleJobs, JobClass
from kuntur.scheduler.matching.passing import Missed, Passing
from kuntur.scheduler.matching.reservations import Reservations
from kuntur.scheduler.matching.shelves import Rack, Spot
from kuntur.scheduler.matching.vacancies import Vacancies
from kuntur.scheduler.matching.verdicts import verdict
from kuntur.scheduler.sharing.shares import Shares, Turn
from kuntur.scheduler.sharing.submitters import Submitter
from kuntur.scheduler.workers.roster import Slot, Trait

_LANE = SlotKind.PARTITIONABLE
# At each start, so many are looked at for a reservation. The others' turns come when they have one.
_PASSED_SUBMITTERS, _PASSED_CLASSES_OF_EACH = 8, 64
_BORROWERS = 64  # and so many for a loan of reserved room


class Recall:
    def __init__(
        self,
        idle: IdleJobs,
        shares: Shares,
        vacancies: Vacancies,
        reservations: Reservations,
        passing: Passing,
    ) -> None:
        self._idle = idle
        self._shares = shares
        self._vacancies = vacancies
        self._reservations = reservations
        self._passing = passing
        self._recalled: tuple[JobClass, Slot, int] | None = None  # with the turns' version

    def step(self, now: float) -> None:
        """Look after one fresh slot. They take turns."""
        fresh = self._vacancies.fresh
        slot = next(iter(fresh))
        number = fresh.pop(slot)
        if slot.has_room() and (spot := self._first_for(slot, number, None, now)):
            fresh[slot] = number
            self._wake(spot.job_class)
            self._recalled = spot.job_class, slot, self._shares.version
        elif not fresh:
            self._vacancies.note_sweep()

    def is_overtaking(self, job_class: JobClass, slot: Slot, now: float) -> bool:
        """Before a job starts there: is a shelved one ahead that could? That is in line then.

        Those that are ahead and need more room become known to `Passing`.
        """
        if not self._idle.shelves.spots:
            return False
        number = self._vacancies.fresh.get(slot)
        is_first = self._recalled == (job_class, slot, self._shares.version)
        self._recalled = None
        if number and not is_first and (spot := self._first_for(slot, number, job_class, now)):
            self._wake(spot.job_class)
            return True
        if slot.kind is _LANE and self._reservations.may_keep_a_slot():
            self._note_passed(job_class, slot, now)
        return False

    def _wake(self, job_class: JobClass) -> None:
        if job_class.found_no_room_at is not None:
            job_class.found_no_room_at = max(job_class.found_no_room_at, self._vacancies.swept_at)
        self._idle.put_in_line(job_class)

    def _in_turn(self) -> list[Submitter]:
        """The submitters with shelved classes. Those of full groups come first."""
        shares, submitters = self._shares, self._idle.shelves.submitters
        if shares.rules.groups:
            submitters.sort(key=lambda each: shares.turn(each, _LANE) or ())
        else:
            submitters.sort(key=attrgetter("turn"))
        return submitters.copy()

    def _first_for(
        self, slot: Slot, number: int, rival: JobClass | None, now: float
    ) -> Spot | None:
        """The first shelved class that might start there, if it is ahead of the rival."""
        shelves = self._idle.shelves
        if not (racks := shelves.racks_for(slot)):
            return None
        best: tuple[Turn, tuple[int, int, int], Spot | None] | None = None
        if rival and (turn := self._shares.turn(rival.submitter, _LANE)):
            best = turn, rival.first()[:3], None
        search = _Search(slot, number, racks, self._reservations, now)
        for submitter in self._in_turn():
            if racks.isdisjoint(own := shelves.of_submitter[submitter]):
                continue
            if (turn := self._shares.turn(submitter, _LANE)) is None:
                for shelf in list(own.values()):  # the line notices when its group may have more
                    for each in shelf.copy():
                        self._wake(each.job_class)
            elif best and turn > best[0]:
                break
            elif (spot := search.first(submitter, own)) and (
                best is None or (turn, spot.order) < best[:2]
            ):
                best = turn, spot.order, spot
        for job_class, trait in search.averse:
            shelves.note_aversion(job_class, trait)
        if best is None:
            for rack in racks - search.met:
                shelves.recount(rack)
        return best and best[2]

    def _note_passed(self, small: JobClass, slot: Slot, now: float) -> None:
        """Of each submitter, the first class that has seen room appear there, but too little."""
        vacancy = self._vacancies.latest.get(slot)
        if vacancy is None or not vacancy.was_freed:
            return
        looks, own = _PASSED_SUBMITTERS, self._shares.turn(small.submitter, _LANE)
        for submitter in self._in_turn():
            if (turn := self._shares.turn(submitter, _LANE)) is None:
                continue
            if not looks or own is None or turn > own:
                return
            for spot in self._idle.shelves.in_order[submitter][:_PASSED_CLASSES_OF_EACH]:
                large = spot.job_class
                if vacancy.number <= large.waiting_since or slot.has_any(large.aversions):
                    continue
                if self._reservations.has_a_slot(large):
                    break
                if spot.rack.cores > slot.capacity["Cpus"] or spot.memory > slot.capacity["Memory"]:
                    continue
                if self._passing.is_due(large, small, now):
                    demand, (rank, _), _ = verdict(large, slot, now)
                    if not isinstance(demand, Demand):
                        continue
                    self._passing.missed_slot(large, Missed(slot, demand, rank))
                looks -= 1
                break


class _Search:
    """For classes that might start on one fresh slot. It errs only towards finding one."""

    def __init__(
        self, slot: Slot, number: int, racks: set[Rack], reservations: Reservations, now: float
    ) -> None:
        self.averse: list[tuple[JobClass, Trait]] = []
        self.met: set[Rack] = set()  # those in which a class was small enough
        self._slot, self._number, self._racks = slot, number, racks
        self._reservations = reservations
        self._now = now
        self._borrowers = _BORROWERS

    def first(self, submitter: Submitter, shelves: dict[Rack, list[Spot]]) -> Spot | None:
        best, memory = None, self._slot.free["Memory"]
        bound_after, unreserved = self._reservations.bounds(submitter, self._slot)
        for rack, shelf in shelves.items():
            if rack not in self._racks:
                continue
            spare = unreserved["Memory"] if rack.cores <= unreserved["Cpus"] else 0
            for spot in shelf:
                if best is not None and spot > best:
                    break
                if spot.memory > memory:
                    continue
                self.met.add(rack)
                if spot.memory > spare and spot.order > bound_after and not self._may_borrow(spot):
                    if rack.least_memory > spare and not self._borrowers:
                        break
                elif self._might_start(spot):
                    best = spot
                    break
        return best

    def _may_borrow(self, spot: Spot) -> bool:
        if not self._borrowers:
            return False
        self._borrowers -= 1
        return self._reservations.is_lent_to(spot.job_class, self._slot)

    def _might_start(self, spot: Spot) -> bool:
        job_class, slot = spot.job_class, self._slot
        if (job_class.found_no_room_at or 0) >= self._number:
            return False
        found = verdict(job_class, slot, self._now)
        if isinstance(answer := found.answer, Misfit):
            if trait := job_class.verdicts.trait_against(slot):
                self.averse.append((job_class, trait))
            return answer.passing or answer.too_costly
        if not found.holds_for_any_room:
            return True
        room = self._reservations.room_or_loan(job_class, slot, found.rank[0])
        return answer.grant(room) is not None
