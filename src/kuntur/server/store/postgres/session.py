"""Connections to PostgreSQL. libpq waits for ever for a silent one, so a thread cuts it off."""

import contextlib
import functools
import math
import os
import socket
import threading
import time
import weakref
from collections.abc import Iterator
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from sqlalchemy import Connection, StaticPool, create_engine

from kuntur.errors import ConfigError, PoolError

_OLDEST_VERSION = 14  # which has idle_session_timeout
_WATCH_SECONDS = 0.5
_DEFAULTS = {
    "connect_timeout": "3",
    "target_session_attrs": "read-write",  # of several hosts, the primary
    "application_name": "kuntur",
}
# The site's limits are for other programs, and would keep a deep queue from loading.
_SETTINGS = {
    "statement_timeout": "0",
    "lock_timeout": "0",
    "idle_session_timeout": "0",
    "idle_in_transaction_session_timeout": "0",
    "default_transaction_isolation": "read committed",
    "enable_seqscan": "off",  # or a plan made for a short queue would stay as it grows
    "jit": "off",
}


class Place:
    """Where the database is."""

    def __init__(self, url: str) -> None:
        try:
            given = conninfo_to_dict(url)
        except psycopg.Error:  # whose words may quote the password
            raise ConfigError(
                "DATABASE_URL is not one that PostgreSQL's library can read",
                remedy="Write postgresql://USER@HOST:PORT/DATABASE, or for a Unix socket "
                "postgresql://USER@/DATABASE?host=FOLDER.",
            ) from None
        self.conninfo = make_conninfo("", **{**_DEFAULTS, **given, "client_encoding": "UTF8"})
        self.has_password = bool(given.get("password"))
        self.passfile = str(given.get("passfile") or "")
        database = given.get("dbname") or given.get("user") or ""
        host = given.get("host") or given.get("hostaddr") or "the default socket"
        self.name = f"the PostgreSQL database {database} at {host}".replace("  ", " ")


class Session:
    """Making or using one raises psycopg.Error."""

    def __init__(self, place: Place, **settings: str) -> None:
        self.driver: psycopg.Connection[Any] = psycopg.connect(place.conninfo, autocommit=True)
        self.is_cut = False
        self.deadline = math.inf
        self._socket = socket.socket(fileno=os.dup(self.driver.fileno()))
        self._in_use = threading.RLock()
        _watchdog().add(self)
        try:
            with self.within(float(_DEFAULTS["connect_timeout"])):
                self._prepare(place, _SETTINGS | settings)
        except BaseException:
            self.close()
            raise

    @contextlib.contextmanager
    def within(self, seconds: float) -> Iterator[psycopg.Connection[Any]]:
        with self._in_use:
            self.deadline = time.monotonic() + seconds
            try:
                yield self.driver
            finally:
                self.deadline = math.inf

    def for_sqlalchemy(self) -> Connection:
        """From now on, each use begins a transaction."""
        self.driver.autocommit = False
        engine = create_engine(
            "postgresql+psycopg://",
            creator=lambda: self.driver,
            poolclass=StaticPool,
            pool_reset_on_return=None,  # a rollback on one that broke would log a traceback
            paramstyle="format",
            use_native_hstore=False,
        )
        return engine.connect()

    def cut(self) -> None:
        """From any thread: whatever waits for the database fails at once."""
        self.is_cut = True
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        with self._in_use:
            self.is_cut = True
            self.driver.close()
            self._socket.close()

    def _prepare(self, place: Place, settings: dict[str, str]) -> None:
        if (version := self.driver.info.server_version // 10_000) < _OLDEST_VERSION:
            raise PoolError(
                f"{place.name} has version {version}",
                remedy=f"Kuntur needs PostgreSQL {_OLDEST_VERSION} or later.",
            )
        self.driver.execute(
            "SELECT set_config(name, value, false) FROM unnest(%s::text[], %s::text[]) "
            "AS wanted(name, value) "
            "UNION ALL SELECT set_config('synchronous_commit', 'on', false) "
            "WHERE current_setting('synchronous_commit') = 'off'",
            (list(settings), list(settings.values())),
        )


def in_words(error: BaseException) -> str:
    """libpq's take several lines, of which the first says what happened."""
    first = str(error).strip().partition("\n")[0]
    return " ".join(first.removeprefix("connection failed: ").split())


class _Watchdog:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._sessions: weakref.WeakSet[Session] = weakref.WeakSet()
        threading.Thread(target=self._watch, daemon=True, name="watchdog").start()

    def add(self, session: Session) -> None:
        with self._lock:
            self._sessions.add(session)

    def _watch(self) -> None:
        while True:
            time.sleep(_WATCH_SECONDS)
            with self._lock:
                for session in self._sessions:
                    if session.deadline < time.monotonic():
                        session.cut()


_watchdog = functools.cache(_Watchdog)
