"""Strings that hold lists. Each character of a `delimiters` argument separates items.

The default delimiters and the treatment of undefined differ between functions, as in HTCondor.
"""

from collections.abc import Callable
from functools import reduce
from operator import add

from kuntur.classad.functions.conversions import leading_real
from kuntur.classad.functions.registry import builtin
from kuntur.classad.operators import unfit
from kuntur.classad.scope import Result, Scope
from kuntur.classad.values import ERROR, UNDEFINED, from_bytes, to_bytes, truncate

_LEAST_FLOAT = 2.0**-126
_GREATEST_FLOAT = (2 - 2.0**-23) * 2.0**127


def _pieces(scope: Scope, text: str, delimiters: str) -> list[bytes]:
    """What lies between delimiters, even where that is nothing."""
    data, marks = to_bytes(text), to_bytes(delimiters)
    if not marks:
        return [data]
    data = data.translate(bytes.maketrans(marks, marks[:1] * len(marks)))
    scope.budget.spend(8 + data.count(marks[:1]))
    return data.split(marks[:1])


def items(scope: Scope, text: str, delimiters: str) -> list[bytes]:
    """The pieces that are not blank, without the white space around them."""
    return [item for item in map(bytes.strip, _pieces(scope, text, delimiters)) if item]


@builtin("split")
def split(scope: Scope, text: Result, delimiters: Result = ", \t") -> Result:
    """Only a delimiter that is not white space, and follows itself, gives an empty item."""
    if not isinstance(text, str) or not isinstance(delimiters, str):
        return ERROR
    data, pieces = to_bytes(text), _pieces(scope, text, delimiters)
    scope.budget.spend(2 * len(pieces))
    found: list[Result] = []
    position, previous = 0, None
    for piece in pieces:
        position += len(piece) + 1
        delimiter = data[position - 1 : position]
        if piece or delimiter == previous:
            found.append(from_bytes(piece))
        if not delimiter.isspace():
            previous = delimiter
    return found


@builtin("splitUserName")
def split_user_name(scope: Scope, name: Result) -> Result:
    return [*name.partition("@")[::2]] if isinstance(name, str) else ERROR


@builtin("splitSlotName")
def split_slot_name(scope: Scope, name: Result) -> Result:
    if isinstance(name, str) and "@" not in name:
        return ["", name]
    return split_user_name(scope, name)


@builtin("stringListSize")
def count(scope: Scope, text: Result, delimiters: Result = ", ") -> Result:
    if not isinstance(text, str) or not isinstance(delimiters, str):
        return ERROR
    return len(items(scope, text, delimiters))


def _declare_summary(name: str, summary: Callable[[list[float]], float], empty: Result) -> None:
    @builtin(name)
    def summarize(scope: Scope, text: Result, delimiters: Result = ", ") -> Result:
        if not isinstance(text, str) or not isinstance(delimiters, str):
            return ERROR
        words = items(scope, text, delimiters)
        scope.budget.spend(4 * len(words))
        numbers = [leading_real(from_bytes(word)) for word in words]
        if not numbers or ERROR in numbers:
            return ERROR if numbers else empty
        real = summary([number for number in numbers if isinstance(number, float)])
        return real if b"".join(words).strip(b"+-0123456789") else truncate(real)


# Python's own sum() compensates for rounding from 3.12 on, and would give other last digits.
_declare_summary("stringListSum", lambda reals: reduce(add, reals, 0.0), 0.0)
_declare_summary("stringListAvg", lambda reals: reduce(add, reals, 0.0) / len(reals), 0.0)
# HTCondor starts from these bounds, so the greatest of negative numbers comes out as zero.
_declare_summary("stringListMin", lambda reals: min(_GREATEST_FLOAT, *reals), UNDEFINED)
_declare_summary("stringListMax", lambda reals: max(_LEAST_FLOAT, *reals), UNDEFINED)


def _declare_containment(name: str, fold: Callable[[bytes], bytes], *, subset: bool) -> None:
    @builtin(name)
    def contains(
        scope: Scope, part: Result, whole: Result, delimiters: Result = UNDEFINED
    ) -> Result:
        neither = part is UNDEFINED and whole is UNDEFINED
        part = "" if part is UNDEFINED else part
        whole = "" if whole is UNDEFINED else whole
        delimiters = ", \t\r\n" if delimiters is UNDEFINED else delimiters
        if not (isinstance(part, str) and isinstance(whole, str) and isinstance(delimiters, str)):
            return ERROR
        if neither:
            return UNDEFINED
        present = set(map(fold, items(scope, whole, delimiters)))
        wanted = items(scope, part, delimiters) if subset else [to_bytes(part)]
        return present.issuperset(map(fold, wanted)) if wanted else part == ""


_declare_containment("stringListMember", bytes, subset=False)
_declare_containment("stringListIMember", bytes.lower, subset=False)
_declare_containment("stringListSubsetMatch", bytes, subset=True)
_declare_containment("stringListISubsetMatch", bytes.lower, subset=True)


@builtin("stringListsIntersect")
def intersect(scope: Scope, left: Result, right: Result, delimiters: Result = "") -> Result:
    if not (isinstance(left, str) and isinstance(right, str) and isinstance(delimiters, str)):
        return unfit(left, right, delimiters)
    first, second = (set(_pieces(scope, text, delimiters or ", ")) for text in (left, right))
    return any(first & second)
