"""The active server is the one that holds an advisory lock.

PostgreSQL frees it when the holder's connection ends, and ends that connection once it has been
silent for a few seconds. So a server that is stopped or cut off loses it too.
"""

import math
from collections.abc import Sequence
from typing import Any

import psycopg

from kuntur.host.daemon import boot_clock
from kuntur.server.store.postgres.session import Place, Session

SILENCE_SECONDS = 5.0
ANSWER_SECONDS = 4.0

# A pool is a schema, so one database can hold several.
_POOL = "hashtext(coalesce(current_schema(), ''))"
_ELECTION, _WRITING = 0x4B554E54, 0x4B554E55
_HEAD_START_SECONDS = 3.0  # after PostgreSQL's restart, for the server that was active


class Election:
    """For one thread at a time. Its methods raise psycopg.Error."""

    def __init__(self, place: Place) -> None:
        self.place = place
        self._session: Session | None = None
        self._has_connected = self._has_lock = self._has_ever_won = False
        self._tries_from = 0.0
        self._held_at = -math.inf

    def is_surely_won(self) -> bool:
        """From any thread."""
        return self._has_lock and boot_clock() < self._held_at + SILENCE_SECONDS - 1

    def poll(self) -> bool:
        """Take the lock if it is free, or keep it. To be called at least every second."""
        asked_at = boot_clock()
        self._connect()
        if self._has_lock or asked_at < self._tries_from:
            self.ask("SELECT 1")
        else:
            ((self._has_lock,),) = self.ask(f"SELECT pg_try_advisory_lock({_ELECTION}, {_POOL})")
        if self._has_lock:
            self._has_ever_won, self._held_at = True, asked_at
        return self._has_lock

    def ask(self, query: str) -> Sequence[Any]:
        assert self._session is not None
        try:
            with self._session.within(ANSWER_SECONDS) as driver:
                return driver.execute(query).fetchall()
        except psycopg.Error:
            self.close()
            raise

    def become_writer(self, session: Session) -> None:
        """End the earlier writer's connection, so that what it has begun is settled."""
        with session.within(ANSWER_SECONDS) as driver:
            driver.execute(
                "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory' "
                f"AND classid = {_WRITING} AND objid = {_POOL}::oid AND objsubid = 2 "
                "AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
            )
            driver.execute(f"SELECT pg_advisory_lock({_WRITING}, {_POOL})")

    def close(self) -> None:
        self._has_lock = False
        if self._session is not None:
            self._session.close()
            self._session = None

    def _connect(self) -> None:
        if self._session is None:
            self._session = Session(self.place, idle_session_timeout=f"{SILENCE_SECONDS:.0f}s")
            if self._has_connected and not self._has_ever_won:
                self._tries_from = boot_clock() + _HEAD_START_SECONDS
            self._has_connected = True
