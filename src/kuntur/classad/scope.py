"""The state of one evaluation: where names are sought, and what is left to spend.

Nothing here is shared between evaluations, so any number can run at once.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn, TypeAlias

from kuntur.classad.ad import ClassAd, Stored, Value, to_stored, to_tree
from kuntur.classad.expr import Expr
from kuntur.classad.limits import (
    CHARACTERS_PER_STEP,
    MAX_DEPTH,
    MAX_REGEXP_SECONDS,
    MAX_STEPS,
    EvaluationLimit,
    evaluated_too_deeply,
)
from kuntur.classad.names import OWN_NAMES, ROOT_NAMES, TARGET_NAMES
from kuntur.classad.nodes import ListOf, Literal, Node
from kuntur.classad.values import ERROR, UNDEFINED, Scalar

if TYPE_CHECKING:
    from kuntur.classad.compiler import Program

# A value during evaluation. An ad is a Scope then, since it must know the ads around it.
Result: TypeAlias = "Scalar | list[Result] | Scope"
Closure: TypeAlias = "Callable[[Scope], Result]"

STEPS_PER_REFERENCE = 6
CALLS_PER_REFERENCE = 2
BUILT_IN_NAMES = OWN_NAMES | ROOT_NAMES | {"parent", "currenttime"}


class Budget:
    """What one evaluation has used so far, and the time that it sees."""

    __slots__ = ("_now", "depth", "known", "regexp_seconds", "steps")

    def __init__(self, now: float | None) -> None:
        self._now = now
        self.steps = MAX_STEPS
        self.depth = 0
        self.regexp_seconds = MAX_REGEXP_SECONDS
        # An attribute that is being evaluated is undefined to itself.
        self.known: dict[tuple[int, str], Result] = {}

    def now(self) -> int:
        if self._now is None:
            self._now = time.time()
        return int(self._now)

    def spend(self, steps: int) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise EvaluationLimit(
                f"evaluation passed its limit of {MAX_STEPS:,} steps",
                remedy="Simplify the expression. Look for attributes that each use the next "
                "more than once, and for very long lists and strings.",
            )

    def enter(self, program: Program) -> None:
        """Pay for one run of a program. The caller gives its depth back afterwards."""
        self.steps -= program.steps
        self.depth += program.depth
        if self.steps < 0 or self.depth > MAX_DEPTH:
            self.give_up()

    def give_up(self) -> NoReturn:
        """It is out of steps, or else too deep."""
        self.spend(0)
        raise evaluated_too_deeply()


class WrittenList(list[Result]):
    """A list that knows its source, because `string({1 + 1})` is `"{ 1 + 1 }"` in HTCondor."""

    __slots__ = ("source",)
    source: Expr


class Scope:
    """An ad, with the ad that it is nested in or else the one that it is matched with."""

    __slots__ = ("ad", "budget", "parent", "target")

    def __init__(
        self, ad: ClassAd, parent: Scope | None, target: ClassAd | None, budget: Budget
    ) -> None:
        self.ad = ad
        self.parent = parent
        self.target = target
        self.budget = budget

    def nested(self, ad: ClassAd) -> Scope:
        return Scope(ad, self, None, self.budget)

    def root(self) -> Scope:
        scope = self
        while scope.parent is not None:
            self.budget.spend(1)
            scope = scope.parent
        return scope

    def opposite(self) -> Scope | None:
        """The same match, seen from the target."""
        if self.target is None:
            return None
        return Scope(self.target, None, self.root().ad, self.budget)

    def resolve(self, key: str, stored: Stored) -> Result:
        """The value of one of this ad's attributes."""
        if type(stored) is not Expr:
            return self.adopt(stored)
        budget = self.budget
        attribute = (id(self.ad), key)
        if attribute in budget.known:
            return budget.known[attribute]
        program, depth = stored._program, budget.depth
        budget.enter(program)
        budget.known[attribute] = UNDEFINED
        value = program.run(self)
        del budget.known[attribute]
        budget.depth = depth
        return value

    def run(self, program: Program) -> Result:
        depth = self.budget.depth
        self.budget.enter(program)
        value = program.run(self)
        self.budget.depth = depth
        return value

    def adopt(self, value: Value) -> Result:
        """Stored data as a Result. Its size is paid for here, so its user may pass over it once."""
        if type(value) is str:
            if len(value) > CHARACTERS_PER_STEP:
                self.budget.spend(len(value) // CHARACTERS_PER_STEP)
            return value
        if isinstance(value, (int, float)):
            return value
        if isinstance(value, list):
            self.budget.spend(2 * len(value) + STEPS_PER_REFERENCE)
            return [self.adopt(member) for member in value]
        return self.nested(value) if isinstance(value, ClassAd) else value

    def locate(self, key: str) -> tuple[Scope, Stored] | None:
        """The attribute in this ad or the nearest one around it."""
        scope: Scope | None = self
        while scope is not None:
            if (stored := scope.ad._find(key)) is not None:
                return scope, stored
            if key in BUILT_IN_NAMES:
                break
            self.budget.spend(2)
            scope = scope.parent
        return None

    def locate_bare(self, key: str) -> tuple[Scope, Stored] | None:
        """Where a bare name leads: as `locate`, and failing that into the target."""
        found = self.locate(key)
        if found is None and key not in BUILT_IN_NAMES and (opposite := self.opposite()):
            return opposite.locate(key)
        return found

    def built_in(self, key: str) -> Result:
        """What a name means when no attribute has it."""
        if key in OWN_NAMES:
            return self
        if key in TARGET_NAMES:
            return self.root().opposite() or UNDEFINED
        if key in ROOT_NAMES:
            return self.root()
        if key == "parent":
            return self.parent or UNDEFINED
        return self.budget.now() if key == "currenttime" else UNDEFINED


def select(base: Result, key: str, budget: Budget) -> Result:
    """`base.key`. Of a list, it is the list of each member's."""
    if isinstance(base, Scope):
        found = base.locate(key)
        return base.built_in(key) if found is None else found[0].resolve(key, found[1])
    if isinstance(base, list):
        budget.spend(4 * len(base))
        return [select(member, key, budget) for member in base]
    return UNDEFINED if base is UNDEFINED else ERROR


def export(result: Result) -> Value:
    """A Result as a caller gets it, sharing nothing that can be changed."""
    if isinstance(result, list):
        return [export(member) for member in result]
    if isinstance(result, Scope):
        result.budget.spend(weigh(result.ad))
        copy = to_stored(result.ad)
        assert isinstance(copy, ClassAd)
        return copy
    return result


def weigh(stored: Stored) -> int:
    """The steps that it costs to copy or print something stored."""
    if isinstance(stored, str):
        return 4 + len(stored) // 8
    if isinstance(stored, Expr):
        return 8 + 2 * len(stored._exact_text)
    if isinstance(stored, (list, ClassAd)):
        members = stored if isinstance(stored, list) else stored._merged().values()
        return 8 + sum([8 + weigh(member) for member in members])
    return 4


def result_tree(result: Result, budget: Budget) -> Node:
    """A Result in the form that it is printed from."""
    if isinstance(result, WrittenList):
        budget.spend(weigh(result.source))
        return result.source._tree
    if isinstance(result, list):
        return ListOf([result_tree(member, budget) for member in result])
    if isinstance(result, Scope):
        budget.spend(weigh(result.ad))
        return to_tree(result.ad)
    budget.spend(weigh(result))
    return Literal(result)
