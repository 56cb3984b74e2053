"""What an attempt counts against while it has its slot."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

from msgspec import Struct

from kuntur.model.slots import SlotKind

_UNITS = re.compile(r"\+?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.ASCII)
_MOST_UNITS = 1e15


class Charge(Struct, frozen=True, omit_defaults=True):
    """Stored with the attempt, so that an edit of the job cannot unbalance the sums."""

    claim: str = ""  # the job's AccountingGroup; the rules in force decide what that is worth
    weight: float = 0.0
    limits: dict[str, float] = {}
    lane: SlotKind = SlotKind.PARTITIONABLE
    is_a_job: bool = True  # of a gang's nodes, only the first counts as one


class Cap(NamedTuple):
    """Something of which the pool's jobs may have only so much at once."""

    kind: Literal["limit", "quota", "ceiling", "running", "scheduler"]
    name: str = ""


Needs = dict[Cap, float]


@lru_cache(maxsize=256)
def parse_limits(text: str) -> dict[str, float]:
    """The units by name, from `a, b:2`. As in HTCondor, what is no positive number counts as 1."""
    limits: dict[str, float] = {}
    for word in text.lower().replace(",", " ").split():
        name, _, count = word.partition(":")
        units = float(number[0]) if (number := _UNITS.match(count)) else 0.0
        if name:
            limits[name] = limits.get(name, 0.0) + min(units or 1.0, _MOST_UNITS)
    return limits
