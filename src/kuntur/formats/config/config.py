"""A loaded configuration. It never changes: to see new settings, load another.

What only checks and advises is imported on demand, since most commands read a few knobs and go.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar, cast

from kuntur.errors import ConfigError, KunturError
from kuntur.formats.config import knobs
from kuntur.formats.config.knob import REGISTRY, Knob, parse_expression
from kuntur.formats.macros import Definition, MacroTable, values
from kuntur.formats.macros.table import BUILT_IN
from kuntur.formats.words import shortened

if TYPE_CHECKING:
    from kuntur.classad import Expr
    from kuntur.formats.config.verdicts import Judge

T = TypeVar("T")

ATTRIBUTE_LISTS = ("STARTD_ATTRS", "SUBMIT_ATTRS")
"""Knobs whose words name other macros, which become attributes."""


def typed_value(table: MacroTable, knob: Knob[T]) -> T:
    text = _text_of(table, knob)
    try:
        return knob.parse(text)
    except KunturError as problem:
        raise _unusable(table, knob.name, text, problem) from None


def _text_of(table: MacroTable, knob: Knob[Any]) -> str:
    """An emptied knob has its default, and so has one whose default is just that knob."""
    text = (table.get(knob.name) or "").strip()
    if text or knob.may_be_empty:
        return text
    parent = REGISTRY.get(knob.default.lower()[2:-1]) if knob.default.startswith("$(") else None
    return _text_of(table, parent) if parent else table.expand(knob.default, BUILT_IN)


def _unusable(table: MacroTable, name: str, text: str, problem: KunturError) -> ConfigError:
    definition = table.definition(name)
    return ConfigError(
        f"{name} = {shortened(text, 200)} {problem.cause}",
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

    def written(self, name: str) -> str | None:
        """The same, unexpanded."""
        definition = self._table.definition(name)
        return definition.value if definition else None

    def definition(self, name: str) -> Definition | None:
        """The one in force, which may have a prefix or be a default."""
        return self._table.definition(name)

    def expand(self, text: str, where: str) -> str:
        return self._table.expand(text, where)

    def files(self) -> list[str]:
        """The files and commands among the sources, without the templates."""
        from kuntur.formats.config.places import Place

        return [name for name in dict.fromkeys(self.sources) if not Place.of(name).template]

    def origin(self, name: str) -> str | None:
        """`file:line`, `environment variable X` or `built-in default`; None if it is unset."""
        definition = self._table.definition(name)
        return definition.where if definition else None

    def settings(self) -> list[Definition]:
        """All that the sources set, unexpanded."""
        return self._table.definitions()

    def of_each_knob(self) -> list[Definition]:
        """What is in force, unexpanded, as if it were the default."""
        names = (knob.name for knob in knobs.declared() if "<" not in knob.name)
        return [Definition(name, self.written(name) or "", BUILT_IN) for name in names]

    def members(self, family: Knob[Any]) -> list[str]:
        """What stands for the first placeholder in each name of the family that has a value."""
        found = {
            match[1].lower(): match[1]
            for definition in self.settings()
            if (match := family.match(definition.name.rpartition(".")[2])) and self.text(match[0])
        }
        return list(found.values())

    def expression(self, name: str) -> "Expr | None":
        """The value of any name as a ClassAd expression; None if it is unset or empty."""
        text = self.text(name)
        try:
            return parse_expression(text) if text else None
        except KunturError as problem:
            raise self.unusable(name, problem) from None

    def unusable(self, name: str, problem: KunturError) -> ConfigError:
        """An error that shows the setting and its place, and goes on with the problem's cause."""
        return _unusable(self._table, name, self.text(name) or "", problem)

    def check(self, *, slots: bool = True) -> None:
        """Raise a ConfigError for the first unusable knob, or attribute that a knob lists.

        The slots are checked only in the worker's reading, since they must fit its machine.
        """
        self.check_knobs(lambda step: step())
        if slots and self.text("IsStartd") == "true":
            from kuntur.formats.config.slots.checking import check_slots

            check_slots(self)

    def check_knobs(self, attempt: Callable[[Callable[[], object]], object]) -> None:
        """Give each step to `attempt`, which may catch its error so that the next is tried too."""
        from kuntur.formats.config.sharing import sharing_rules
        from kuntur.formats.config.site_rules import site_rules

        def check_listed(listing: str) -> None:
            for name, _ in self.listed(listing):
                attempt(partial(self.expression, name))

        for knob in knobs.declared():
            attempt(partial(self.__getitem__, knob))
        attempt(partial(site_rules, self))
        for listing in ATTRIBUTE_LISTS:
            attempt(partial(check_listed, listing))
        attempt(partial(sharing_rules, self))

    def warnings(self) -> list[str]:
        """Settings that will not do what their author meant, each with its place."""
        from kuntur.formats.config.advice import advise_on_names

        return [*self._reading_warnings, *advise_on_names(self._table), *self.futile()]

    def futile(self) -> list[str]:
        """Those of the warnings that are about the values of knobs that Kuntur applies."""
        from kuntur.formats.config.advice import advise_on_values
        from kuntur.formats.config.sharing import advise_on_groups
        from kuntur.formats.config.site_rules import futile_site_rules

        return [*advise_on_values(self._table), *futile_site_rules(self), *advise_on_groups(self)]

    def judge(self) -> "Judge":
        from kuntur.formats.config.verdicts import Judge

        return Judge(self._table)

    def changed(self, other: "Config") -> list[Knob[Any]]:
        changed = [knob for knob in knobs.declared() if self._differs(other, knob)]
        settings = (*other.settings(), *self.settings())
        names = {name.lower(): name for name in (s.name.rpartition(".")[2] for s in settings)}
        names |= {s.name.lower(): s.name for s in settings if "." in s.name}  # of a subgroup
        families = knobs.families()
        for key, name in names.items():
            family = next((family for family in families if family.match(name)), None)
            if family and key not in REGISTRY and self._compared(name) != other._compared(name):
                changed.append(family.named(name))
        return changed

    def _differs(self, other: "Config", knob: Knob[Any]) -> bool:
        return self[knob] != other[knob] or (
            knob.name in ATTRIBUTE_LISTS and self.listed(knob.name) != other.listed(knob.name)
        )

    def _compared(self, name: str) -> object:
        return self.listed(name) if name.upper().endswith(ATTRIBUTE_LISTS) else self.text(name)

    def listed(self, listing: str) -> list[tuple[str, str | None]]:
        """Each name in a knob such as STARTD_ATTRS, with that macro's text."""
        names = [name.lstrip("+") for name in values.split_words(self.text(listing) or "")]
        return [(name, self.text(name)) for name in names]
