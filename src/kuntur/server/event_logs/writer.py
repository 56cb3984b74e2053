"""Write one owner's event logs, on that owner's threads and with that owner's rights."""

import asyncio
import contextlib
import errno
import logging
import time
from collections.abc import Callable
from concurrent.futures import Executor

from kuntur.errors import PoolError
from kuntur.files.appending import PASSING_ERRORS
from kuntur.host.tasks import Background
from kuntur.model.ids import JobId
from kuntur.server.event_logs.backlog import Backlog, sync, write
from kuntur.server.store.outbox import Outbox

BRIEF_SECONDS = 0.25
PATIENCE_SECONDS = 5.0

_REST_SECONDS = 0.02  # between rounds that nobody waits for, so that each has many events
_GIVE_UP_SECONDS = 7 * 24 * 3600
_RETRY_REST = 10  # times as long as the last round took, so that retries leave the server time
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)


class LogWriter:
    def __init__(
        self,
        threads: Executor,
        outbox: Outbox,
        background: Background,
        on_unwritable: Callable[[JobId, str], None],
        on_loss: Callable[[int, str], None],
    ) -> None:
        self.logs: dict[str, Backlog] = {}
        self.failing: set[Backlog] = set()
        self.seen = self.tried = 0
        self._threads, self._outbox, self._background = threads, outbox, background
        self._on_unwritable, self._on_loss = on_unwritable, on_loss
        self._due: dict[Backlog, None] = {}
        self._is_writing = self._is_syncing = False
        self._began = self._retry_at = 0.0
        self._last_round_seconds = 0.0
        self._progress = asyncio.Event()
        self._resting: asyncio.Future[None] | None = None
        self._wanted = 0  # the last event that anyone has waited for

    def is_idle(self) -> bool:
        return not (self.logs or self._is_writing or self._is_syncing)

    def is_hung(self) -> bool:
        return self._is_writing and time.monotonic() - self._began > PATIENCE_SECONDS

    def is_slow(self) -> bool:
        return self._last_round_seconds > BRIEF_SECONDS

    def write_soon(self, log: Backlog) -> None:
        self._due[log] = None
        if not self._is_writing:
            self._is_writing, self._began = True, time.monotonic()
            self._background.start(self._write_all())

    async def reach(self, seq: int, patience: float) -> None:
        """Wait until the events up to here were tried, or one round has taken that long."""
        self._wanted = max(self._wanted, seq)
        self._end_rest()
        with contextlib.suppress(TimeoutError):
            while self.tried < seq and (left := self._began + patience - time.monotonic()) > 0:
                async with asyncio.timeout(left):
                    await self._progress.wait()

    def retry(self) -> None:
        if time.monotonic() >= self._retry_at:
            for log in self.logs.values():
                if not log.is_written():
                    self.write_soon(log)

    def sync_soon(self) -> "asyncio.Task[None] | None":
        if self._is_syncing or not any(log.unsynced for log in self.logs.values()):
            return None
        self._is_syncing = True
        return self._background.start(self._sync())

    async def _sync(self) -> None:
        counts = {log: len(log.unsynced) for log in self.logs.values() if log.unsynced}
        await asyncio.get_running_loop().run_in_executor(self._threads, sync, counts)
        for log, count in counts.items():
            log.synced_through = log.unsynced[count - 1].seq
            del log.unsynced[:count]
        self._is_syncing = False

    async def _write_all(self) -> None:
        while self._due:
            self._began, seen, due, self._due = time.monotonic(), self.seen, self._due, {}
            await self._write_round(list(due))
            self._last_round_seconds = time.monotonic() - self._began
            self._retry_at = time.monotonic() + _RETRY_REST * min(self._last_round_seconds, 1)
            self.tried = seen
            self._progress.set()
            self._progress = asyncio.Event()
            if self._wanted <= self.tried and not any(log.later is not None for log in self._due):
                await self._rest()
        self._is_writing = False

    async def _rest(self) -> None:
        loop = asyncio.get_running_loop()
        self._resting = loop.create_future()
        alarm = loop.call_later(_REST_SECONDS, self._end_rest)
        await self._resting
        alarm.cancel()

    def _end_rest(self) -> None:
        if self._resting is not None and not self._resting.done():
            self._resting.set_result(None)

    async def _write_round(self, logs: list[Backlog]) -> None:
        with contextlib.suppress(PoolError):  # commits fail too, and say so
            for log in logs:
                log.refill(self._outbox)
        orders = [(log, log.pending[:], log.problem is not None) for log in logs if log.pending]
        outcomes = await asyncio.get_running_loop().run_in_executor(
            self._threads,
            lambda: [
                write(log.file, entries, is_failing=failing) for log, entries, failing in orders
            ],
        )
        for (log, entries, _), (count, error) in zip(orders, outcomes, strict=True):
            log.unsynced += entries[:count]
            del log.pending[:count]
            if error is None:
                self._recovered(log)
            else:
                self._failed(log, error, len(entries) - count)
            if log.problem is None and log.later is not None:
                self._due[log] = None

    def _recovered(self, log: Backlog) -> None:
        if log.problem is not None:
            logging.info("the event log %r can be written again", log.path)
            log.problem, log.failing_since = None, 0.0
            self.failing.discard(log)

    def _failed(self, log: Backlog, error: OSError, missing: int) -> None:
        log.failing_since = log.failing_since or time.monotonic()
        is_recent = time.monotonic() - log.failing_since < _GIVE_UP_SECONDS
        if error.errno in PASSING_ERRORS and is_recent:
            if log.problem is None:
                # A quota, or a pipe that nobody reads, is its user's own affair.
                is_news = not self.failing and error.errno not in (errno.EDQUOT, errno.EAGAIN)
                logging.log(
                    logging.WARNING if is_news else logging.INFO,
                    "cannot write the event log %r: %s; will keep trying",
                    log.path,
                    error.strerror,
                )
            log.problem = error
            self.failing.add(log)
            if error.errno in _NO_ROOM:
                self._tell_jobs(log, error)
            return
        jobs = self._tell_jobs(log, error)
        if jobs:
            why = f"cannot write the event log {log.path}: {error.strerror}"
            logging.info([f"job {job}: {why}" for job in jobs])
        for cluster in {entry.event.job.cluster for entry in log.pending[:missing]}:
            self._on_loss(cluster, f"The event log {log.path} lacks events: {error.strerror}.")
        log.unsynced += log.pending[:missing]  # which settles them
        del log.pending[:missing]
        log.file.forget_torn_entry()
        log.problem = None
        self.failing.discard(log)

    def _tell_jobs(self, log: Backlog, error: OSError) -> list[JobId]:
        entries = [*log.pending, *(log.later or ())]
        jobs = dict.fromkeys(entry.event.job for entry in entries if entry.seq > log.told_through)
        log.told_through = entries[-1].seq
        for job in jobs:
            self._on_unwritable(
                job, f"Failed to initialize user log to {log.path}: {error.strerror}"
            )
        return list(jobs)
