"""Open the queue where the configuration says it is, and only with the spool that goes with it."""

import asyncio
import contextlib
import logging
import os
import secrets
import shlex
import time
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Connection, func, select

from kuntur.errors import PoolError
from kuntur.formats import words
from kuntur.formats.config import Config, knobs
from kuntur.host.daemon import Daemon
from kuntur.server.access.listening import Listeners
from kuntur.server.startup import tenure
from kuntur.server.startup.standby import Standby
from kuntur.server.startup.tenure import SEAT_FILE, ContestedTenure, Seat, Tenure
from kuntur.server.store import Store, schema
from kuntur.server.store.database import Database
from kuntur.server.store.snapshots import RESTORED_FILE
from kuntur.server.store.sqlite import Sqlite

if TYPE_CHECKING:
    from kuntur.server.store.postgres.election import Election

_QUEUE = "queue.db"
_FIRST_CONTACT_SECONDS = 3.0
_PREDECESSOR_SECONDS = 7.0  # in which PostgreSQL notices that one has fallen silent
_POLL_SECONDS = 0.1
_EXPOSED = (
    "DATABASE_URL has a password, which this machine's users can read in the configuration. "
    "Put it in a file that only the server's account can read, and add ?passfile=FILE to the URL."
)


async def open_store(daemon: Daemon, config: Config, listeners: Listeners) -> tuple[Store, Tenure]:
    """A shared pool's server stands by here, for as long as another is active."""
    spool = config[knobs.SPOOL]
    if not config[knobs.DATABASE_URL]:
        if (spool / SEAT_FILE).exists() and not _has_sqlite_queue(spool):
            raise _elsewhere(spool, "is in PostgreSQL, and DATABASE_URL is not set")
        (spool / SEAT_FILE).unlink(missing_ok=True)
        listeners.listen()
        return Store(Sqlite(spool / _QUEUE)), Tenure()
    election, domain = _election(config), config[knobs.UID_DOMAIN]
    if listeners.address:
        tenure.enrol(spool, listeners.address, listeners.key_files)
        if election.place.has_password:
            daemon.announce(f"WARNING: {_EXPOSED}")
    if not await asyncio.to_thread(_first_try, election):
        if listeners.address:
            await Standby(daemon, spool, domain, listeners).wait_to_win(election)
        else:
            await asyncio.to_thread(_outwait_predecessor, election)
    database = _open(election, spool)
    store = Store(database)
    secret = secrets.token_urlsafe(24)
    seat = Seat(store.pool_id, store.epoch, listeners.address, listeners.pin, domain, secret)
    held = ContestedTenure(spool, seat, election)
    listeners.listen(tenure.shared_keys(spool))
    return store, held


def move_queue(config: Config) -> str:
    """Returns what was moved, in words."""
    election, spool = _election(config), config[knobs.SPOOL]
    if not _has_sqlite_queue(spool):
        raise PoolError(
            f"there is no SQLite queue in {spool} to move",
            remedy="For a new pool, or one that has moved, just set DATABASE_URL.",
        )
    if not _first_try(election):
        _outwait_predecessor(election)
    with contextlib.closing(_open(election, spool)) as database:
        counts = select(func.count(), func.count(schema.jobs.c.departure)).select_from(schema.jobs)
        ((jobs, ended),) = database.rows(counts)
    queued = words.count(jobs - ended, "queued job")
    return f"Moved {queued} and {ended:,} of the history to {database.name}."


def _election(config: Config) -> "Election":
    try:
        from kuntur.server.store.postgres.election import Election
        from kuntur.server.store.postgres.session import Place
    except ImportError as error:
        raise PoolError(
            f"DATABASE_URL needs psycopg, which cannot be loaded: {str(error).splitlines()[0]}",
            where=config.origin(knobs.DATABASE_URL.name),
            remedy="Install it with `pip install 'kuntur[postgres]'`.",
        ) from None
    config[knobs.SPOOL].mkdir(0o700, parents=True, exist_ok=True)
    return Election(Place(config[knobs.DATABASE_URL]))


def _first_try(election: "Election") -> bool:
    import psycopg

    from kuntur.server.store.postgres.session import in_words

    deadline = time.monotonic() + _FIRST_CONTACT_SECONDS
    while True:
        try:
            return election.poll()
        except psycopg.Error as error:
            if time.monotonic() > deadline:
                raise PoolError(
                    f"cannot reach {election.place.name}: {in_words(error)}",
                    remedy=_passfile_remedy(election.place.passfile)
                    or "Check DATABASE_URL, and that PostgreSQL runs. A server that root "
                    "starts connects from its own account, so name the database's user.",
                ) from None
        time.sleep(_POLL_SECONDS)


def _passfile_remedy(file: str) -> str:
    """libpq passes over one that it cannot use, and says only that it has no password."""
    if not file or (os.access(file, os.R_OK) and not os.stat(file).st_mode & 0o077):
        return ""
    return (
        f"The passfile {file} was not used. It needs a full path, mode 0600, and to belong to the "
        f"server's account (uid {os.geteuid()})."
    )


def _outwait_predecessor(election: "Election") -> None:
    deadline = time.monotonic() + _PREDECESSOR_SECONDS
    while not _first_try(election):
        if time.monotonic() > deadline:
            raise PoolError(
                f"another server is using {election.place.name}",
                remedy="Give each pool a database of its own. Only `kuntur server` can stand by.",
            )
        time.sleep(_POLL_SECONDS)


def _open(election: "Election", spool: Path) -> Database:
    from kuntur.server.store.postgres.database import Postgres

    database = Postgres(election, spool, tenure.step_down)
    stored = database.rows(select(schema.pool.c.id, schema.pool.c.epoch))
    if _has_sqlite_queue(spool):
        _take_in(database, [tuple(row) for row in stored])
    elif (seat := tenure.read_seat(spool)) and [seat.pool] != [row.id for row in stored]:
        raise _elsewhere(spool, f"is not in {database.name}")
    elif stored and not (spool / SEAT_FILE).exists():
        raise PoolError(
            f"{database.name} holds a pool's queue, and {spool} is not that pool's spool",
            remedy="Set SPOOL to the pool's own, or for a new pool name an empty database. If the "
            f"spool is lost, run `touch {shlex.quote(str(spool / SEAT_FILE))}` and start again: "
            "the queue goes on without its spooled files, its checkpoints and other servers' keys.",
        )
    return database


def _take_in(database: Database, stored: list[tuple[object, ...]]) -> None:
    """Move the SQLite queue, or a backup that was unpacked. It can be cut short at any point."""
    from kuntur.server.store.postgres import copying

    spool = database.spool
    with contextlib.closing(Sqlite(spool / _QUEUE)) as old:
        own = [tuple(row) for row in old.rows(select(schema.pool.c.id, schema.pool.c.epoch))]
        if stored and stored != own:  # which it is if an earlier try got that far
            raise PoolError(
                f"{spool} has a SQLite queue, and {database.name} already holds another",
                remedy=f"To move or restore it, name an empty database. To go on with the one in "
                f"PostgreSQL, move {old.name} away.",
            )

        def fill(target: Connection) -> None:
            with old.explained("read"), old.reading() as source:
                copying.fill(source, target)

        if not stored:
            with database.explained("put"):
                database.write(fill)
    if own:
        tenure.write_seat(spool, Seat(str(own[0][0])))
    kept = (spool / _QUEUE).rename(spool / f"queue.moved-{time.strftime('%Y%m%d-%H%M%S')}.db")
    (spool / _QUEUE).with_suffix(".reserve").unlink(missing_ok=True)
    logging.info("moved the queue to %s; the old file is now %s", database.name, kept)


def _has_sqlite_queue(spool: Path) -> bool:
    return (spool / _QUEUE).exists() or (spool / RESTORED_FILE).exists()


def _elsewhere(spool: Path, where: str) -> PoolError:
    return PoolError(
        f"the queue that goes with {spool} {where}",
        remedy=f"Correct DATABASE_URL. Or, for an empty queue, delete {spool / SEAT_FILE}.",
    )
