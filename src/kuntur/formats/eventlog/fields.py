"""How every style spells a field. Users' text comes out as valid UTF-8, whatever went in."""

from __future__ import annotations

import re
import time
from functools import lru_cache

from kuntur.classad import Expr, ParseError, Value, parse
from kuntur.classad.ad import to_stored
from kuntur.formats.words import clock_parts
from kuntur.model.events import JobEvent, NodeExecuting, NodeTerminated, Usage

# HTCondor cannot read events 022 to 024 if one of their fields is empty.
UNKNOWN = "unknown"
DAG_NODE = "DAG Node: "
# HTCondor keeps a generic event's text, and notes, in buffers. It fails on a text that is longer
# than these many bytes, or cuts it inside a character.
LONGEST_INFO = 950  # shares 1 KiB with the header
LONGEST_NOTE = 8000

_UNREADABLE = re.compile("[\0\ud800-\udfff]")
_CONTROLS = re.compile("[\x01-\x08\n-\x1f\x7f-\x9f\u2028\u2029]+")


def legible(text: str) -> str:
    r"""The text with NUL, and each byte that is not UTF-8, spelled like `\xe9`.

    One such byte would make the whole log undecodable for most programs that read it.
    """
    return text if text.isprintable() else _UNREADABLE.sub(_spell_out, text)


def _spell_out(character: re.Match[str]) -> str:
    code = ord(character[0])
    if code == 0 or 0xDC80 <= code <= 0xDCFF:
        return f"\\x{code & 0xFF:02x}"
    return f"\\u{code:04x}"


def one_line(text: str) -> str:
    """Legible text with a space for each run of line breaks and terminal controls."""
    return text if text.isprintable() else _CONTROLS.sub(" ", legible(text))


def clip(text: str, size: int = LONGEST_NOTE) -> str:
    """As many whole characters of the legible text as fit in `size` bytes."""
    return legible(text).encode()[:size].decode(errors="ignore")


def read_property(text: str) -> Value | Expr:
    """What new-syntax ClassAd text stands for. Text that does not parse is kept as a string."""
    try:
        value = to_stored(parse(text))
    except ParseError:
        value = text
    return legible(value) if isinstance(value, str) else value


def is_attribute_name(name: str) -> bool:
    return name.isascii() and name.isidentifier()


def subproc(event: JobEvent) -> int:
    """The third number of a job's id in the log, which tells a parallel job's nodes apart."""
    return event.node if isinstance(event, NodeExecuting | NodeTerminated) else 0


@lru_cache(maxsize=64)
def local_time(second: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(second))


@lru_cache(maxsize=64)
def utc_time(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(second))


def cpu_times(usage: Usage) -> str:
    return f"Usr {_duration(int(usage.user_cpu))}, Sys {_duration(int(usage.system_cpu))}"


@lru_cache(maxsize=1024)
def _duration(seconds: int) -> str:
    days, hours, minutes, seconds = clock_parts(seconds)
    return f"{days} {hours:02}:{minutes:02}:{seconds:02}"


# "Local" usage is that of HTCondor's shadow process, which it never reports.
NO_CPU_TIMES = cpu_times(Usage())
