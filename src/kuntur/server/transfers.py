"""The routes by which a worker fetches an attempt's inputs and sends its outputs.

Users' files are touched only on threads. A request for an earlier epoch gets 409, and one for
anything but a job's present attempt gets 410.
"""

import asyncio
import io
import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from aiohttp import StreamReader, web
from aiohttp.http import HttpProcessingError

from kuntur.files import stream
from kuntur.files.outputs import Staging, discard_abandoned
from kuntur.files.receiving import receive
from kuntur.formats import transfer_plan
from kuntur.formats.config import knobs
from kuntur.model.events import TransferStage
from kuntur.model.ids import AttemptId
from kuntur.model.rights import Right
from kuntur.model.transfers import TransferResult
from kuntur.protocol import link
from kuntur.protocol.link import Cargo
from kuntur.scheduler.jobs import Job
from kuntur.server.callers import needs
from kuntur.server.coordinator import Coordinator
from kuntur.server.part import Part
from kuntur.server.web import answer, refusal
from kuntur.server.worker_links import WorkerLinks

T = TypeVar("T")

_THREADS = 64
_ATTEMPT = r"{attempt:\d{1,18}\.\d{1,18}\.\d{1,18}}"


class Transfers(Part):
    def __init__(self, coordinator: Coordinator, workers: WorkerLinks) -> None:
        super().__init__(coordinator)
        self._threads = ThreadPoolExecutor(_THREADS)
        self._workers = workers
        self._manifests = manifests = coordinator.config.at_start[knobs.SPOOL] / "staging"
        manifests.mkdir(exist_ok=True)
        if left_behind := list(manifests.iterdir()):
            attempts = (
                job.attempt for job in coordinator.scheduler.queue.select([]) if job.attempt
            )
            committed = {rename.staged for attempt in attempts for rename in attempt.outputs}
            self._threads.submit(discard_abandoned, left_behind, committed, coordinator.files.of)

    def routes(self) -> list[web.RouteDef]:
        prefix = f"{link.FILES_ROUTE}/{_ATTEMPT}"
        return [
            web.get(f"{prefix}/{Cargo.INPUTS}", self._send_inputs),
            web.put(f"{prefix}/{{cargo:{Cargo.OUTPUTS}|{Cargo.CHECKPOINT}}}", self._take_upload),
        ]

    @needs(Right.DAEMON)
    async def _send_inputs(self, request: web.Request) -> web.StreamResponse:
        attempt, job = self._find(request)
        ad = job.matched_ad()
        sources = transfer_plan.input_sources(ad)
        access = self._coordinator.files.of(job.cluster.file_owner)
        limit = transfer_plan.size_limit(ad, "MaxTransferInputMB")
        items = stream.read_sources(sources, limit, access)
        if "CheckpointNumber" in ad:
            items = itertools.chain(items, self._coordinator.checkpoints.restore(job.id))
        self._note(attempt, TransferStage.INPUT_STARTED)
        meter = stream.Meter(items)
        chunks = stream.to_chunks(meter)
        response = web.StreamResponse()
        while not meter.is_finished:
            chunk = await self._on_thread(lambda: next(chunks))
            if meter.is_finished:  # before the last chunk, or the job's start could come first
                self._note(attempt, TransferStage.INPUT_FINISHED, meter.size)
            await response.prepare(request)
            await response.write(chunk)
            self._coordinator.scheduler.attempts.note_progress(attempt, meter.size)
        return response

    @needs(Right.DAEMON)
    async def _take_upload(self, request: web.Request) -> web.Response:
        attempt, job = self._find(request)
        self._note(attempt, TransferStage.OUTPUT_STARTED)
        items = stream.from_stream(_blocking(request.content).read)
        try:
            if request.match_info["cargo"] == Cargo.OUTPUTS:
                return answer(await self._stage_outputs(attempt, job, items))
            return answer(await self._save_checkpoint(attempt, items))
        except stream.BrokenStream as error:
            return refusal(400, f"the upload broke off: {error}")

    async def _stage_outputs(
        self, attempt: AttemptId, job: Job, items: Iterator[stream.Item]
    ) -> TransferResult:
        targets, files = transfer_plan.OutputTargets(job.matched_ad()), self._coordinator.files
        staging = Staging(targets, self._manifests, job.cluster.file_owner, files.of)

        def stage() -> TransferResult:
            try:
                result = receive(items, staging, go_on=True)
            except stream.BrokenStream:
                staging.abandon()
                raise
            staging.finish()
            return result

        result = await self._on_thread(stage)
        self._note(attempt, TransferStage.OUTPUT_FINISHED, result.size)
        self._coordinator.scheduler.attempts.note_outputs(attempt, staging.whole)
        self._coordinator.commit_now()
        staging.forget()
        return result

    async def _save_checkpoint(
        self, attempt: AttemptId, items: Iterator[stream.Item]
    ) -> TransferResult:
        checkpoints = self._coordinator.checkpoints
        staged, result = await self._on_thread(lambda: checkpoints.stage(items))
        self._note(attempt, TransferStage.OUTPUT_FINISHED, result.size)
        attempts = self._coordinator.scheduler.attempts
        if result.failure is None and attempts.current(attempt):
            checkpoints.adopt(staged, attempt.job)  # on the loop, so the attempt cannot go stale
            attempts.note_checkpoint(attempt)
            self._coordinator.commit_now()
        else:
            staged.unlink(missing_ok=True)
        return result

    def _find(self, request: web.Request) -> tuple[AttemptId, Job]:
        worker = self._workers.sender_of(request)
        attempt = AttemptId(*map(int, request.match_info["attempt"].split(".")))
        job = self._coordinator.scheduler.attempts.current(attempt)
        if job is None or job.attempt is None or worker not in (None, job.attempt.worker):
            raise web.HTTPGone
        return attempt, job

    def _note(self, attempt: AttemptId, stage: TransferStage, size: int = 0) -> None:
        self._coordinator.scheduler.attempts.note_transfer(attempt, stage, size)
        self._coordinator.wake()

    async def _on_thread(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work)


def _blocking(content: StreamReader) -> io.BufferedReader:
    """A request's body, for a thread to read."""
    loop = asyncio.get_running_loop()

    class Body(io.RawIOBase):
        def readable(self) -> bool:
            return True

        def readinto(self, buffer: Any) -> int:
            try:
                data = asyncio.run_coroutine_threadsafe(content.read(len(buffer)), loop).result()
            except (HttpProcessingError, web.RequestPayloadError) as error:
                raise ConnectionError(str(error)) from None
            buffer[: len(data)] = data
            return len(data)

    return io.BufferedReader(Body(), 2**16)
