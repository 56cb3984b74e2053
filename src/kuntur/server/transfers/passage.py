"""One request that moves an attempt's files: its place in the queue, its thread and its answer.

A thread only ever waits for the owner's files, never for the network or the queue. While the
request waits for anything, the worker gets a beat, by which it tells that from a broken link.
"""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor, Future
from typing import Any, TypeVar

from aiohttp import web

from kuntur.model.events import TransferStage
from kuntur.model.ids import AttemptId
from kuntur.protocol.transfers import BEAT_HEADER
from kuntur.scheduler.jobs import Job
from kuntur.server.coordinator import Coordinator
from kuntur.server.transfers.queue import TransferQueue
from kuntur.server.transfers.transit import SLOW_DISK, Transit

T = TypeVar("T")

_LOOK_SECONDS = 0.5
_QUEUED = {
    TransferStage.INPUT_STARTED: TransferStage.INPUT_QUEUED,
    TransferStage.OUTPUT_STARTED: TransferStage.OUTPUT_QUEUED,
}
_NEXT_TURN = "the rest of its input files wait in the server's queue (MAX_CONCURRENT_UPLOADS)"


class Passage(Transit):
    def __init__(
        self,
        coordinator: Coordinator,
        request: web.Request,
        attempt: AttemptId,
        job: Job,
        queue: TransferQueue,
        started: TransferStage,
        beat: bytes,
    ) -> None:
        super().__init__(coordinator, attempt, job)
        self.request = request
        self._queue, self._started, self._beat = queue, started, beat
        self._threads: Executor = coordinator.files.threads(job.cluster.file_owner)
        self._granted = asyncio.Event()
        self._place = queue.join(job.cluster.user, self._granted.set)
        self._running: Future[Any] | None = None
        self._response: web.StreamResponse | None = None
        self._spoke_at = time.monotonic()
        self._beat_seconds = 15.0
        with contextlib.suppress(ValueError):
            self._beat_seconds = float(request.headers.get(BEAT_HEADER, ""))

    async def take_turn(self) -> None:
        """Before each chunk of a transfer that has more than one."""
        while not self._queue.ask(self._place, time.monotonic()):
            self.note(_QUEUED[self._started])
            self.set_step(_NEXT_TURN)
            self._granted.clear()
            await self.wait_for(self._granted.wait())
            self.set_step("")
        self.note(self._started)

    async def on_thread(self, work: Callable[[], T]) -> T:
        self._running = running = self._threads.submit(work)
        result = await self.wait_for(asyncio.wrap_future(running), lambda: self.set_step(SLOW_DISK))
        self.set_step("")
        self._check_link()  # or a request that was replaced could undo the work of its successor
        return result

    def _check_link(self) -> asyncio.Transport:
        transport = self.request.transport
        if transport is None or transport.is_closing():
            raise ConnectionResetError("the worker has gone")
        return transport

    async def wait_for(self, work: Awaitable[T], if_slow: Callable[[], None] = lambda: None) -> T:
        """Raises ConnectionError if the request ends meanwhile."""
        pending = asyncio.ensure_future(work)
        try:
            while not (await asyncio.wait([pending], timeout=_LOOK_SECONDS))[0]:
                transport = self._check_link()
                if_slow()
                is_due = time.monotonic() - self._spoke_at >= self._beat_seconds
                if is_due and not transport.get_write_buffer_size():
                    await self.write(self._beat)
            return pending.result()
        finally:
            pending.cancel()

    async def write(self, data: bytes) -> None:
        if self._response is None:
            self._response = web.StreamResponse()
            await self._response.prepare(self.request)
        await self._response.write(data)
        self._spoke_at = time.monotonic()

    async def answer(self, last: bytes) -> web.StreamResponse:
        self._coordinator.try_commit()  # the worker will not ask again, so its events must last
        if self._response is None:
            return web.Response(body=last)
        await self.write(last)
        return self._response

    @property
    def has_spoken(self) -> bool:
        return self._response is not None

    def break_off(self) -> None:
        if self.request.transport is not None:
            self.request.transport.abort()

    def leave_queue(self) -> None:
        self._queue.leave(self._place, time.monotonic())

    def afterwards(self, work: Callable[[], object]) -> None:
        """Do this on a thread, once the last work on one has ended, which may be never."""
        if self._running is None:
            self._threads.submit(work)
        else:
            self._running.add_done_callback(lambda _: self._threads.submit(work))
