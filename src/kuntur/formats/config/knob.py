"""How a knob is declared: its name, type, default and one line of help.

    MAX_JOBS = integer("MAX_JOBS", "100 * $(NUM_CPUS)", "The most jobs to keep.", minimum=1)
    WRAPPER = optional(path("WRAPPER", "", "A program that starts each job.", restart=True))

A default is text, and may refer to other macros. A knob that is set to nothing has its default,
except that text and word lists are then empty, and an optional knob is None.

A name with `<N>` or `<name>` in it declares a family: `config[NUM_SLOTS_TYPE.member(2)]`.
So do `<group>` and `<limit>`, which may hold dots.
"""

import copy
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from kuntur.errors import KunturError
from kuntur.formats.macros import values

if TYPE_CHECKING:
    from kuntur.classad import Expr

T = TypeVar("T")
Number = TypeVar("Number", int, float)

REGISTRY: dict[str, "Knob[Any]"] = {}
"""Every declared knob, by its name in lower case."""


class Knob(Generic[T]):
    """`parse` raises a KunturError whose cause goes on from the value: "is not a number"."""

    def __init__(
        self,
        name: str,
        default: str,
        summary: str,
        *,
        kind: str,
        parse: Callable[[str], T],
        restart: bool = False,
        may_be_empty: bool = False,
    ) -> None:
        if name.lower() in REGISTRY:
            raise ValueError(f"knob {name} is declared twice")
        self.name = name
        self.default = default
        self.summary = summary
        self.kind = kind
        self.parse = parse
        self.restart = restart
        self.may_be_empty = may_be_empty
        REGISTRY[name.lower()] = self

    def named(self, name: str) -> "Knob[T]":
        """The same knob under another name, which is not declared."""
        alias = copy.copy(self)
        alias.name = name
        return alias

    def member(self, part: str | int) -> "Knob[T]":
        return self.named(re.sub(r"<\w+>", str(part), self.name, count=1))

    def match(self, name: str) -> re.Match[str] | None:
        """Whether the name is of this family. The groups are what stands for each placeholder."""
        pattern = self.name.replace("<N>", r"(0|[1-9]\d{0,8})").replace("<name>", r"(\w+)")
        pattern = pattern.replace("<group>", r"([\w.-]+)").replace("<limit>", r"(\w+(?:\.\w+)?)")
        return re.fullmatch(pattern, name, re.IGNORECASE | re.ASCII)

    def __repr__(self) -> str:
        return f"<Knob {self.name}>"


def optional(knob: Knob[T]) -> Knob[T | None]:
    """The same knob, but None when it is not set."""
    del REGISTRY[knob.name.lower()]
    return Knob(
        knob.name,
        knob.default,
        knob.summary,
        kind=knob.kind,
        parse=lambda value: knob.parse(value) if value else None,
        restart=knob.restart,
        may_be_empty=True,
    )


def integer(
    name: str,
    default: str | int,
    summary: str,
    *,
    minimum: int | None = None,
    maximum: int | None = None,
    restart: bool = False,
) -> Knob[int]:
    kind, parse = _bounded("integer", values.as_integer, minimum, maximum)
    return Knob(name, str(default), summary, kind=kind, parse=parse, restart=restart)


def real(
    name: str,
    default: str | float,
    summary: str,
    *,
    minimum: float | None = None,
    maximum: float | None = None,
    restart: bool = False,
) -> Knob[float]:
    kind, parse = _bounded("number", values.as_real, minimum, maximum)
    return Knob(name, str(default), summary, kind=kind, parse=parse, restart=restart)


def boolean(name: str, default: str | bool, summary: str, *, restart: bool = False) -> Knob[bool]:
    return Knob(name, str(default), summary, kind="boolean", parse=_boolean, restart=restart)


def text(name: str, default: str, summary: str, *, restart: bool = False) -> Knob[str]:
    return Knob(name, default, summary, kind="text", parse=str, restart=restart, may_be_empty=True)


def label(name: str, default: str, summary: str, *, restart: bool = False) -> Knob[str]:
    """Text that cannot be empty."""
    return Knob(name, default, summary, kind="name", parse=str, restart=restart)


def path(name: str, default: str, summary: str, *, restart: bool = False) -> Knob[Path]:
    return Knob(name, default, summary, kind="path", parse=_path, restart=restart)


def words(name: str, default: str, summary: str, *, restart: bool = False) -> Knob[tuple[str, ...]]:
    return Knob(
        name, default, summary, kind="list", parse=_words, restart=restart, may_be_empty=True
    )


def expression(name: str, default: str, summary: str, *, restart: bool = False) -> Knob["Expr"]:
    return Knob(name, default, summary, kind="expression", parse=parse_expression, restart=restart)


def parse_expression(value: str) -> "Expr":
    from kuntur import classad

    try:
        return classad.parse(value, old=True)
    except KunturError as problem:
        raise KunturError(
            f"is not a ClassAd expression: {problem.cause}",
            remedy=problem.remedy or "Correct it. Text needs double quotes.",
        ) from None


def _bounded(
    noun: str, read: Callable[[str], Number | None], minimum: Number | None, maximum: Number | None
) -> tuple[str, Callable[[str], Number]]:
    limits: list[str] = [
        f"{side} {limit}"
        for side, limit in (("at least", minimum), ("at most", maximum))
        if limit is not None
    ]

    def parse(value: str) -> Number:
        number = read(value)
        if number is None:
            raise KunturError(
                "is not a number",
                remedy="Give a number or an expression such as 4 * 1024, with no unit or quotes, "
                "and put any comment on a line of its own.",
            )
        if (minimum is not None and number < minimum) or (maximum is not None and number > maximum):
            raise KunturError("is out of range", remedy=f"It must be {' and '.join(limits)}.")
        return number

    return ", ".join([noun, *limits]), parse


def _boolean(value: str) -> bool:
    verdict = values.as_boolean(value)
    if verdict is None:
        raise KunturError("is neither true nor false", remedy="Write True or False.")
    return verdict


def _path(value: str) -> Path:
    if not value.startswith("/"):
        raise KunturError(
            "is not an absolute path",
            remedy="Begin it with /, $(LOCAL_DIR) or $ENV(HOME), and use no quotes.",
        )
    return Path(value)


def _words(value: str) -> tuple[str, ...]:
    return tuple(values.split_words(value))
