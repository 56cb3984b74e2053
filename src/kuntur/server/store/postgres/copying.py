"""Copy every table between SQLite and PostgreSQL, in constant memory."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

import psycopg
from sqlalchemy import Connection, LargeBinary, insert, select
from sqlalchemy.exc import DBAPIError

from kuntur.errors import PoolError
from kuntur.server.store.postgres.session import Place, Session, in_words
from kuntur.server.store.salvage import as_bytes
from kuntur.server.store.schema import metadata
from kuntur.server.store.snapshots import mark_as_backup
from kuntur.server.store.sqlite import open_database

_AT_ONCE = 500


def fill(source: Connection, target: Connection) -> None:
    """From SQLite into empty tables, within a transaction of each."""
    driver: Any = target.connection.driver_connection
    for table in metadata.sorted_tables:
        names = ", ".join(f'"{column.name}"' for column in table.columns)
        # A record that was mended by hand is usually text.
        binary = [n for n, each in enumerate(table.columns) if isinstance(each.type, LargeBinary)]
        with driver.cursor() as cursor, cursor.copy(f"COPY {table} ({names}) FROM STDIN") as copy:
            for row in source.execute(select(table)):
                values = list(row)
                for place in binary:
                    if values[place] is not None:
                        values[place] = as_bytes(values[place])
                copy.write_row(values)


def back_up(place: Place, file: Path) -> None:
    """For a thread. Raises PoolError for the database, and sqlite3.Error for the file."""
    try:
        with closing(Session(place, default_transaction_isolation="repeatable read")) as session:
            _empty_into(session.for_sqlalchemy(), file)
    except (psycopg.Error, DBAPIError) as error:
        if isinstance(cause := getattr(error, "orig", error), sqlite3.Error):
            raise cause from None
        raise PoolError(
            f"the server cannot copy its queue from {place.name}: {in_words(cause)}",
            remedy="Try again when PostgreSQL is back.",
        ) from None


def _empty_into(source: Connection, file: Path) -> None:
    target = open_database(file)
    try:
        with source.begin(), target.begin():
            for table in metadata.sorted_tables:
                rows = source.execute(select(table), execution_options={"yield_per": _AT_ONCE})
                for some in rows.mappings().partitions():
                    target.execute(insert(table), [dict(row) for row in some])
            driver: Any = target.connection.driver_connection
            mark_as_backup(driver)
    finally:
        target.close()
        target.engine.dispose()
