"""How a class of idle gangs stands, by the matchmaker's own packing."""

from typing import NamedTuple

from kuntur.model.slots import SlotKind
from kuntur.protocol.why import Wait
from kuntur.scheduler.explain.allowances import wait_for
from kuntur.scheduler.gangs.placing.outlook import AtBest, at_best
from kuntur.scheduler.gangs.placing.packing import Packing, pack
from kuntur.scheduler.matching.classes import JobClass
from kuntur.scheduler.matching.reservations import Reservation
from kuntur.scheduler.scheduler import Scheduler
from kuntur.scheduler.sharing.charges import Cap


class GangStanding(NamedTuple):
    waits_for: Wait
    best: AtBest
    at_present: Packing
    lacking: dict[Cap, float]  # with what all its nodes need of each
    ahead: list[Reservation]  # of others, on slots that it fits


def gang_standing(scheduler: Scheduler, job_class: JobClass) -> GangStanding:
    now, roster, matchmaker = scheduler.queue.now, scheduler.roster, scheduler.matchmaker
    reservations = matchmaker.reservations
    best = at_best(job_class, roster, scheduler.shares, now)
    cast = best.cast
    at_present = pack(cast, matchmaker.placing.rooms(job_class, cast.usable, now), now)
    needs = at_present.needs(scheduler.shares) if at_present.is_whole else best.needs
    is_hopeless = matchmaker.outlook.obstacle(job_class, now) is not None
    needs = best.needs if is_hopeless else needs
    lacking = reservations.all_lacking(job_class, needs)
    binding = (
        held
        for slot in cast.usable
        for held in reservations.binding(job_class, slot, cast.rank_on(slot))
    )
    ahead = sorted(set(binding), key=lambda held: held.serial)
    are_open = {slot: slot.capacity for slot in cast.usable if not slot.closed}
    waits_for: Wait
    if is_hopeless:
        waits_for = "over_limit" if best.packing.is_whole else "unmatchable"
    elif not roster.slots[SlotKind.PARTITIONABLE]:
        waits_for = "no_worker"
    elif not best.packing.is_whole:
        waits_for = "not_now"
    elif len(are_open) < len(cast.usable) and not pack(cast, are_open, now).is_whole:
        waits_for = "closed"
    elif lacking:
        waits_for = wait_for(lacking)
    elif at_present.is_whole:
        waits_for = "next"
    elif any(held.rooms for held in ahead):
        waits_for = "other_gang"
    elif roster.shared and _fits_but_for_other_servers(scheduler, best):
        waits_for = "other_server"
    elif matchmaker.reserving.held_by(job_class):
        waits_for = "own_reservation"
    else:
        waits_for = "reserved" if ahead else "busy"
    return GangStanding(waits_for, best, at_present, lacking, ahead)


def _fits_but_for_other_servers(scheduler: Scheduler, best: AtBest) -> bool:
    left_by_ours = scheduler.shares.left_by_ours
    rooms = {slot: left_by_ours(slot) for slot in best.cast.usable if not slot.closed}
    return pack(best.cast, rooms, scheduler.queue.now).is_whole
