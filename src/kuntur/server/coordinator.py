"""Run the scheduler: give it time to work, commit what it decides, and only then tell anyone.

Handlers change the scheduler and call `wake`. All that they did before the next turn shares one
commit, so a busier server pays less for each job.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Generator
from typing import TypeVar

from sqlalchemy.exc import DBAPIError

from kuntur.errors import PoolError
from kuntur.files import outputs
from kuntur.files.checkpoints import Checkpoints
from kuntur.files.lanes import Lane
from kuntur.formats.words import byte_size
from kuntur.host import logs
from kuntur.host.reloading import LiveConfig
from kuntur.host.tasks import Background
from kuntur.model.accounts import FileOwner
from kuntur.model.ids import AttemptId, JobId
from kuntur.model.transfers import Rename, TransferFailure
from kuntur.protocol.link import Renewed, ToWorker, Welcome
from kuntur.scheduler.changes import Changes
from kuntur.scheduler.scheduler import Scheduler
from kuntur.scheduler.workers.roster import Worker
from kuntur.server.event_logs.delivery import EventLogs
from kuntur.server.job_log import log_changes
from kuntur.server.lifelines import take_lifelines
from kuntur.server.startup.revival import blame
from kuntur.server.startup.tenure import Tenure
from kuntur.server.store import Store
from kuntur.server.store.database import Away
from kuntur.server.transfers.node_outputs import NodeOutputs
from kuntur.server.user_files import UserFiles

T = TypeVar("T")

SLICE_SECONDS = 0.02  # the longest that one piece of work keeps the others waiting
_JOBS_PER_TURN = 500  # storing a change takes longer than deciding it, so that counts too
_BREATH_SECONDS = 0.001  # between slices: a request needs several rounds of the event loop
_RETRY_PATIENCE = 10  # commits that fail may take one part in this many of the server's time
_LEAST_ROOM = 2**18
_UNDONE = "Nothing was changed."
_PENDING = (
    "The request was taken, and is carried out as soon as it can be stored, unless the server "
    "stops before then. So check with `kuntur q` before you repeat it."
)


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
        tenure: Tenure,
    ) -> None:
        self.tenure = tenure
        self.is_shared = is_shared
        self.config = config
        self.files = files
        self.observers: list[Callable[[Changes], None]] = []  # told of each commit
        self._node_outputs = NodeOutputs(scheduler.queue, files)
        self.observers.append(self._node_outputs.observe)
        self.home_files: dict[str, bytes] = {}  # what a backup needs from outside the spool
        self.store = store
        self.checkpoints = checkpoints
        self.logs = EventLogs(store, files.of, self._cannot_log, tenure.holds)
        self.senders: dict[Worker, Callable[[list[ToWorker]], None]] = {}
        self.crashed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.background = Background(self.crash)
        self._scheduler = scheduler
        self._spool_thread = Lane(1)
        self._started = time.monotonic()
        self._turn_is_due = False
        self._alarm: asyncio.TimerHandle | None = None
        self._turned = asyncio.Event()
        self._failure: PoolError | None = None  # of the last commit
        self._retry_at = 0.0
        self._is_first_turn = True

    @property
    def scheduler(self) -> Scheduler:
        """With its clocks set to now."""
        self._set_time()
        return self._scheduler

    def start(self) -> None:
        self._turn()
        self.background.start(self.logs.watch_writers())
        self.background.start(self.logs.keep_syncing())

    def wake(self) -> None:
        if not self._turn_is_due:
            self._turn_is_due = True
            asyncio.get_running_loop().call_soon(self._due_turn)

    async def next_turn(self) -> None:
        await self._turned.wait()

    @property
    def is_behind(self) -> bool:
        """Does the scheduler hold changes that the database has failed to take?"""
        return self._failure is not None

    def check_database(self) -> None:
        """Call this before changing anything, so that a refusal is the whole truth."""
        self._check_running()
        if self._failure is not None:
            self._guarded_turn()
        if failure := self._failure or self.store.database.absence():
            raise type(failure)(failure.cause, remedy=f"{_UNDONE} {failure.remedy}")

    def check_room(self, size: int = 0) -> None:
        """The same, before new jobs that need `size` bytes. They must leave the reserve alone."""
        self.check_database()
        if (reserve := self.store.database.reserve) is None:
            return
        is_whole, free = reserve.fill(), reserve.free_bytes()
        # All is written twice, first to the journal.
        if not is_whole or (free is not None and free < 2 * size + _LEAST_ROOM):
            raise PoolError(
                f"the disk of the server's database is {'too full' if is_whole else 'full'}: "
                f"{byte_size(free or 0)} is free in {self.store.database.spool}",
                remedy="No jobs were queued. Free some space there, and submit again.",
            )

    async def committed(self) -> None:
        """Call this before answering: what the scheduler holds now is then durable and logged."""
        self.commit_now()
        await self.logs.written()

    def commit_now(self) -> None:
        """The same, without the wait for event logs."""
        self.try_commit()
        self.check_stored()

    def check_stored(self) -> None:
        """For a request that has changed the scheduler already."""
        self._check_running()
        if (failure := self._failure) is not None:
            remedy = f"{failure.remedy} {_PENDING}"
            if isinstance(failure, Away):
                raise Away(failure.cause, remedy=remedy, is_pending=True)
            raise PoolError(failure.cause, remedy=remedy)

    async def caught_up(self) -> None:
        """In place of `committed` for a request that only reads, and so outlives a full disk."""
        self.try_commit()
        await self.logs.written()

    def try_commit(self) -> None:
        """For reading the database and the scheduler as one state."""
        if self._scheduler.queue.changes:
            self._guarded_turn()
            self._check_running()

    async def drive(self, steps: Generator[None, None, T]) -> T:
        """Run a long piece of the scheduler's work to its end, a slice at a time."""
        while True:
            self._set_time()
            deadline = time.perf_counter() + SLICE_SECONDS
            self.wake()
            try:
                while self._has_time(deadline):
                    next(steps)
            except StopIteration as end:
                result: T = end.value
                return result
            await self.next_turn()
            await asyncio.sleep(_BREATH_SECONDS)

    def _has_time(self, deadline: float) -> bool:
        is_light = (
            self._failure is not None or len(self._scheduler.queue.changes.jobs) < _JOBS_PER_TURN
        )
        return is_light and time.perf_counter() < deadline

    def _set_time(self) -> None:
        self._scheduler.set_time(time.time(), time.monotonic() - self._started)

    def _wake_after_a_breath(self) -> None:
        if self._alarm is not None:
            self._alarm.cancel()
        self._alarm = asyncio.get_running_loop().call_later(_BREATH_SECONDS, self.wake)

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

    def _check_running(self) -> None:
        if self.crashed.done():
            raise PoolError("the server met a fault and is stopping", remedy="Try again.")

    def _turn(self) -> None:
        self.tenure.holds()
        scheduler = self.scheduler
        deadline = time.perf_counter() + SLICE_SECONDS
        while self._failure is None and scheduler.has_work() and self._has_time(deadline):
            scheduler.work()
        was_cut_short = not self._has_time(deadline)
        scheduler.gangs.review()
        changes = scheduler.queue.changes
        if self._commit(changes):
            self._carry_out(scheduler.take_changes())
            if was_cut_short:
                self._wake_after_a_breath()
            elif scheduler.has_work():
                self.wake()
        else:
            self._send(take_lifelines(changes, self.senders))
            logs.pass_on(changes.notices)
            changes.notices.clear()
        self._turned.set()
        self._turned = asyncio.Event()

    def _commit(self, changes: Changes) -> bool:
        """After a failure the changes stay with the scheduler, and later turns try them again."""
        if not changes.has_records():
            return True
        began = time.monotonic()
        if self._failure is not None and began < self._retry_at:
            return False
        try:
            self.logs.add(self.store.commit(changes))
        except DBAPIError as error:
            if absence := self.store.database.absence():  # which it reports, and knows the end of
                self._failure = absence
                return False
            cause = f"the server cannot write to its database: {error.orig}"
            remedy = self.store.database.remedy(error)
            if self._failure is None:
                logging.error("%s. %s Jobs go on running, and it keeps trying.", cause, remedy)
            self._failure = PoolError(cause, remedy=remedy)
            self._retry_at = began + _RETRY_PATIENCE * (time.monotonic() - began)
            return False
        if self._failure is not None:
            logging.info("the database can be written to again")
            self._failure = None
        return True

    def _send(self, messages: list[tuple[Worker, ToWorker]]) -> None:
        by_worker: dict[Worker, list[ToWorker]] = {}
        if not self.tenure.holds():  # a successor may be counting these leases down
            messages = [each for each in messages if not isinstance(each[1], Renewed | Welcome)]
        for worker, message in messages:
            by_worker.setdefault(worker, []).append(message)
        for worker, frame in by_worker.items():
            if send := self.senders.get(worker):
                send(frame)
                logs.trace("to the worker", frame)

    def _carry_out(self, changes: Changes) -> None:
        self._send(changes.messages)
        log_changes(changes)
        for observe in self.observers:
            observe(changes)
        for attempt, renames in changes.publish:
            self._publish(attempt, renames, replay=self._is_first_turn)
        by_owner: dict[FileOwner, list[Rename]] = {}
        for rename in changes.discard:
            by_owner.setdefault(rename.owner, []).append(rename)
        for owner, renames in by_owner.items():
            self.files.threads(owner).submit(outputs.discard, renames, self.files.of)
        if changes.stale_checkpoints:
            self._spool_thread.submit(self.checkpoints.delete, changes.stale_checkpoints)
        self._is_first_turn = False

    def _publish(self, attempt: AttemptId, renames: list[Rename], *, replay: bool) -> None:
        if attempt.node is not None:
            self.background.start(self._publish_for_node(attempt, renames, replay=replay))
            return
        self.files.convoy(renames[0].owner if renames else "").add(
            outputs.publishing(renames, self.files.of, replay=replay),
            lambda failure: self._published(attempt, failure),
            self.crash,
        )

    async def _publish_for_node(
        self, attempt: AttemptId, renames: list[Rename], *, replay: bool
    ) -> None:
        self._published(attempt, await self._node_outputs.publish(attempt, renames, replay=replay))

    def _published(self, attempt: AttemptId, failure: TransferFailure | None) -> None:
        try:
            self.scheduler.attempts.published(attempt, failure)
        except Exception as error:
            self.crash(error)
        self.wake()

    def _cannot_log(self, job: JobId, reason: str) -> None:
        self.scheduler.cannot_log(job, reason)
        self.wake()

    def crash(self, error: BaseException) -> None:
        """The state may be half changed. The store's is whole, and the next server starts there."""
        if not self.crashed.done():
            blame(self.store, error)
            self.crashed.set_exception(error)
