"""Whose are the cluster ids that have been handed out, and not yet used."""

from msgspec import Struct

from kuntur.scheduler.queue import Queue

MOST_PER_USER = 10_000
_LIFETIME_SECONDS = 24 * 3600


class _Reserved(Struct, frozen=True):
    user: str
    at: float


class Reservations:
    """They are stored, since a restart may come between the two steps of a submit."""

    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self._records = queue.records("reservation", _Reserved)
        self._by_user: dict[str, dict[str, None]] = {}  # each in order of age
        for key, record in sorted(self._records.all.items(), key=lambda item: item[1].at):
            self._by_user.setdefault(record.user, {})[key] = None

    def add(self, cluster: int, user: str) -> None:
        """Failed submits leave theirs behind, so the oldest makes way and nobody is locked out."""
        self._records.put(str(cluster), _Reserved(user, self._queue.now))
        own = self._by_user.setdefault(user, {})
        own[str(cluster)] = None
        if len(own) > MOST_PER_USER:
            self.drop(next(iter(own)))

    def holds(self, user: str, cluster: int) -> bool:
        return str(cluster) in self._by_user.get(user, ())

    def drop(self, cluster: int | str) -> None:
        if record := self._records.all.get(key := str(cluster)):
            self._records.drop(key)
            del self._by_user[record.user][key]
            if not self._by_user[record.user]:
                del self._by_user[record.user]

    def expire(self) -> None:
        too_old = self._queue.now - _LIFETIME_SECONDS
        for own in list(self._by_user.values()):
            while own and self._records.all[oldest := next(iter(own))].at < too_old:
                self.drop(oldest)
