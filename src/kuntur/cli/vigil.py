"""Fetch the files of spooled jobs while `kuntur run` waits for them."""

import contextlib
import time
from collections.abc import Sequence

from kuntur.cli import output
from kuntur.client.fetching import fetch
from kuntur.client.pool import Pool
from kuntur.client.transport import Transport, Unreachable

_SHORTEST_PAUSE = 1.0
_PAUSE_PER_SECOND_OF_WORK = 5


class Vigil:
    def __init__(self, pool: Pool, ids: Sequence[str]) -> None:
        self._transport = pool._transport
        self._ids = ids
        self._due = time.monotonic() + _SHORTEST_PAUSE

    def keep_up(self) -> None:
        """What fails now is tried again at the end, and reported then."""
        if (began := time.monotonic()) >= self._due:
            with contextlib.suppress(Unreachable):
                self._fetch(self._transport.until(began))
            now = time.monotonic()
            self._due = now + max(_SHORTEST_PAUSE, (now - began) * _PAUSE_PER_SECOND_OF_WORK)

    def finish(self) -> list[str]:
        """Fetch the rest. Gives the problems with the files that could not be written."""
        has_told = False
        while True:
            try:
                return self._fetch(self._transport.until(time.monotonic() + _SHORTEST_PAUSE))
            except Unreachable as error:
                if self._transport.is_personal:
                    raise
                if not has_told:
                    output.tell(f"Waiting: {error.cause}", "yellow")
                has_told = True
                time.sleep(_SHORTEST_PAUSE)

    def _fetch(self, transport: Transport) -> list[str]:
        return fetch(transport, self._ids, again=False).problems
