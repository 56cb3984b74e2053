"""Keep room for a large job, which smaller ones would otherwise take as fast as it appears.

A reservation holds part of a slot, or units of caps such as a concurrency limit, or both. It is
made when a class has had its turn, found too little, and is about to be passed by a smaller job.
It runs out when none of the jobs in its way has ended for a while. Those have then outstayed it,
and nothing is reserved behind them again: an endless job idles its machine only once. The class's
next reservation lasts twice as long, so it does start in the end.

Jobs that are likely to end before those in the way may use the room meanwhile. That stops when
those have left, so a wrong guess costs the large job the time of one more job at most.
"""

import heapq
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from kuntur.model.slots import Resources, SlotKind, amounts
from kuntur.scheduler.fit import Demand
from kuntur.scheduler.matching.classes import JobClass
from kuntur.scheduler.matching.verdicts import judge, price, verdict
from kuntur.scheduler.rooms import less
from kuntur.scheduler.sharing.charges import Cap, Needs
from kuntur.scheduler.sharing.shares import Place, Shares, Tenancy, place_of
from kuntur.scheduler.sharing.submitters import Submitter
from kuntur.scheduler.workers.roster import Roster, Slot, Worker

_SLOTS_COMPARED, _SLOTS_SEARCHED = 16, 64
_MACHINES_PER_RESERVATION = 10
_MOST_DOUBLINGS = 20
_REST_FACTOR = 8  # of a slot where another server's jobs may be the endless ones
_TOLERANCE = 1e-9
_CAUTION = 0.25  # of its age, is what a job of unknown length is trusted to go on for
_NOTABLE_GROWTH = 1.25


@dataclass(eq=False)
class Reservation:
    job_class: JobClass
    needs: Needs
    slot: Slot | None = None
    room: Resources = field(default_factory=dict)
    rank: float = 0.0  # the machine's, of the job
    in_the_way: dict[Tenancy, None] = field(default_factory=dict)
    patience: float = 0.0
    until: float = 0.0  # on the steady clock, like the next
    spare_until: float = 0.0  # the room is not likely to be needed before then
    spare_announced: float = 0.0  # how long that was when short jobs were last woken
    serial: int = 0  # the oldest has the least
    # A gang's has these in place of `slot`, `room` and `rank`, and lends nothing.
    rooms: dict[Slot, Resources] = field(default_factory=dict)
    ranks: dict[Slot, float] = field(default_factory=dict)
    nodes: dict[Slot, int] = field(default_factory=dict)
    displaces: bool = False  # jobs are retiring for it, so it neither moves nor runs out
    is_contested: bool = False  # by another server, so the workers are asked to keep it too

    def binds(self, other: JobClass) -> bool:
        """A user's own order of jobs stands."""
        own = self.job_class
        if other is own or not own.size:
            return False
        return other.submitter is not own.submitter or own.first() < other.first()


class Reservations:
    def __init__(
        self,
        roster: Roster,
        shares: Shares,
        on_release: Callable[[Reservation], None],
        on_room: Callable[[Worker], None],
    ) -> None:
        self.of_class: dict[JobClass, Reservation] = {}  # the oldest first
        self.of_slot: dict[Slot, Reservation] = {}
        self.of_gangs_on: dict[Slot, list[Reservation]] = {}
        self._serial = 0
        self._on_room = on_room
        self._roster = roster
        self._shares = shares
        self._on_release = on_release
        self._resting: dict[Place, float] = {}
        self._outstayed: dict[Place, None] = {}
        self._found_nothing: set[JobClass] = set()  # since the last review; looking is costly

    def room_for(
        self, job_class: JobClass, slot: Slot, rank: float, *, borrowing: bool = False
    ) -> Resources:
        """What is free there, less what is kept for jobs that the machine likes no less."""
        room = slot.free
        if slot in self.of_slot or slot in self.of_gangs_on:
            for held in self.binding(job_class, slot, rank):
                if held.rooms or not borrowing:
                    kept = held.rooms.get(slot, held.room)
                    room = {name: max(n - kept.get(name, 0), 0) for name, n in room.items()}
        return room

    def room_or_loan(self, job_class: JobClass, slot: Slot, rank: float) -> Resources:
        """The same, with what is kept there if it may borrow that."""
        room = self.room_for(job_class, slot, rank)
        if room is not slot.free and self.is_lent_to(job_class, slot):
            return self.room_for(job_class, slot, rank, borrowing=True)
        return room

    def bounds(self, submitter: Submitter, slot: Slot) -> tuple[tuple[float, ...], Resources]:
        """Its jobs that are behind this place in line can have no more, but as a loan."""
        held = self.of_slot.get(slot)
        if held is None or not held.job_class.size or held.rank < 0 or self.of_gangs_on:
            return (), slot.free
        room = less(slot.free, held.room)
        return held.job_class.first()[:3] if held.job_class.submitter is submitter else (), room

    def binding(self, job_class: JobClass, slot: Slot, rank: float) -> Iterator[Reservation]:
        """Where a gang is concerned the older of two goes first, so none wait for each other."""
        own = self.of_class.get(job_class)
        for held in self.on(slot):
            is_younger = own and (own.rooms or held.rooms) and own.serial < held.serial
            if rank <= held.ranks.get(slot, held.rank) and held.binds(job_class) and not is_younger:
                yield held

    def on(self, slot: Slot) -> list[Reservation]:
        of_gangs = self.of_gangs_on.get(slot, [])
        return [self.of_slot[slot], *of_gangs] if slot in self.of_slot else of_gangs

    def is_lent_to(self, job_class: JobClass, slot: Slot) -> bool:
        """Is its next job likely to have ended before the reserved room is needed?"""
        if slot not in self.of_slot:
            return False
        run_time = self._shares.usual_run_time(job_class)
        spare = self.of_slot[slot].spare_until - self._shares.steady
        return run_time is not None and run_time < spare

    def holders(self, job_class: JobClass, cap: Cap) -> Iterator[Reservation]:
        """Of two that hold the same cap, the older has it first."""
        for reservation in self.of_class.values():
            if reservation.job_class is job_class:
                return
            if cap in reservation.needs and reservation.binds(job_class):
                yield reservation

    def left_of(self, job_class: JobClass, cap: Cap) -> float:
        left = self._shares.most(cap, job_class.submitter) - self._shares.used.get(cap, 0)
        return left - sum(each.needs[cap] for each in self.holders(job_class, cap)) + _TOLERANCE

    def lacking(self, job_class: JobClass, needs: Needs) -> Cap | None:
        return next((cap for cap, n in needs.items() if n > self.left_of(job_class, cap)), None)

    def all_lacking(self, job_class: JobClass, needs: Needs) -> Needs:
        return {cap: n for cap, n in needs.items() if n > self.left_of(job_class, cap)}

    def keep_units(self, job_class: JobClass, needs: Needs, now: float) -> bool:
        if job_class in self.of_class or not self._shares.rules.reservation_seconds:
            return False
        in_the_way: dict[Tenancy, None] = {}
        for cap, amount in needs.items():
            if amount > self.left_of(job_class, cap):
                tenants = self._shares.tenants(cap)
                stuck = sum(each.needs[cap] for each in tenants if each.has_outstayed)
                if stuck + amount > self._shares.most(cap, job_class.submitter) + _TOLERANCE:
                    return False
                in_the_way.update(dict.fromkeys(tenants))
        self._begin(Reservation(job_class, needs, in_the_way=in_the_way), now)
        return True

    def may_keep_a_slot(self) -> bool:
        rules = self._shares.rules
        most = rules.most_reserved
        most = 1 + len(self._roster.workers) // _MACHINES_PER_RESERVATION if most is None else most
        return len(self.of_slot) < most and bool(rules.reservation_seconds)

    def has_a_slot(self, job_class: JobClass) -> bool:
        return job_class in self.of_class and self.of_class[job_class].slot is not None

    def keep_slot(self, job_class: JobClass, passed_on: Slot, now: float) -> bool:
        """Reserve the slot that is likely to have room soonest."""
        if self.has_a_slot(job_class) or not self.may_keep_a_slot():
            return False
        if job_class in self._found_nothing:
            return False
        fitting = [
            (slot, demand)
            for slot in self._candidates(passed_on)
            if slot.kind is SlotKind.PARTITIONABLE
            and not (slot.closed or slot in self.of_slot or place_of(slot) in self._resting)
            and isinstance(demand := verdict(job_class, slot, now).answer, Demand)
            and self._could_ever_start(job_class, slot, demand, now)
        ]
        nearest = heapq.nsmallest(_SLOTS_COMPARED, fitting, key=lambda each: _shortfall(*each))
        nearest.sort(key=lambda each: self._likely_wait(each[0], each[1], now))
        for slot, demand in nearest:
            charge = price(job_class, slot, demand.rounded, self._shares.weights, now)
            needs = self._shares.needs(job_class.submitter, charge)
            if self.lacking(job_class, needs) is None:
                tenants = dict.fromkeys(self._shares.tenants(place_of(slot)))
                rank = verdict(job_class, slot, now).rank[0]
                room = room_of(job_class, slot, demand, now)
                self.of_slot[slot] = Reservation(job_class, needs, slot, room, rank, tenants)
                self._begin(self.of_slot[slot], now)
                return True
        if len(self._roster.slots[SlotKind.PARTITIONABLE]) <= _SLOTS_SEARCHED:
            self._found_nothing.add(job_class)
        return False

    def keep_rooms(
        self, job_class: JobClass, needs: Needs, rooms: dict[Slot, Resources], now: float
    ) -> Reservation:
        """For a gang. If it has such a reservation already, that moves."""
        in_the_way = {
            tenancy: None
            for slot, room in rooms.items()
            if any(amount > slot.free[name] for name, amount in room.items())
            for tenancy in self._shares.tenants(place_of(slot))
        }
        held = self.of_class.get(job_class)
        if held is None or not held.rooms:
            held = Reservation(job_class, needs, in_the_way=in_the_way)
            self._begin(held, now)
        before, held.needs, held.in_the_way = held.needs, needs, in_the_way
        self._move(held, rooms)
        if before != needs:
            self._on_release(Reservation(job_class, before))
        return held

    def renew(self, reservation: Reservation) -> None:
        reservation.until = max(reservation.until, self._shares.steady + reservation.patience)

    def likely_rest(self, tenancy: Tenancy, now: float) -> float:
        """A job is taken to last as long as its cluster's others did, or else as long again."""
        return self._known_rest(tenancy, now) or now - tenancy.attempt.offered_at

    def note_departure(self, tenancy: Tenancy) -> None:
        for reservation in self.of_class.values():
            if tenancy in reservation.in_the_way:
                del reservation.in_the_way[tenancy]
                self.renew(reservation)
                self._find_spare_time(reservation, self._shares.now)

    def release(self, job_class: JobClass) -> None:
        if (reservation := self.of_class.pop(job_class, None)) is not None:
            if reservation.slot is not None:
                del self.of_slot[reservation.slot]
            self._move(reservation, {})
            self._on_release(reservation)

    def review_worker(self, name: str, now: float) -> None:
        """Its slots have been made anew, or are gone."""
        self._found_nothing.clear()
        for slot in [slot for slot in self.of_slot if slot.worker.name == name]:
            if (held := self.of_slot.get(slot)) and not self._is_of_use(held, now):
                self.release(held.job_class)

    def review(self, now: float) -> list[Slot]:
        """Returns the slots whose reserved room has become of use to more short jobs."""
        steady, opened = self._shares.steady, []
        self._resting = {place: until for place, until in self._resting.items() if until > steady}
        self._outstayed = {
            place: None
            for place in self._outstayed
            if any(each.has_outstayed for each in self._shares.tenants(place))
        }
        self._found_nothing.clear()
        for job_class, reservation in list(self.of_class.items()):
            if not self._is_of_use(reservation, now):
                self.release(job_class)
            elif reservation.displaces:
                self.renew(reservation)
            elif steady >= reservation.until:
                job_class.lapses += 1
                for tenancy in reservation.in_the_way:
                    tenancy.has_outstayed = True
                    self._outstayed[tenancy.places()[0]] = None
                if (slot := reservation.slot) and slot.foreign:
                    self._resting[place_of(slot)] = steady + _REST_FACTOR * reservation.patience
                self.release(job_class)
            elif reservation.slot is not None:
                spare = self._find_spare_time(reservation, now)
                if spare > _NOTABLE_GROWTH * reservation.spare_announced:
                    reservation.spare_announced = spare
                    opened.append(reservation.slot)
        return opened

    def _candidates(self, passed_on: Slot) -> Iterable[Slot]:
        """In a large pool, that slot and those that have had room for the shortest time."""
        slots = self._roster.slots[SlotKind.PARTITIONABLE]
        if len(slots) <= _SLOTS_SEARCHED:
            return slots
        latest = reversed(self._roster.with_room[SlotKind.PARTITIONABLE])
        return dict.fromkeys([passed_on, *itertools.islice(latest, _SLOTS_COMPARED)])

    def _move(self, held: Reservation, rooms: dict[Slot, Resources]) -> None:
        before, held.rooms = held.rooms, rooms
        for slot in before:
            self.of_gangs_on[slot].remove(held)
            if not self.of_gangs_on[slot]:
                del self.of_gangs_on[slot]
        for slot in rooms:
            self.of_gangs_on.setdefault(slot, []).append(held)
        for slot in before | rooms:
            if before.get(slot) != rooms.get(slot) and self._roster.is_linked(slot.worker):
                self._roster.stirred[slot.worker] = None
                if slot in before:
                    self._on_room(slot.worker)

    def _begin(self, reservation: Reservation, now: float) -> None:
        job_class = reservation.job_class
        self._serial += 1
        earlier = self.of_class.get(job_class)
        reservation.serial = earlier.serial if earlier else self._serial
        doublings = min(job_class.lapses, _MOST_DOUBLINGS)
        reservation.patience = self._shares.rules.reservation_seconds * 2**doublings
        known = [self._known_rest(each, now) or 0 for each in reservation.in_the_way]
        reservation.until = self._shares.steady + reservation.patience + max(known, default=0)
        self.of_class[job_class] = reservation
        reservation.spare_announced = self._find_spare_time(reservation, now)

    def _find_spare_time(self, reservation: Reservation, now: float) -> float:
        """A cautious guess. There is none after a lapse, when guesses have proved wrong."""
        spare, slot = 0.0, reservation.slot
        if slot is not None and not reservation.job_class.lapses:
            free, rests = Counter(slot.capacity), []
            for each in reservation.in_the_way:
                free.subtract(each.attempt.granted)
                age = max(now - each.attempt.offered_at, 0)
                rests.append((self._known_rest(each, now) or age * _CAUTION, each.attempt.granted))
            spare = _time_until(reservation.room, free, rests)
        spare = spare if math.isfinite(spare) else 0.0
        reservation.spare_until = self._shares.steady + spare
        return spare

    def _is_of_use(self, reservation: Reservation, now: float) -> bool:
        job_class, slot, shares = reservation.job_class, reservation.slot, self._shares
        if not job_class.size or not (shares.rules.reservation_seconds or reservation.displaces):
            return False
        if slot is None:
            needs = reservation.needs.items()
            return all(n <= shares.most(cap, job_class.submitter) for cap, n in needs)
        worker = self._roster.workers.get(slot.worker.name)
        if (present := worker.slots.get(slot.name) if worker else None) is None:
            return False
        self.of_slot[present] = self.of_slot.pop(slot)  # each advertisement makes it anew
        reservation.slot = present
        return (
            not present.closed
            and isinstance(verdict(job_class, present, now).answer, Demand)
            and self.lacking(job_class, reservation.needs) is None
        )

    def _could_ever_start(
        self, job_class: JobClass, slot: Slot, demand: Demand, now: float
    ) -> bool:
        if place_of(slot) not in self._outstayed:
            return True
        stuck: Counter[str] = Counter()
        for tenancy in self._shares.tenants(place_of(slot)):
            if tenancy.has_outstayed:
                stuck.update(tenancy.attempt.granted)
        room = room_of(job_class, slot, demand, now).items()
        return all(amount + stuck[name] <= slot.capacity[name] for name, amount in room)

    def _likely_wait(self, slot: Slot, demand: Demand, now: float) -> float:
        rests = [
            (self.likely_rest(each, now), each.attempt.granted)
            for each in self._shares.tenants(place_of(slot))
            if not each.has_outstayed
        ]
        return _time_until(demand.requested, Counter(slot.free), rests)

    def _known_rest(self, tenancy: Tenancy, now: float) -> float | None:
        usual = self._shares.run_times.get(tenancy.job.cluster, 0)
        rest = usual - max(now - tenancy.attempt.offered_at, 0)
        return rest if rest > 0 else None


def room_of(job_class: JobClass, slot: Slot, demand: Demand, now: float) -> Resources:
    """What must be free for it, with devices that are known to suit it.

    If its requirements ask for more to be free than it takes, only the empty slot is sure to do.
    """
    room = demand.requested | {key: n for key, n in demand.rounded.items() if ":" in key}
    if not verdict(job_class, slot, now).holds_for_any_room:
        just_that = dict.fromkeys(slot.capacity, 0) | room
        if not isinstance(judge(job_class.first()[3], slot, just_that, now)[0], Demand):
            return dict(slot.capacity)
    return room


def _time_until(room: Resources, free: Counter[str], rests: list[tuple[float, Resources]]) -> float:
    """When there will be that much room, if each job gives back its part after its time."""
    for rest, granted in [(0.0, {}), *sorted(rests, key=lambda each: each[0])]:
        free.update(granted)
        if all(amount <= free[name] for name, amount in room.items()):
            return rest
    return math.inf


def _shortfall(slot: Slot, demand: Demand) -> float:
    requested = amounts(demand.requested).items()
    return max((n - slot.free[name]) / max(slot.capacity[name], 1) for name, n in requested)
