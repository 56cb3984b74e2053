"""What one event log is still owed, and the work of writing it."""

import bisect
import logging
from collections.abc import Iterable, Sequence
from operator import attrgetter

from kuntur.files.appending import LogFile
from kuntur.formats.eventlog import Style, format_event
from kuntur.server.store.outbox import Entry, LogKey, Outbox

PAGE = 500  # of entries that a log which has fallen behind keeps in memory

_seq = attrgetter("seq")


class Backlog:
    """In order, its entries are `unsynced`, `pending`, any that only the store has, and `later`."""

    def __init__(self, key: LogKey, file: LogFile) -> None:
        self.key = key
        self.owner, self.path = key
        self.file = file
        self.unsynced: list[Entry] = []
        self.pending: list[Entry] = []
        self.later: list[Entry] | None = None  # None if no entry is only in the store
        self.loaded_through = 0  # where those begin
        self.owed_through = 0  # the last entry of which the store has a copy, while it has any
        self.synced_through = self.paid_through = 0  # the second, as far as the store knows
        self.problem: OSError | None = None
        self.failing_since = 0.0
        self.told_through = 0  # of entries whose jobs were told of the problem
        self.clusters: set[int] = set()

    def add(self, entry: Entry) -> None:
        (self.pending if self.later is None else self.later).append(entry)
        self.clusters.add(entry.event.job.cluster)

    def is_written(self) -> bool:
        return not self.pending and self.later is None

    def is_settled(self) -> bool:
        return self.is_written() and not self.unsynced and not self.owed_through

    def refill(self, outbox: Outbox) -> None:
        if self.pending or self.later is None:
            return
        if page := outbox.owed(self.key, self.loaded_through, PAGE):
            self.pending, self.loaded_through = page, page[-1].seq
            self.clusters.update(entry.event.job.cluster for entry in page)
        else:
            self.pending, self.later = self.later, None

    def between(self, after: int, through: int) -> list[Entry]:
        """The entries in memory that are not known to be on the log's disk."""
        return [
            entry
            for part in self._parts()
            for entry in part[_past(part, after) : _past(part, through)]
        ]

    def first_after(self, seq: int) -> int | None:
        parts = (part for part in self._parts() if part and part[-1].seq > seq)
        return next((part[_past(part, seq)].seq for part in parts), None)

    def stored(self, through: int) -> None:
        """The store has copies of the entries up to here, so memory can let go of some."""
        self.owed_through = through
        if self.later is not None:
            del self.later[: _past(self.later, through)]
        elif len(self.pending) > PAGE:
            self.later, self.loaded_through = [], self.pending[-1].seq

    def _parts(self) -> tuple[list[Entry], ...]:
        return self.unsynced, self.pending, self.later or []


def write(
    file: LogFile, entries: Sequence[Entry], *, is_failing: bool
) -> tuple[int, OSError | None]:
    """Blocks. Returns how many entries the log has now, and why not all."""
    done = 0
    for batch in (entries[:1], entries[1:]) if is_failing else (entries,):
        texts = format_entries(batch)
        try:
            file.append(texts)
        except OSError as error:
            return done + len(batch) - len(texts), error
        except ValueError as error:  # a NUL in the path
            return done, OSError(0, str(error))
        done += len(batch)
    return done, None


def sync(logs: Iterable[Backlog]) -> None:
    for log in logs:
        log.file.sync()


def format_entries(entries: Sequence[Entry]) -> list[bytes]:
    texts = []
    for _, event, style in entries:
        try:
            texts.append(format_event(event, Style(style)).encode(errors="backslashreplace"))
        except Exception:
            # It is stored, so raising would stop this server and each one after it.
            logging.exception("job %s: cannot write event %03d", event.job, event.number)
            texts.append(b"")
    return texts


def _past(entries: list[Entry], seq: int) -> int:
    return bisect.bisect_right(entries, seq, key=_seq)
