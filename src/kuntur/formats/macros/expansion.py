"""Turn values into text, within limits.

A value is folded once into pieces: text, live variables, and closures for what must be worked out
for each job. A function is first tried while folding; if it asks for anything that differs between
jobs, it becomes a closure. Folded macros are cached, so a macro that is used twice costs once.
"""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from kuntur.errors import KunturError
from kuntur.formats.macros.functions import find_function
from kuntur.formats.macros.template import Call, Reference, Template, is_name, parse_template
from kuntur.formats.text import MIB
from kuntur.formats.words import byte_size

MAX_DEPTH = 100
MAX_VALUE_SIZE = 4 * MIB
MAX_CACHED_SIZE = 128 * MIB
MAX_STEPS = 200_000
_CHARACTERS_PER_STEP = 256
_SHRINK = "Look for a macro that repeats another, which repeats another, and so on."


class Definition(NamedTuple):
    name: str
    value: str
    where: str


class Live(NamedTuple):
    key: str


Piece = str | Live | Callable[[], str]
Pieces = tuple[Piece, ...]


class _DiffersByJob(Exception):
    """A function that was tried while folding needs a live variable or a random number."""


def constant_text(pieces: Pieces) -> str | None:
    if not pieces:
        return ""
    return pieces[0] if len(pieces) == 1 and isinstance(pieces[0], str) else None


def too_large(what: str) -> KunturError:
    return KunturError(
        f"{what} expands to more than the limit of {byte_size(MAX_VALUE_SIZE)}", remedy=_SHRINK
    )


class Expander:
    """`find` gives the definition for a lower-case name. This is also the functions' `Scope`."""

    def __init__(
        self,
        find: Callable[[str], Definition | None],
        environ: Mapping[str, str],
        cwd: str | None,
        error: type[KunturError],
    ) -> None:
        self.live: dict[str, str] = {}
        self.used: set[str] = set()
        self._find = find
        self._environ = environ
        self._cwd = cwd
        self._error = error
        self._folded: dict[str, Pieces] = {}
        self._cached_size = 0
        self._open: dict[str, Definition] = {}  # the macros being expanded, outermost first
        self._steps = 0
        self._folding = False

    def forget(self) -> None:
        self._folded.clear()
        self._cached_size = 0

    def fold_text(self, text: str, where: str) -> Pieces:
        self._begin(folding=True)
        try:
            return self._fold_value(text)
        except (KunturError, RecursionError) as failure:
            raise self._placed(failure, where) from None

    def fold_macro(self, key: str, where: str) -> Pieces | None:
        self._begin(folding=True)
        try:
            return self._macro(key)
        except (KunturError, RecursionError) as failure:
            raise self._placed(failure, where) from None

    def render(self, pieces: Pieces, where: str) -> str:
        self._begin(folding=False)
        try:
            return self._render(pieces)
        except (KunturError, RecursionError) as failure:
            raise self._placed(failure, where) from None

    @property
    def cwd(self) -> str:
        return self._cwd or os.getcwd()

    def lookup(self, name: str) -> str | None:
        key = name.lower()
        pieces = self._macro(key)
        if pieces is None:
            return None
        if (text := constant_text(pieces)) is not None:
            self._spend(1 + len(text) // _CHARACTERS_PER_STEP)
            return text
        if self._folding:
            raise _DiffersByJob
        if key in self.live or (definition := self._find(key)) is None:
            return self._render(pieces)
        self._enter(key, definition)
        text = self._render(pieces)
        self._open.popitem()
        return text

    def environment(self, name: str) -> str | None:
        value = self._environ.get(name)
        return value and self._rescan(f"$ENV({name})", value)

    def random_below(self, count: int) -> int:
        if self._folding:
            raise _DiffersByJob
        import random

        return random.randrange(count)

    def _begin(self, *, folding: bool) -> None:
        self._open.clear()
        self._steps = 0
        self._folding = folding

    def _placed(self, failure: KunturError | RecursionError, where: str) -> KunturError:
        """An error leaves `_open` as it was, so the innermost macro in it is the one to blame."""
        problem = failure if isinstance(failure, KunturError) else self._too_deep()
        places = (definition.where for definition in reversed(self._open.values()))
        place = problem.where or next(filter(None, places), where)
        return self._error(problem.cause, where=place or None, remedy=problem.remedy)

    def _macro(self, key: str) -> Pieces | None:
        if key in self._folded:
            return self._folded[key]
        if key == "dollar":
            return ("$",)
        if key in self.live:
            self.used.add(key)
            return (Live(key),)
        definition = self._find(key)
        if definition is None:
            return None
        self.used.update((key, definition.name.lower()))
        self._enter(key, definition)
        folding, self._folding = self._folding, True
        pieces = self._folded[key] = self._fold_value(definition.value)
        self._folding = folding
        self._cached_size += sum(len(piece) if isinstance(piece, str) else 8 for piece in pieces)
        if self._cached_size > MAX_CACHED_SIZE:
            limit = byte_size(MAX_CACHED_SIZE)
            raise KunturError(f"the macros expand to more than {limit} in all", remedy=_SHRINK)
        self._open.popitem()
        return pieces

    def _enter(self, key: str, definition: Definition) -> None:
        if key in self._open:
            loop = list(self._open.values())[list(self._open).index(key) :]
            chain = " -> ".join(step.name for step in (*loop, definition))
            raise KunturError(
                f"macro {definition.name} refers to itself in a loop: {chain}",
                remedy="Change one of them so that it does not need the others. "
                "To add to an earlier value, write `x = $(x) more`.",
            )
        if len(self._open) >= MAX_DEPTH:
            raise self._too_deep()
        self._open[key] = definition

    def _too_deep(self) -> KunturError:
        return KunturError(
            f"{self._subject()} goes through too long a chain of macros (the limit is {MAX_DEPTH})",
            remedy="Define the value in fewer steps.",
        )

    def _subject(self) -> str:
        return next((f"macro {outer.name}" for outer in self._open.values()), "the value")

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise KunturError(
                f"{self._subject()} takes more than the limit of {MAX_STEPS:,} steps to expand",
                remedy=_SHRINK,
            )

    def _fold_value(self, text: str) -> Pieces:
        if "$" not in text:
            return (text,) if text else ()
        self._spend(text.count("$") + len(text) // _CHARACTERS_PER_STEP)
        return self._fold(parse_template(text))

    def _fold(self, template: Template) -> Pieces:
        pieces: list[Piece] = []
        run: list[str] = []
        size = 0
        for node in template:
            found: Iterable[Piece]
            if isinstance(node, str):
                found = (node,)
            else:
                found = self._call(node) if isinstance(node, Call) else self._reference(node)
            for piece in found:
                if isinstance(piece, str):
                    run.append(piece)
                    size += len(piece)
                else:
                    self._spend(1)
                    pieces += ("".join(run), piece)
                    run.clear()
            if size > MAX_VALUE_SIZE:
                raise too_large(self._subject())
        self._spend(size // _CHARACTERS_PER_STEP)
        return tuple(piece for piece in (*pieces, "".join(run)) if piece)

    def _reference(self, node: Reference) -> Pieces:
        name_pieces = self._fold(node.name)
        name = constant_text(name_pieces)
        if name is not None and is_name(name):
            key = name.lower()
            if node.default is None:
                return self._macro(key) or ()
            if key not in self.live:
                own = self._macro(key) or ()
                return own if self._is_set(key) else self._fold(node.default)
        default = None if node.default is None else self._fold(node.default)

        def choose() -> str:
            name = self._render(name_pieces)
            if name and not is_name(name):  # as in `$(cat $(file))`: text for a shell
                return f"$({name})" if default is None else f"$({name}:{self._render(default)})"
            value = self.lookup(name) or ""
            return value if default is None or self._is_set(name.lower()) else self._render(default)

        return self._now_or_later(choose)

    def _is_set(self, key: str) -> bool:
        """As in HTCondor, the unexpanded value decides whether a default applies."""
        if key in self.live:
            return bool(self.live[key])
        return key == "dollar" or bool((definition := self._find(key)) and definition.value)

    def _call(self, node: Call) -> Pieces:
        function = find_function(node.function)
        assert function is not None
        body = self._fold(node.body)
        text = constant_text(body)
        if text is None:
            return (lambda: function(self, self._render(body)),)
        return self._now_or_later(lambda: function(self, text))

    def _now_or_later(self, compute: Callable[[], str]) -> Pieces:
        depth = len(self._open)
        try:
            return (compute(),)
        except _DiffersByJob:
            while len(self._open) > depth:
                self._open.popitem()
            return (compute,)

    def _render(self, pieces: Pieces) -> str:
        texts = []
        size = 0
        for piece in pieces:
            if isinstance(piece, str):
                text = piece
            elif self._folding:
                raise _DiffersByJob
            elif isinstance(piece, Live):
                text = self._rescan(piece.key, self.live[piece.key])
            else:
                text = piece()
            size += len(text)
            if size > MAX_VALUE_SIZE:
                raise too_large(self._subject())
            texts.append(text)
        self._spend(len(pieces) + size // _CHARACTERS_PER_STEP)
        return "".join(texts)

    def _rescan(self, name: str, text: str) -> str:
        """Items and environment variables may hold macros too."""
        if "$" not in text:
            return text
        self._enter(name, Definition(name, text, ""))
        folding, self._folding = self._folding, True
        pieces = self._fold_value(text)
        self._folding = folding
        text = self._render(pieces)
        self._open.popitem()
        return text
