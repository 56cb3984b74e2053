"""Does this job fit this slot, and if not, which clause fails?

`fit` is the only answer to that: the server matches with it, and the worker checks offers with it.
A slot's ad holds the amounts that are free, as a partitionable slot's does in HTCondor.
"""

import math
from functools import lru_cache
from typing import Literal, NamedTuple

from kuntur.classad import (
    UNDEFINED,
    ClassAd,
    EvaluationLimit,
    Expr,
    clauses,
    is_true,
    parse,
    unparse,
)
from kuntur.classad.names import key_of
from kuntur.classad.pairing import number, sides
from kuntur.classad.scope import Scope
from kuntur.classad.values import INT_MAX
from kuntur.model.slots import VITALS, Resources, SlotKind, amounts, device_key, devices
from kuntur.model.tickets import Evidence
from kuntur.scheduler.references import Reads, reads
from kuntur.scheduler.slot_ads import device_ad, with_room

MATCH_ATTRIBUTES = ("requirements", "rank", "requestcpus", "requestmemory", "requestdisk")

Side = Literal["job", "machine"]

_REQUIREMENTS = key_of("Requirements")
_ONE_JOB = {"Jobs": 1}
_LEAST = {"Cpus": 1, "Memory": 1, "Disk": 0}  # every job has these three
_VITALS = frozenset(name.lower() for name in VITALS)


class _Resource(NamedTuple):
    name: str
    request: str  # the job's attribute, as a key
    consumption: str  # and the slot's
    least: int | None
    is_devices: bool


class Demand(NamedTuple):
    """What a job needs of a slot, and the rounded amounts that it gets if there is room."""

    requested: Resources
    rounded: Resources

    def grant(self, free: Resources) -> Resources | None:
        for name, amount in self.requested.items():
            if amount > free[name]:
                return None
        return {name: min(amount, free[name]) for name, amount in self.rounded.items()}


class Misfit(NamedTuple):
    reason: str
    evidence: Evidence
    passing: bool = False  # it reads the clock or the load, so it may not last
    too_costly: bool = False  # an expression of the job's ran past the limits on evaluation
    side: Side = "job"
    clause: Expr | None = None


def fit(
    job: ClassAd, slot: ClassAd, kind: SlotKind, free: Resources, now: float
) -> Demand | Misfit:
    """May raise EvaluationLimit; see `too_costly`."""
    view = with_room(slot, free)
    ours, theirs = sides(job, view, now)
    requests = _requests(ours, free) if kind.is_vanilla else []
    job_agrees = number(ours, _REQUIREMENTS)
    if job_agrees and number(theirs, _REQUIREMENTS):
        return _demand(requests, job, theirs, kind, free, now)
    failing = _failing_requirements(job, view, now)
    if not failing:  # with random(), no clause need fail a second time
        side: Side = "machine" if job_agrees else "job"
        my, target = (view, job) if job_agrees else (job, view)
        return _misfit(side, _requirements(my), my, target, now)._replace(passing=True)
    # One that will not pass with time says more.
    return next((misfit for misfit in failing if not misfit.passing), failing[0])


def misfits(
    job: ClassAd, slot: ClassAd, kind: SlotKind, free: Resources, now: float
) -> list[Misfit]:
    """All that `fit` could answer with, where it gives only one."""
    view = with_room(slot, free)
    failing = _failing_requirements(job, view, now)
    ours, theirs = sides(job, view, now)
    demand = _demand(_requests(ours, free) if kind.is_vanilla else [], job, theirs, kind, free, now)
    known = {str(misfit.clause).lower() for misfit in failing}
    if isinstance(demand, Misfit) and str(demand.clause).lower() not in known:
        failing.append(demand)
    return failing


def too_costly(limit: EvaluationLimit) -> Misfit:
    reason = f"The job's Requirements, Rank or requests cannot be evaluated: {limit.cause}"
    return Misfit(reason, Evidence(), too_costly=True)


def holds_for_any_room(job: ClassAd, slot: ClassAd, capacity: Resources) -> bool:
    """Is a `Demand` that `fit` gave for the empty slot right whenever there is room for it?

    One that names no devices is, unless the clock or the free amounts are read, other than by the
    clauses that submit adds, which `Demand.grant` checks anyway. Then matching need not evaluate
    anything again.
    """
    names = amounts(capacity)
    implied = {f"TARGET.{name} >= Request{name}".lower() for name in names}
    by_job = reads(
        job,
        slot,
        names=["Rank", *(f"Request{name}" for name in names)],
        exprs=[each for each in clauses(_requirements(job)) if str(each).lower() not in implied],
    )
    by_slot = reads(slot, job, names=["Requirements", "Rank", *(f"Consumption{n}" for n in names)])
    if any(_may_change(r) or r.dynamic for r in (by_job, by_slot)):
        return False
    changing = (f"{prefix}{name}".lower() for name in names for prefix in ("", "Available"))
    return (by_job.target | by_slot.my).isdisjoint(changing)


def grounds_of(misfit: Misfit, job: ClassAd, slot: ClassAd) -> tuple[str, ...] | None:
    """Attributes of the slot, such that the job fits no slot that has the same values for them."""
    my, target = (job, slot) if misfit.side == "job" else (slot, job)
    if misfit.passing or misfit.clause is None or misfit.clause not in clauses(_requirements(my)):
        return None
    found = reads(my, target, exprs=[misfit.clause])
    names = found.target if misfit.side == "job" else found.my | {"requirements"}
    return None if found.dynamic else tuple(sorted(names))


def _may_change(found: Reads) -> bool:
    return found.volatile or not _VITALS.isdisjoint(found.my | found.target)


@lru_cache(maxsize=256)
def _resources(keys: tuple[str, ...]) -> list[_Resource]:
    return [
        _Resource(
            name,
            key_of(f"Request{name}"),
            key_of(f"Consumption{name}"),
            _LEAST.get(name),
            any(key.startswith(device_key(name, "")) for key in keys),
        )
        for name in amounts(dict.fromkeys(keys, 0))
    ]


def _requests(job: Scope, free: Resources) -> list[tuple[_Resource, float | None]]:
    """What the job wants of each resource, if any. None is for a request that is no number."""
    requests = []
    for resource in _resources(tuple(free)):
        amount = number(job, resource.request, keep=True)
        if amount is None and job.ad.get(resource.request, UNDEFINED) is UNDEFINED:
            amount = resource.least or 0
        if amount != 0 or resource.least is not None:
            requests.append((resource, amount))
    return requests


def _demand(
    requests: list[tuple[_Resource, float | None]],
    job: ClassAd,
    machine: Scope,
    kind: SlotKind,
    free: Resources,
    now: float,
) -> Demand | Misfit:
    if not kind.is_vanilla:
        if free["Jobs"] > 0:
            return Demand(_ONE_JOB, _ONE_JOB)
        reason = f"the machine takes no more {kind.lower()} universe jobs"
        return Misfit(reason, Evidence(), side="machine")
    slot, requested, rounded, wants_devices = machine.ad, {}, {}, False
    for (name, _, consumption, least, is_devices), amount in requests:
        if amount is None or not 0 <= amount <= free[name]:
            return _misfit("job", parse(f"TARGET.{name} >= Request{name}"), job, slot, now)
        whole = amount if type(amount) is int else math.ceil(amount)
        if least and whole < least:
            if least > free[name]:
                return _misfit("job", parse(f"TARGET.{name} >= {least}"), job, slot, now)
            whole = least
        requested[name] = rounded[name] = whole
        consumed = number(machine, consumption)
        if consumed and whole < consumed <= INT_MAX:
            rounded[name] = int(consumed)
        wants_devices |= is_devices
    for name, ids in devices(free).items() if wants_devices else ():
        if name in requested:
            suitable = [device for device in ids if _suits(job, slot, name, device, now)]
            if len(suitable) < requested[name]:
                clause = f"countMatches(MY.Require{name},TARGET.Available{name}) >= Request{name}"
                return _misfit("job", parse(clause), job, slot, now)
            rounded[name] = requested[name]
            rounded |= {device_key(name, device): 1 for device in suitable[: requested[name]]}
    if kind is SlotKind.STATIC:
        return Demand(requested, {name: n for name, n in free.items() if n > 0 or name in _LEAST})
    return Demand(requested, rounded)


def _suits(job: ClassAd, slot: ClassAd, resource: str, device: str, now: float) -> bool:
    if job.get(f"Require{resource}", UNDEFINED) is UNDEFINED:
        return True
    alone = ClassAd({f"Available{resource}": [device_ad(slot, resource, device)]}, base=slot)
    test = parse(f"countMatches(MY.Require{resource},TARGET.Available{resource})")
    return is_true(test.evaluate(job, alone, now=now))


def _failing_requirements(job: ClassAd, slot: ClassAd, now: float) -> list[Misfit]:
    failing = []
    sides: tuple[tuple[Side, ClassAd, ClassAd], ...] = (("job", job, slot), ("machine", slot, job))
    for side, my, target in sides:
        failing += [
            _misfit(side, clause, my, target, now)
            for clause in clauses(_requirements(my))
            if not is_true(clause.evaluate(my, target, now=now))
        ]
    return failing


def _requirements(ad: ClassAd) -> Expr:
    stored = ad.get("Requirements", UNDEFINED)
    return stored if isinstance(stored, Expr) else parse(unparse(stored))


def _misfit(side: Side, clause: Expr, my: ClassAd, target: ClassAd, now: float) -> Misfit:
    values = values_read(clause, my, target, now)
    reason = unmet(side, str(clause), values)
    passing = _may_change(reads(my, target, exprs=[clause]))
    return Misfit(reason, Evidence(str(clause), values), passing, side=side, clause=clause)


def unmet(side: Side, condition: str, values: dict[str, str]) -> str:
    listed = ", ".join(f"{name} is {value}" for name, value in values.items())
    return f"the {side}'s requirement {condition} is not met" + (f": {listed}" if listed else "")


def values_read(expr: Expr, my: ClassAd, target: ClassAd | None, now: float) -> dict[str, str]:
    """The value of each attribute that the expression names, under the spelling that it uses."""
    text = str(expr)
    references = expr.references
    values = {}
    for scope, names in (
        ("", references.bare),
        ("MY.", references.my),
        ("TARGET.", references.target),
    ):
        for name in sorted(names):
            start = text.lower().find(name)
            spelled = text[start : start + len(name)] if start >= 0 else name
            ours = scope == "MY." or (not scope and (name in my or target is None))
            owner, other = (my, target) if ours else (target or ClassAd(), my)
            values[scope + spelled] = unparse(owner.evaluate(name, other, now=now), old=True)[:200]
    return values
