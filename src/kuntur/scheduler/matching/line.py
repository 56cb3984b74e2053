"""The jobs of a class, in the order in which they start.

It is a sorted list in short pieces, so that no change costs much however many jobs wait, and a job
that leaves is let go at once.
"""

from bisect import bisect_left
from collections.abc import Iterator
from operator import itemgetter
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kuntur.scheduler.jobs import Job

Entry = tuple[int, int, int, "Job"]  # minus the priority, the cluster, the proc and the job

_LONGEST_PIECE = 1000
_last = itemgetter(-1)


class Line:
    __slots__ = ("_pieces",)

    def __init__(self) -> None:
        self._pieces: list[list[Entry]] = []  # none is empty

    def __iter__(self) -> Iterator[Entry]:
        for piece in self._pieces:
            yield from piece

    def first(self) -> Entry:
        return self._pieces[0][0]

    def add(self, entries: list[Entry]) -> None:
        """Of one cluster and priority, in order."""
        pieces = self._pieces
        if not pieces:
            pieces.append([])
        at = 0 if len(pieces) == 1 else min(self._piece_of(entries[0]), len(pieces) - 1)
        piece = pieces[at]
        place = bisect_left(piece, entries[0])
        if place == len(piece) or entries[-1] < piece[place]:
            piece[place:place] = entries
        else:
            for entry in entries:
                self.add([entry])
            return
        if len(piece) > _LONGEST_PIECE:
            half = _LONGEST_PIECE // 2
            pieces[at : at + 1] = [piece[n : n + half] for n in range(0, len(piece), half)]

    def remove(self, entry: Entry) -> None:
        pieces = self._pieces
        if pieces[0][0] is entry:
            at = place = 0
        else:
            at = self._piece_of(entry)
            place = bisect_left(pieces[at], entry)
        del pieces[at][place]
        if not pieces[at]:
            del pieces[at]

    def count_ahead(self, place: Entry) -> int:
        at = self._piece_of(place)
        within = bisect_left(self._pieces[at], place) if at < len(self._pieces) else 0
        return sum(map(len, self._pieces[:at])) + within

    def _piece_of(self, entry: Entry) -> int:
        return bisect_left(self._pieces, entry, key=_last)
