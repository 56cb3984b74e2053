"""Functions of lists."""

from collections.abc import Callable
from functools import reduce
from operator import gt, lt

from kuntur.classad.functions.registry import builtin, undefined_or_error
from kuntur.classad.limits import CHARACTERS_PER_STEP
from kuntur.classad.operators import BINARY, identical
from kuntur.classad.scope import Result, Scope
from kuntur.classad.values import ERROR, UNDEFINED, Special, to_bytes

_COMPARISONS = {op: BINARY[op] for op in ("<", "<=", "==", "!=", ">", ">=", "is", "isnt")}


@builtin("size")
def size(scope: Scope, value: Result) -> Result:
    if isinstance(value, str):
        return len(to_bytes(value))
    if isinstance(value, Scope):
        scope.budget.spend(len(value.ad) // 4)
        return len(value.ad)
    return len(value) if isinstance(value, list) else undefined_or_error(value)


def _pay_to_compare(scope: Scope, value: Result, members: list[Result]) -> None:
    length = len(value) if isinstance(value, str) else 0
    scope.budget.spend(len(members) * (1 + length // CHARACTERS_PER_STEP))


@builtin("member")
def member(scope: Scope, value: Result, members: Result) -> Result:
    if not isinstance(members, list) or isinstance(value, (list, Scope, Special)):
        return undefined_or_error(value, members)
    _pay_to_compare(scope, value, members)
    equal = BINARY["=="]
    return any(equal(candidate, value) is True for candidate in members)


@builtin("identicalMember")
def identical_member(scope: Scope, value: Result, members: Result) -> Result:
    if not isinstance(members, list) or isinstance(value, (list, Scope)):
        return undefined_or_error(members)
    return any(identical(candidate, value) is True for candidate in members)


def _numbers(members: Result) -> list[Result] | Special:
    """The members that are not undefined, all of which must be numbers."""
    if not isinstance(members, list):
        return undefined_or_error(members)
    numbers: list[Result] = [number for number in members if number is not UNDEFINED]
    return numbers if all(isinstance(number, (int, float)) for number in numbers) else ERROR


@builtin("sum")
def total(scope: Scope, members: Result) -> Result:
    numbers = _numbers(members)
    return reduce(BINARY["+"], numbers or [0]) if isinstance(numbers, list) else numbers


@builtin("avg")
def average(scope: Scope, members: Result) -> Result:
    numbers = _numbers(members)
    if not isinstance(numbers, list):
        return numbers
    return BINARY["/"](total(scope, numbers), float(len(numbers))) if numbers else 0


def _declare_extreme(name: str, beats: Callable[[float, float], bool]) -> None:
    @builtin(name)
    def extreme(scope: Scope, members: Result) -> Result:
        """It is a real if any member is."""
        if not isinstance(members, list):
            return undefined_or_error(members)
        best: float | None = None
        for number in members:
            if type(number) is not int and type(number) is not float and type(number) is not bool:
                if number is not UNDEFINED:
                    return ERROR
            elif best is None:
                best = number
            elif type(best) is float or type(number) is float:
                best = float(number if beats(float(number), float(best)) else best)
            else:
                best = int(number if beats(number, best) else best)
        return UNDEFINED if best is None else best


_declare_extreme("min", lt)
_declare_extreme("max", gt)


def _declare_comparison(name: str, *, decisive: bool) -> None:
    @builtin(name)
    def compare_each(scope: Scope, operator: Result, members: Result, value: Result) -> Result:
        if not isinstance(operator, str) or operator not in _COMPARISONS:
            return undefined_or_error(operator)
        if not isinstance(members, list):
            return undefined_or_error(members)
        _pay_to_compare(scope, value, members)
        for candidate in members:
            outcome = _COMPARISONS[operator](candidate, value)
            if outcome is UNDEFINED:
                return False
            if outcome is decisive or outcome is ERROR:
                return outcome
        return not decisive


_declare_comparison("anyCompare", decisive=True)
_declare_comparison("allCompare", decisive=False)
