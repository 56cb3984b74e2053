"""Carry committed events to their users' logs, each exactly once.

Events are appended at once, by a writer for each owner, since a log may be on a mount that hangs.
About once a second the logs are synced, and only then does the store's mark move on. A log that
keeps the mark waiting for too long gets copies of its events in the store instead. After a crash,
those and the events past the mark are looked for in their logs before they are written.
"""

import asyncio
import contextlib
import itertools
from collections import deque
from collections.abc import Callable

from sqlalchemy.exc import DBAPIError

from kuntur.files.access import AccessOf
from kuntur.files.appending import LogFile
from kuntur.files.lanes import Lanes
from kuntur.host.tasks import Background
from kuntur.model.accounts import FileOwner
from kuntur.model.ids import JobId
from kuntur.server.access.asker import ASKER
from kuntur.server.event_logs.backlog import Backlog, format_entries
from kuntur.server.event_logs.writer import BRIEF_SECONDS, PATIENCE_SECONDS, LogWriter
from kuntur.server.store.outbox import Entry, LogKey
from kuntur.server.store.store import Store
from kuntur.server.store.writing import Logged

_SYNC_SECONDS = 1.0
_SYNCS_OF_GRACE = 10  # for which a log may hold the mark back
_THREADS_EACH = 4
_MOST_TROUBLES = 3
_LOSSES_REMEMBERED = 1000


class EventLogs:
    def __init__(
        self,
        store: Store,
        files: AccessOf,
        on_unwritable: Callable[[JobId, str], None],
        may_write: Callable[[], bool] = lambda: True,
    ) -> None:
        self._may_write = may_write
        self._files = files
        self._outbox = store.outbox
        self._on_unwritable = on_unwritable
        self._lanes = Lanes(_THREADS_EACH)
        self._writers: dict[FileOwner, LogWriter] = {}
        self._losses: dict[int, str] = {}  # by cluster, oldest first
        self._fault: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._background = Background(self._fail)
        self._seen, self._marked = store.last_seq, self._outbox.mark
        self._seen_lately = deque([self._marked], maxlen=_SYNCS_OF_GRACE)
        self._recover()

    def add(self, events: list[Logged]) -> None:
        for seq, event, logs in events:
            for path, style, owner in logs:
                writer, log = self._find((owner, path))
                log.add(Entry(seq, event, style))
                writer.seen = seq
                writer.write_soon(log)
        if events:
            self._seen = events[-1].seq

    async def written(self) -> None:
        """Wait until the asker's logs show all that is committed, so that no answer is ahead."""
        asker, waits = ASKER.get(), []
        for owner, writer in self._writers.items():
            if writer.tried == writer.seen:
                continue
            if asker is None or isinstance(owner, int) or (asker.is_local and asker.name == owner):
                waits.append((writer, writer.seen, PATIENCE_SECONDS))
            elif asker.may_manage(f"{owner}@{asker.domain}") and not writer.is_slow():
                waits.append((writer, writer.seen, BRIEF_SECONDS))
        for writer, seq, patience in waits:
            await writer.reach(seq, patience)

    def troubles(self, clusters: set[int]) -> list[str]:
        """Why these clusters' logs are behind or lack events, in sentences for their user."""
        sentences = (
            f"The event log {log.path} is behind: "
            f"{log.problem.strerror if log.problem else 'a file system does not answer'}. "
            "Its events are kept, and will be written when that has passed."
            for writer in self._writers.values()
            for log in (writer.logs.values() if writer.is_hung() else writer.failing)
            if not clusters.isdisjoint(log.clusters) and not log.is_written()
        )
        losses = dict.fromkeys(self._losses[each] for each in clusters if each in self._losses)
        return list(itertools.islice(itertools.chain(sentences, losses), _MOST_TROUBLES))

    async def watch_writers(self) -> None:
        """Never returns, but raises what any writer raises."""
        await self._fault

    async def keep_syncing(self) -> None:
        while True:
            await asyncio.sleep(_SYNC_SECONDS)
            await self.tick()

    async def tick(self) -> None:
        self._seen_lately.append(self._seen)
        await self.sync(BRIEF_SECONDS)
        for writer in self._writers.values():
            writer.retry()

    async def sync(self, patience: float = 2.0) -> None:
        """Syncs that take longer go on, and count at a later call."""
        if syncs := [task for writer in self._writers.values() if (task := writer.sync_soon())]:
            await asyncio.wait(syncs, timeout=patience)
        with contextlib.suppress(DBAPIError):  # commits fail too, and say so
            self._move_mark()
        for owner, writer in list(self._writers.items()):
            writer.logs = {path: log for path, log in writer.logs.items() if not log.is_settled()}
            if writer.is_idle():
                del self._writers[owner]

    def _move_mark(self) -> None:
        logs = [log for writer in self._writers.values() for log in writer.logs.values()]
        firsts = {log: first for log in logs if (first := log.first_after(self._marked))}
        mark = min(firsts.values(), default=self._seen + 1) - 1
        mark = max(mark, self._seen_lately[0], self._marked)
        owed = {log: log.between(self._marked, mark) for log, seq in firsts.items() if seq <= mark}
        paid = [log for log in logs if log.owed_through and log.synced_through > log.paid_through]
        if mark == self._marked and not paid:
            return
        self._outbox.move_mark(
            mark,
            {log.key: entries for log, entries in owed.items()},
            {log.key: log.synced_through for log in paid},
        )
        self._marked = mark
        for log in paid:
            log.paid_through = log.synced_through
            if log.paid_through >= log.owed_through:
                log.owed_through = 0
        for log, entries in owed.items():
            log.stored(entries[-1].seq)

    def _recover(self) -> None:
        debts, past = self._outbox.debts(), self._outbox.past_mark()
        by_second: dict[int, list[Backlog]] = {}
        for key in {**debts, **past}:
            writer, log = self._find(key)
            if key in debts:
                log.owed_through, log.later = debts[key], []
            for entry in past.get(key, ()):
                log.add(entry)
            log.refill(self._outbox)
            log.told_through = self._marked
            if log.pending:
                by_second.setdefault(int(log.pending[0].event.time), []).append(log)
            writer.seen = self._seen
            writer.write_soon(log)
        for logs in by_second.values():
            earlier = self._outbox.just_before(
                max((log.pending[0] for log in logs), key=lambda entry: entry.seq)
            )
            for log in logs:
                written = [
                    each for each in earlier.get(log.key, ()) if each.seq < log.pending[0].seq
                ]
                log.file.doubt(format_entries(written))

    def _find(self, key: LogKey) -> tuple[LogWriter, Backlog]:
        owner, path = key
        if (writer := self._writers.get(owner)) is None:
            threads = self._lanes[None if isinstance(owner, int) else owner]
            writer = LogWriter(
                threads, self._outbox, self._background, self._on_unwritable, self._note_loss
            )
            self._writers[owner] = writer
        if (log := writer.logs.get(path)) is None:
            log = writer.logs[path] = Backlog(
                key, LogFile(path, self._files(owner), self._may_write)
            )
        return writer, log

    def _note_loss(self, cluster: int, sentence: str) -> None:
        self._losses[cluster] = sentence
        if len(self._losses) > _LOSSES_REMEMBERED:
            del self._losses[next(iter(self._losses))]

    def _fail(self, error: BaseException) -> None:
        if not self._fault.done():
            self._fault.set_exception(error)
