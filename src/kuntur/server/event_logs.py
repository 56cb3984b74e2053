"""Carry committed events to their users' logs, each exactly once.

Events are appended at once, on a thread, since a log may be on a mount that hangs. About once a
second the logs are synced, and only then does the store's mark move on. After a crash, events past
the mark are looked for in their logs before they are written.
"""

import asyncio
import errno
import logging
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from sqlalchemy.exc import DBAPIError

from kuntur.files.access import AccessOf
from kuntur.files.appending import append, still_missing
from kuntur.files.outputs import sync
from kuntur.formats.eventlog import Style, format_event
from kuntur.model.events import JobEvent
from kuntur.model.ids import JobId
from kuntur.server.store.store import Logged, Store

_SYNC_SECONDS = 1.0
_PATIENCE_SECONDS = 5.0
_WORTH_RETRYING = {
    errno.ENOSPC,
    errno.EDQUOT,
    errno.EIO,
    errno.ESTALE,
    errno.EMFILE,
    errno.ENFILE,
    errno.EAGAIN,
}

_Entries = list[tuple[JobEvent, int]]  # with the style of each


@dataclass(slots=True)
class _Backlog:
    """What one log is still owed."""

    first_seq: int
    entries: _Entries = field(default_factory=list)
    data: bytearray = field(default_factory=bytearray)  # formatted, and left over from a failure
    preceded_by: _Entries | None = None  # set if the log may hold some of the entries already


class EventLogs:
    def __init__(
        self, store: Store, files: AccessOf, on_unwritable: Callable[[JobId, str], None]
    ) -> None:
        self._files = files
        self._store = store
        self._on_unwritable = on_unwritable
        self._writer, self._syncer = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._waiting: list[Logged] = []
        self._stuck: dict[str, _Backlog] = {}
        self._unsynced: set[str] = set()
        self._news = asyncio.Event()
        self._progress = asyncio.Event()
        self._is_hung = False
        written, doubtful = store.unlogged()
        self._seen = store.last_seq
        self._tried = self._marked = doubtful[0].seq - 1 if doubtful else store.last_seq
        _sort_into(self._stuck, doubtful)
        before: dict[str, _Backlog] = {}
        _sort_into(before, written)
        for path, backlog in self._stuck.items():
            backlog.preceded_by = before[path].entries if path in before else []
        self._news.set()

    def add(self, events: list[Logged]) -> None:
        if not events:
            return
        was_idle = self._tried == self._seen
        self._seen = events[-1].seq
        self._waiting += (entry for entry in events if entry.logs)
        if was_idle and not self._waiting:
            self._tried = self._seen
        else:
            self._news.set()

    async def written(self) -> None:
        """Wait until the logs show all that is committed, so that no answer is ahead of them."""
        wanted = self._seen
        while self._tried < wanted and not self._is_hung:
            try:
                await asyncio.wait_for(self._progress.wait(), _PATIENCE_SECONDS)
            except TimeoutError:
                self._is_hung = True

    async def keep_writing(self) -> None:
        while True:
            await self._news.wait()
            self._news.clear()
            seen, waiting, self._waiting = self._seen, self._waiting, []
            backlogs = dict(self._stuck)
            _sort_into(backlogs, waiting)
            failures = await asyncio.get_running_loop().run_in_executor(
                self._writer, _write, backlogs
            )
            self._unsynced.update(backlogs)
            self._stuck = {
                path: backlogs[path]
                for path, error in failures.items()
                if self._will_retry(path, error, waiting)
            }
            self._tried, self._is_hung = seen, False
            self._progress.set()
            self._progress = asyncio.Event()

    async def keep_syncing(self) -> None:
        while True:
            await asyncio.sleep(_SYNC_SECONDS)
            await self.sync()
            if self._stuck:
                self._news.set()

    async def sync(self) -> None:
        mark = min([self._tried, *(backlog.first_seq - 1 for backlog in self._stuck.values())])
        if mark <= self._marked:
            return
        paths, self._unsynced = self._unsynced, set()
        await asyncio.get_running_loop().run_in_executor(self._syncer, _sync_all, paths)
        try:
            self._store.mark_logged(mark)
        except DBAPIError:
            return  # commits fail too, and say so
        self._marked = mark

    def _will_retry(self, path: str, error: Exception, events: list[Logged]) -> bool:
        why = error.strerror if isinstance(error, OSError) else str(error)
        if isinstance(error, OSError) and error.errno in _WORTH_RETRYING:
            if path not in self._stuck:
                logging.warning("cannot write the event log %r: %s; will keep trying", path, why)
            return True
        jobs = dict.fromkeys(e.event.job for e in events if any(log.path == path for log in e.logs))
        if jobs:
            logging.info([f"job {job}: cannot write the event log {path}: {why}" for job in jobs])
        for job in jobs:
            self._on_unwritable(job, f"Failed to initialize user log to {path}: {why}")
        return False


def _sort_into(backlogs: dict[str, _Backlog], events: list[Logged]) -> None:
    for seq, event, logs in events:
        for path, style, _ in logs:
            if path not in backlogs:
                backlogs[path] = _Backlog(seq)
            backlogs[path].entries.append((event, style))


def _write(backlogs: dict[str, _Backlog]) -> dict[str, Exception]:
    failures: dict[str, Exception] = {}
    for path, backlog in backlogs.items():
        entries, backlog.entries = _format(backlog.entries), []
        if backlog.preceded_by is None:
            backlog.data += b"".join(entries)
        else:
            backlog.data += still_missing(path, _format(backlog.preceded_by), entries)
            backlog.preceded_by = None
        try:
            append(path, backlog.data)
        except (OSError, ValueError) as error:
            failures[path] = error
    return failures


def _format(entries: _Entries) -> list[bytes]:
    texts = []
    for event, style in entries:
        try:
            texts.append(format_event(event, Style(style)).encode(errors="backslashreplace"))
        except Exception:
            # It is stored, so raising would stop this server and each one after it.
            logging.exception("job %s: cannot write event %03d", event.job, event.number)
    return texts


def _sync_all(paths: Iterable[str]) -> None:
    for path in paths:
        sync(path)
