"""A loaded configuration. It never changes: to see new settings, load another."""

from collections.abc import Sequence
from typing import Any, TypeVar, cast

from kuntur.errors import ConfigError, KunturError
from kuntur.formats.config import knobs
from kuntur.formats.config.advice import ATTRIBUTE_LISTS, advise
from kuntur.formats.config.knob import Knob, parse_expression
from kuntur.formats.macros import Definition, MacroTable, values
from kuntur.formats.macros.table import BUILT_IN

T = TypeVar("T")


def typed_value(table: MacroTable, knob: Knob[T]) -> T:
    text = (table.get(knob.name) or "").strip()
    if not text and not knob.may_be_empty:
        text = table.expand(knob.default, BUILT_IN)
    try:
        return knob.parse(text)
    except KunturError as problem:
        raise _unusable(table, knob.name, text, problem) from None


def _unusable(table: MacroTable, name: str, text: str, problem: KunturError) -> ConfigError:
    definition = table.definition(name)
    shown = text if len(text) <= 200 else f"{text[:200]}..."
    return ConfigError(
        f"{name} = {shown} {problem.cause}",
        where=definition.where if definition else BUILT_IN,
        remedy=problem.remedy,
    )


class Config:
    """Values are worked out on first use and then kept. Not for use by several threads at once."""

    def __init__(self, table: MacroTable, sources: Sequence[str], warnings: Sequence[str]) -> None:
        self.sources = tuple(sources)
        self._table = table
        self._reading_warnings = warnings
        self._values: dict[Knob[Any], Any] = {}

    def __getitem__(self, knob: Knob[T]) -> T:
        if knob not in self._values:
            self._values[knob] = typed_value(self._table, knob)
        return cast(T, self._values[knob])

    def text(self, name: str) -> str | None:
        """The expanded value of any name; None if it is unset or empty."""
        return (self._table.get(name) or "").strip() or None

    def origin(self, name: str) -> str | None:
        """`file:line`, `environment variable X` or `built-in default`; None if it is unset."""
        definition = self._table.definition(name)
        return definition.where if definition else None

    def settings(self) -> list[Definition]:
        """All that the sources set, unexpanded."""
        return self._table.definitions()

    def check(self) -> None:
        """Raise a ConfigError for the first unusable knob, or attribute that a knob lists."""
        for knob in knobs.declared():
            self[knob]
        for listing in ATTRIBUTE_LISTS:
            for name, text in self.listed(listing):
                try:
                    if text:
                        parse_expression(text)
                except KunturError as problem:
                    raise _unusable(self._table, name, text or "", problem) from None

    def warnings(self) -> list[str]:
        """Settings that will not do what their author meant, each with its place."""
        return [*self._reading_warnings, *advise(self._table)]

    def changed(self, other: "Config") -> list[Knob[Any]]:
        return [
            knob
            for knob in knobs.declared()
            if self[knob] != other[knob]
            or (knob.name in ATTRIBUTE_LISTS and self.listed(knob.name) != other.listed(knob.name))
        ]

    def listed(self, listing: str) -> list[tuple[str, str | None]]:
        """Each name in a knob such as STARTD_ATTRS, with that macro's text."""
        names = [name.lstrip("+") for name in values.split_words(self.text(listing) or "")]
        return [(name, self.text(name)) for name in names]
