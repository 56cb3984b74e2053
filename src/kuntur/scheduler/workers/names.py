"""Give each worker a name of its own, and know it again by its key."""

import hashlib
import itertools

from msgspec import Struct
from msgspec.structs import replace

from kuntur.protocol.link import COMPANION_PREFIX, Breach
from kuntur.scheduler.queue import Queue

_KEPT_SECONDS = 7 * 86400
_NOTED_EVERY_SECONDS = 3600
_MOST = 100_000


class _Known(Struct, frozen=True):
    name: str
    seen: float


class Names:
    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self._known = queue.records("worker", _Known)  # by the hash of the key
        self._taken = {known.name.lower() for known in self._known.all.values()}

    def known(self) -> list[str]:
        return [known.name for known in self._known.all.values()]

    def name_for(self, key: str, wanted: str) -> str:
        """A second `node` is `node_2`, which no host is called."""
        digest = hashlib.sha256(key.encode()).hexdigest()
        if digest not in self._known.all:
            if len(self._taken) >= _MOST:
                raise Breach(f"this pool has known {_MOST:,} workers in a week, and takes no more")
            names = itertools.chain([wanted], (f"{wanted}_{n}" for n in itertools.count(2)))
            if wanted.lower().startswith(COMPANION_PREFIX):
                next(names)
            name = next(name for name in names if name.lower() not in self._taken)
            self._taken.add(name.lower())
            self._known.put(digest, _Known(name, self._queue.now))
        self._note_seen(digest)
        return self._known.all[digest].name

    def forget_absent(self, present: set[str]) -> list[str]:
        """Free the names of those that have been away for a week, and return them."""
        forgotten = []
        for digest, known in list(self._known.all.items()):
            if known.name in present:
                self._note_seen(digest)
            elif self._queue.now > known.seen + _KEPT_SECONDS:
                self._known.drop(digest)
                self._taken.discard(known.name.lower())
                forgotten.append(known.name)
        return forgotten

    def _note_seen(self, digest: str) -> None:
        known = self._known.all[digest]
        if self._queue.now > known.seen + _NOTED_EVERY_SECONDS:
            self._known.put(digest, replace(known, seen=self._queue.now))
