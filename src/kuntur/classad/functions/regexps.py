"""Regular expressions. All those of one evaluation share one allowance of time."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from kuntur.classad.functions.registry import builtin
from kuntur.classad.functions.string_lists import items
from kuntur.classad.limits import (
    CHARACTERS_PER_STEP,
    MAX_REGEXP_SECONDS,
    EvaluationLimit,
)
from kuntur.classad.operators import unfit
from kuntur.classad.scope import Budget, Result, Scope
from kuntur.classad.values import ERROR, UNDEFINED, from_bytes, to_bytes

if TYPE_CHECKING:
    import regex

_STEPS_PER_SEARCH = 20
_GROUP_REFERENCE = re.compile(rb"\\(\d)")


class Matcher:
    """A compiled pattern whose searches are charged to a budget."""

    def __init__(self, pattern: regex.Pattern[bytes], budget: Budget) -> None:
        self._pattern = pattern
        self._budget = budget

    @classmethod
    def compile(cls, scope: Scope, source: str, options: str) -> Matcher | None:
        from kuntur.classad.functions.pcre import compile_pattern  # `regex` is slow to import.

        letters = "".join(letter for letter in "imsx" if letter in options)
        pattern = compile_pattern(to_bytes(source), letters, scope.budget)
        return None if pattern is None else cls(pattern, scope.budget)

    def finds(self, text: bytes) -> bool:
        return any(self.matches(text))

    def matches(self, text: bytes) -> Iterator[regex.Match[bytes]]:
        budget = self._budget
        scanner = self._pattern.finditer(text, timeout=budget.regexp_seconds)
        while True:
            budget.spend(_STEPS_PER_SEARCH)
            started = time.thread_time()
            try:
                match = next(scanner, None)
            except (TimeoutError, MemoryError):
                raise _too_slow() from None
            budget.regexp_seconds -= time.thread_time() - started
            if budget.regexp_seconds <= 0:
                raise _too_slow()
            if match is None:
                return
            yield match


def _too_slow() -> EvaluationLimit:
    return EvaluationLimit(
        f"a regular expression ran past the limit of {MAX_REGEXP_SECONDS} seconds",
        remedy="Avoid a repeat whose parts can match the same text, as in `(a|a+)*`.",
    )


@builtin("regexp")
def search(scope: Scope, pattern: Result, text: Result, options: Result = "") -> Result:
    if not (isinstance(pattern, str) and isinstance(text, str) and isinstance(options, str)):
        return unfit(pattern, text, options)
    matcher = Matcher.compile(scope, pattern, options)
    return matcher.finds(to_bytes(text)) if matcher else ERROR


@builtin("regexpMember")
def search_list(scope: Scope, pattern: Result, texts: Result, options: Result = "") -> Result:
    if not (isinstance(pattern, str) and isinstance(texts, list) and isinstance(options, str)):
        return unfit(pattern, texts, options)
    matcher = Matcher.compile(scope, pattern, options)
    for text in texts:
        if isinstance(text, str):
            if matcher and matcher.finds(to_bytes(text)):
                return True
        elif text is not UNDEFINED:
            return ERROR
    return UNDEFINED if UNDEFINED in texts else False


@builtin("stringList_regexpMember")
def search_string_list(
    scope: Scope, pattern: Result, text: Result, delimiters: Result = ", ", options: Result = ""
) -> Result:
    match pattern, text, delimiters, options:
        case str(pattern), str(text), str(delimiters), str(options):
            if matcher := Matcher.compile(scope, pattern, options.lower()):
                words = items(scope, text, delimiters)
                return any(map(matcher.finds, words)) if words else UNDEFINED
    return ERROR


def _declare_substitution(name: str, implied_options: str) -> None:
    @builtin(name)
    def substitute(
        scope: Scope, pattern: Result, text: Result, template: Result, options: Result = ""
    ) -> Result:
        match pattern, text, template, options:
            case str(pattern), str(text), str(template), str(options):
                return _substitute(scope, pattern, text, template, options + implied_options)
        return unfit(pattern, text, template, options)


def _substitute(scope: Scope, pattern: str, text: str, template: str, options: str) -> Result:
    """With the option `g`, for every match. With `f`, keeping the text around the matches."""
    if not (matcher := Matcher.compile(scope, pattern, options)):
        return ERROR
    data = to_bytes(text)
    scope.budget.spend(template.count("\\"))
    parts = _GROUP_REFERENCE.split(to_bytes(template))
    needed = max(map(int, parts[1::2]), default=0)
    keep, repeat = "f" in options, "g" in options
    output, position = [], 0
    for match in matcher.matches(data):
        scope.budget.spend(match.re.groups)
        groups = (match[0], *match.groups())
        # A group that took no part is empty, but only if a later one did take part.
        if all(group is None for group in groups[needed:]):
            return ERROR
        if repeat and match.start() == len(data):  # HTCondor then reads past the end, and fails.
            return ERROR
        if keep:
            output.append(data[position : match.start()])
        for index, part in enumerate(parts):
            output.append((groups[int(part)] or b"") if index % 2 else part)
            scope.budget.spend(2 + len(output[-1]) // CHARACTERS_PER_STEP)
        position = match.end()
        if not repeat:
            break
    return from_bytes(b"".join(output) + (data[position:] if keep else b""))


_declare_substitution("regexps", "")
_declare_substitution("replace", "f")
_declare_substitution("replaceAll", "fg")
