"""Rounding, powers and random numbers."""

import math
from collections.abc import Callable

from kuntur.classad.functions.conversions import to_real
from kuntur.classad.functions.registry import builtin
from kuntur.classad.operators import quotient
from kuntur.classad.scope import Result, Scope
from kuntur.classad.values import ERROR, INT_MIN, truncate, wrap

_NEGLIGIBLE = 1e-8
_EXACT = 2**53


def _declare_rounding(rounding: Callable[[float], int], *names: str) -> None:
    @builtin(*names)
    def rounded(scope: Scope, value: Result) -> Result:
        if type(value) is int:
            return value
        real = to_real(scope, value)
        if not isinstance(real, float):
            return ERROR
        return truncate(rounding(real)) if math.isfinite(real) else INT_MIN


_declare_rounding(math.floor, "floor")
_declare_rounding(math.ceil, "ceiling", "ceil")
_declare_rounding(round, "round")


@builtin("pow")
def power(scope: Scope, base: Result, exponent: Result) -> Result:
    real_base, real_exponent = to_real(scope, base), to_real(scope, exponent)
    if not isinstance(real_base, float) or not isinstance(real_exponent, float):
        return ERROR
    real = _real_power(real_base, real_exponent)
    if type(base) is int and type(exponent) is int and exponent >= 0:
        # HTCondor rounds like this even below zero, where it is off by one: pow(-2, 3) is -7.
        return truncate(real + 0.5)
    return real


def _real_power(base: float, exponent: float) -> float:
    """C's pow, which gives infinity or NaN where Python's raises."""
    try:
        return math.pow(base, exponent)
    except (OverflowError, ValueError):
        if base < 0 and not exponent.is_integer():
            return math.nan
        return math.copysign(math.inf, base) if exponent % 2 == 1 else math.inf


@builtin("quantize")
def quantize(scope: Scope, value: Result, steps: Result) -> Result:
    """Round up to the first step in a list that is big enough, else to a multiple of the last."""
    only = steps[0] if isinstance(steps, list) and len(steps) == 1 else None
    if type(only) is int and 0 < only < _EXACT:  # as slots round every job's memory and disk
        if type(value) is int and 0 < value < _EXACT:
            return -(-value // only) * only
        if type(value) is float and only < value < _EXACT:
            return float(math.ceil(value / only)) * only
    real = to_real(scope, value)
    if not isinstance(real, float):
        return ERROR
    step: Result = 0
    size = 0.0
    for step in steps if isinstance(steps, list) else [steps]:
        converted = to_real(scope, step)
        if not isinstance(converted, float):
            return ERROR
        size = converted
        if isinstance(steps, list) and size >= real:
            return step
    if abs(size) <= _NEGLIGIBLE:
        return value
    if type(value) is int and type(step) is int:
        return wrap(quotient(wrap(value + step - 1), step) * step)
    count = real / size
    return (math.copysign(math.ceil(count), count) if math.isfinite(count) else count) * size


@builtin("random")
def random_below(scope: Scope, bound: Result = 1.0) -> Result:
    import random

    if type(bound) is int and bound > 0:
        return random.randrange(bound)
    if type(bound) is float and bound > 0:
        return random.random() * bound
    return ERROR
