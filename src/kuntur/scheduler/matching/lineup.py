"""The classes that wait for one kind of slot, in the order in which they are to be tried.

Each submitter has a heap of classes, and each accounting group a heap of submitters. Both delete
lazily: an entry counts only while its owner still points to it.
"""

import heapq
import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING

from kuntur.model.slots import SlotKind
from kuntur.scheduler.matching.line import Entry
from kuntur.scheduler.sharing.submitters import Submitter

if TYPE_CHECKING:
    from kuntur.scheduler.matching.classes import JobClass
    from kuntur.scheduler.sharing.shares import Turn

ClassEntry = tuple[float, Entry, int, "JobClass"]  # minus the favour, its first job
_Place = tuple[float, tuple[int, float, int], tuple[int, int, int], int, Submitter]
TurnOf = Callable[[Submitter, SlotKind], "Turn | None"]


class Lineup:
    def __init__(self, kind: SlotKind) -> None:
        self._kind = kind
        self._classes: dict[Submitter, list[ClassEntry]] = {}
        self._groups: dict[str, list[_Place]] = {}
        self._places: dict[Submitter, _Place] = {}
        self._moved: dict[Submitter, None] = {}  # their places may be too far back
        self._serials = itertools.count()

    def put(self, job_class: "JobClass", most: int) -> None:
        """Its submitter has no more than `most` classes."""
        submitter = job_class.submitter
        own = self._classes.setdefault(submitter, [])
        job_class.entry = -job_class.favour, job_class.first(), next(self._serials), job_class
        if len(own) > 2 * most + 100:
            own[:] = sorted(old for old in own if old[3].entry is old)
        heapq.heappush(own, job_class.entry)
        self._moved[submitter] = None

    def turn_changed(self, submitter: Submitter) -> None:
        if submitter in self._classes:
            self._moved[submitter] = None

    def drop(self, submitter: Submitter) -> None:
        for held in (self._classes, self._places, self._moved):
            held.pop(submitter, None)

    def take(self, turn_of: TurnOf) -> "JobClass | None":
        """The first class of the submitter whose turn it is."""
        if len(self._classes) == 1:
            (submitter,) = self._classes
            if self._front(submitter) is None or turn_of(submitter, self._kind) is None:
                return None
        elif (first := self._first(turn_of)) is not None:
            submitter = first
        else:
            return None
        job_class = heapq.heappop(self._classes[submitter])[3]
        job_class.entry = None
        return job_class

    def _first(self, turn_of: TurnOf) -> Submitter | None:
        while self._moved:
            self._seat(self._moved.popitem()[0])
        best = None
        for places in list(self._groups.values()):
            if (place := self._head(places)) and (turn := turn_of(place[4], self._kind)):
                key = place[0], turn, place[2]
                if best is None or key < best[0]:
                    best = key, place[4]
        return None if best is None else best[1]

    def _head(self, places: list[_Place]) -> _Place | None:
        while places:
            place = places[0]
            is_current = self._places.get(place[4]) is place
            if is_current and self._standing(place[4]) == place[:3]:
                return place
            heapq.heappop(places)
            if is_current:
                self._seat(place[4])
        return None

    def _seat(self, submitter: Submitter) -> None:
        if (standing := self._standing(submitter)) is not None:
            places = self._groups.setdefault(submitter.record.group, [])
            if len(places) > 2 * len(self._places) + 100:
                places[:] = sorted(old for old in places if self._places.get(old[4]) is old)
            place = self._places[submitter] = *standing, next(self._serials), submitter
            heapq.heappush(places, place)

    def _standing(
        self, submitter: Submitter
    ) -> tuple[float, tuple[int, float, int], tuple[int, int, int]] | None:
        if (front := self._front(submitter)) is None:
            return None
        return front[0], submitter.turn_for(self._kind), front[1][:3]

    def _front(self, submitter: Submitter) -> ClassEntry | None:
        own = self._classes.get(submitter)
        while own:
            entry = own[0]
            job_class = entry[3]
            if job_class.entry is not entry:
                heapq.heappop(own)
            elif (first := job_class.first()) is entry[1]:
                return entry
            else:  # its first job left, so its place is further back
                job_class.entry = entry[0], first, entry[2], job_class
                heapq.heapreplace(own, job_class.entry)
        self.drop(submitter)
        return None
