"""The queue in a SQLite file, which is the default."""

import contextlib
import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import psutil
from sqlalchemy import Connection, StaticPool, Table, create_engine, event
from sqlalchemy.dialects import sqlite
from sqlalchemy.exc import DBAPIError

from kuntur.server.store.database import Database, Step, bring_up_to_date
from kuntur.server.store.reserve import Reserve
from kuntur.server.store.snapshots import adopt_restored, copy_database

_NETWORK_FILE_SYSTEMS = (
    "nfs",
    "cifs",
    "smb",
    "lustre",
    "gpfs",
    "beegfs",
    "ceph",
    "afs",
    "9p",
    "fuse",
    "panfs",
    "wekafs",
)

T = TypeVar("T")

_NO_ROOM = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN)
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class Sqlite(Database):
    reserve: Reserve

    def __init__(self, path: Path) -> None:
        self.name, self.spool, self._path = str(path), path.parent, path
        self.reserve = Reserve(path.with_suffix(".reserve"))
        adopt_restored(path)
        with self.explained("open"):
            self.connection = self._with_reserve(lambda: open_database(path))
        self.dialect = self.connection.dialect

    def close(self) -> None:
        self.connection.close()
        self.connection.engine.dispose()

    @contextlib.contextmanager
    def reading(self, *, is_long: bool = False) -> Iterator[Connection]:
        with self.connection.begin():
            yield self.connection

    def write(self, work: Callable[[Connection], T]) -> T:
        """It is tried again if the reserve can make room for it."""

        def transaction() -> T:
            with self.connection.begin():
                return work(self.connection)

        return self._with_reserve(transaction)

    def run(self, steps: Sequence[Step]) -> None:
        self._with_reserve(partial(self._run, steps))

    def insert(self, table: Table) -> sqlite.Insert:
        return sqlite.insert(table)

    def copier(self) -> Callable[[Path], None]:
        live = self.connection.connection.driver_connection
        assert isinstance(live, sqlite3.Connection)
        has_wal = live.execute("PRAGMA journal_mode").fetchone() == ("wal",)
        return partial(copy_database, live, self._path, has_wal=has_wal)

    def remedy(self, error: DBAPIError) -> str:
        if _code(error) in _DAMAGED:
            return (
                "The file is damaged. Restore a backup that `kuntur backup` made (see its --help), "
                "or move the file away to start with an empty queue."
            )
        if _code(error) in _NO_ROOM:
            return f"Free some space on the disk of {self.spool}."
        return "See that the file can be written to, and that no other program has it open."

    def _run(self, steps: Sequence[Step]) -> None:
        try:
            driver = _begin(self.connection)
            try:
                for statement, rows in steps:
                    if rows:
                        driver.executemany(statement, rows)
                driver.commit()
            except BaseException:
                driver.rollback()
                raise
        except sqlite3.Error as error:
            raise DBAPIError(None, None, error) from None

    def _with_reserve(self, work: Callable[[], T]) -> T:
        while True:
            try:
                return work()
            except DBAPIError as error:
                if _code(error) not in _NO_ROOM or not self.reserve.give_up_some():
                    raise


def open_database(path: Path) -> Connection:
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    # Jobs' environments are in it. SQLite gives its journals the same mode.
    os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
    engine = create_engine("sqlite://", creator=lambda: _connect(path), poolclass=StaticPool)
    event.listen(engine, "begin", _begin)
    try:
        connection = engine.connect()
        with connection.begin():
            bring_up_to_date(connection, str(path), path.parent)
    except DBAPIError:
        engine.dispose()
        raise
    return connection


def journal_mode(file_system: str) -> str:
    """WAL shares memory through the file, which a network file system does not keep coherent."""
    return "TRUNCATE" if file_system.startswith(_NETWORK_FILE_SYSTEMS) else "WAL"


def _file_system(path: Path) -> str:
    real = path.resolve()
    mounts = [
        mount for mount in psutil.disk_partitions(all=True) if real.is_relative_to(mount.mountpoint)
    ]
    # Of two mounts on one point, the later is on top.
    return max(reversed(mounts), key=lambda mount: len(mount.mountpoint)).fstype if mounts else ""


def _connect(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
    connection.text_factory = partial(str, encoding="utf-8", errors="replace")
    try:
        connection.execute(f"PRAGMA journal_mode={journal_mode(_file_system(path))}")
        connection.execute("PRAGMA synchronous=FULL")
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def _begin(connection: Connection) -> Any:
    """Left to itself, sqlite3 begins no transaction for DDL, so a migration could be half done."""
    driver: Any = connection.connection.driver_connection
    if driver.in_transaction:  # as a commit that failed can leave it
        driver.rollback()
    driver.execute("BEGIN")
    return driver


def _code(error: DBAPIError) -> int:
    return getattr(error.orig, "sqlite_errorcode", 0) & 0xFF
