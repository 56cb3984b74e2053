"""Read a macro's text as a number or a boolean, which may be written as a ClassAd expression.

Plain literals never load the ClassAd package, so that commands start fast.
"""

import math
import operator
import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from kuntur.errors import KunturError
from kuntur.patterns import on_demand

if TYPE_CHECKING:
    from kuntur.classad import Value

_INTEGER = on_demand(r"\s*[-+]?([0-9]+)\s*", re.ASCII)
_REAL = on_demand(r"\s*[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?\s*", re.ASCII)
# `$(Process) + 1` gives a new text for each job, which is too many to parse in full.
# On such small positive numbers, Python's operators and those of ClassAds agree.
_ONE_OPERATION = on_demand(r" *(0|[1-9][0-9]{0,8}) *([-+*/%]) *([1-9][0-9]{0,8}) *")
_OPERATORS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.floordiv,
    "%": operator.mod,
}
BOOLEAN_WORDS = {"true": True, "t": True, "yes": True, "false": False, "f": False, "no": False}


def evaluate(text: str) -> "Value | None":
    """The value of a ClassAd expression, or None if the text is not one."""
    from kuntur import classad

    try:
        expression = classad.parse(text, old=True)
    except KunturError:
        return None
    return expression.evaluate()


def as_integer(text: str) -> int | None:
    if plain := _INTEGER.fullmatch(text):
        # As a ClassAd expression, a number past 64 bits would be 0.
        return int(text) if len(plain[1]) < 20 and -(2**63) <= int(text) < 2**63 else None
    if simple := _ONE_OPERATION.fullmatch(text):
        return _OPERATORS[simple[2]](int(simple[1]), int(simple[3]))
    value = float(text) if is_number(text) else evaluate(text)
    return int(value) if isinstance(value, int | float) and math.isfinite(value) else None


def as_real(text: str) -> float | None:
    value = float(text) if is_number(text) else evaluate(text)
    return float(value) if isinstance(value, int | float) and math.isfinite(value) else None


def as_boolean(text: str) -> bool | None:
    if (word := text.strip().lower()) in BOOLEAN_WORDS:
        return BOOLEAN_WORDS[word]
    number = as_real(text)
    return None if number is None else number != 0


def is_number(text: str) -> bool:
    return _REAL.fullmatch(text) is not None


def split_words(text: str) -> list[str]:
    """The items of a list that commas or white space separate."""
    return text.replace(",", " ").split()
