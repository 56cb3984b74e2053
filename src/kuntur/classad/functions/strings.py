"""Joining, cutting and comparing strings."""

from collections.abc import Callable

from kuntur.classad.functions.conversions import to_string
from kuntur.classad.functions.registry import builtin, undefined_or_error
from kuntur.classad.limits import MAX_STRING, string_too_long
from kuntur.classad.scope import Result, Scope
from kuntur.classad.values import ERROR, UNDEFINED, Special, from_bytes, to_bytes


def _joined(separator: str, texts: list[str]) -> str:
    if sum(map(len, texts)) + len(separator) * len(texts) > MAX_STRING:
        raise string_too_long()
    text = separator.join(texts)
    # Stray bytes from two pieces can make one character.
    return text if text.isascii() else from_bytes(to_bytes(text))


@builtin("strcat")
def concatenate(scope: Scope, *values: Result) -> Result:
    texts = []
    for value in values:
        text = to_string(scope, value)
        if isinstance(text, Special):
            return text
        texts.append(text)
    return _joined("", texts)


@builtin("join")
def join(scope: Scope, *values: Result) -> Result:
    if len(values) in (1, 2) and isinstance(values[-1], list):
        values = (values[0] if len(values) == 2 else "", *values[-1])
    converted = [to_string(scope, value) for value in values]
    if ERROR in converted:
        return ERROR
    texts = [text for text in converted[1:] if isinstance(text, str)]
    if not texts:
        return UNDEFINED if UNDEFINED in converted else ""
    # No separator is written until there is some text before it.
    first = next((index for index, text in enumerate(texts) if text), len(texts))
    return _joined(converted[0] if isinstance(converted[0], str) else "", texts[first:])


def _declare_case_change(name: str, change: Callable[[bytes], bytes]) -> None:
    @builtin(name)
    def changed(scope: Scope, value: Result) -> Result:
        text = to_string(scope, value)
        return from_bytes(change(to_bytes(text))) if isinstance(text, str) else text


_declare_case_change("toUpper", bytes.upper)
_declare_case_change("toLower", bytes.lower)


@builtin("substr")
def substring(scope: Scope, text: Result, start: Result, length: Result = MAX_STRING**2) -> Result:
    if not isinstance(text, str) or type(start) is not int or type(length) is not int:
        return undefined_or_error(text, start, length)
    return from_bytes(to_bytes(text)[start:][:length])


def as_bytes(scope: Scope, *values: Result) -> list[bytes] | None:
    """Each value as a string, or None if one is undefined or error."""
    texts = [to_string(scope, value) for value in values]
    data = [to_bytes(text) for text in texts if isinstance(text, str)]
    return data if len(data) == len(values) else None


def _declare_comparison(name: str, fold: Callable[[bytes], bytes]) -> None:
    @builtin(name)
    def compare(scope: Scope, left: Result, right: Result) -> Result:
        if (texts := as_bytes(scope, left, right)) is None:
            return undefined_or_error(left, right)
        first, second = map(fold, texts)
        return (first > second) - (first < second)


_declare_comparison("strcmp", bytes)
_declare_comparison("stricmp", bytes.lower)
