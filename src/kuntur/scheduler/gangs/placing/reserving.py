"""Keep room for all of a gang's nodes, from when its turn has come until it starts.

A gang reserves all that it needs or nothing, and a reservation does not bind older ones. So a gang
waits only for running jobs and for older reservations, and no two can wait for each other.

It reserves when another job is about to pass it, or when it meets another server. The reservation
stays where it is, unless a machine leaves or a node could have room elsewhere at once. It runs out
like a large job's, and the jobs that outlasted it are then planned around.
"""

import heapq
from typing import NamedTuple
from weakref import WeakKeyDictionary

from kuntur.model.slots import Resources, SlotKind
from kuntur.scheduler.gangs.placing.finding import Placing
from kuntur.scheduler.gangs.placing.packing import Later, Packing, pack
from kuntur.scheduler.gangs.placing.roles import cast_of
from kuntur.scheduler.jobs import Cluster
from kuntur.scheduler.matching.classes import JobClass
from kuntur.scheduler.matching.reservations import Reservation, Reservations
from kuntur.scheduler.rooms import covers, less
from kuntur.scheduler.sharing.shares import Place, Shares, Tenancy, place_of
from kuntur.scheduler.sharing.submitters import LAST_RESORT, Submitter
from kuntur.scheduler.workers.roster import Roster, Slot

_CONTENDERS = 8  # of each submitter's classes of gangs, the first so many may reserve


class Wish(NamedTuple):
    """What the server asks a worker for. A gang's has the date from which it has been asking."""

    room: Resources
    since: float | None = None


class Reserving:
    def __init__(
        self, roster: Roster, shares: Shares, reservations: Reservations, placing: Placing
    ) -> None:
        self.waiting: dict[JobClass, None] = {}  # they had their turn, and found too little room
        self.starts = 0
        self._roster = roster
        self._shares = shares
        self._reservations = reservations
        self._placing = placing
        self._contenders: list[JobClass] | None = None
        self._found_nothing: set[JobClass] = set()  # since the last review; looking is costly
        self._wishes: dict[JobClass, dict[Slot, Resources]] = {}  # of those that cannot reserve
        self._foreign_stuck: dict[Place, Resources] = {}  # other servers' jobs that outlasted one
        self._left_by: dict[str, Submitter] = {}  # workers whose last job to end was a node
        self._asking: WeakKeyDictionary[Cluster, tuple[int, float]] = WeakKeyDictionary()

    def missed(self, job_class: JobClass) -> None:
        if job_class not in self.waiting:
            self.waiting[job_class], self._contenders = None, None

    def started(self, job_class: JobClass) -> None:
        self.starts += 1
        self.waiting.pop(job_class, None)
        self._contenders = None
        self._found_nothing.clear()

    def note_departure(self, tenancy: Tenancy) -> None:
        if tenancy.job.cluster.gang is not None:
            self._left_by[tenancy.attempt.worker] = tenancy.submitter
        elif self._left_by:
            self._left_by.pop(tenancy.attempt.worker, None)
        if tenancy.has_outstayed:
            self._found_nothing.clear()

    def note_foreign(self, slot: Slot, before: Resources) -> None:
        """What other servers' jobs hold of the slot has changed."""
        if covers(slot.foreign, before):
            return
        if stuck := self._foreign_stuck.pop(place_of(slot), None):
            self._found_nothing.clear()
            if left := {name: min(stuck.get(name, 0), n) for name, n in slot.foreign.items()}:
                self._foreign_stuck[place_of(slot)] = left
        for held in self._reservations.of_gangs_on.get(slot, ()):
            if not covers(less(slot.free, less(before, slot.foreign)), held.rooms[slot]):
                self._reservations.renew(held)

    def reserves_before(self, small: JobClass, slot: Slot, rank: float, now: float) -> bool:
        """Before a job starts there, reserve for a gang that it would pass. Says whether it did."""
        if self.held_by(small):
            return False  # the others were heard when it reserved, and jobs may have made way since
        for gang in self._in_turn():
            if gang is small or gang in self._found_nothing:
                continue
            cast = cast_of(gang, self._roster, now)
            if slot not in cast.usable or rank > cast.rank_on(slot):
                continue
            if held := self.held_by(gang):
                if held.binds(small) and not held.displaces and self._move_to(held, slot, now):
                    return True
            elif self._is_due(gang, cast.cores, small, slot) and self.reserve(gang, now):
                return True
        return False

    def held_by(self, job_class: JobClass) -> Reservation | None:
        held = self._reservations.of_class.get(job_class)
        return held if held and held.rooms else None

    def reserve(self, job_class: JobClass, now: float) -> Reservation | None:
        if not self._may_reserve(job_class) or job_class in self._found_nothing:
            return None
        if not self.keep(job_class, self._plan(job_class, now), now):
            self._found_nothing.add(job_class)
        return self.held_by(job_class)

    def keep(self, job_class: JobClass, packing: Packing, now: float) -> bool:
        reservations = self._reservations
        if not packing.is_whole:
            return False
        if reservations.lacking(job_class, needs := packing.needs(self._shares)):
            return False
        cast = cast_of(job_class, self._roster, now)
        rooms = {slot: packing.room_on(slot) for slot in packing.seats}
        for slot in rooms:  # a user's own order of jobs stands
            for other in list(reservations.of_gangs_on.get(slot, ())):
                is_behind = other.job_class is not job_class and not other.binds(job_class)
                if is_behind and not other.displaces:
                    reservations.release(other.job_class)
        held = reservations.keep_rooms(job_class, needs, rooms, now)
        held.ranks = {slot: cast.rank_on(slot) for slot in rooms}
        held.nodes = {slot: len(seats) for slot, seats in packing.seats.items()}
        held.is_contested |= bool(self._roster.shared)
        self.missed(job_class)
        return True

    def outbid(self, job_class: JobClass, now: float) -> None:
        """Ask for turns before offering again, or both servers could lose the same race forever."""
        if held := self.held_by(job_class) or self.reserve(job_class, now):
            held.is_contested = True

    def wish_for(self, job_class: JobClass, slot: Slot, now: float) -> Wish | None:
        """To be asked of a gang that is first in turn for a slot that other servers use too."""
        if slot not in cast_of(job_class, self._roster, now).usable:
            return None
        if held := self.held_by(job_class) or self.reserve(job_class, now):
            return self.wish_of(held, slot, now) if slot in held.rooms else None
        room = self._wishes_of(job_class, now).get(slot)
        return Wish(room, self._since(job_class, now)) if room else None

    def wish_of(self, held: Reservation, slot: Slot, now: float) -> Wish:
        """It asks with the earliest date of the gangs that may be waiting for it.

        Else another server's gang could come between the two, and each of three wait for the next.
        """
        if slot not in self._reservations.of_gangs_on:
            return Wish(held.room)
        dates = (
            self._since(job_class, now)
            for job_class, each in self._reservations.of_class.items()
            if each.rooms and each.serial >= held.serial and job_class.size
        )
        return Wish(held.rooms.get(slot, held.room), min(dates, default=None))

    def _since(self, job_class: JobClass, now: float) -> float:
        """When it first asked a worker for its turn. So those behind it get no head start."""
        leader = job_class.first()[3]
        asked = self._asking.get(leader.cluster)
        if asked is None or asked[0] != leader.attempts:
            asked = self._asking[leader.cluster] = leader.attempts, now
        return asked[1]

    def review(self, now: float) -> None:
        """To be called before the reservations' own review, which ends those that have run out."""
        self._found_nothing.clear()
        self._wishes.clear()
        self.waiting = {each: None for each in self.waiting if each.size}
        self._contenders = None
        for job_class, held in list(self._reservations.of_class.items()):
            if not held.rooms or not job_class.size or not self.held_by(job_class):
                continue
            usable = cast_of(job_class, self._roster, now).usable
            is_sound = all(slot in usable and not slot.closed for slot in held.rooms)
            if not is_sound or self._reservations.lacking(job_class, held.needs):
                if held.displaces or not self.keep(job_class, self._plan(job_class, now), now):
                    self._reservations.release(job_class)
            elif self._shares.steady >= held.until and not held.displaces:
                self._note_what_outlasted(held)
            elif self._roster.shared and not held.is_contested:
                held.is_contested = True
                self._roster.stirred |= dict.fromkeys(slot.worker for slot in held.rooms)

    def _note_what_outlasted(self, held: Reservation) -> None:
        short = [slot for slot, room in held.rooms.items() if not covers(slot.free, room)]
        places = set(map(place_of, short))
        held.in_the_way = {each: None for each in held.in_the_way if each.places()[0] in places}
        self._foreign_stuck |= {place_of(slot): slot.foreign for slot in short if slot.foreign}

    def _in_turn(self) -> list[JobClass]:
        if self._contenders is None or not all(each.size for each in self._contenders):
            by_submitter: dict[Submitter, list[JobClass]] = {}
            for each in self.waiting:
                if each.size and not (each.obstacle and each.obstacle[0]):
                    by_submitter.setdefault(each.submitter, []).append(each)
            self._contenders = [
                each
                for own in by_submitter.values()
                for each in heapq.nsmallest(_CONTENDERS, own, key=JobClass.first)
            ]
        return sorted(self._contenders, key=lambda each: each.submitter.turn)

    def _may_reserve(self, job_class: JobClass) -> bool:
        is_last = job_class.submitter.factor >= LAST_RESORT
        return bool(self._shares.rules.reservation_seconds) and not is_last

    def _is_due(self, gang: JobClass, cores: int, small: JobClass, slot: Slot) -> bool:
        if gang.submitter is small.submitter:
            return gang.first() < small.first()
        own = self._shares.turn(gang.submitter, SlotKind.PARTITIONABLE)
        rival = self._shares.turn(small.submitter, SlotKind.PARTITIONABLE)
        if own is None or rival is None or own > rival:
            return False
        # Others get what its owner's last gang leaves, or one gang would hand the pool to the next.
        if self._left_by.get(slot.worker.name) is gang.submitter:
            return False
        return own[0] < rival[0] or gang.submitter.may_hold_back(small.submitter, cores)

    def _move_to(self, held: Reservation, slot: Slot, now: float) -> bool:
        """If a node that is waiting for room elsewhere could have some there at once."""
        job_class = held.job_class
        room = self._placing.rooms(job_class, [slot], now).get(slot)
        if room is None or not covers(room, kept := held.rooms.get(slot, {})):
            return False
        roles = cast_of(job_class, self._roster, now).roles
        if not any(role.at_most(slot, less(room, kept), now) for role in roles):
            return False
        before = pack(
            cast_of(job_class, self._roster, now),
            {
                each: {name: min(n, held.rooms[each].get(name, 0)) for name, n in its.items()}
                for each, its in self._placing.rooms(job_class, held.rooms, now).items()
            },
            now,
        )
        plan = self._plan(job_class, now)
        if plan.at_once <= before.count or not self.keep(job_class, plan, now):
            self._found_nothing.add(job_class)
            return False
        self._reservations.renew(held)
        if held.rooms.get(slot, {}) == kept:
            self._found_nothing.add(job_class)
        return True

    def _wishes_of(self, job_class: JobClass, now: float) -> dict[Slot, Resources]:
        """With no reservation it still asks for the room that other servers' jobs will leave."""
        if job_class not in self._wishes:
            plan = self._plan(job_class, now, around_foreign=False)
            is_off = not self._may_reserve(job_class)
            is_sound = plan.is_whole and not self._reservations.lacking(
                job_class, plan.needs(self._shares)
            )
            self._wishes[job_class] = {
                slot: plan.room_on(slot)
                for slot in plan.seats
                if is_sound and (is_off or place_of(slot) in self._foreign_stuck)
            }
        return self._wishes[job_class]

    def _plan(self, job_class: JobClass, now: float, *, around_foreign: bool = True) -> Packing:
        """First in what is free, and then where there is likely to be room soonest."""
        cast, reservations = cast_of(job_class, self._roster, now), self._reservations
        held = self.held_by(job_class)
        before = set(map(place_of, held.rooms)) if held else set()
        later: dict[Slot, Resources] = {}
        waits: dict[Slot, tuple[float, ...]] = {}
        for slot in cast.usable:
            others = [
                each
                for each in reservations.of_gangs_on.get(slot, ())
                if each is not held and each.binds(job_class)
            ]
            if slot.closed or any(e.job_class.submitter is job_class.submitter for e in others):
                continue  # one gang of a user at a time, or a long queue would idle the pool
            room, wait, place = slot.capacity, 0.0, place_of(slot)
            if around_foreign and slot.foreign:
                room = less(room, self._foreign_stuck.get(place, {}))
            for tenancy in self._shares.tenants(place):
                if tenancy.has_outstayed:
                    room = less(room, tenancy.attempt.granted)
                else:
                    wait = max(wait, reservations.likely_rest(tenancy, now))
            later[slot] = room
            is_taken = bool(others) or slot in reservations.of_slot
            waits[slot] = place not in before, is_taken, bool(slot.foreign or slot.withheld), wait
        rooms = self._placing.rooms(job_class, later, now)
        return pack(cast, rooms, now, Later(later, waits.__getitem__))
