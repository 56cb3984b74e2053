"""Find room for every node of a gang at once, or learn cheaply that there is not enough."""

from collections import Counter
from collections.abc import Iterable
from weakref import WeakKeyDictionary

from kuntur.model.slots import Resources, SlotKind
from kuntur.scheduler.gangs.placing.packing import Packing, Rooms, pack
from kuntur.scheduler.gangs.placing.roles import Cast, Role, cast_of
from kuntur.scheduler.matching.classes import JobClass
from kuntur.scheduler.matching.reservations import Reservations
from kuntur.scheduler.matching.vacancies import Vacancies
from kuntur.scheduler.workers.roster import Roster, Slot


class _Tally:
    """How many nodes each slot could take when it was last looked at.

    Slots are looked at again only when room appears there, so the sums are never too low.
    """

    def __init__(self) -> None:
        self._of_slot: dict[Slot, dict[Role | None, int]] = {}  # None: the cores
        self._sums: Counter[Role | None] = Counter()

    def note(self, cast: Cast, slot: Slot, room: Resources, now: float) -> None:
        counts: dict[Role | None, int] = {r: r.at_most(slot, room, now) for r in cast.roles}
        counts[None] = room["Cpus"] if any(counts.values()) else 0
        self._sums.subtract(self._of_slot.get(slot, {}))
        self._sums.update(counts)
        self._of_slot[slot] = counts

    def may_be_enough(self, cast: Cast) -> bool:
        sums = self._sums
        return sums[None] >= cast.cores and all(sums[role] >= role.size for role in cast.roles)


class Placing:
    def __init__(self, roster: Roster, vacancies: Vacancies, reservations: Reservations) -> None:
        self._roster = roster
        self._vacancies = vacancies
        self._reservations = reservations
        self._tallies: WeakKeyDictionary[Cast, _Tally] = WeakKeyDictionary()

    def find(self, job_class: JobClass, now: float) -> Packing | None:
        cast = cast_of(job_class, self._roster, now)
        everywhere = self._roster.with_room[SlotKind.PARTITIONABLE]
        changed = self._vacancies.worth_trying(job_class, SlotKind.PARTITIONABLE)
        if changed is not everywhere and (tally := self._tallies.get(cast)):
            for slot, room in self.rooms(job_class, changed, now).items():
                tally.note(cast, slot, room, now)
            if not tally.may_be_enough(cast):
                return None
        rooms = self.rooms(job_class, everywhere, now)
        tally = self._tallies[cast] = _Tally()
        for slot, room in rooms.items():
            tally.note(cast, slot, room, now)
        if tally.may_be_enough(cast) and (packing := pack(cast, rooms, now)).is_whole:
            return packing
        return None

    def rooms(self, job_class: JobClass, slots: Iterable[Slot], now: float) -> Rooms:
        """What it may have of each at this moment."""
        cast, rooms = cast_of(job_class, self._roster, now), {}
        for slot in slots:
            if slot in cast.usable and slot.has_room():
                rank = cast.rank_on(slot)
                if slot.kept_for is None or rank >= slot.kept_for:
                    rooms[slot] = self._reservations.room_for(job_class, slot, rank)
        return rooms
