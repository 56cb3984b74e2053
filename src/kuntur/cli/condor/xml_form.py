"""Ads as HTCondor's `-xml` prints them."""

import math
import sys
from collections.abc import Iterable

from kuntur.classad import ERROR, UNDEFINED, ClassAd, Expr, Value, unparse

_HEAD = '<?xml version="1.0"?>\n<!DOCTYPE classads SYSTEM "classads.dtd">\n<classads>\n'
_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_INDENT = "    "


def print_xml(ads: Iterable[ClassAd], *, spaced: bool, gaps: bool) -> None:
    """An empty line follows each ad if `spaced`, and with `gaps` the head and the end as well."""
    sys.stdout.write(_HEAD + "\n" * gaps)
    sys.stdout.writelines(_element(ad, "") + "\n" + "\n" * (spaced or gaps) for ad in ads)
    sys.stdout.write("</classads>\n" + "\n" * gaps)


def _element(value: Value | Expr, indent: str) -> str:
    if value is UNDEFINED or value is ERROR:
        return "<un/>" if value is UNDEFINED else "<er/>"
    if isinstance(value, bool):
        return f'<b v="{"t" if value else "f"}"/>'
    if isinstance(value, int):
        return f"<i>{value}</i>"
    if isinstance(value, float):
        return "<r>NaN</r>" if math.isnan(value) else f"<r>{value:.15E}</r>"
    if isinstance(value, str):
        quoted = unparse(value)[1:-1].replace('\\"', '"')
        return f"<s>{quoted.translate(_ESCAPES)}</s>"
    if isinstance(value, list):
        return f"<l>{''.join(_element(member, indent) for member in value)}</l>"
    if isinstance(value, ClassAd):
        inner = indent + _INDENT
        fields = (
            f'{inner}<a n="{_name(name)}">{_element(value[name], inner)}</a>\n'
            for name in sorted(value, key=str.lower)
        )
        return f"<c>\n{''.join(fields)}{indent}</c>"
    return f"<e>{unparse(value).translate(_ESCAPES)}</e>"


def _name(name: str) -> str:
    return name.translate(_ESCAPES).replace('"', "&quot;")
