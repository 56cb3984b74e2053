"""How a class of idle jobs stands with each slot, by the matchmaker's own tests."""

from collections.abc import Hashable
from typing import NamedTuple

from kuntur.model.slots import Resources, amounts
from kuntur.protocol.why import Wait
from kuntur.scheduler.explain.allowances import wait_for
from kuntur.scheduler.explain.gangs.standing import GangStanding, gang_standing
from kuntur.scheduler.fit import Demand
from kuntur.scheduler.jobs import Job
from kuntur.scheduler.matching.classes import JobClass
from kuntur.scheduler.matching.verdicts import judge, verdict
from kuntur.scheduler.scheduler import Scheduler
from kuntur.scheduler.sharing.charges import Cap
from kuntur.scheduler.workers.roster import Slot


class Standing(NamedTuple):
    """`key` is alike for classes with one cause."""

    waits_for: Wait
    key: Hashable
    slots: list[Slot]
    unfit: list[Slot]
    closed: list[Slot]
    full: dict[Slot, dict[str, int]]  # with the requests for which too little is free
    kept: list[Slot]  # there is room, but it is reserved for another job
    lent: list[Slot]  # of the full ones, those where none of this server's jobs is in the way
    lacking: dict[Cap, float]  # with what it needs of each
    gang: GangStanding | None = None  # which for a gang stands in for the lists of slots


def standing_of(scheduler: Scheduler, job_class: JobClass) -> Standing:
    now, job, matchmaker = scheduler.queue.now, job_class.first()[3], scheduler.matchmaker
    reservations, outlook, shares = matchmaker.reservations, matchmaker.outlook, scheduler.shares
    slots = list(scheduler.roster.slots[job_class.kind]) if job_class.kind else []
    if job_class.parts:
        gang = gang_standing(scheduler, job_class)
        is_early = gang.waits_for == "not_now" and prepares_at(job, now) > now
        waits = "deferred" if is_early else gang.waits_for
        return Standing(waits, job_class, slots, [], [], {}, [], [], gang.lacking, gang)
    unfit, closed, full, kept, lent, faults = [], [], {}, [], [], set()
    lacking: dict[Cap, float] = {}
    capped: list[Slot] = []
    for slot in slots:
        answer, rank, holds_for_any_room = verdict(job_class, slot, now)
        if not isinstance(answer, Demand):
            unfit.append(slot)
            faults.add(answer.evidence.expression)
            continue
        needs = outlook.needs(job_class, slot, answer, now)
        short_of = reservations.all_lacking(job_class, needs)
        lacking |= short_of
        room = reservations.room_for(job_class, slot, rank[0])
        known = answer if holds_for_any_room else None
        if slot.closed:
            closed.append(slot)
        elif short_of:
            capped.append(slot)
        elif not _fits(job, slot, slot.free, known, now):
            full[slot] = {r: n for r, n in amounts(answer.requested).items() if n > slot.free[r]}
            if slot in scheduler.roster.shared and answer.grant(shares.left_by_ours(slot)):
                lent.append(slot)
        elif room is not slot.free and not _fits(job, slot, room, known, now):
            kept.append(slot)
    waits_for: Wait
    key: Hashable = job_class.submitter, job_class.claim
    own = reservations.of_class.get(job_class)
    if outlook.obstacle(job_class, now) is not None:
        is_capped = len(unfit) < len(slots)
        waits_for = "over_limit" if is_capped else "unmatchable"
        key = frozenset(lacking.items()) if is_capped else frozenset(faults)
    elif not slots:
        waits_for, key = "no_worker", None
    elif len(unfit) == len(slots):
        is_early = prepares_at(job, now) > now
        waits_for, key = ("deferred", None) if is_early else ("not_now", frozenset(faults))
    elif len(unfit) + len(closed) + len(full) + len(kept) + len(capped) < len(slots):
        waits_for = "next"
    elif own and own.slot:
        waits_for, key = "own_reservation", job_class
    elif kept:
        waits_for = "reserved"
    elif capped and (not full or any(slot.has_room() for slot in capped)):
        waits_for, key = wait_for(lacking), (key, frozenset(lacking))
    elif full:
        waits_for = "other_server" if len(lent) == len(full) else "busy"
        key = key, frozenset(name for short in full.values() for name in short)
    else:
        waits_for, key = "closed", None
    return Standing(waits_for, key, slots, unfit, closed, full, kept, lent, lacking)


def is_refused(job: Job, standing: Standing) -> bool:
    """Matching pauses for a whole class when a worker turns down its first job."""
    first = job.job_class.first()[3] if job.job_class else job
    is_next = standing.waits_for == "next" and standing.gang is None
    return is_next and bool(job.refusals or first.refusals)


def prepares_at(job: Job, now: float) -> int:
    return job.integer("DeferralTime", 0, now) - job.integer("DeferralPrepTime", 0, now)


def _fits(job: Job, slot: Slot, room: Resources, known: Demand | None, now: float) -> bool:
    demand = known or judge(job, slot, room, now)[0]
    return isinstance(demand, Demand) and demand.grant(room) is not None
