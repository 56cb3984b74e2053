"""One printed value of an ad: an attribute or expression, as `-af` or `-format` shows it."""

import math
import re
import time
from collections.abc import Callable
from typing import NamedTuple

from kuntur.classad import ERROR, UNDEFINED, ClassAd, EvaluationLimit, Value, unparse
from kuntur.cli.condor.selection import expression
from kuntur.errors import KunturError
from kuntur.formats.words import clock_parts
from kuntur.patterns import on_demand

MAX_WIDTH = 10_000

_CONVERSION = on_demand(
    r"%(?:%|(?P<flags>[-+ #0']*)(?P<width>\d*)(?:\.(?P<precision>\d*))?[hlLqjzt]*(?P<kind>.?))",
    re.ASCII | re.DOTALL,
)
_ESCAPE = on_demand(r"""\\(?:([abfnrtv\\'"?])|([0-3]?[0-7]{1,2})|x([0-9a-fA-F]{1,2}))""")
_CONTROLS = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))
_KINDS = frozenset("diuoxXceEfFgGsvVrRTY")


class Field(NamedTuple):
    """`reads` names the attributes that `show` needs, or is None if that may be any."""

    show: Callable[[ClassAd], str]
    reads: frozenset[str] | None


class Source:
    """An attribute or an expression, as the user typed it."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._expr = expression(text, "output")
        found = self._expr.references
        self.reads = None if found.dynamic else found.bare | found.my
        self._is_attribute = found.bare == {text.lower()} and not found.volatile

    def value(self, ad: ClassAd) -> Value:
        try:
            return ad.evaluate(self._text) if self._is_attribute else self._expr.evaluate(ad)
        except EvaluationLimit:
            return ERROR  # one job's runaway expression must not hide the other jobs

    def plain(self, ad: ClassAd) -> str:
        value = self.value(ad)
        return value if isinstance(value, str) else unparse(value, old=True)

    def quoted(self, ad: ClassAd) -> str:
        return unparse(self.value(ad), old=True)

    def raw(self, ad: ClassAd) -> str:
        stored = ad.get(self._text, UNDEFINED) if self._is_attribute else self._expr
        return unparse(stored, old=True)

    def string(self, ad: ClassAd) -> str | None:
        """What `%s` shows: a string's value, or else an attribute's unevaluated text."""
        if isinstance(value := self.value(ad), str):
            return value
        return self.raw(ad) if self._is_attribute and self._text in ad else None

    def as_duration(self, ad: ClassAd) -> str:
        return self._as_time(ad, duration)

    def as_date(self, ad: ClassAd) -> str:
        return self._as_time(ad, date)

    def _as_time(self, ad: ClassAd, show: Callable[[float], str]) -> str:
        seconds = self.number(ad)
        return self.plain(ad) if seconds is None or not math.isfinite(seconds) else show(seconds)

    def number(self, ad: ClassAd) -> float | None:
        return value if isinstance(value := self.value(ad), int | float) else None


def printf_field(template: str, text: str) -> Field:
    """`-format TEMPLATE TEXT`. A value that does not suit the conversion hides all the template."""
    source = Source(text)
    template = _ESCAPE.sub(_unescape, template)
    conversions = [found for found in _CONVERSION.finditer(template) if found[0] != "%%"]
    if not conversions:
        return Field(lambda _: template, frozenset())
    conversion = conversions[0]
    if len(conversions) > 1 or conversion["kind"] not in _KINDS:
        raise KunturError(
            f"cannot print one value with the format {template!r}",
            remedy="Give each -format one conversion, such as %s, %d, %.2f or %v. Write % as %%.",
        )
    width = _bounded(conversion["width"])
    convert = _converter(source, conversion, width)
    before = template[: conversion.start()].replace("%%", "%")
    after = template[conversion.end() :].replace("%%", "%")

    def show(ad: ClassAd) -> str:
        shown = convert(ad)
        return " " * width if shown is None else before + shown + after

    return Field(show, source.reads)


def duration(seconds: float) -> str:
    """Such as `  1+03:46:40`."""
    days, hour, minute, second = clock_parts(max(int(seconds), 0))
    return f"{days:3d}+{hour:02d}:{minute:02d}:{second:02d}"


def date(seconds: float) -> str:
    """Such as ` 1/4  20:26`, in local time."""
    try:
        moment = time.localtime(seconds)
    except (OverflowError, OSError):
        return "    ???    "
    return f"{moment.tm_mon:2d}/{moment.tm_mday:<2d} {moment.tm_hour:02d}:{moment.tm_min:02d}"


def _converter(
    source: Source, conversion: re.Match[str], width: int
) -> Callable[[ClassAd], str | None]:
    kind, precision = conversion["kind"], conversion["precision"]
    layout = "%" + conversion["flags"].replace("'", "") + str(width or "")
    layout += "" if precision is None else f".{_bounded(precision)}"
    read_text = {"s": source.string, "v": source.plain, "V": source.quoted}
    read_text |= dict.fromkeys("rR", source.raw)

    def convert(ad: ClassAd) -> str | None:
        if kind in read_text:
            return None if (text := read_text[kind](ad)) is None else f"{layout}s" % text
        return None if (number := source.number(ad)) is None else _number(layout, kind, number)

    return convert


def _number(layout: str, kind: str, number: float) -> str | None:
    if kind in "eEfFgG":
        return (layout + kind) % number
    if not math.isfinite(number):
        return None
    whole = int(number)
    if kind in "TY":
        return f"{layout}s" % (duration(whole) if kind == "T" else date(whole))
    if kind == "c":
        return f"{layout}s" % _byte(whole % 256)
    return (layout + kind) % (whole if kind in "di" else whole % 2**64)


def _bounded(digits: str) -> int:
    if len(digits) > 9 or int(digits or 0) > MAX_WIDTH:
        raise KunturError(
            f"a width in -format is past the limit of {MAX_WIDTH:,}", remedy="Use a smaller one."
        )
    return int(digits or 0)


def _unescape(escape: re.Match[str]) -> str:
    letter, octal, hexadecimal = escape.groups()
    if letter:
        return _CONTROLS.get(letter, letter)
    return _byte(int(octal, 8) if octal else int(hexadecimal, 16))


def _byte(code: int) -> str:
    return bytes([code]).decode("utf-8", "surrogateescape")
