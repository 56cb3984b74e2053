"""The small value syntaxes of a submit file: numbers, sizes, lists, paths and expressions."""

from __future__ import annotations

import math
import re
from functools import lru_cache

from kuntur.classad import Expr, Value, parse
from kuntur.classad.ad import Stored, to_stored
from kuntur.errors import KunturError

KIB = 1024
MIB = 1024 * KIB

_MOST_DIGITS = 18
_UNITS = {"k": KIB, "m": MIB, "g": KIB * MIB, "t": MIB * MIB}
_SIZE = re.compile(
    r"\s*(?=[+-]?\.?\d)([+-]?\d{1,18})?(?:\.(\d*))?\s*(?:([kmgt])b?)?\s*", re.IGNORECASE | re.ASCII
)
_INTEGER = re.compile(r"\s*[+-]?([0-9]+)\s*")
_SIMPLE_LITERAL = re.compile(r'"([^"\\]*)"|(0|[1-9][0-9]{0,17})')
_WORD = re.compile(r"[^, \t\r\n]+")
_SLASHES = re.compile(r"//+")


def expression(text: str) -> Stored:
    """What an ad stores for this text. Raises the parser's error."""
    # Sweeps give each job a number or a string of its own, which needs no parser.
    if simple := _SIMPLE_LITERAL.fullmatch(text):
        return int(simple[2]) if simple[2] else simple[1]
    return to_stored(parse(text, old=True))


def names_in(stored: Stored | None) -> frozenset[str]:
    """The attributes that an expression reads, in either ad, in lower case."""
    if not isinstance(stored, Expr):
        return frozenset()
    return stored.references.bare | stored.references.my | stored.references.target


def _constant(text: str) -> Value | None:
    try:
        return parse(text, old=True).evaluate()
    except KunturError:
        return None


def integer(text: str) -> int | None:
    """A whole number, or an expression that gives a number; None for anything else."""
    if plain := _INTEGER.fullmatch(text):
        return int(text) if len(plain[1]) <= _MOST_DIGITS else None
    value = _constant(text)
    return int(value) if isinstance(value, int | float) and math.isfinite(value) else None


@lru_cache(maxsize=256)
def boolean(text: str) -> bool | None:
    """True, false, or an expression that gives one of them or a number; None for anything else."""
    value = _constant(text)
    return bool(value) if isinstance(value, int | float) else None


@lru_cache(maxsize=256)
def size(text: str, unit: int) -> int | None:
    """A number with an optional K, M, G or T, rounded up to whole `unit`s; None if it is not."""
    match = _SIZE.fullmatch(text)
    if match is None:
        return None
    whole, fraction, suffix = match.groups()
    thousandths = int(whole or 0) * 1000 + int((fraction or "")[:3].ljust(3, "0"))
    size_in_bytes = thousandths * (_UNITS[suffix.lower()] if suffix else unit) // 1000
    units = -(-size_in_bytes // unit)
    return units if 0 <= units < 2**63 else None


def words(text: str) -> list[str]:
    """Split at commas and white space."""
    return _WORD.findall(text)


def unquoted(text: str) -> str:
    text = text.strip()
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] == '"' else text


def absolute(folder: str, name: str) -> str:
    """Join as HTCondor does: `.`, `..` and a final slash all stay."""
    path = name if name.startswith("/") else f"{folder}/{name}"
    return _SLASHES.sub("/", path) if "//" in path else path


def holds_url(stored: Stored | None) -> bool:
    return isinstance(stored, str) and "://" in stored
