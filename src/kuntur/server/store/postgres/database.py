"""The active server's connection to PostgreSQL.

Each write begins by checking that the stored epoch is still this server's. A thread keeps the
election's lock, and connects again after a break. Until it has, every call fails at once, so that
the event loop goes on renewing leases.
"""

import contextlib
import logging
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import psycopg
from sqlalchemy import Connection, Executable, Table
from sqlalchemy.dialects import postgresql
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from kuntur.server.store.database import Away, Database, Step, bring_up_to_date
from kuntur.server.store.postgres import copying
from kuntur.server.store.postgres.election import ANSWER_SECONDS, Election
from kuntur.server.store.postgres.session import Session, in_words

T = TypeVar("T")

# It fails unless the epoch is ours, and keeps another from beginning until we have committed.
_FENCE = "SELECT 1 / count(*) FROM (SELECT FROM pool WHERE epoch = %s FOR SHARE) AS ours"
_BEAT_SECONDS, _RETRY_SECONDS = 1.0, 0.2
_SECONDS_PER_ROW, _SECONDS_PER_BYTE = 1e-3, 2e-7  # beyond ANSWER_SECONDS
_REMEDY = "Running jobs go on, and the server resumes by itself when PostgreSQL is back."


class Postgres(Database):
    def __init__(self, election: Election, spool: Path, on_ousted: Callable[[int], None]) -> None:
        """The election is won. `on_ousted` is told, on a thread, of another server's epoch."""
        self.name, self.spool = election.place.name, spool
        self._election, self._on_ousted = election, on_ousted
        self._why_away = ""
        self._is_in_doubt = False  # has a commit failed that may have been carried out?
        self._rests_until = 0.0
        self._is_closed = False
        self._nudge = threading.Event()
        with self.explained("open"), _as_sqlalchemys():
            self._session, self._connection = self._connect()
        self.dialect = self._connection.dialect
        self._keeper = threading.Thread(target=self._keep, daemon=True, name="election")
        self._keeper.start()
        try:
            with self.explained("open"):
                self.write(lambda connection: bring_up_to_date(connection, self.name, spool))
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._is_closed = True
        self._nudge.set()
        self._keeper.join(ANSWER_SECONDS)
        self._session.close()

    def absence(self) -> Away | None:
        if not (self._why_away or self._is_in_doubt):
            return None
        why = self._why_away or "the connection broke"
        return Away(f"the server cannot reach {self.name}: {why}", remedy=_REMEDY)

    def remedy(self, error: DBAPIError) -> str:
        if isinstance(error.orig, psycopg.errors.DiskFull):
            return "Free some space on PostgreSQL's disk."
        return "See that DATABASE_URL's user may make and change tables there, and read its log."

    def insert(self, table: Table) -> postgresql.Insert:
        return postgresql.insert(table)

    def copier(self) -> Callable[[Path], None]:
        return partial(copying.back_up, self._election.place)

    def rows(self, query: Executable) -> Sequence[Any]:
        if absence := self.absence():  # in doubt, a job could be counted both here and in memory
            raise absence
        return super().rows(query)

    @contextlib.contextmanager
    def reading(self, *, is_long: bool = False) -> Iterator[Connection]:
        with self._use(math.inf if is_long else ANSWER_SECONDS) as connection, connection.begin():
            yield connection

    def write(self, work: Callable[[Connection], T]) -> T:
        with self.reading() as connection:
            if self.epoch is not None:
                connection.exec_driver_sql(_FENCE, (self.epoch,))
            return work(connection)

    def run(self, steps: Sequence[Step]) -> None:
        try:
            with self._use(ANSWER_SECONDS + _allowance(steps)):
                driver = self._session.driver
                with driver.pipeline(), driver.cursor() as cursor:
                    cursor.execute(_FENCE, (self.epoch,))
                    for statement, rows in steps:
                        if rows:
                            cursor.executemany(statement, rows)
                    driver.commit()
        except DBAPIError:
            self._is_in_doubt |= bool(self._why_away)
            raise
        self._is_in_doubt = False

    @contextlib.contextmanager
    def _use(self, seconds: float) -> Iterator[Connection]:
        if self._why_away:
            raise DBAPIError(None, None, psycopg.OperationalError(self._why_away))
        session, connection = self._session, self._connection
        limit = math.inf if self.epoch is None else seconds  # opening may move a whole pool
        with session.within(limit), _as_sqlalchemys():
            try:
                yield connection
            except (psycopg.Error, SQLAlchemyError) as error:
                self._recover(session, getattr(error, "orig", None) or error)
                raise

    def _recover(self, session: Session, error: BaseException) -> None:
        is_sound = not (session.is_cut or isinstance(error, psycopg.errors.DivisionByZero))
        if is_sound and not session.driver.closed:
            with contextlib.suppress(psycopg.Error):
                session.driver.rollback()
                return
        if time.monotonic() > session.deadline:
            # Or a database that hangs at each commit would always keep the event loop waiting.
            self._rests_until = time.monotonic() + ANSWER_SECONDS
            self._lose("it does not answer")
        else:
            self._lose(in_words(error))

    def _lose(self, why: str) -> None:
        if not self._why_away:
            self._why_away = why
            self._session.cut()
            self._nudge.set()

    def _connect(self) -> tuple[Session, Connection]:
        session = Session(self._election.place)
        try:
            self._election.become_writer(session)
            with session.within(ANSWER_SECONDS):
                return session, session.for_sqlalchemy()
        except BaseException:
            session.close()
            raise

    def _keep(self) -> None:
        has_complained = False
        while not self._is_closed:
            try:
                self._beat()
            except (psycopg.Error, SQLAlchemyError) as error:
                self._lose(in_words(error))
                if not has_complained:
                    logging.warning("cannot reach %s: %s. %s", self.name, in_words(error), _REMEDY)
                has_complained = True
            if has_complained and not self._why_away:
                logging.info("%s is back", self.name)
                has_complained = False
            self._nudge.wait(_RETRY_SECONDS if self._why_away else _BEAT_SECONDS)
            self._nudge.clear()
        self._election.close()

    def _beat(self) -> None:
        if not (has_lock := self._election.poll()):
            self._lose("another server holds its lock")
        if not self._why_away or self.epoch is None:
            return
        ((stored,),) = self._election.ask("SELECT max(epoch) FROM pool")
        if stored != self.epoch:
            self._on_ousted(stored)
        elif has_lock and time.monotonic() >= self._rests_until:
            self._session.close()
            self._session, self._connection = self._connect()
            self._why_away = ""


@contextlib.contextmanager
def _as_sqlalchemys() -> Iterator[None]:
    """The store knows one kind of failure."""
    try:
        yield
    except DBAPIError:
        raise
    except (psycopg.Error, SQLAlchemyError) as error:
        raise DBAPIError(None, None, error) from None


def _allowance(steps: Sequence[Step]) -> float:
    """A million jobs come as a few large rows."""
    values = (value for _, rows in steps for row in rows for value in row)
    size = sum(len(value) for value in values if type(value) is bytes)
    return size * _SECONDS_PER_BYTE + sum(len(rows) for _, rows in steps) * _SECONDS_PER_ROW
