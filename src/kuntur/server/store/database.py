"""Open the SQLite file safely, and bring it to this version's schema."""

import logging
import os
import sqlite3
from pathlib import Path

import psutil
from sqlalchemy import Connection, StaticPool, create_engine, event, inspect, text
from sqlalchemy.exc import DBAPIError

from kuntur.errors import PoolError
from kuntur.server.store.schema import REVISION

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


def open_database(path: Path) -> Connection:
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    # Jobs' environments are in it. SQLite gives its journals the same mode.
    os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
    engine = create_engine("sqlite://", creator=lambda: _connect(path), poolclass=StaticPool)
    # Left to itself, sqlite3 begins no transaction for DDL, so a migration could be half done.
    event.listen(engine, "begin", lambda c: c.connection.driver_connection.execute("BEGIN"))
    try:
        connection = engine.connect()
        with connection.begin():
            if _revision(connection) != REVISION:
                _migrate(connection, path)
    except DBAPIError as error:
        raise PoolError(
            f"cannot open the queue in {path}: {error.orig}",
            remedy="If the disk is full, free some of it. If the file is damaged, move it away "
            "to start with an empty queue.",
        ) from None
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
    connection = sqlite3.connect(path, isolation_level=None)
    connection.execute(f"PRAGMA journal_mode={journal_mode(_file_system(path))}")
    connection.execute("PRAGMA synchronous=FULL")
    return connection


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
    config.set_main_option(
        "script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%")
    )
    try:
        command.upgrade(config, REVISION)
    except CommandError:
        raise PoolError(
            f"the queue in {path} has format {_revision(connection)}, from a later Kuntur",
            remedy="Upgrade Kuntur, or choose another KUNTUR_HOME.",
        ) from None
