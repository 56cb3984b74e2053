"""Open the SQLite file safely, and bring it to this version's schema."""

import contextlib
import logging
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import psutil
from sqlalchemy import Connection, Executable, StaticPool, create_engine, event, inspect, text
from sqlalchemy.exc import DBAPIError

from kuntur.errors import PoolError
from kuntur.server.store.reserve import Reserve
from kuntur.server.store.schema import REVISION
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

Step = tuple[str, Sequence[tuple[Any, ...]]]  # a compiled statement, and the rows to run it on

_NO_ROOM = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN)
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class Database:
    """The one connection, which has no transaction open between calls."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.reserve = Reserve(path.with_suffix(".reserve"))
        adopt_restored(path)
        with self.explained("open"):
            self.connection = self._with_reserve(lambda: open_database(path))

    def close(self) -> None:
        self.connection.close()
        self.connection.engine.dispose()

    def rows(self, query: Executable) -> Sequence[Any]:
        with self.explained("read"), self.connection.begin():
            return self.connection.execute(query).all()

    def write(self, work: Callable[[Connection], T]) -> T:
        """In one transaction, which is tried again if the reserve can make room for it."""

        def transaction() -> T:
            with self.connection.begin():
                return work(self.connection)

        return self._with_reserve(transaction)

    def run(self, steps: Sequence[Step]) -> None:
        """As `write`, straight on the driver."""
        self._with_reserve(partial(self._run, steps))

    def change(self, statement: Executable) -> None:
        self.write(lambda connection: connection.execute(statement))

    def copier(self) -> Callable[[Path], None]:
        """What a thread can call to copy the database as it is at one moment."""
        live = self.connection.connection.driver_connection
        assert isinstance(live, sqlite3.Connection)
        has_wal = live.execute("PRAGMA journal_mode").fetchone() == ("wal",)
        return partial(copy_database, live, self.path, has_wal=has_wal)

    @contextlib.contextmanager
    def explained(self, verb: str) -> Iterator[None]:
        try:
            yield
        except DBAPIError as error:
            raise PoolError(
                f"cannot {verb} the queue in {self.path}: {error.orig}", remedy=self.remedy(error)
            ) from None

    def remedy(self, error: DBAPIError) -> str:
        if _code(error) in _DAMAGED:
            return (
                "The file is damaged. Restore a backup that `kuntur backup` made (see its --help), "
                "or move the file away to start with an empty queue."
            )
        if _code(error) in _NO_ROOM:
            return f"Free some space on the disk of {self.path.parent}."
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
            if _revision(connection) != REVISION:
                _migrate(connection, path)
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


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    revision: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    return revision


def _migrate(connection: Connection, path: Path) -> None:
    # Imported only here, since Alembic would add a third of a second to every start.
    logging.getLogger("alembic").setLevel(logging.WARNING)
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    config = Config(attributes={"connection": connection})
    try:
        with _migrations(path.parent) as folder:
            config.set_main_option("script_location", str(folder).replace("%", "%%"))
            command.upgrade(config, REVISION)
    except CommandError:
        raise PoolError(
            f"the queue in {path} has format {_revision(connection)}, from a later Kuntur",
            remedy="Upgrade Kuntur, or choose another KUNTUR_HOME.",
        ) from None


@contextlib.contextmanager
def _migrations(scratch: Path) -> Iterator[Path]:
    """A server that has given up root may reach its code only through /proc/self/fd, and Alembic
    would resolve that to the real path."""
    folder = Path(__file__).with_name("migrations")
    if not folder.is_relative_to("/proc"):
        yield folder
        return
    with tempfile.TemporaryDirectory(dir=scratch) as copy:
        yield shutil.copytree(folder, Path(copy, "migrations"))
