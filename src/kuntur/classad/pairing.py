"""Evaluate several attributes of two ads against each other, as a match does."""

from typing import Any

from kuntur.classad.ad import ClassAd
from kuntur.classad.expr import Expr
from kuntur.classad.limits import (
    MAX_DEPTH,
    MAX_REGEXP_SECONDS,
    MAX_STEPS,
    ParseError,
    evaluated_too_deeply,
)
from kuntur.classad.scope import Budget, Scope
from kuntur.classad.values import NUMBERS


def sides(my: ClassAd, target: ClassAd, now: float) -> tuple[Scope, Scope]:
    """Each ad, as it sees the other. Neither may change while these are in use."""
    budget = Budget(now)
    return Scope(my, None, target, budget), Scope(target, None, my, budget)


def number(side: Scope, key: str, *, keep: bool = False) -> float | None:
    """The number or boolean under `names.key_of` a name. May raise EvaluationLimit.

    With `keep`, the expressions of both sides get this value, and do not evaluate it again.
    """
    stored: Any = side.ad._find(key)
    if type(stored) is not Expr:
        return stored if type(stored) in NUMBERS else None
    budget, program = side.budget, stored._program
    budget.steps, budget.depth = MAX_STEPS - program.steps, program.depth
    budget.regexp_seconds = MAX_REGEXP_SECONDS
    if budget.steps < 0 or budget.depth > MAX_DEPTH:
        budget.give_up()
    try:
        value: Any = program.run(side)
    except (RecursionError, ParseError):
        raise evaluated_too_deeply() from None
    if type(value) not in NUMBERS:
        return None
    if keep:
        budget.known[id(side.ad), key] = value
    return value  # type: ignore[no-any-return]
