"""An ad on the wire is a count, that many `Name = value` strings in old syntax, and two types."""

import re
from collections.abc import Iterable

from kuntur.cedar import wire
from kuntur.cedar.wire import Incoming, Malformed
from kuntur.classad import ClassAd, Expr, ParseError, Value, parse, unparse
from kuntur.classad.ad import to_stored
from kuntur.errors import KunturError, PoolError

_MOST_ATTRIBUTES = 10_000
_PRIVATE = "ZKM"  # comes before an attribute that would be encrypted
_NAME = re.compile(r"[A-Za-z_]\w{0,255}", re.ASCII)
_PLAIN_STRING = re.compile(r'"[^"\\]*"')
_PLAIN_INTEGER = re.compile(r"0|[1-9][0-9]{0,17}")


def read_ad(message: Incoming) -> ClassAd:
    """Raises ParseError for a value that does not parse."""
    ad = ClassAd()
    if not 0 <= (count := message.integer()) <= _MOST_ATTRIBUTES:
        raise Malformed(f"an ad cannot have {count:,} attributes")
    for _ in range(count):
        if (line := message.string()) == _PRIVATE:
            line = message.string()
        name, equals, text = line.partition("=")
        if not equals:
            raise Malformed("an ad's line has no `=`")
        ad[checked_name(name.strip())] = value_of(name.strip(), text)
    message.string()
    message.string()
    return ad


def checked_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise ParseError(
            f"{name[:60]!r} cannot be the name of an attribute",
            remedy="Use letters, digits and `_`, and start with a letter.",
        )
    return name


def value_of(name: str, text: str) -> Value | Expr:
    text = text.strip(" \t\r\n")
    if _PLAIN_STRING.fullmatch(text):  # as most of a job's own values are, or else numbers
        return text[1:-1]
    if _PLAIN_INTEGER.fullmatch(text):
        return int(text)
    try:
        return to_stored(parse(text, old=True))
    except ParseError as error:
        remedy = "A value is a ClassAd expression, so text needs double quotes."
        raise ParseError(f"the value of {name} is faulty: {error.cause}", remedy=remedy) from None


def packed(ad: ClassAd) -> bytes:
    text = ad.to_old()
    count = text.count("\n")
    if '= eval("' in text or "\0" in text:
        lines = b"".join(wire.string(f"{name} = {_raw(value)}") for name, value in ad.items())
    else:
        lines = text.replace("\n", "\0").encode(errors="surrogateescape")
    return wire.integer(count) + lines + b"\0\0"


def _raw(value: Value | Expr) -> str:
    """Unlike a line of a file, one on the wire can hold a line break."""
    if isinstance(value, str):
        return '"' + value.replace('"', '\\"') + '"'
    return unparse(value, old=True)


def constraint_in(request: ClassAd, name: str = "Requirements") -> str | None:
    """As the API takes it."""
    found = request.get(name, True)
    return None if found is True else unparse(found)


def projection_in(request: ClassAd, name: str = "Projection") -> list[str] | None:
    """None for every attribute."""
    found = request.evaluate(name) if name in request else ""
    parts: Iterable[Value] = found if isinstance(found, list) else [found]
    names = []
    for part in parts:
        if not isinstance(part, str):
            raise PoolError("the projection is not a list of attributes' names")
        names += part.replace(",", " ").split()
    return names or None


def narrowed(ad: ClassAd, names: Iterable[str] | None) -> ClassAd:
    """With the attributes that the named ones refer to, as HTCondor sends them."""
    if names is None:
        return ad
    kept, pending = ClassAd(), [name.lower() for name in names]
    spellings = {name.lower(): name for name in ad}
    while pending:
        if (name := spellings.pop(pending.pop(), None)) is not None:
            value = kept[name] = ad[name]
            if isinstance(value, Expr):
                pending += names_in(value)
    return kept


def names_in(expr: Expr) -> list[str]:
    found = expr.references
    return [*found.my, *found.bare]


def one_line(error: KunturError) -> str:
    return " ".join(
        filter(None, [error.where and f"{error.where}:", _sentence(error.cause), error.remedy])
    )


def _sentence(text: str) -> str:
    return text if text.endswith(".") else f"{text}."
