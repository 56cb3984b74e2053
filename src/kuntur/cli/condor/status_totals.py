"""The table of totals that ends a listing of `condor_status`."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from kuntur.classad import ClassAd
from kuntur.cli.condor.status_columns import platform


class Sum(NamedTuple):
    heading: str
    width: int
    of: Callable[[Sequence[ClassAd]], object]


class Totals(NamedTuple):
    """A row for each `key`, if there is one, and a row for all."""

    key: Callable[[ClassAd], str] | None
    sums: Sequence[Sum]
    key_width: int = 14

    def print(self, ads: Sequence[ClassAd]) -> None:
        groups: dict[str, list[ClassAd]] = defaultdict(list)
        for ad in ads if self.key else ():
            groups[self.key(ad) if self.key else ""].append(ad)
        width = max([self.key_width, *map(len, groups)])

        def row(label: str, cells: Sequence[object]) -> str:
            padded = (f"{c!s:>{each.width}}" for c, each in zip(cells, self.sums, strict=True))
            return " ".join([label.rjust(width), *padded])

        print(f"\n{row('', [each.heading for each in self.sums])}\n")
        for key in sorted(groups):
            print(row(key, [each.of(groups[key]) for each in self.sums]))
        print(f"\n{row('Total', [each.of(ads) for each in self.sums])}")


def _system(ad: ClassAd) -> str:
    return f"{ad.string('Arch', '?')}/{ad.string('OpSys', '?')}"


def _in_state(heading: str, width: int, *states: str) -> Sum:
    wanted = states or (heading,)
    return Sum(heading, width, lambda ads: sum(ad.get("State") in wanted for ad in ads))


def _sum(heading: str, width: int, name: str = "") -> Sum:
    return Sum(heading, width, lambda ads: sum(ad.integer(name or heading, 0) for ad in ads))


def _average_load(ads: Sequence[ClassAd]) -> str:
    loads = [load for ad in ads if isinstance(load := ad.get("LoadAvg"), int | float)]
    return f"{sum(loads) / max(len(loads), 1):.3f}"


_ALL, _OWNER = Sum("Total", 5, len), _in_state("Owner", 5)
_CLAIMED, _UNCLAIMED = _in_state("Claimed", 7), _in_state("Unclaimed", 9)
_MATCHED, _PREEMPTING = _in_state("Matched", 7), _in_state("Preempting", 10)
_RARE = (_in_state("Drain", 6, "Drained"), _in_state("Backfill", 8), _in_state("BkIdle", 6))
_MACHINES = Sum("Machines", 8, len)

SLOTS = Totals(_system, (_ALL, _OWNER, _CLAIMED, _UNCLAIMED, _MATCHED, _PREEMPTING, *_RARE))
COMPACT = SLOTS._replace(key=platform)
STATES = Totals(
    lambda ad: ad.string("Activity", "?"),
    (_ALL, _OWNER, _UNCLAIMED, _CLAIMED, _PREEMPTING, _MATCHED, *_RARE),
)
CLAIMED = Totals(
    _system, (_MACHINES, _sum("MIPS", 12), _sum("KFLOPS", 12), Sum("AvgLoadAvg", 12, _average_load))
)
SERVERS = Totals(
    _system,
    (
        _MACHINES,
        _in_state("Avail", 5, "Claimed", "Unclaimed"),
        _sum("Memory", 11),
        *(_sum(name, 11) for name in ("Disk", "MIPS", "KFLOPS")),
    ),
)
SUBMITTERS = Totals(
    lambda ad: ad.string("Name", "?"),
    [_sum(f"{state}Jobs", 10) for state in ("Running", "Idle", "Held")],
)
SCHEDDS = Totals(None, [_sum(f"Total{state}Jobs", 17) for state in ("Running", "Idle", "Held")])
