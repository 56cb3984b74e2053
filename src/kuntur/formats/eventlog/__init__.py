"""HTCondor's job event log: print events in its three styles, and follow a log as it grows.

`writer` prints an event of `kuntur.model.events`: by way of `classic`, or as XML or JSON from its
`attributes`. `reader` stands alone, and finds the events in any style.
"""

import importlib
from typing import TYPE_CHECKING

from kuntur.formats.eventlog.reader import LogEntry, LogReader

if TYPE_CHECKING:
    from kuntur.formats.eventlog.attributes import event_attributes, job_ad_information
    from kuntur.formats.eventlog.writer import Style, format_event

__all__ = [
    "LogEntry",
    "LogReader",
    "Style",
    "event_attributes",
    "format_event",
    "job_ad_information",
]

_LAZY = {
    "Style": "writer",
    "event_attributes": "attributes",
    "format_event": "writer",
    "job_ad_information": "attributes",
}


def __getattr__(name: str) -> object:
    # Writing needs msgspec and ClassAds, which a command that only reads should not wait for.
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)
    return value
