"""Make room for a gang that machines' RANK prefers, but only if all its nodes then have some."""

from collections.abc import Callable
from typing import NamedTuple

from kuntur.model.slots import Resources
from kuntur.scheduler.gangs.placing.packing import Later, pack
from kuntur.scheduler.gangs.placing.roles import cast_of
from kuntur.scheduler.jobs import Attempt, Job
from kuntur.scheduler.matching.classes import JobClass
from kuntur.scheduler.matching.matchmaker import Matchmaker
from kuntur.scheduler.rooms import covers
from kuntur.scheduler.workers.roster import Slot

Ranked = tuple[float, Job, Attempt]


class Victim(NamedTuple):
    slot: Slot
    job: Job
    rank: float
    favourite_rank: float


def plan_displacement(
    matchmaker: Matchmaker,
    job_class: JobClass,
    ranked_below: Callable[[Slot, float], list[Ranked]],
    leaving: Callable[[Slot], list[Attempt]],
    now: float,
) -> list[Victim]:
    """Who must go. Their room, and the free room that the gang needs too, is reserved for it."""
    roster = matchmaker.roster
    cast = cast_of(job_class, roster, now)
    lesser = {
        slot: found
        for slot in roster.ranking
        if slot in cast.usable and not slot.closed
        if (found := ranked_below(slot, cast.rank_on(slot)))
    }
    if not lesser:
        return []
    free = matchmaker.placing.rooms(job_class, cast.usable, now)
    soon = {
        slot: _with(free.get(slot, slot.free), leaving(slot))
        for slot in cast.usable
        if slot in free or not (slot.closed or slot.has_room())
        if not any(matchmaker.reservations.binding(job_class, slot, cast.rank_on(slot)))
    }
    later = {s: _with(room, [each[2] for each in lesser.get(s, ())]) for s, room in soon.items()}

    def harm(slot: Slot) -> tuple[float, ...]:
        """To displace one node ends all of its gang."""
        return (any(job.cluster.gang for _, job, _ in lesser.get(slot, ())),)

    packing = pack(cast, soon, now, Later(later, harm))
    if not packing.is_whole:
        return []
    reserving = matchmaker.reserving
    if any(reserving.reserves_before(job_class, s, cast.rank_on(s), now) for s in packing.seats):
        return plan_displacement(matchmaker, job_class, ranked_below, leaving, now)
    victims = []
    for slot in packing.seats:
        room, wanted = soon[slot], packing.room_on(slot)
        for rank, job, attempt in lesser.get(slot, ()):
            if not covers(room, {name: n for name, n in wanted.items() if name in attempt.granted}):
                room = _with(room, [attempt])
                victims.append(Victim(slot, job, rank, cast.rank_on(slot)))
    return victims if victims and reserving.keep(job_class, packing, now) else []


def _with(room: Resources, attempts: list[Attempt]) -> Resources:
    return {
        name: n + sum(each.granted.get(name, 0) for each in attempts) for name, n in room.items()
    }
