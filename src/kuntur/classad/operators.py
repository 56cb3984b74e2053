"""What the strict operators do to values. Those that may skip an operand are in the compiler."""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from kuntur.classad.scope import Result, Scope
from kuntur.classad.values import (
    ERROR,
    INT_MAX,
    INT_MIN,
    UNDEFINED,
    AbsTime,
    RelTime,
    Special,
    to_bytes,
    truncate,
    wrap,
)

Binary: TypeAlias = Callable[[Result, Result], Result]


def unfit(*operands: Result) -> Special:
    """The value when operands have the wrong types: error beats undefined, which beats the rest."""
    return UNDEFINED if UNDEFINED in operands and ERROR not in operands else ERROR


def truth(value: Result) -> bool | Special:
    """A value as a condition."""
    if isinstance(value, (int, float)):
        return value != 0
    return UNDEFINED if value is UNDEFINED else ERROR


def _comparison(compare: Callable[[Any, Any], bool]) -> Binary:
    def apply(left: Result, right: Result) -> Result:
        if isinstance(left, int) and isinstance(right, int):
            return compare(left, right)
        if isinstance(left, str) and isinstance(right, str):
            if left.isascii() and right.isascii():
                return compare(left.lower(), right.lower())
            return compare(to_bytes(left).lower(), to_bytes(right).lower())
        if isinstance(left, (int, float)) and isinstance(right, (int, float)):
            return compare(float(left), float(right))
        if type(left) is type(right) and isinstance(left, (AbsTime, RelTime)):
            assert isinstance(right, (AbsTime, RelTime))
            return compare(left.seconds, right.seconds)
        return unfit(left, right)

    return apply


def identical(left: Result, right: Result) -> Result:
    if right is UNDEFINED:
        return left is UNDEFINED
    if isinstance(left, list) and isinstance(right, list):
        return ERROR
    if type(left) is not type(right):
        return False
    return ERROR if isinstance(left, Scope) else left == right


def _not_identical(left: Result, right: Result) -> Result:
    same = identical(left, right)
    return ERROR if same is ERROR else not same


def _arithmetic(
    on_integers: Callable[[int, int], int | Special],
    on_reals: Callable[[float, float], float],
    on_times: Binary,
) -> Binary:
    def apply(left: Result, right: Result) -> Result:
        if isinstance(left, int) and isinstance(right, int):
            whole = on_integers(left, right)
            return wrap(whole) if isinstance(whole, int) else whole
        if isinstance(left, (int, float)) and isinstance(right, (int, float)):
            real = on_reals(float(left), float(right))
            return ERROR if real == math.inf else real
        return on_times(left, right)

    return apply


def quotient(dividend: int, divisor: int) -> int:
    """Division that rounds towards zero."""
    size = abs(dividend) // abs(divisor)
    return size if (dividend < 0) == (divisor < 0) else -size


def _divide_integers(dividend: int, divisor: int) -> int | Special:
    return min(quotient(dividend, divisor), INT_MAX) if divisor else ERROR


def _divide_reals(dividend: float, divisor: float) -> float:
    return dividend / divisor if divisor else dividend * math.copysign(math.inf, divisor)


def _remainder(left: Result, right: Result) -> Result:
    if isinstance(left, int) and isinstance(right, int):
        return left - quotient(left, right) * right if right else ERROR
    return unfit(left, right)


def _add_times(left: Result, right: Result) -> Result:
    match left, right:
        case (AbsTime(moment, zone), RelTime(length)) | (RelTime(length), AbsTime(moment, zone)):
            return AbsTime(wrap(moment + truncate(length)), zone)
        case RelTime(first), RelTime(second):
            return RelTime(first + second)
    return unfit(left, right)


def _subtract_times(left: Result, right: Result) -> Result:
    if isinstance(left, AbsTime) and isinstance(right, AbsTime):
        return RelTime(float(left.seconds - right.seconds))
    if isinstance(right, RelTime):
        return _add_times(left, RelTime(-right.seconds))
    return unfit(left, right)


def _multiply_times(left: Result, right: Result) -> Result:
    length, factor = (left, right) if isinstance(left, RelTime) else (right, left)
    if isinstance(length, RelTime) and (type(factor) is int or type(factor) is float):
        return RelTime(length.seconds * factor)
    return unfit(left, right)


def _divide_times(left: Result, right: Result) -> Result:
    if isinstance(left, RelTime) and (type(right) is int or type(right) is float):
        return RelTime(_divide_reals(left.seconds, right))
    return unfit(left, right)


def _bitwise(combine: Callable[[int, int], int]) -> Binary:
    def apply(left: Result, right: Result) -> Result:
        if type(left) is int and type(right) is int:
            return wrap(combine(left, right))
        return unfit(left, right)

    return apply


# A count outside 0 to 63 does what it does in HTCondor on x86.
def _shift_left(bits: int, count: int) -> int:
    return bits << count % 64


def _shift_right(bits: int, count: int) -> int:
    return bits >> (count % 64 if bits >= 0 else max(0, min(count, 64)))


def _shift_in_zeros(bits: int, count: int) -> int:
    return bits >> count % 64 if bits >= 0 else (bits >> 1 & INT_MAX) >> (count - 1) % 64


COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
ARITHMETIC: dict[str, Callable[[Any, Any], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
}
"""What these do to numbers, unless the result is past 64 bits."""

BINARY: dict[str, Binary] = {
    **{symbol: _comparison(compare) for symbol, compare in COMPARISONS.items()},
    "is": identical,
    "isnt": _not_identical,
    "+": _arithmetic(operator.add, operator.add, _add_times),
    "-": _arithmetic(operator.sub, operator.sub, _subtract_times),
    "*": _arithmetic(operator.mul, operator.mul, _multiply_times),
    "/": _arithmetic(_divide_integers, _divide_reals, _divide_times),
    "%": _remainder,
    "&": _bitwise(operator.and_),
    "|": _bitwise(operator.or_),
    "^": _bitwise(operator.xor),
    "<<": _bitwise(_shift_left),
    ">>": _bitwise(_shift_right),
    ">>>": _bitwise(_shift_in_zeros),
}


def _plus(value: Result) -> Result:
    return value if type(value) in (int, float, RelTime) else unfit(value)


def _minus(value: Result) -> Result:
    if type(value) is int:
        return value if value == INT_MIN else -value
    if type(value) is float:
        return -value
    return RelTime(-value.seconds) if isinstance(value, RelTime) else unfit(value)


def _not(value: Result) -> Result:
    condition = truth(value)
    return not condition if isinstance(condition, bool) else condition


def _complement(value: Result) -> Result:
    return ~value if type(value) is int else unfit(value)


UNARY: dict[str, Callable[[Result], Result]] = {
    "+": _plus,
    "-": _minus,
    "!": _not,
    "~": _complement,
}


def subscript(base: Result, index: Result) -> Result:
    if isinstance(base, list) and type(index) is int:
        return base[index] if 0 <= index < len(base) else ERROR
    if isinstance(base, Scope) and isinstance(index, str):
        stored = base.ad._find(key := index.lower())
        return UNDEFINED if stored is None else base.resolve(key, stored)
    return unfit(base, index)
