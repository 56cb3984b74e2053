"""The classes that found no room on any slot, sorted by what they need.

So the few that could use some new room are found without a look at the others.
"""

import bisect
import itertools
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from kuntur.model.slots import Resources
from kuntur.scheduler.sharing.submitters import Submitter
from kuntur.scheduler.workers.roster import Slot, Trait

if TYPE_CHECKING:
    from kuntur.scheduler.matching.classes import JobClass

_MOST_AVERSIONS = 32  # of a class that wants one machine, it is no use to list all the others


class Need(NamedTuple):
    """What the classes of one shelf have in common."""

    cores: int
    magnitude: int  # of the memory, in bits
    others: tuple[tuple[str, int], ...]  # requests such as `requestgpus`
    aversions: frozenset[Trait]  # no slot with one of these will do


@dataclass(slots=True, eq=False)
class Rack:
    """All submitters' shelves for one need."""

    need: Need
    cores: int
    least_memory: int  # no class here needs less
    size: int = 0


class Spot(NamedTuple):
    order: tuple[int, int, int]  # its first job's, when it was shelved
    serial: int
    memory: int
    rack: Rack
    job_class: "JobClass"


class Shelves:
    def __init__(self) -> None:
        self.racks: dict[Need, Rack] = {}
        self.of_submitter: dict[Submitter, dict[Rack, list[Spot]]] = {}
        self.in_order: dict[Submitter, list[Spot]] = {}  # but for the next
        self.hopeless: dict[JobClass, None] = {}  # those that only another machine can help
        self.submitters: list[Submitter] = []  # for whoever searches to keep sorted
        self.spots: dict[JobClass, Spot] = {}
        self._serials = itertools.count()

    def add(self, job_class: "JobClass", cores: int, memory: int, *, is_hopeful: bool) -> None:
        need = Need(cores, memory.bit_length(), job_class.other_requests, job_class.aversions)
        if (rack := self.racks.get(need)) is None:
            rack = self.racks[need] = Rack(need, cores, memory)
        rack.least_memory = min(rack.least_memory, memory)
        rack.size += 1
        spot = Spot(job_class.first()[:3], next(self._serials), memory, rack, job_class)
        self.spots[job_class] = spot
        if (submitter := job_class.submitter) not in self.of_submitter:
            self.of_submitter[submitter], self.in_order[submitter] = {}, []
            self.submitters.append(submitter)
        bisect.insort(self.of_submitter[submitter].setdefault(rack, []), spot)
        if is_hopeful:
            bisect.insort(self.in_order[submitter], spot)
        else:
            self.hopeless[job_class] = None

    def discard(self, job_class: "JobClass") -> None:
        if (spot := self.spots.pop(job_class, None)) is None:
            return
        submitter, rack = job_class.submitter, spot.rack
        shelves = self.of_submitter[submitter]
        if job_class in self.hopeless:
            del self.hopeless[job_class]
        else:
            _remove(self.in_order[submitter], spot)
        _remove(shelves[rack], spot)
        rack.size -= 1
        if not rack.size:
            del self.racks[rack.need]
        if not shelves[rack]:
            del shelves[rack]
        if not shelves:
            del self.of_submitter[submitter], self.in_order[submitter]
            self.submitters.remove(submitter)

    def note_aversion(self, job_class: "JobClass", trait: Trait) -> None:
        if len(job_class.aversions) < _MOST_AVERSIONS and (spot := self.spots.get(job_class)):
            job_class.aversions |= {trait}
            is_hopeful = job_class not in self.hopeless
            self.discard(job_class)
            self.add(job_class, spot.rack.cores, spot.memory, is_hopeful=is_hopeful)

    def racks_for(self, slot: Slot) -> set[Rack]:
        """Those that may hold a class for what is free there."""
        cores, memory = slot.free["Cpus"], slot.free["Memory"]
        return {
            rack
            for rack in self.racks.values()
            if rack.cores <= cores and rack.least_memory <= memory
            if not (rack.need.aversions and slot.has_any(rack.need.aversions))
            if not rack.need.others or _covers(slot.free, rack.need.others)
        }

    def recount(self, rack: Rack) -> None:
        """Forget how little was needed by classes that have left."""
        shelves = (own[rack] for own in self.of_submitter.values() if rack in own)
        rack.least_memory = min((spot.memory for shelf in shelves for spot in shelf), default=0)


def _covers(room: Resources, requests: tuple[tuple[str, int], ...]) -> bool:
    """Of a resource that the slot does not have at all, only its verdict can tell."""
    free = {f"request{name.lower()}": amount for name, amount in room.items()}
    return all(amount <= free.get(name, amount) for name, amount in requests)


def _remove(spots: list[Spot], spot: Spot) -> None:
    del spots[bisect.bisect_left(spots, spot)]
