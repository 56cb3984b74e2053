"""Does this job fit this slot, and if not, which clause fails?

`fit` is the only answer to that: the server matches with it, and the worker checks offers with it.
A slot's ad holds the amounts that are free, as a partitionable slot's does in HTCondor.
"""

import math
from collections.abc import Collection
from typing import NamedTuple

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
from kuntur.model.slots import Resources, SlotKind
from kuntur.model.tickets import Evidence
from kuntur.scheduler.references import reads

MATCH_ATTRIBUTES = ("requirements", "rank", "requestcpus", "requestmemory", "requestdisk")

_ONE_JOB = {"Jobs": 1}
_LEAST = {"Cpus": 1, "Memory": 1}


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
    passing: bool = False  # it reads the clock, so it may not last
    too_costly: bool = False  # an expression of the job's ran past the limits on evaluation


def fit(
    job: ClassAd, slot: ClassAd, kind: SlotKind, free: Resources, now: float
) -> Demand | Misfit:
    """May raise EvaluationLimit; see `too_costly`."""
    slot = ClassAd(free, base=slot)
    for side, my, target in (("job", job, slot), ("machine", slot, job)):
        if not is_true(my.evaluate("Requirements", target, now=now)):
            return _failing_clause(side, my, target, now)
    if kind is SlotKind.PARTITIONABLE:
        return _demand(job, slot, free, now)
    if free["Jobs"] < 1:
        return Misfit(f"the machine takes no more {kind.lower()} universe jobs", Evidence())
    return Demand(_ONE_JOB, _ONE_JOB)


def too_costly(limit: EvaluationLimit) -> Misfit:
    reason = f"The job's Requirements, Rank or requests cannot be evaluated: {limit.cause}"
    return Misfit(reason, Evidence(), too_costly=True)


def holds_for_any_room(job: ClassAd, slot: ClassAd, resources: Collection[str]) -> bool:
    """Is a `Demand` that `fit` gave for the empty slot right whenever there is room for it?

    It is unless the clock or the free amounts are read, other than by the clauses that submit
    adds, which `Demand.grant` checks anyway. Then matching need not evaluate anything again.
    """
    implied = {parse(f"TARGET.{name} >= Request{name}") for name in resources}
    requirements = job.get("Requirements")
    others = clauses(requirements) if isinstance(requirements, Expr) else []
    by_job = reads(
        job,
        slot,
        names=["Rank", *(f"Request{name}" for name in resources)],
        exprs=[clause for clause in others if clause not in implied],
    )
    by_slot = reads(slot, job, names=["Requirements", *(f"Consumption{r}" for r in resources)])
    if by_job.volatile or by_job.dynamic or by_slot.volatile or by_slot.dynamic:
        return False
    return (by_job.target | by_slot.my).isdisjoint(name.lower() for name in resources)


def _demand(job: ClassAd, slot: ClassAd, free: Resources, now: float) -> Demand | Misfit:
    requested, rounded = {}, {}
    for name, available in free.items():
        attribute = f"Request{name}"
        least = _LEAST.get(name, 0)
        is_absent = job.get(attribute, UNDEFINED) is UNDEFINED
        amount = least if is_absent else job.real(attribute, None, slot, now=now)
        if amount is None or not 0 <= amount <= available:
            return _misfit("job", parse(f"TARGET.{name} >= {attribute}"), job, slot, now)
        requested[name] = max(math.ceil(amount), least)
        if requested[name] > available:
            return _misfit("job", parse(f"TARGET.{name} >= {least}"), job, slot, now)
        rounded[name] = max(slot.integer(f"Consumption{name}", 0, job, now=now), requested[name])
    return Demand(requested, rounded)


def _failing_clause(side: str, my: ClassAd, target: ClassAd, now: float) -> Misfit:
    requirements = my.get("Requirements")
    if not isinstance(requirements, Expr):
        text = "undefined" if requirements is None else unparse(requirements)
        return Misfit(f"the {side}'s Requirements is {text}", Evidence(expression=text))
    failing = [
        _misfit(side, clause, my, target, now)
        for clause in clauses(requirements)
        if not is_true(clause.evaluate(my, target, now=now))
    ]
    # One that will not pass with time says more. With random(), none may fail a second time.
    lasting = [misfit for misfit in failing if not misfit.passing]
    return (lasting or failing or [_misfit(side, requirements, my, target, now)])[0]


def _misfit(side: str, clause: Expr, my: ClassAd, target: ClassAd, now: float) -> Misfit:
    values = values_read(clause, my, target, now)
    listed = ", ".join(f"{name} is {value}" for name, value in values.items())
    reason = f"the {side}'s requirement {clause} is not met" + (f": {listed}" if listed else "")
    passing = reads(my, target, exprs=[clause]).volatile
    return Misfit(reason, Evidence(expression=str(clause), values=values), passing)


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
