"""The routes by which a worker fetches an attempt's inputs and sends its outputs.

A request whose link is lost gets 409, and one for anything but a present attempt of the worker
that asks gets 410. An attempt has one request at a time: a new one breaks off the one before.
"""

import re
import threading
import time
from collections.abc import Awaitable, Callable

from aiohttp import web

from kuntur.files import stream
from kuntur.files.manifests import Manifests
from kuntur.files.outputs import discard_abandoned
from kuntur.formats.config import knobs
from kuntur.model.events import TransferStage
from kuntur.model.ids import AttemptId
from kuntur.model.rights import Right
from kuntur.protocol.codec import Decoder, MalformedMessage, encode
from kuntur.protocol.link import Cargo
from kuntur.protocol.transfers import MOST_WANTED, RECEIPT, WANTED, Receipt, Wanted
from kuntur.server.access.callers import needs
from kuntur.server.coordinator import Coordinator
from kuntur.server.part import Part
from kuntur.server.transfers.parcels import Parcels
from kuntur.server.transfers.passage import Passage
from kuntur.server.transfers.placed import placed
from kuntur.server.transfers.queue import TransferQueue
from kuntur.server.transfers.sending import Sender
from kuntur.server.transfers.taking import take_checkpoint, take_outputs, wait_for_start
from kuntur.server.web import refusal
from kuntur.server.worker_links import ATTEMPT_ROUTE, WorkerLinks

_METHOD = re.compile(r"[A-Z][a-z0-9]{0,63}")
_MOST_METHODS = 64
_LONGEST_PATH = 4096

_decode_wanted = Decoder[list[Wanted]](list[Wanted])
_decode_receipt = Decoder[Receipt](Receipt)


class Transfers(Part):
    def __init__(self, coordinator: Coordinator, workers: WorkerLinks) -> None:
        super().__init__(coordinator)
        self._workers = workers
        self._sender = Sender(coordinator)
        self._inputs, self._outputs = TransferQueue(), TransferQueue()
        self._passages: dict[AttemptId, Passage] = {}
        manifests = coordinator.config.at_start[knobs.SPOOL] / "staging"
        manifests.mkdir(0o700, exist_ok=True)
        self._manifests = Manifests(manifests)
        self._parcels = Parcels(
            coordinator, self._sender, self._manifests, self._passages.__contains__
        )
        workers.on_parcel = self._parcels.take
        if left_behind := list(manifests.iterdir()):
            attempts = (job.attempt for job in placed(coordinator.scheduler.queue) if job.attempt)
            committed = {rename.staged for attempt in attempts for rename in attempt.outputs}
            arguments = left_behind, committed, coordinator.files.of
            threading.Thread(target=discard_abandoned, args=arguments, daemon=True).start()

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get(f"{ATTEMPT_ROUTE}/{Cargo.INPUTS}", self._send_inputs, allow_head=False),
            web.post(f"{ATTEMPT_ROUTE}/{WANTED}", self._send_wanted),
            web.post(f"{ATTEMPT_ROUTE}/{RECEIPT}", self._take_receipt),
            web.put(
                f"{ATTEMPT_ROUTE}/{{cargo:{Cargo.OUTPUTS}|{Cargo.CHECKPOINT}}}", self._take_upload
            ),
        ]

    def configure(self) -> None:
        config = self._coordinator.config.current
        self._inputs.limit = config[knobs.MAX_CONCURRENT_UPLOADS]
        self._outputs.limit = config[knobs.MAX_CONCURRENT_DOWNLOADS]

    def tick(self) -> None:
        for attempt, passage in self._passages.items():
            if self._coordinator.scheduler.attempts.current(attempt) is None:
                passage.break_off()
        for queue in (self._inputs, self._outputs):
            queue.tick(time.monotonic())
        self._parcels.tick()
        self._manifests.tick()

    @needs(Right.DAEMON)
    async def _send_inputs(self, request: web.Request) -> web.StreamResponse:
        return await self._serve(request, self._sender.send_inputs, is_upload=False)

    @needs(Right.DAEMON)
    async def _send_wanted(self, request: web.Request) -> web.StreamResponse:
        wanted = _decode_wanted(await request.read())
        if len(wanted) > MOST_WANTED or any(len(each.path) > _LONGEST_PATH for each in wanted):
            raise MalformedMessage("it asks for too many files, or a path is too long")
        return await self._serve(
            request, lambda passage: self._sender.send_wanted(passage, wanted), is_upload=False
        )

    @needs(Right.DAEMON)
    async def _take_receipt(self, request: web.Request) -> web.StreamResponse:
        receipt = _decode_receipt(await request.read())
        if len(receipt) > _MOST_METHODS or not all(
            _METHOD.fullmatch(method) and all(0 <= count < 2**56 for count in counts)
            for method, counts in receipt.items()
        ):
            raise MalformedMessage("the receipt makes no sense")

        async def take(passage: Passage) -> web.StreamResponse:
            self._sender.finish(passage, receipt)
            return await passage.answer(b"")

        return await self._serve(request, take, is_upload=False)

    @needs(Right.DAEMON)
    async def _take_upload(self, request: web.Request) -> web.StreamResponse:
        async def take(passage: Passage) -> web.StreamResponse:
            await wait_for_start(self._coordinator, passage)
            if request.match_info["cargo"] == Cargo.OUTPUTS:
                result = await take_outputs(self._coordinator, passage, self._manifests)
            else:
                result = await take_checkpoint(self._coordinator, passage)
            return await passage.answer(encode(result))

        return await self._serve(request, take, is_upload=True)

    async def _serve(
        self,
        request: web.Request,
        handle: Callable[[Passage], Awaitable[web.StreamResponse]],
        *,
        is_upload: bool,
    ) -> web.StreamResponse:
        attempt, job = self._workers.attempt_of(request)
        manner = (
            (self._outputs, TransferStage.OUTPUT_STARTED, b" ")  # blanks may come before JSON
            if is_upload
            else (self._inputs, TransferStage.INPUT_STARTED, stream.KEEP_ALIVE)
        )
        if earlier := self._passages.get(attempt):
            earlier.break_off()
        self._parcels.supersede(attempt)
        passage = Passage(self._coordinator, request, attempt, job, *manner)
        self._passages[attempt] = passage
        try:
            return await handle(passage)
        except (stream.BrokenStream, ConnectionError) as error:
            if passage.has_spoken:
                passage.break_off()
            return refusal(400, f"the transfer broke off: {error}")
        finally:
            passage.leave_queue()
            if self._passages.get(attempt) is passage:
                del self._passages[attempt]
