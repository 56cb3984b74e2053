"""Knobs for the links between workers and servers."""

import re

from kuntur.errors import KunturError
from kuntur.formats.config.knob import Knob, integer, words


def _name(value: str) -> str:
    if not re.fullmatch(r"([\w.-]{1,60}(@[\w.-]{1,200})?)?", value, re.ASCII):
        raise KunturError(
            "is not a name", remedy="Use letters, digits, dots, dashes and underscores."
        )
    return value


STARTD_NAME = Knob(
    "STARTD_NAME",
    "",
    "Names a worker `NAME@HOST`, to tell it from others on its host.",
    kind="name",
    parse=_name,
    restart=True,
    may_be_empty=True,
)
NETWORK_INTERFACE = words(
    "NETWORK_INTERFACE",
    "*",
    "Where the nodes of parallel jobs reach this worker: interfaces, addresses or networks, best "
    "first, with `*` as a wildcard. Alone, `*` is the address from which it reaches its server.",
)
KEEP_UNREPORTED_RESULTS = integer(
    "KEEP_UNREPORTED_RESULTS",
    7 * 86400,
    "Seconds for which a worker keeps an ended job's sandbox for a server that is away. "
    "Never less than the job's lease.",
    minimum=0,
)
