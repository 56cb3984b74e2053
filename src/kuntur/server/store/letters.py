"""The outbox of mail. A letter is committed with its event, and deleted once it is sent."""

import logging
from collections.abc import Collection
from typing import Any, NamedTuple

from sqlalchemy import delete, func, select, update

from kuntur.protocol.codec import Decoder
from kuntur.scheduler.notification import Letter
from kuntur.server.store.database import Database
from kuntur.server.store.salvage import LARGEST, Unreadable, decoded, is_count
from kuntur.server.store.schema import letters

_decode = Decoder[Letter](Letter)


class Unsent(NamedTuple):
    id: int
    cluster: int
    tries: int
    letter: Letter | None  # None if it cannot be read


class Letters:
    """Clusters take turns, so that a hundred thousand letters of one do not delay another's."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._last_cluster = 0

    def last_id(self) -> int:
        query = select(func.max(letters.c.id)).where(letters.c.id < LARGEST)
        return max(int(self._database.rows(query)[0][0] or 0), 0)

    def is_empty(self) -> bool:
        return not self._database.rows(select(letters.c.id).limit(1))

    def next(self, now: float, busy: Collection[int]) -> Unsent | None:
        """One that is due, of a cluster that is not `busy`. New ones come before retries."""
        row = self._new(self._last_cluster, busy) or self._new(0, busy) or self._again(now, busy)
        if row is None:
            return None
        self._last_cluster = row.cluster if is_count(row.cluster) else 0
        try:
            letter = decoded(_decode, row.letter)
        except Unreadable as error:
            logging.warning("dropping stored mail %d, which cannot be read: %s", row.id, error)
            letter = None
        return Unsent(row.id, row.cluster, row.tries if is_count(row.tries) else 0, letter)

    def drop(self, unsent: Unsent) -> None:
        self._database.change(delete(letters).where(letters.c.id == unsent.id))

    def postpone(self, unsent: Unsent, until: float) -> None:
        later = update(letters).values(tries=unsent.tries + 1, due=until)
        self._database.change(later.where(letters.c.id == unsent.id))

    def hasten(self) -> None:
        """Make all due now."""
        self._database.change(update(letters).values(due=0).where(letters.c.due != 0))

    def _new(self, after: int, busy: Collection[int]) -> Any:
        query = select(letters).where(letters.c.due == 0).order_by(letters.c.cluster, letters.c.id)
        while rows := self._database.rows(query.where(letters.c.cluster > after).limit(1)):
            if (after := rows[0].cluster) not in busy:
                return rows[0]
        return None

    def _again(self, now: float, busy: Collection[int]) -> Any:
        query = select(letters).where(letters.c.due.between(1, now)).order_by(letters.c.due)
        rows = self._database.rows(query.limit(20))
        return next((row for row in rows if row.cluster not in busy), None)
