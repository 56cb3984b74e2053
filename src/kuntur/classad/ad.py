"""The ad: a mapping from names to values and expressions.

A server holds millions of these and touches them for every job, so an ad is one dict with shared
keys, literals are stored as plain Python values, and the common methods avoid further calls.
"""

from __future__ import annotations

import math
from collections.abc import ItemsView, Iterable, Iterator, Mapping, MutableMapping, ValuesView
from functools import lru_cache
from operator import attrgetter
from typing import Any, Self, TypeAlias, TypeVar, overload

from kuntur.classad.expr import Expr, parse_printed
from kuntur.classad.limits import MAX_NESTING, ParseError, nested_too_deeply, within
from kuntur.classad.literals import format_real, quote, quote_old
from kuntur.classad.names import NAMES, Name
from kuntur.classad.nodes import ListOf, Literal, Node, Record
from kuntur.classad.printer import Style, print_flat_record, print_tree
from kuntur.classad.values import (
    INT_MAX,
    INT_MIN,
    UNDEFINED,
    AbsTime,
    RelTime,
    Scalar,
    Special,
    truncate,
    wrap,
)

WireAd: TypeAlias = dict[str, bool | int | float | str | dict[str, str]]

T = TypeVar("T")

_STORED_AS_GIVEN = frozenset({bool, float, str, Special, AbsTime})
_PRINTED_ALIKE = frozenset({bool, int, str})  # if they are equal, unlike 0.0 and -0.0
_spelling = attrgetter("spelling")
_LONGEST_LINE_KEPT = 1000
_DATA_NODES = (Literal, ListOf, Record)
_NO_DEFAULT: Any = object()


class ClassAd(MutableMapping[str, "Value | Expr"]):
    """Names ignore case and keep their first spelling. A `str` is a string, never an expression.

    An attribute that the ad lacks is taken from `base`, and evaluated as if it were the ad's own.
    Assigning and deleting never change the base. Lists and ads are copied as they are assigned.
    """

    __slots__ = ("_own", "base")

    def __init__(
        self, mapping: Mapping[str, Value | Expr] | None = None, *, base: ClassAd | None = None
    ) -> None:
        self._own: dict[Any, Stored] = {}  # The keys are Names; a lower-case str finds one.
        self.base = base
        if type(mapping) is dict:
            self._store(mapping.items())
        elif mapping is not None:
            self.update(mapping)

    def _find(self, key: str) -> Stored | None:
        """What is stored under a lower-case name."""
        value = self._own.get(key)
        while value is None and self.base is not None:
            self = self.base
            value = self._own.get(key)
        return value

    def _merged(self) -> dict[Name, Stored]:
        return self._own if self.base is None else self.base._merged() | self._own

    def __getitem__(self, name: str) -> Value | Expr:
        key = name.lower()
        value = self._own.get(key)
        if value is None and (self.base is None or (value := self.base._find(key)) is None):
            raise KeyError(name)
        return value

    @overload
    def get(self, name: str, /) -> Value | Expr | None: ...
    @overload
    def get(self, name: str, /, default: T) -> Value | Expr | T: ...
    def get(self, name: str, /, default: object = None) -> object:
        key = name.lower()
        value = self._own.get(key)
        if value is None and self.base is not None:
            value = self.base._find(key)
        return default if value is None else value

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self._find(name.lower()) is not None

    def __setitem__(self, name: str, value: Value | Expr) -> None:
        if type(value) in _STORED_AS_GIVEN or (type(value) is int and INT_MIN <= value <= INT_MAX):
            self._own[NAMES[name]] = value
        else:
            self._own[NAMES[name]] = to_stored(value)

    def __delitem__(self, name: str) -> None:
        self.pop(name)

    def pop(self, name: str, /, default: Any = _NO_DEFAULT) -> Any:
        value = self._own.pop(name.lower(), default)
        if value is _NO_DEFAULT:
            raise KeyError(name)
        return value

    def popitem(self) -> tuple[str, Value | Expr]:
        name, value = self._own.popitem()
        return name.spelling, value

    def clear(self) -> None:
        self._own.clear()

    def update(self, other: Any = (), /, **more: Value | Expr) -> None:
        if type(other) is ClassAd:
            self._own.update(other._merged())
        elif other != ():
            self._store(other.items() if hasattr(other, "items") else other)
        if more:
            self._store(more.items())

    def _store(self, items: Iterable[tuple[str, Value | Expr]]) -> None:
        own = self._own
        for name, value in items:
            if (type(value) is int and INT_MIN <= value <= INT_MAX) or (
                type(value) in _STORED_AS_GIVEN
            ):
                own[NAMES[name]] = value
            else:
                own[NAMES[name]] = to_stored(value)

    def items(self) -> ItemsView[str, Value | Expr]:
        return _Items(self)

    def values(self) -> ValuesView[Value | Expr]:
        return _Values(self)

    def __iter__(self) -> Iterator[str]:
        return iter([name.spelling for name in self._merged()])

    def __len__(self) -> int:
        return len(self._merged())

    def own_items(self) -> list[tuple[str, Value | Expr]]:
        """The attributes that do not come from the base."""
        return [(name.spelling, value) for name, value in self._own.items()]

    def copy(self) -> ClassAd:
        """An ad with the same base. Like a dict's copy, it shares lists and nested ads."""
        twin = ClassAd(base=self.base)
        twin._own = self._own.copy()
        return twin

    __copy__ = copy

    def __eq__(self, other: object) -> bool:
        if isinstance(other, ClassAd):
            return self._merged() == other._merged()
        return super().__eq__(other)

    def evaluate(
        self, name: str, target: ClassAd | None = None, *, now: float | None = None
    ) -> Value:
        """The value of an attribute, or UNDEFINED if there is none. May raise EvaluationLimit."""
        key = name.lower()
        value = self._own.get(key)
        if value is None and (self.base is None or (value := self.base._find(key)) is None):
            return UNDEFINED
        return value._program.evaluate(self, target, now) if type(value) is Expr else value

    def integer(
        self, name: str, default: T, target: ClassAd | None = None, *, now: float | None = None
    ) -> int | T:
        """The value if it is a number or a boolean, without its fraction; otherwise `default`."""
        value = self.evaluate(name, target, now=now)
        if isinstance(value, int):
            return +value
        return truncate(value) if type(value) is float and math.isfinite(value) else default

    def real(
        self, name: str, default: T, target: ClassAd | None = None, *, now: float | None = None
    ) -> float | T:
        """The value if it is a number or a boolean; otherwise `default`."""
        value = self.evaluate(name, target, now=now)
        return float(value) if isinstance(value, (int, float)) else default

    def boolean(
        self, name: str, default: T, target: ClassAd | None = None, *, now: float | None = None
    ) -> bool | T:
        """The value if it is a boolean, whether it is not 0 if a number; otherwise `default`."""
        value = self.evaluate(name, target, now=now)
        return value != 0 if isinstance(value, (int, float)) else default

    def string(
        self, name: str, default: T, target: ClassAd | None = None, *, now: float | None = None
    ) -> str | T:
        """The value if it is a string; otherwise `default`."""
        value = self.evaluate(name, target, now=now)
        return value if type(value) is str else default

    def to_wire(self, *, own: bool = False) -> WireAd:
        """Plain JSON data, in which whatever JSON cannot hold is `{"expr": "<new syntax>"}`."""
        return {
            name.spelling: value
            if type(value) is int
            or (type(value) is float and math.isfinite(value))
            or (type(value) is str and value.isascii())
            or type(value) is bool
            else value_to_wire(value)
            for name, value in (self._own if own else self._merged()).items()
        }

    def own_names(self) -> Iterable[str]:
        """In lower case."""
        return self._own.keys()

    @classmethod
    def from_wire(cls, wire: Mapping[str, Any], *, base: ClassAd | None = None) -> Self:
        """The reverse of `to_wire`. Raises ParseError for data that it cannot have made."""
        ad = cls(base=base)
        ad._own = {
            NAMES[name]: value
            if type(value) in _STORED_AS_GIVEN or (type(value) is int and abs(value) <= INT_MAX)
            else _from_wire(name, value)
            for name, value in wire.items()
        }
        return ad

    def to_old(self, *, own: bool = False) -> str:
        """Old syntax: exactly one `Name = value` line for each attribute."""
        return "".join(
            [
                printed[1] if (printed := name.printed)[0] is value else _old_line(name, value)
                for name, value in (self._own if own else self._merged()).items()
            ]
        )

    def to_json(self) -> str:
        """One JSON object, laid out as by HTCondor's `-json`, with no final newline."""
        from kuntur.classad.json_syntax import print_json

        return print_json(to_tree(self))

    def __str__(self) -> str:
        return unparse(self)

    def __repr__(self) -> str:
        return f"ClassAd({dict(self)!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return ClassAd, (dict(self.own_items()),), (None, {"base": self.base})


Value: TypeAlias = Scalar | list["Value"] | ClassAd
Stored: TypeAlias = Value | Expr


class _Items(ItemsView[str, Stored]):
    """Unlike the inherited views, these two do not look each name up again."""

    _mapping: ClassAd

    def __iter__(self) -> Iterator[tuple[str, Stored]]:
        return iter([(name.spelling, value) for name, value in self._mapping._merged().items()])


class _Values(ValuesView[Stored]):
    _mapping: ClassAd

    def __iter__(self) -> Iterator[Stored]:
        return iter(list(self._mapping._merged().values()))


def unparse(value: Value | Expr, *, old: bool = False) -> str:
    """A value or an expression as HTCondor prints it, always on one line."""
    if value is None or isinstance(value, dict | tuple):
        value = to_stored(value)
    if old:
        return _old(value)
    if type(value) is int or type(value) is Expr:
        return str(value)
    return quote(value) if type(value) is str else print_tree(to_tree(value), Style.NEW)


def _old_line(name: Name, value: Stored) -> str:
    """Ads that are printed one after another share most values, as a cluster's jobs do."""
    line = f"{name.label} = {_old(value)}\n"
    if type(value) not in (list, ClassAd) and len(line) <= _LONGEST_LINE_KEPT:
        name.printed = value, line
    return line


def _old(value: Stored) -> str:
    if type(value) is str:
        return quote_old(value, ends_line=True)
    if type(value) is int:
        return str(value)
    if type(value) is Expr:
        return value._old_text
    if type(value) is bool:
        return "true" if value else "false"
    if type(value) is float:
        return format_real(value, old=True)
    return _print(value, Style.OLD)


def value_to_wire(value: Stored) -> float | str | dict[str, str]:
    if type(value) is Expr:
        return {"expr": value._exact_text}
    if type(value) is float and math.isfinite(value):
        return value
    # Bytes that are not UTF-8 have no place in JSON, so they travel as octal escapes.
    if type(value) is str and value.encode("utf-8", "ignore").decode() == value:
        return value
    return {"expr": _print(value, Style.EXACT)}


def _print(value: Stored, style: Style) -> str:
    """Every job that has ended holds an ad of scalars, mostly the same as the last job's."""
    if type(value) is ClassAd:
        fields: dict[Name, Any] = value._merged()
        kinds = tuple(map(type, fields.values()))
        if _PRINTED_ALIKE.issuperset(kinds) and len(kinds) < 10:
            return _print_flat(tuple(map(_spelling, fields)), kinds, style, *fields.values())
    return print_tree(to_tree(value), style)


@lru_cache(maxsize=16)
def _print_flat(names: tuple[str, ...], _kinds: object, style: Style, *values: Any) -> str:
    """`_kinds` tells 1 from true in the cache."""
    return print_flat_record(list(zip(names, values, strict=True)), style)


def _from_wire(name: str, value: object) -> Stored:
    if isinstance(value, int) and INT_MIN <= value <= INT_MAX:
        return to_stored(value)
    if not isinstance(value, dict) or not isinstance(text := value.get("expr"), str):
        raise ParseError(
            f"{name[:60]} has no ClassAd value",
            remedy='Send a number of 64 bits, a string, a boolean or {"expr": "..."}.',
        )
    try:
        expr = parse_printed(text)
    except ParseError as error:
        raise within(name[:60], error) from None
    return to_stored(expr) if isinstance(expr._tree, _DATA_NODES) else expr


def to_stored(value: object, depth: int = 0) -> Stored:
    """What an ad keeps when it is given `value`."""
    if type(value) is int:
        return wrap(value)
    if isinstance(value, Expr):
        return from_tree(value._tree) if isinstance(value._tree, _DATA_NODES) else value
    if isinstance(value, (bool, Special, AbsTime)):
        return value
    if isinstance(value, RelTime):
        return from_tree(Literal(value))
    # Members of enums and other subclasses become plain values.
    if isinstance(value, int):
        return wrap(int(value))
    if isinstance(value, float):
        return float(value)
    if isinstance(value, str):
        return str.__str__(value)
    if depth >= MAX_NESTING:
        raise nested_too_deeply()
    if type(value) is not list and isinstance(value, Mapping):
        ad = ClassAd()
        for name, member in value.items():
            is_plain = type(member) in _STORED_AS_GIVEN
            ad._own[NAMES[name]] = member if is_plain else to_stored(member, depth + 1)
        return ad
    if isinstance(value, (list, tuple)):
        return _list_of([to_stored(member, depth + 1) for member in value])
    raise TypeError(f"a ClassAd cannot hold {type(value).__name__}")


def from_tree(node: Node) -> Stored:
    """Data as Python values, and anything else as an Expr."""
    match node:
        case Literal(value) if not isinstance(value, RelTime):  # That one evaluates to a real.
            return value
        case ListOf(members):
            return _list_of(map(from_tree, members))
        case Record(fields):
            return from_fields(fields)
        case _:
            return Expr(node)


def from_fields(fields: Iterable[tuple[str, Node]]) -> ClassAd:
    ad = ClassAd()
    for name, value in fields:
        ad._own[NAMES[name]] = from_tree(value)
    return ad


def _list_of(members: Iterable[Stored]) -> list[Value] | Expr:
    everything = list(members)
    values = [member for member in everything if not isinstance(member, Expr)]
    if len(values) == len(everything):
        return values
    return Expr(ListOf([to_tree(member) for member in everything]))


def to_tree(value: Stored, depth: int = 0) -> Node:
    if isinstance(value, Expr):
        return value._tree
    if not isinstance(value, (list, ClassAd)):
        return Literal(value)
    if depth > MAX_NESTING:
        raise nested_too_deeply()
    if isinstance(value, list):
        return ListOf([to_tree(member, depth + 1) for member in value])
    attributes = value._merged().items()
    return Record([(name.spelling, to_tree(member, depth + 1)) for name, member in attributes])
