"""Offers that came ahead of their room, which brief jobs are about to leave.

They go in by their order on each slot. To the server each is an unanswered offer meanwhile, so one
that is handed back, or lost with the link or the worker, was never an attempt.
"""

from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from kuntur.classad import ClassAd
from kuntur.machine.peers import Peer
from kuntur.model.ids import AttemptId
from kuntur.model.slots import Resources
from kuntur.protocol import link
from kuntur.scheduler.rooms import covers
from kuntur.scheduler.slot_ads import slot_id


class Guest(NamedTuple):
    peer: Peer
    offer: link.Offer
    job: ClassAd
    since: float  # on the boot clock


class Anteroom:
    def __init__(self) -> None:
        self._lines: dict[tuple[Peer, str], deque[Guest]] = {}  # none of them empty

    def __len__(self) -> int:
        return sum(map(len, self._lines.values()))

    def counts(self) -> dict[Peer, int]:
        counts: dict[Peer, int] = {}
        for (peer, _), line in self._lines.items():
            counts[peer] = counts.get(peer, 0) + len(line)
        return counts

    def add(self, guest: Guest) -> None:
        self._lines.setdefault((guest.peer, slot_id(guest.offer.slot)), deque()).append(guest)

    def admit(self, room_for: Callable[[Peer, str], Resources | None]) -> Iterator[Guest]:
        """The caller takes each one's room before it asks for the next. None: no such slot."""
        for key, line in list(self._lines.items()):
            while line:
                free = room_for(*key)
                if free is not None and not covers(free, line[0].offer.waits_for):
                    break
                yield self._remove(key, line[0])

    def take_since(self, boot: float) -> list[Guest]:
        """Those that came by then, with all that wait behind them."""
        overdue = [key for key, line in self._lines.items() if line[0].since <= boot]
        return [guest for key in overdue for guest in self._lines.pop(key)]

    def take(self, peer: Peer, attempt: AttemptId) -> Guest | None:
        for key, line in self._lines.items():
            for guest in line:
                if guest.peer is peer and guest.offer.attempt == attempt:
                    return self._remove(key, guest)
        return None

    def forget(self, peer: Peer) -> None:
        self._lines = {key: line for key, line in self._lines.items() if key[0] is not peer}

    def _remove(self, key: tuple[Peer, str], guest: Guest) -> Guest:
        self._lines[key].remove(guest)
        if not self._lines[key]:
            del self._lines[key]
        return guest
