"""Print an event as the text to append to a log. The text is whole lines of valid UTF-8."""

from __future__ import annotations

import math
from collections.abc import Mapping
from enum import IntEnum
from html import escape

from kuntur.classad import UNDEFINED, ClassAd, Expr, Value, unparse
from kuntur.classad.printer import in_print_order
from kuntur.formats.eventlog.attributes import event_attributes
from kuntur.formats.eventlog.classic import format_classic
from kuntur.model.events import JobEvent


class Style(IntEnum):
    """How a log is written. The values are those of a job's UserLogUseXML."""

    CLASSIC = 0
    XML = 1
    JSON = 2


def format_event(event: JobEvent, style: Style = Style.CLASSIC) -> str:
    if not style:
        return format_classic(event)
    attributes = event_attributes(event)
    if style == Style.XML:
        return _xml_ad(attributes, "\n") + "\n"
    return ClassAd(attributes).to_json() + "\n"


def _xml_ad(attributes: Mapping[str, Value | Expr], newline: str) -> str:
    inner = newline + "    "
    lines = [
        f'{inner}<a n="{escape(name)}">{_xml_value(value, inner)}</a>'
        for name, value in in_print_order(list(attributes.items()))
    ]
    return f"<c>{''.join(lines)}{newline}</c>"


def _xml_value(value: Value | Expr, newline: str) -> str:
    match value:
        case str():
            # The text has a ClassAd string's escapes, except for the quotes, under those of XML.
            text = unparse(value)[1:-1].replace('\\"', '"')
            return f"<s>{escape(text, quote=False)}</s>"
        case bool():
            return '<b v="t"/>' if value else '<b v="f"/>'
        case int():
            return f"<i>{value}</i>"
        case float() if math.isfinite(value):
            return f"<r>{unparse(value)}</r>"
        case ClassAd():
            return _xml_ad(value, newline)
        case _ if value is UNDEFINED:
            return "<un/>"
        case _:
            return f"<e>{escape(unparse(value), quote=False)}</e>"
