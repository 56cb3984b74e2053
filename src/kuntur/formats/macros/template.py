"""Find the `$(name)` references and `$FUNCTION(...)` calls in a value.

All else is plain text: `$$(name)`, `$HOME`, `${x}`, and `$(date +%s)`, which is not a name.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from kuntur.errors import KunturError
from kuntur.formats.macros.functions import find_function
from kuntur.patterns import on_demand

MAX_NESTING = 32

_NAME_RUN = on_demand(r"[A-Za-z0-9_./]*")
_OPENER = on_demand(r"\$(\$?[A-Za-z0-9_]*)(\(?)")
_PARENTHESIS = on_demand(r"[()]")


class Reference(NamedTuple):
    name: "Template"
    default: "Template | None"


class Call(NamedTuple):
    function: str
    body: "Template"


Template = tuple[str | Reference | Call, ...]


class Span(NamedTuple):
    """Where a reference (`function` is empty) or a call lies. `body` is just after its `(`."""

    function: str
    start: int
    body: int
    name_end: int
    end: int


def is_name(text: str) -> bool:
    return bool(text) and _NAME_RUN.fullmatch(text) is not None


def escaped(text: str) -> str:
    """A value that expands to this very text."""
    return text.replace("$", "$(DOLLAR)")


def parse_template(text: str) -> Template:
    return Scanner(text).template(0, len(text), depth=0)


class Scanner:
    def __init__(self, text: str) -> None:
        self._text = text
        self._closers: dict[int, int] = {}
        opened = []
        for found in _PARENTHESIS.finditer(text):
            if found[0] == "(":
                opened.append(found.end())
            elif opened:
                self._closers[opened.pop()] = found.start()

    def spans(self, start: int, end: int) -> Iterator[Span]:
        """Every reference and call, an outer one before those inside it."""
        for opener in _OPENER.finditer(self._text, start, end):
            if span := self._span(opener):
                yield span

    def template(self, start: int, end: int, depth: int) -> Template:
        if depth > MAX_NESTING:
            raise KunturError(
                f"$(...) is nested more than {MAX_NESTING} deep",
                remedy="Give the inner parts names of their own.",
            )
        nodes: list[str | Reference | Call] = []
        while span := next(self.spans(start, end), None):
            if span.start > start:
                nodes.append(self._text[start : span.start])
            inner = self.template(span.body, span.name_end, depth + 1)
            if span.function:
                nodes.append(Call(span.function, inner))
            elif span.name_end == span.end - 1:
                nodes.append(Reference(inner, None))
            else:
                default = self.template(span.name_end + 1, span.end - 1, depth + 1)
                nodes.append(Reference(inner, default))
            start = span.end
        if start < end:
            nodes.append(self._text[start:end])
        return tuple(nodes)

    def _span(self, opener: re.Match[str]) -> Span | None:
        function, body = opener[1], opener.end()
        close = self._closers.get(body) if opener[2] else None
        if close is None or (function and not find_function(function)):
            return None
        name_end = close if function else self._name_end(body)
        if name_end is None:
            return None
        return Span(function, opener.start(), body, name_end, close + 1)

    def _name_end(self, at: int) -> int | None:
        """Where the name stops, stepping over references within it; None if it is no name."""
        while run := _NAME_RUN.match(self._text, at):
            if self._text[run.end()] in ":)":
                return run.end()
            inner = _OPENER.match(self._text, run.end())
            if not inner or not inner[2]:
                break
            at = self._closers[inner.end()] + 1
        return None
