"""Testing a value's type, and converting it to another."""

import math
import re

from kuntur.classad import times
from kuntur.classad.functions.registry import builtin, undefined_or_error
from kuntur.classad.printer import Style, print_scalar, print_tree
from kuntur.classad.scope import Result, Scope, result_tree
from kuntur.classad.values import ERROR, UNDEFINED, AbsTime, RelTime, Special, truncate

# The start of a string that C's strtod reads.
_LEADING_REAL = re.compile(
    r"""\s*(?:
        (?P<hex>[+-]?0x(?:[\da-f]+\.?[\da-f]*|\.[\da-f]+)(?:p[+-]?\d+)?)
      | (?P<decimal>[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|inf|nan))
    )""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)


def _declare_type_test(name: str, *kinds: type) -> None:
    builtin(name)(lambda scope, value: type(value) in kinds)


_declare_type_test("isString", str)
_declare_type_test("isInteger", int)
_declare_type_test("isReal", float)
_declare_type_test("isBoolean", bool)
_declare_type_test("isClassAd", Scope)
_declare_type_test("isAbsTime", AbsTime)
_declare_type_test("isRelTime", RelTime)
builtin("isList")(lambda scope, value: isinstance(value, list))
builtin("isUndefined")(lambda scope, value: value is UNDEFINED)
builtin("isError")(lambda scope, value: value is ERROR)


def leading_real(text: str) -> float | Special:
    if not (number := _LEADING_REAL.match(text)):
        return ERROR
    try:
        return float.fromhex(number["hex"]) if number["hex"] else float(number["decimal"])
    except OverflowError:
        return -math.inf if number["hex"][0] == "-" else math.inf


@builtin("real")
def to_real(scope: Scope, value: Result) -> float | Special:
    if isinstance(value, (int, float)):
        return float(value)
    if isinstance(value, str):
        return leading_real(value)
    if isinstance(value, (AbsTime, RelTime)):
        return float(truncate(value.seconds))
    return undefined_or_error(value)


@builtin("int")
def to_integer(scope: Scope, value: Result) -> int | Special:
    if isinstance(value, int):
        return int(value)
    real = to_real(scope, value)
    return truncate(real) if isinstance(real, float) else real


@builtin("string")
def to_string(scope: Scope, value: Result) -> str | Special:
    if isinstance(value, (str, Special)):
        return value
    if isinstance(value, (list, Scope)):
        return print_tree(result_tree(value, scope.budget), Style.NEW)
    scope.budget.spend(4)
    if isinstance(value, AbsTime):
        return times.format_abstime(value)
    if isinstance(value, RelTime):
        return times.format_reltime(RelTime(truncate(value.seconds)))
    return print_scalar(value, Style.NEW)


@builtin("bool")
def to_boolean(scope: Scope, value: Result) -> Result:
    if isinstance(value, (int, float)):
        return value != 0
    if isinstance(value, str):
        return {"true": True, "false": False}.get(value.lower(), UNDEFINED)
    if isinstance(value, RelTime):
        return truncate(value.seconds) != 0
    return undefined_or_error(value)
