"""Print ads as they are: as JSON, or as a table of chosen attributes."""

import json
import re
import sys
from collections.abc import Iterable, Sequence

from kuntur.classad import ClassAd, Expr, Value, unparse
from kuntur.cli.tables import Column, print_table

_NOT_PLAIN = re.compile(r"[^\n -~]")


def print_ads(ads: Iterable[ClassAd], attributes: Sequence[str] | None, *, as_json: bool) -> None:
    if attributes is None:
        _print_json(ads)
    elif as_json:
        _print_json(ClassAd({name: ad[name] for name in attributes if name in ad}) for ad in ads)
    else:
        rows = ([_text(ad.evaluate(name)) for name in attributes] for ad in ads)
        print_table([Column(name) for name in attributes], rows)


def _text(value: Value) -> str:
    return value if isinstance(value, str) else unparse(value, old=True)


def _print_json(ads: Iterable[ClassAd]) -> None:
    """An array with one ad on each line. What a cluster's jobs share is encoded only once."""
    base: ClassAd | None = None
    shared: dict[str, str] = {}
    lead = "[\n"
    for ad in ads:
        if ad.base is not base:
            base = ad.base
            shared = _members(base.items()) if base else {}
        sys.stdout.write(lead + "{" + ", ".join((shared | _members(ad.own_items())).values()) + "}")
        lead = ",\n"
    sys.stdout.write("[]\n" if lead == "[\n" else "\n]\n")


def _members(attributes: Iterable[tuple[str, Value | Expr]]) -> dict[str, str]:
    return {name.lower(): _member(name, value) for name, value in attributes}


def _member(name: str, value: Value | Expr) -> str:
    if isinstance(value, int | str):
        return f"{json.dumps(name)}: {json.dumps(value)}"
    text = "".join(map(str.lstrip, ClassAd({name: value}).to_json()[1:-1].split("\n")))
    # Escaped, the text is valid in any locale and harmless to a terminal.
    return _NOT_PLAIN.sub(lambda char: json.dumps(char[0])[1:-1], text)
