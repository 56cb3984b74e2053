"""The committed events that their users' logs may still lack.

Those are the events past the pool's mark, and the copies in `owed`. A log that falls behind has
its events copied there, so that it holds back neither the mark nor the history's retention.
"""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from sqlalchemy import Connection, Executable, delete, func, select, update

from kuntur.model.accounts import FileOwner
from kuntur.model.events import JobEvent
from kuntur.protocol.codec import Decoder, encode
from kuntur.scheduler.changes import EventLog
from kuntur.server.store import schema
from kuntur.server.store.archive import read_event, warn_once
from kuntur.server.store.database import Database
from kuntur.server.store.salvage import Unreadable, decoded, is_count

LogKey = tuple[FileOwner, str]

_AT_ONCE = 500

_decode_logs = Decoder[tuple[EventLog, ...]](tuple[EventLog, ...])
_decode_key = Decoder[LogKey](tuple[FileOwner, str])


class Entry(NamedTuple):
    seq: int
    event: JobEvent
    style: int


class Outbox:
    """Reading raises a PoolError if the database fails."""

    def __init__(self, database: Database, mark: int) -> None:
        self.mark = mark
        self._database = database

    def move_mark(
        self, mark: int, owed: Mapping[LogKey, Iterable[Entry]], paid: Mapping[LogKey, int]
    ) -> None:
        """`owed` is what logs lack of the events that it passes. `paid`: how far some have come."""
        table = schema.owed
        rows = [
            {
                "log": name,
                "seq": seq,
                "style": style,
                "version": schema.EVENT_VERSION,
                "event": encode(event),
            }
            for name, entries in ((encode(key), entries) for key, entries in owed.items())
            for seq, event, style in entries
        ]

        def work(connection: Connection) -> None:
            connection.execute(update(schema.pool).values(logged_through=mark))
            if rows:
                # A mark that was damaged, and so set back, passes some events a second time.
                connection.execute(self._database.insert(table).on_conflict_do_nothing(), rows)
            for key, seq in paid.items():
                connection.execute(
                    delete(table).where(table.c.log == encode(key), table.c.seq <= seq)
                )

        self._database.write(work)
        self.mark = mark

    def past_mark(self) -> dict[LogKey, list[Entry]]:
        events = schema.events
        query = select(events).where(events.c.seq > self.mark).order_by(events.c.seq)
        with self._rows(query, is_long=True) as rows:
            return _by_log(rows)

    def just_before(self, entry: Entry) -> dict[LogKey, list[Entry]]:
        """The earlier events of the same second, whose text can be the same as a later one's."""
        events = schema.events
        query = select(events).where(events.c.seq < entry.seq).order_by(events.c.seq.desc())
        earlier = []
        with self._rows(query) as rows:
            for row in rows:
                if (event := read_event(row)) and int(event.time) < int(entry.event.time):
                    break
                earlier.append(row)
        return _by_log(reversed(earlier))

    def debts(self) -> dict[LogKey, int]:
        """The logs that have fallen behind, each with the last event that is kept for it."""
        table, debts = schema.owed, {}
        query = select(table.c.log, func.max(table.c.seq)).where(table.c.seq <= self.mark)
        for name, seq in self._database.rows(query.group_by(table.c.log)):
            try:
                debts[decoded(_decode_key, name)] = seq
            except Unreadable as error:
                warn_once(f"skipping the events owed to a log whose name cannot be read: {error}")
        return debts

    def owed(self, key: LogKey, after: int, limit: int) -> list[Entry]:
        table = schema.owed
        query = select(table).where(
            table.c.log == encode(key), table.c.seq.between(after + 1, self.mark)
        )
        entries: list[Entry] = []
        with self._rows(query.order_by(table.c.seq)) as rows:
            for row in rows:
                if is_count(row.seq) and (event := read_event(row)):
                    entries.append(Entry(row.seq, event, row.style if row.style in (1, 2) else 0))
                if len(entries) == limit:
                    break
        return entries

    @contextlib.contextmanager
    def _rows(self, query: Executable, *, is_long: bool = False) -> Iterator[Iterable[Any]]:
        """Fetched only as far as they are read."""
        with (
            self._database.explained("read"),
            self._database.reading(is_long=is_long) as connection,
            connection.execute(query, execution_options={"yield_per": _AT_ONCE}) as rows,
        ):
            yield rows


def _by_log(rows: Iterable[Any]) -> dict[LogKey, list[Entry]]:
    found: dict[LogKey, list[Entry]] = {}
    for row in rows:
        if row.logs and (event := read_event(row)):
            try:
                for path, style, owner in decoded(_decode_logs, row.logs):
                    found.setdefault((owner, path), []).append(Entry(row.seq, event, style))
            except Unreadable as error:
                warn_once(
                    f"job {event.job}: event {event.number:03} may be missing from its event log, "
                    f"whose stored name cannot be read: {error}"
                )
    return found
