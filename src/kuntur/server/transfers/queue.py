"""Decide which transfers may move data now. Nothing here waits, or reads a clock.

A free place goes to the user who holds the fewest, and among a user's transfers to the oldest that
has had no turn yet. After a turn, a transfer keeps its place unless it has stalled, a newcomer
waits, or a user with fewer places does. So long transfers still end in order, while nothing that
is slow, huge or hung keeps the others waiting for more than a turn.
"""

import itertools
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

TURN_SECONDS = 10.0


@dataclass(eq=False)
class Place:
    user: str
    order: int
    on_grant: Callable[[], None]
    granted_at: float | None = None  # of its latest turn
    moved_at: float = 0.0


class TransferQueue:
    def __init__(self) -> None:
        self.limit = 0  # 0: none
        self._holding: dict[Place, None] = {}
        self._waiting: dict[Place, None] = {}
        self._held: Counter[str] = Counter()
        self._last_served: dict[str, int] = {}
        self._count = itertools.count(1)

    def join(self, user: str, on_grant: Callable[[], None]) -> Place:
        return Place(user, next(self._count), on_grant)

    def ask(self, place: Place, now: float) -> bool:
        """Before each chunk. If it may not move now, `on_grant` is called when it may."""
        if place not in self._holding:
            self._waiting[place] = None
            self._grant(now)
        place.moved_at = now
        return place in self._holding

    def leave(self, place: Place, now: float) -> None:
        self._waiting.pop(place, None)
        if place in self._holding:
            self._revoke(place)
            self._grant(now)

    def tick(self, now: float) -> None:
        self._grant(now)
        for holder in list(self._holding):
            if self._waiting and now - (holder.granted_at or 0) >= TURN_SECONDS:
                rival = self._next()
                is_stalled = now - holder.moved_at >= TURN_SECONDS
                has_fewer = self._held[rival.user] < self._held[holder.user]
                if is_stalled or rival.granted_at is None or has_fewer:
                    self._revoke(holder)
                    self._grant(now)

    def _next(self) -> Place:
        return min(
            self._waiting,
            key=lambda place: (
                self._held[place.user],
                self._last_served.get(place.user, 0),
                place.granted_at is not None,
                place.order,
            ),
        )

    def _grant(self, now: float) -> None:
        while self._waiting and (not self.limit or len(self._holding) < self.limit):
            place = self._next()
            del self._waiting[place]
            self._holding[place] = None
            self._held[place.user] += 1
            self._last_served[place.user] = next(self._count)
            place.granted_at = place.moved_at = now
            place.on_grant()

    def _revoke(self, place: Place) -> None:
        del self._holding[place]
        self._held[place.user] -= 1
