"""Gather, over the slots that turn a job away, which conditions rule out which of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from kuntur.classad import ClassAd
from kuntur.scheduler.culprits import Culprit, find_culprits
from kuntur.scheduler.fit import Side, misfits
from kuntur.scheduler.slices import Sliced
from kuntur.scheduler.slot_ads import with_room
from kuntur.scheduler.workers.roster import Slot


@dataclass
class Obstacle:
    """One condition, and how it fails on each slot: once, or once for each device."""

    side: Side
    text: str
    passing: bool
    failures: dict[Slot, list[Culprit]] = field(default_factory=dict)

    @property
    def example(self) -> Culprit:
        return next(iter(self.failures.values()))[0]


def culprits_on(
    job: ClassAd, slot: Slot, now: float, *, as_it_is: bool = False
) -> list[tuple[Side, bool, Culprit]]:
    """Each with its side and whether it may pass, against the empty slot unless `as_it_is`."""
    free = slot.free if as_it_is else slot.capacity
    machine = with_room(slot.ad, free)
    found: list[tuple[Side, bool, Culprit]] = []
    for misfit in misfits(job, slot.ad, slot.kind, free, now):
        culprits = find_culprits(misfit, job, machine, now)
        found += ((misfit.side, misfit.passing, culprit) for culprit in culprits)
    return found


def survey(
    job: ClassAd, slots: Sequence[Slot], now: float, *, as_they_are: bool = False
) -> Sliced[list[Obstacle]]:
    """First the lasting ones, and among those the ones that rule out the most."""
    obstacles: dict[tuple[Side, str], Obstacle] = {}
    for slot in slots:
        for side, passing, culprit in culprits_on(job, slot, now, as_it_is=as_they_are):
            obstacle = Obstacle(side, culprit.text, passing)
            obstacle = obstacles.setdefault((side, culprit.text), obstacle)
            obstacle.failures.setdefault(slot, []).append(culprit)
        yield
    return sorted(obstacles.values(), key=lambda each: (each.passing, -len(each.failures)))
