"""The looks at the pool of a command that waits: through a server's absence, and with fetches."""

import time
from collections.abc import Sequence

from msgspec.structs import replace

from kuntur.cli import output
from kuntur.client.pool import Pool
from kuntur.client.transport import Unreachable
from kuntur.protocol.api import Progress

_SILENT_SECONDS = 2.0  # a restart that is quicker is no news
_SHORTEST_PAUSE = 1.0
_PAUSE_PER_SECOND_OF_WORK = 5  # between fetches


class Vigil:
    """`deadline` is on the monotonic clock. With `fetch`, spooled files come as they are made."""

    def __init__(self, pool: Pool, ids: Sequence[str], deadline: float, *, fetch: bool) -> None:
        self._pool = pool
        self._transport = pool._transport
        self._ids = ids
        self._deadline = deadline
        self._fetches = fetch
        self._fetch_is_due = time.monotonic() + _SHORTEST_PAUSE
        self._last: Progress | None = None

    def look(self, seconds: float) -> Progress:
        """While a shared pool's server is away, the last counts, with that as their delay."""
        if self._transport.is_personal:
            pool = self._pool
        else:
            patience = min(time.monotonic() + _SILENT_SECONDS, self._deadline)
            pool = Pool(self._transport.until(patience))
        try:
            self._last = pool.wait(self._ids, timeout=seconds)
            if self._fetches and not self._last.settled and time.monotonic() > self._fetch_is_due:
                self._fetch(pool)
        except Unreachable:
            if self._transport.is_personal:
                raise
            time.sleep(seconds)
            away = f"{self._transport.name} does not answer. Its jobs carry on, and so does this."
            return replace(self._last or Progress(), settled=False, delays=[away])
        return self._last

    def finish(self) -> list[str]:
        """Fetch the rest. Gives the problems with the files that could not be written."""
        has_told = False
        while self._fetches:
            try:
                return self._fetch(self._pool)
            except Unreachable as error:
                if self._transport.is_personal:
                    raise
                if not has_told:
                    output.tell(f"Waiting: {error.cause}", "yellow")
                has_told = True
                time.sleep(_SHORTEST_PAUSE)
        return []

    def _fetch(self, pool: Pool) -> list[str]:
        from kuntur.client.fetching import fetch

        began = time.monotonic()
        problems = fetch(pool._transport, self._ids, again=False).problems
        now = time.monotonic()
        self._fetch_is_due = now + max(_SHORTEST_PAUSE, (now - began) * _PAUSE_PER_SECOND_OF_WORK)
        return problems
