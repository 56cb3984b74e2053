"""How a class of jobs fits a slot, kept so that `fit` is seldom asked, and its charge there."""

import math

from kuntur.classad import ClassAd, EvaluationLimit, Expr
from kuntur.model.slots import Resources, SlotKind, has_devices
from kuntur.model.tickets import Evidence
from kuntur.scheduler.fit import (
    MATCH_ATTRIBUTES,
    Demand,
    Misfit,
    fit,
    grounds_of,
    holds_for_any_room,
    too_costly,
)
from kuntur.scheduler.jobs import Job
from kuntur.scheduler.matching.classes import JobClass, Ranks, Verdict
from kuntur.scheduler.matching.vacancies import least_of
from kuntur.scheduler.sharing.charges import Charge, parse_limits
from kuntur.scheduler.sharing.weights import Weights
from kuntur.scheduler.slot_ads import with_room
from kuntur.scheduler.workers.roster import Slot

_UNRANKED = (0.0, 0.0)
_EVALUATED = (*MATCH_ATTRIBUTES, "concurrencylimits")


def verdict(job_class: JobClass, slot: Slot, now: float) -> Verdict:
    """How the class fits the slot when that is empty."""
    known = job_class.verdicts
    if (found := known.get(slot)) is not None:
        return found
    if trait := known.trait_against(slot):
        return known.refusals[trait[0]][trait[1]]
    job = job_class.first()[3]
    answer, rank = judge(job, slot, slot.capacity, now)
    if isinstance(answer, Misfit):
        found = Verdict(answer, rank)
        if (names := grounds_of(answer, job.ad, with_room(slot.ad, slot.capacity))) is not None:
            known.refusals.setdefault(names, {})[slot.values_of(names)] = found
        elif not answer.too_costly:  # which is one cluster's affair
            known[slot] = found
        return found
    if slot.form not in known.is_steady_on:
        known.is_steady_on[slot.form] = holds_for_any_room(job.ad, slot.ad, slot.capacity)
    found = Verdict(answer, rank, known.is_steady_on[slot.form] and not has_devices(answer.rounded))
    if found != known.latest:  # most are alike, and can be one object
        known.latest = found
    known[slot] = known.latest
    return found


def judge(job: Job, slot: Slot, free: Resources, now: float) -> tuple[Demand | Misfit, Ranks]:
    """The fit and both Ranks. A cluster pays for runaway expressions only once."""
    if job.cluster.costly and (paid := job.cluster.costly.get(_expressions(job))):
        return too_costly(paid), _UNRANKED
    try:
        answer = fit(job.ad, slot.ad, slot.kind, free, now)
        if isinstance(answer, Misfit):
            return answer, _UNRANKED
        view = with_room(slot.ad, free)
        if isinstance(job.ad.get("ConcurrencyLimits"), Expr):
            job.ad.evaluate("ConcurrencyLimits", view, now=now)  # only to learn whether it can be
        return answer, (rank_of(view, job.ad, now), rank_of(job.ad, view, now))
    except EvaluationLimit as limit:
        if slot.is_costly_for(job.ad, now):
            reason = f"the machine's own expressions cannot be evaluated: {limit.cause}"
            return Misfit(reason, Evidence(), side="machine"), _UNRANKED
        job.cluster.costly[_expressions(job)] = limit
        return too_costly(limit), _UNRANKED


def _expressions(job: Job) -> tuple[Expr, ...]:
    return tuple(value for name in _EVALUATED if isinstance(value := job.ad.get(name), Expr))


def rank_of(my: ClassAd, target: ClassAd, now: float) -> float:
    rank = my.real("Rank", 0.0, target, now=now)
    return rank if math.isfinite(rank) else 0.0


def price(
    job_class: JobClass, slot: Slot, granted: Resources, weights: Weights, now: float
) -> Charge:
    if not slot.kind.is_vanilla:
        return Charge(lane=slot.lane)
    ad = job_class.first()[3].ad
    limits = ad.get("ConcurrencyLimits")
    if isinstance(limits, Expr):
        try:
            limits = limits.evaluate(ad, with_room(slot.ad, slot.capacity), now=now)
        except EvaluationLimit:
            limits = None
    parsed = parse_limits(limits) if isinstance(limits, str) else {}
    return Charge(job_class.claim, weights.of(slot, granted, now), parsed)


def least_price(job_class: JobClass, weights: Weights, now: float) -> Charge:
    """What it would be charged on any slot, which is known without trying one."""
    if job_class.kind is not SlotKind.PARTITIONABLE:
        return Charge(lane=job_class.kind or SlotKind.LOCAL)
    limits = job_class.first()[3].ad.get("ConcurrencyLimits")
    weight = least_of(job_class, now)[0] if weights.are_cores else 0
    return Charge(job_class.claim, weight, parse_limits(limits) if isinstance(limits, str) else {})
