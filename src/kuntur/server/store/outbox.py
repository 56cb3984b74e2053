"""The committed events that their users' logs may still lack.

Those are the events past the pool's mark, and the copies in `owed`. A log that falls behind has
its events copied there, so that it holds back neither the mark nor the history's retention.
"""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import Connection, delete, func, insert, select, update

from kuntur.model.accounts import FileOwner
from kuntur.model.events import JobEvent
from kuntur.protocol.codec import Decoder, MalformedMessage, encode
from kuntur.scheduler.changes import EventLog
from kuntur.server.store import schema
from kuntur.server.store.archive import read_event

T = TypeVar("T")
LogKey = tuple[FileOwner, str]

_decode_logs = Decoder[tuple[EventLog, ...]](tuple[EventLog, ...])
_decode_key = Decoder[LogKey](tuple[FileOwner, str])


class Entry(NamedTuple):
    seq: int
    event: JobEvent
    style: int


class Outbox:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def mark(self) -> int:
        with self._connection.begin():
            return int(self._connection.scalar(select(schema.pool.c.logged_through)) or 0)

    def move_mark(
        self, mark: int, owed: Mapping[LogKey, Iterable[Entry]], paid: Mapping[LogKey, int]
    ) -> None:
        """`owed` is what logs lack of the events that it passes. `paid`: how far some have come."""
        execute, table = self._connection.execute, schema.owed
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
        with self._connection.begin():
            execute(update(schema.pool).values(logged_through=mark))
            if rows:
                execute(insert(table), rows)
            for key, seq in paid.items():
                execute(delete(table).where(table.c.log == encode(key), table.c.seq <= seq))

    def past(self, mark: int) -> dict[LogKey, list[Entry]]:
        events = schema.events
        query = select(events).where(events.c.seq > mark).order_by(events.c.seq)
        with self._connection.begin(), self._connection.execute(query) as rows:
            return _by_log(rows)

    def just_before(self, entry: Entry) -> dict[LogKey, list[Entry]]:
        """The earlier events of the same second, whose text can be the same as a later one's."""
        events = schema.events
        query = select(events).where(events.c.seq < entry.seq).order_by(events.c.seq.desc())
        earlier = []
        with self._connection.begin(), self._connection.execute(query) as rows:
            for row in rows:
                if (event := read_event(row)) and int(event.time) < int(entry.event.time):
                    break
                earlier.append(row)
        return _by_log(reversed(earlier))

    def debts(self) -> dict[LogKey, int]:
        """The logs that have fallen behind, each with the last event that is kept for it."""
        table = schema.owed
        query = select(table.c.log, func.max(table.c.seq)).group_by(table.c.log)
        with self._connection.begin():
            rows = self._connection.execute(query).all()
        return {key: seq for name, seq in rows if (key := _or_none(_decode_key, name))}

    def owed(self, key: LogKey, after: int, limit: int) -> list[Entry]:
        table = schema.owed
        query = select(table).where(table.c.log == encode(key), table.c.seq > after)
        entries: list[Entry] = []
        with (
            self._connection.begin(),
            self._connection.execute(query.order_by(table.c.seq)) as rows,
        ):
            for row in rows:
                if event := read_event(row):
                    entries.append(Entry(row.seq, event, row.style))
                if len(entries) == limit:
                    break
        return entries


def _by_log(rows: Iterable[Any]) -> dict[LogKey, list[Entry]]:
    found: dict[LogKey, list[Entry]] = {}
    for row in rows:
        if row.logs and (event := read_event(row)):
            for path, style, owner in _or_none(_decode_logs, row.logs) or ():
                found.setdefault((owner, path), []).append(Entry(row.seq, event, style))
    return found


def _or_none(decode: Decoder[T], data: bytes) -> T | None:
    """One damaged row must not keep the server from starting."""
    try:
        return decode(data)
    except MalformedMessage:
        return None
