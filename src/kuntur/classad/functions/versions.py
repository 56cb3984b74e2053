"""Comparing strings in which a run of digits counts as one number."""

import operator
import re
from collections.abc import Callable

from kuntur.classad.functions.registry import builtin, undefined_or_error
from kuntur.classad.functions.strings import as_bytes
from kuntur.classad.scope import Result, Scope

_DIGITS = b"0123456789"
_NUMBER = re.compile(rb"(0*(?=\d))?(\d*)")


def _compare(scope: Scope, left: bytes, right: bytes) -> int:
    """Negative, zero or positive. The size is HTCondor's too, since versioncmp() shows it."""
    scope.budget.spend(10 + len(left) // 2)
    left, right = left + b"\0", right + b"\0"
    pairs = enumerate(zip(left, right, strict=False))
    at = next((index for index, (first, second) in pairs if first != second), None)
    if at is None:
        return 0
    difference = _signed(left[at]) - _signed(right[at])
    start = len(left[:at].rstrip(_DIGITS))
    if start == at and not (left[at] in _DIGITS and right[at] in _DIGITS):
        return difference
    (left_zeros, left_digits), (right_zeros, right_digits) = (
        _shape(left, start),
        _shape(right, start),
    )
    # Leading zeros make a fraction, so more of them is less, and length says nothing.
    if left_zeros or right_zeros:
        return right_zeros - left_zeros or difference
    return left_digits - right_digits or difference


def _signed(byte: int) -> int:
    return byte - 256 if byte > 127 else byte


def _shape(text: bytes, start: int) -> tuple[int, int]:
    """How many leading zeros a number has, and how many digits after them."""
    number = _NUMBER.match(text, start)
    assert number is not None
    return len(number[1] or b""), len(number[2])


def _declare(name: str, verdict: Callable[[int, int], int]) -> None:
    @builtin(name)
    def compare(scope: Scope, left: Result, right: Result) -> Result:
        if (texts := as_bytes(scope, left, right)) is None:
            return undefined_or_error(left, right)
        return verdict(_compare(scope, *texts), 0)


_declare("versioncmp", operator.sub)
_declare("versionLT", operator.lt)
_declare("versionLE", operator.le)
_declare("versionEQ", operator.eq)
_declare("versionGE", operator.ge)
_declare("versionGT", operator.gt)


@builtin("version_in_range")
def in_range(scope: Scope, version: Result, least: Result, most: Result) -> Result:
    if (texts := as_bytes(scope, least, version, most)) is None:
        return undefined_or_error(least, most)
    return _compare(scope, *texts[:2]) <= 0 and _compare(scope, *texts[1:]) <= 0
