"""The table of macros: what is defined, where, and whether anything used it."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from kuntur.errors import KunturError
from kuntur.formats.macros.expansion import (
    MAX_VALUE_SIZE,
    Definition,
    Expander,
    Live,
    Pieces,
    constant_text,
    too_large,
)
from kuntur.formats.macros.template import Scanner
from kuntur.formats.text import MIB

__all__ = ["BUILT_IN", "Compiled", "Definition", "MacroTable"]

BUILT_IN = "built-in default"
MAX_COPIED_SIZE = 4096 * MIB
_MAX_FORMATTED_PIECES = 64


class Compiled(NamedTuple):
    """`constant` is the text if all jobs get the same. `expand()` gives it for the present job."""

    constant: str | None
    expand: Callable[[], str]


class MacroTable:
    """Macros by name, in any letter case.

    `defaults` is asked, with a lower-case name, for the unexpanded value of what is not defined.
    With `prefixes=["STARTD"]`, `STARTD.X` hides `X`. `cwd` is the folder for `$Ff()`, and for
    the files and commands that `include` names.
    """

    def __init__(
        self,
        *,
        error: type[KunturError] = KunturError,
        environ: Mapping[str, str] = os.environ,
        cwd: str | os.PathLike[str] | None = None,
        defaults: Callable[[str], str | None] | None = None,
        prefixes: Sequence[str] = (),
    ) -> None:
        self.error = error
        self.environ = environ
        self.cwd = None if cwd is None else os.fspath(cwd)
        self._defaults = defaults
        self._prefixes = [f"{prefix.lower()}." for prefix in prefixes]
        self._definitions: dict[str, Definition] = {}
        self._copied_size = 0
        self._expander = Expander(self.definition, environ, self.cwd, error)

    def define(self, name: str, value: str, where: str) -> None:
        key = name.lower()
        if "$" in value and self._unprefixed(key) in value.lower():
            value = self._without_self_references(name, value, where)
        self._definitions[key] = Definition(name, value, where)
        self._expander.forget()

    def definition(self, name: str) -> Definition | None:
        """The definition in force, which may be a default. Marks nothing as used."""
        key = name.lower()
        for prefix in self._prefixes:
            if prefix + key in self._definitions:
                return self._definitions[prefix + key]
        return self._plain_definition(key)

    def definitions(self) -> list[Definition]:
        return list(self._definitions.values())

    def is_set(self, name: str) -> bool:
        """Whether the name has an unexpanded value that is not empty."""
        if name.lower() in self._expander.live:
            return bool(self._expander.live[name.lower()])
        definition = self.definition(name)
        return bool(definition and definition.value)

    def mark_used(self, name: str) -> None:
        self._expander.used.add(name.lower())

    def was_used(self, name: str) -> bool:
        return name.lower() in self._expander.used

    def declare_live(self, names: Iterable[str]) -> dict[str, str]:
        """Returns the dictionary, keyed in lower case, in which to put each job's values."""
        self._expander.live = {name.lower(): "" for name in names}
        self._expander.forget()
        return self._expander.live

    def get(self, name: str) -> str | None:
        compiled = self.compile(name)
        return None if compiled is None else compiled.expand()

    def expand(self, text: str, where: str) -> str:
        if "$" not in text:
            return text
        return self._compiled(self._expander.fold_text(text, where), where).expand()

    def compile(self, name: str) -> Compiled | None:
        definition = self.definition(name)
        where = definition.where if definition else ""
        pieces = self._expander.fold_macro(name.lower(), where)
        return None if pieces is None else self._compiled(pieces, where)

    def _compiled(self, pieces: Pieces, where: str) -> Compiled:
        if (constant := constant_text(pieces)) is not None:
            return Compiled(constant, lambda: constant)
        render = partial(self._expander.render, pieces, where)
        if len(pieces) > _MAX_FORMATTED_PIECES or any(map(callable, pieces)):
            return Compiled(None, render)

        # The usual case is only text and live variables, which one `%` fills in.
        layout = "".join(
            f"%({piece.key})s" if isinstance(piece, Live) else str(piece).replace("%", "%%")
            for piece in pieces
        )
        live, dollars = self._expander.live, layout.count("$")

        def fill() -> str:
            text = layout % live
            return text if text.count("$") == dollars and len(text) <= MAX_VALUE_SIZE else render()

        return Compiled(None, fill)

    def _plain_definition(self, key: str) -> Definition | None:
        if key in self._definitions:
            return self._definitions[key]
        value = self._defaults(key) if self._defaults else None
        return None if value is None else Definition(key.upper(), value, BUILT_IN)

    def _unprefixed(self, key: str) -> str:
        return next((key[len(p) :] for p in self._prefixes if key.startswith(p)), key)

    def _without_self_references(self, name: str, value: str, where: str) -> str:
        """In `x = $(x) more`, put the earlier value of x, still unexpanded, in place of `$(x)`."""
        key = name.lower()
        bare = self._unprefixed(key)
        earlier = self._definitions.get(key) or self._plain_definition(bare)
        parts: list[str] = []
        done = size = 0
        skip: list[int] = []  # the closing parentheses of the `$(x:default)` that were opened up
        for span in Scanner(value).spans(0, len(value)):
            if span.start < done or span.name_end - span.body not in (len(key), len(bare)):
                continue
            if value[span.body : span.name_end].lower() not in (key, bare):
                continue
            while skip and skip[-1] < span.start:
                parts.append(value[done : skip[-1]])
                done = skip.pop() + 1
            parts.append(value[done : span.start])
            done = span.end
            if span.function in ("ENV", "RANDOM_INTEGER"):
                parts.append(value[span.start : span.end])
            elif span.function:
                parts.append(self.expand(value[span.start : span.end], where))
            elif earlier and earlier.value:
                parts.append(earlier.value)
            elif span.name_end < span.end - 1:
                done = span.name_end + 1
                skip.append(span.end - 1)
            size += len(parts[-1])
            if size > MAX_VALUE_SIZE or self._copied_size + size > MAX_COPIED_SIZE:
                problem = too_large(f"macro {name}")
                raise self.error(problem.cause, where=where, remedy=problem.remedy)
        for close in reversed(skip):
            parts.append(value[done:close])
            done = close + 1
        self._copied_size += size
        return "".join(parts) + value[done:]
