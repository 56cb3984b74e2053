"""Read ads from text in old syntax, new syntax or JSON, whichever it turns out to be."""

import re
from collections.abc import Iterator

from kuntur.classad.ad import ClassAd, from_fields
from kuntur.classad.expr import parse
from kuntur.classad.limits import ParseError, nested_too_deeply, within
from kuntur.classad.parser import Parser

_JSON = r'\s*(?:\[\s*\{|\{\s*["}])'
_NEW_SYNTAX = r"\s*(?:[\[{]|/[/*])"
_OLD_LINE = r"(?:([A-Za-z_]\w*)|'((?:[^'\\]|\\')+)')\s*=(.*)"
# What condor_history and condor_q print between ads.
_BANNERS = ("***", "--")


def parse_ads(text: str) -> Iterator[ClassAd]:
    """Each ad in the text. Raises ParseError on reaching a faulty one."""
    text = text.removeprefix("\ufeff")
    if re.match(_JSON, text):
        from kuntur.classad.json_syntax import read_json

        return read_json(text)
    return _read_new(text) if re.match(_NEW_SYNTAX, text) else _read_old(text)


def _read_new(text: str) -> Iterator[ClassAd]:
    parser = Parser(text, old=False)
    parser.nesting = 0
    listed = parser.accept("{")
    while not parser.accept("}" if listed else "end"):
        parser.tokens = 0  # The limit is for each ad.
        try:
            ad = from_fields(parser.record().fields)
        except RecursionError:
            raise nested_too_deeply(parser.place) from None
        yield ad
        parser.accept(",")
    if parser.kind != "end":
        raise parser.expected("the end")


def _read_old(text: str) -> Iterator[ClassAd]:
    assignment = re.compile(_OLD_LINE, re.ASCII)
    ad = ClassAd()
    for number, raw_line in enumerate(text.split("\n"), start=1):
        line = raw_line.strip()
        if not line or line.startswith(_BANNERS):
            if ad:
                yield ad
                ad = ClassAd()
        elif parts := assignment.fullmatch(line):
            try:
                ad[parts[1] or parts[2].replace("\\'", "'")] = parse(parts[3].lstrip(), old=True)
            except ParseError as error:
                raise within(f"line {number}", error) from None
        elif not line.startswith("#"):
            raise ParseError(
                f"{line[:60]!r} is not an attribute",
                where=f"line {number}",
                remedy="Write `Name = value`, or start a comment with `#`.",
            )
    if ad:
        yield ad
