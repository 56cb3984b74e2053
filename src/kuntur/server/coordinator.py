"""Run the scheduler: give it time to work, commit what it decides, and only then tell anyone.

Handlers change the scheduler and call `wake`. All that they did before the next turn shares one
commit, so a busier server pays less for each job.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from sqlalchemy.exc import DBAPIError

from kuntur.errors import PoolError
from kuntur.files import outputs
from kuntur.files.checkpoints import Checkpoints
from kuntur.host import logs
from kuntur.host.reloading import LiveConfig
from kuntur.host.tasks import Background
from kuntur.model.ids import AttemptId, JobId
from kuntur.model.transfers import Rename
from kuntur.protocol.link import ToWorker
from kuntur.scheduler.changes import Changes
from kuntur.scheduler.roster import Worker
from kuntur.scheduler.scheduler import Scheduler
from kuntur.server.event_logs import EventLogs
from kuntur.server.job_log import log_changes
from kuntur.server.store import Store
from kuntur.server.user_files import UserFiles

T = TypeVar("T")

SLICE_SECONDS = 0.02  # the longest that one piece of work keeps the others waiting
_FILE_THREADS = 16


class Coordinator:
    def __init__(
        self,
        scheduler: Scheduler,
        store: Store,
        checkpoints: Checkpoints,
        files: UserFiles,
        config: LiveConfig,
        *,
        is_shared: bool,
    ) -> None:
        self.is_shared = is_shared
        self.config = config
        self.files = files
        self.observers: list[Callable[[Changes], None]] = []  # told of each commit
        self.store = store
        self.checkpoints = checkpoints
        self.logs = EventLogs(store, files.of, self._cannot_log)
        self.senders: dict[Worker, Callable[[list[ToWorker]], None]] = {}
        self.crashed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.background = Background(self.crash)
        self._scheduler = scheduler
        self._file_threads = ThreadPoolExecutor(_FILE_THREADS)
        self._started = time.monotonic()
        self._turn_is_due = False
        self._turned = asyncio.Event()
        self._commit_failure: str | None = None
        self._is_first_turn = True

    @property
    def scheduler(self) -> Scheduler:
        """With its clocks set to now."""
        self._set_time()
        return self._scheduler

    def start(self) -> None:
        self._turn()
        self.background.start(self.logs.keep_writing())
        self.background.start(self.logs.keep_syncing())

    def wake(self) -> None:
        if not self._turn_is_due:
            self._turn_is_due = True
            asyncio.get_running_loop().call_soon(self._due_turn)

    async def next_turn(self) -> None:
        await self._turned.wait()

    async def committed(self) -> None:
        """Call this before answering: what the scheduler holds now is then durable and logged."""
        self.commit_now()
        await self.logs.written()

    def commit_now(self) -> None:
        """For reading the database and the scheduler as one state."""
        if self._scheduler.queue.changes:
            self._guarded_turn()
            self.check_database()

    def check_database(self) -> None:
        if self.crashed.done():
            raise PoolError("the server met a fault and is stopping", remedy="Try again.")
        if self._commit_failure is not None:
            raise PoolError(
                f"the server cannot write to its database: {self._commit_failure}",
                remedy="Free some space on the disk of the pool's home. The server keeps trying, "
                "so check with `kuntur q` before you repeat a request.",
            )

    async def drive(self, steps: Generator[None, None, T]) -> T:
        """Run a long piece of the scheduler's work to its end, a slice at a time."""
        while True:
            self._set_time()
            deadline = time.perf_counter() + SLICE_SECONDS
            self.wake()
            try:
                while time.perf_counter() < deadline:
                    next(steps)
            except StopIteration as end:
                result: T = end.value
                return result
            await self.next_turn()

    def _set_time(self) -> None:
        self._scheduler.set_time(time.time(), time.monotonic() - self._started)

    def _due_turn(self) -> None:
        self._turn_is_due = False
        self._guarded_turn()

    def _guarded_turn(self) -> None:
        if self.crashed.done():
            return
        try:
            self._turn()
        except Exception as error:
            self.crash(error)

    def _turn(self) -> None:
        scheduler = self.scheduler
        deadline = time.perf_counter() + SLICE_SECONDS
        while (
            self._commit_failure is None and scheduler.has_work() and time.perf_counter() < deadline
        ):
            scheduler.work()
        if self._commit(scheduler.queue.changes):
            self._carry_out(scheduler.take_changes())
            if scheduler.has_work():
                self.wake()
        self._turned.set()
        self._turned = asyncio.Event()

    def _commit(self, changes: Changes) -> bool:
        """After a failure the changes stay with the scheduler, and each turn tries them again."""
        try:
            if changes.has_records():
                self.logs.add(self.store.commit(changes))
        except DBAPIError as error:
            if self._commit_failure is None:
                logging.error("cannot write to the database, and will keep trying: %s", error.orig)
            self._commit_failure = str(error.orig)
            return False
        self._commit_failure = None
        return True

    def _carry_out(self, changes: Changes) -> None:
        by_worker: dict[Worker, list[ToWorker]] = {}
        for worker, message in changes.messages:
            by_worker.setdefault(worker, []).append(message)
        for worker, messages in by_worker.items():
            if send := self.senders.get(worker):
                send(messages)
                logs.trace("to the worker", messages)
        log_changes(changes)
        for observe in self.observers:
            observe(changes)
        for attempt, renames in changes.publish:
            self.background.start(self._publish(attempt, renames, replay=self._is_first_turn))
        if changes.discard:
            self._file_threads.submit(outputs.discard, changes.discard, self.files.of)
        if changes.stale_checkpoints:
            self._file_threads.submit(self.checkpoints.delete, changes.stale_checkpoints)
        self._is_first_turn = False

    async def _publish(self, attempt: AttemptId, renames: list[Rename], *, replay: bool) -> None:
        failure = await asyncio.get_running_loop().run_in_executor(
            self._file_threads, lambda: outputs.publish(renames, self.files.of, replay=replay)
        )
        self.scheduler.attempts.published(attempt, failure)
        self.wake()

    def _cannot_log(self, job: JobId, reason: str) -> None:
        self.scheduler.cannot_log(job, reason)
        self.wake()

    def crash(self, error: BaseException) -> None:
        """The state may be half changed. The store's is whole, and the next server starts there."""
        if not self.crashed.done():
            self.crashed.set_exception(error)
