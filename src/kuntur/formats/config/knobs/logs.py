"""Knobs for the logs of the pool's own processes."""

import re

from kuntur.errors import KunturError
from kuntur.formats.config.knob import Knob, integer, text
from kuntur.formats.macros import values

_LEVELS = ("DEBUG", "INFO", "WARNING", "ERROR")
_BYTES = {"": 1, "b": 1, "k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40}
_USUAL_BYTES = 10 * 2**20


def _level(value: str) -> str:
    if value.upper() not in _LEVELS:
        raise KunturError("is not a level", remedy="Write DEBUG, INFO, WARNING or ERROR.")
    return value.upper()


def _size(value: str) -> int:
    """HTCondor also takes an age, such as `1 Day`. Such a log rotates at the usual size."""
    if found := re.fullmatch(r"(\d{1,18}(?:\.\d+)?)\s*([A-Za-z]*)", value):
        number, unit = float(found[1]), found[2]
        if unit == "m" or re.match("min|[shdw]", unit.lower()):
            return _USUAL_BYTES
        if factor := _BYTES.get(unit[:1].lower()):
            return int(number * factor)
    elif (size := values.as_integer(value)) is not None and size >= 0:
        return size
    raise KunturError("is not a size", remedy="Give bytes, or a size such as 10 Mb.")


def _flags(subsystem: str, log: str) -> Knob[str]:
    return text(f"{subsystem}_DEBUG", "", f"As `ALL_DEBUG`, for the {log}'s log.")


def _limit(subsystem: str, log: str) -> Knob[int]:
    summary = f"The size at which the {log}'s log rotates."
    return Knob(f"MAX_{subsystem}_LOG", "$(MAX_DEFAULT_LOG)", summary, kind="size", parse=_size)


def _backups(subsystem: str, log: str) -> Knob[int]:
    summary = f"How many of the {log}'s earlier logs are kept."
    return integer(f"MAX_NUM_{subsystem}_LOG", "$(MAX_NUM_DEFAULT_LOG)", summary, minimum=0)


LOG_LEVEL = Knob(
    "LOG_LEVEL",
    "INFO",
    "The least that is logged: `DEBUG`, `INFO`, `WARNING` or `ERROR`.",
    kind="level",
    parse=_level,
)
ALL_DEBUG = text(
    "ALL_DEBUG", "", "HTCondor's flags. One such as `D_FULLDEBUG` sets every log to `DEBUG`."
)
SCHEDD_DEBUG = _flags("SCHEDD", "server")
SHADOW_DEBUG = _flags("SHADOW", "server")
NEGOTIATOR_DEBUG = _flags("NEGOTIATOR", "server")
COLLECTOR_DEBUG = _flags("COLLECTOR", "server")
STARTD_DEBUG = _flags("STARTD", "worker")
STARTER_DEBUG = _flags("STARTER", "starter")

MAX_DEFAULT_LOG = Knob(
    "MAX_DEFAULT_LOG",
    "10 Mb",
    "The size at which a log rotates, in bytes or with a unit such as `Kb`. 0: never.",
    kind="size",
    parse=_size,
)
MAX_SCHEDD_LOG = _limit("SCHEDD", "server")
MAX_STARTD_LOG = _limit("STARTD", "worker")
MAX_STARTER_LOG = _limit("STARTER", "starter")

MAX_NEGOTIATOR_MATCH_LOG = Knob(
    "MAX_NEGOTIATOR_MATCH_LOG",
    "$(MAX_DEFAULT_LOG)",
    "The size at which the match log rotates.",
    kind="size",
    parse=_size,
)
MAX_NUM_DEFAULT_LOG = integer(
    "MAX_NUM_DEFAULT_LOG", 1, "How many earlier logs each process keeps. 0 acts as 1.", minimum=0
)
MAX_NUM_SCHEDD_LOG = _backups("SCHEDD", "server")
MAX_NUM_STARTD_LOG = _backups("STARTD", "worker")
MAX_NUM_STARTER_LOG = _backups("STARTER", "starter")
