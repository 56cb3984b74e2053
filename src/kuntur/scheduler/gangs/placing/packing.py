"""Seat all of a gang's nodes in given room, on the best ranked machines and on few of them.

The role with the least choice goes first. A node that then finds no seat takes that of a node of
another role, which moves on in the same way. That finds a placement whenever there is one on static
slots; on partitionable ones, where the problem is bin packing, a few other orders are tried too.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from kuntur.model.slots import Resources
from kuntur.scheduler.fit import Demand
from kuntur.scheduler.gangs.placing.roles import Cast, Role, Seat, needs_of
from kuntur.scheduler.matching.verdicts import price
from kuntur.scheduler.rooms import less
from kuntur.scheduler.sharing.charges import Charge, Needs
from kuntur.scheduler.sharing.shares import Shares
from kuntur.scheduler.workers.roster import Slot, Worker

Rooms = Mapping[Slot, Resources]

_MOST_ORDERS = 4
_MOST_MOVES = 5000  # in one packing
_LONGEST_CHAIN = 50


class Later(NamedTuple):
    """The room that there will be, for the nodes that what is there now cannot take."""

    rooms: Rooms
    wait: Callable[[Slot], tuple[float, ...]]  # the least is used first


class Packing:
    def __init__(self, cast: Cast, rooms: Rooms, now: float) -> None:
        self.seats: dict[Slot, list[Seat]] = {}  # in the order in which they must be cut
        self.unseated = {role: role.size for role in cast.roles}
        self.count = 0
        self.at_once = 0  # how many were seated before any later room was used
        self.group: str | None = None
        self._cast = cast
        self._rooms = dict(rooms)
        self._left = dict(rooms)
        self._now = now
        self._moves = 0
        self._undo: list[tuple[Slot, list[Seat], Resources]] = []

    @property
    def is_whole(self) -> bool:
        return self.count == self._cast.size

    def room_on(self, slot: Slot) -> Resources:
        """What must be free there. If the nodes want more free than they take, that is all."""
        room = dict.fromkeys(slot.capacity, 0)
        for seat in self.seats[slot]:
            for name, amount in seat.granted.items():
                room[name] += amount
        roles = [seat.role for seat in self.seats[slot]]
        is_plain = all(role.usable[slot].holds_for_any_room for role in roles)
        if not is_plain and self._cut(slot, roles, room) is None:
            room = self._rooms[slot]
        return {name: amount for name, amount in room.items() if amount > 0}

    def priced(self, shares: Shares) -> Iterator[tuple[Slot, Seat, Charge]]:
        for slot, seats in self.seats.items():
            for seat in seats:
                yield slot, seat, price(seat.role, slot, seat.granted, shares.weights, self._now)

    def needs(self, shares: Shares) -> Needs:
        prices = ((charge, 1) for _, _, charge in self.priced(shares))
        return needs_of(self._cast.roles[0], prices, shares)

    def fill(self, order: list[Role], later: Later | None = None) -> None:
        if later is not None:
            for slot, room in later.rooms.items():
                before = self._rooms.get(slot, {})
                self._left[slot] = less(room, less(before, self._left.get(slot, {})))
                self._rooms[slot] = room
        for place, role in enumerate(order):
            if not self.unseated[role]:
                continue
            for slot in self._in_order(role, order[place + 1 :], later):
                while self.unseated[role] and self._add(role, slot):
                    self._seated(role)
            while self.unseated[role] and len(order) > 1 and self._push_in(role, {}, 0):
                self._seated(role)
                self._undo.clear()

    def _seated(self, role: Role) -> None:
        self.unseated[role] -= 1
        self.count += 1

    def _in_order(self, role: Role, others: list[Role], later: Later | None) -> list[Slot]:
        now, wanted = self._now, self.unseated[role]
        fitting = {s: n for s, left in self._left.items() if (n := role.at_most(s, left, now))}
        on_machine: Counter[Worker] = Counter()
        for slot, count in fitting.items():
            on_machine[slot.worker] += count
        in_use = {slot.worker for slot in self.seats}
        place = {worker: number for number, worker in enumerate(on_machine)}

        def key(slot: Slot) -> tuple[float, ...]:
            answer, rank, _ = role.usable[slot]
            assert isinstance(answer, Demand)
            return (
                *(later.wait(slot) if later else ()),
                -rank[0],
                -rank[1],
                answer.rounded["Cpus"],  # a static slot that is larger than need be is a waste
                slot.worker not in in_use,
                -min(on_machine[slot.worker], wanted),
                place[slot.worker],
                sum(slot in other.usable for other in others),
            )

        return sorted(fitting, key=key)

    def _add(self, role: Role, slot: Slot) -> bool:
        if (seat := role.seat(slot, self._left[slot], self._now)) is None:
            return False
        self.seats.setdefault(slot, []).append(seat)
        self._left[slot] = less(self._left[slot], seat.granted)
        return True

    def _push_in(self, role: Role, tried: dict[Role, set[Slot]], depth: int) -> bool:
        """Seat one more, moving others if need be. Nothing has changed if that fails."""
        seen = tried.setdefault(role, set())
        slots = [slot for slot in self._left if slot in role.usable and slot not in seen]
        for slot in slots if depth else ():
            before = slot, list(self.seats.get(slot, ())), self._left[slot]
            if self._add(role, slot):
                self._undo.append(before)
                return True
        seen.update(slots)
        for slot in slots if depth < _LONGEST_CHAIN else ():
            for staying, leaving in self._ways_in(role, slot):
                self._moves += 1
                if self._moves > _MOST_MOVES:
                    return False
                if (cut := self._cut(slot, staying, self._rooms[slot])) is None:
                    continue
                mark = len(self._undo)
                self._undo.append((slot, self.seats[slot], self._left[slot]))
                self.seats[slot], self._left[slot] = cut
                if all(self._push_in(each, tried, depth + 1) for each in leaving):
                    return True
                self._roll_back(mark)
        return False

    def _ways_in(self, role: Role, slot: Slot) -> Iterator[tuple[list[Role], list[Role]]]:
        """Who would be on the slot with one more of this role, and who would have left for it."""
        there = Counter(seat.role for seat in self.seats.get(slot, ()))
        own = [role] * (there.pop(role, 0) + 1)
        if not there or role.at_most(slot, self._rooms[slot], self._now) < len(own):
            return
        yield [*own, *there.elements()], []  # it may only need first choice of the devices
        for other, count in there.items():
            for number in range(1, count + 1):
                staying = [*own, *(there - Counter({other: number})).elements()]
                if self._cut(slot, staying, self._rooms[slot]) is not None:
                    yield staying, [other] * number
                    break
        if len(there) > 1:
            yield own, list(there.elements())

    def _cut(
        self, slot: Slot, roles: list[Role], room: Resources
    ) -> tuple[list[Seat], Resources] | None:
        seats = []
        for role in roles:
            if (seat := role.seat(slot, room, self._now)) is None:
                return None
            seats.append(seat)
            room = less(room, seat.granted)
        return seats, room

    def _roll_back(self, mark: int) -> None:
        while len(self._undo) > mark:
            slot, self.seats[slot], self._left[slot] = self._undo.pop()
            if not self.seats[slot]:
                del self.seats[slot]


def pack(cast: Cast, rooms: Rooms, now: float, later: Later | None = None) -> Packing:
    """A whole packing, or else the fullest that was found."""
    if not cast.wants_group:
        return _pack(cast, rooms, now, later)
    best = Packing(cast, {}, now)
    for name, slots in cast.groups.items():
        within = later and later._replace(rooms=_only(later.rooms, slots))
        found = _pack(cast, _only(rooms, slots), now, within)
        found.group = name
        if _merit(found) > _merit(best):
            best = found
    return _pack(cast, rooms, now, later) if cast.may_leave_group and not best.is_whole else best


def _pack(cast: Cast, rooms: Rooms, now: float, later: Later | None) -> Packing:
    order, best = list(cast.roles), None
    could_be_whole = False
    if len(order) > 1:
        final = (later.rooms if later else rooms).items()
        seats = {role: sum(role.at_most(s, room, now) for s, room in final) for role in order}
        order.sort(key=lambda role: seats[role])
        could_be_whole = all(role.size <= count for role, count in seats.items())
    for _ in range(_MOST_ORDERS):
        packing = Packing(cast, rooms, now)
        packing.fill(order)
        packing.at_once = packing.count
        if later is not None and not packing.is_whole:
            packing.fill(order, later)
        best = packing if best is None or packing.count > best.count else best
        failed = next((role for role in order if packing.unseated[role]), None)
        if failed is None or failed is order[0] or not could_be_whole:
            break
        order.sort(key=lambda role: role is not failed)
    assert best is not None
    if later is not None and rooms and not best.is_whole:  # what is there now may have misled it
        afresh = _pack(cast, {}, now, later)
        return afresh if afresh.is_whole else best
    return best


def _merit(packing: Packing) -> tuple[float, ...]:
    ranks = [seat.role.usable[slot].rank for slot, seats in packing.seats.items() for seat in seats]
    by_machines, by_job = sum(rank[0] for rank in ranks), sum(rank[1] for rank in ranks)
    machines = len({slot.worker for slot in packing.seats})
    return packing.count, packing.at_once, by_machines, by_job, -machines


def _only(rooms: Rooms, slots: list[Slot]) -> Rooms:
    return {slot: rooms[slot] for slot in slots if slot in rooms}
