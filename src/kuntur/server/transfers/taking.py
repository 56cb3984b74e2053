"""Take an attempt's outputs, or its checkpoint, from its worker."""

import asyncio
import functools
import time
from collections.abc import Callable

from aiohttp import StreamReader, web
from aiohttp.http import HttpProcessingError

from kuntur.errors import PoolError
from kuntur.files.convoy import Steps, run_through
from kuntur.files.manifests import Manifests
from kuntur.files.outputs import Staging
from kuntur.files.receiving import Receiver
from kuntur.files.screening import Bounds, Screen
from kuntur.files.stream import CHUNK_BYTES, BrokenStream
from kuntur.formats import transfer_plan
from kuntur.formats.config import knobs
from kuntur.model.events import TransferStage
from kuntur.model.transfers import TransferResult
from kuntur.server.coordinator import Coordinator
from kuntur.server.transfers.limits import output_limit
from kuntur.server.transfers.passage import Passage
from kuntur.server.transfers.transit import Transit

_START_SECONDS = 60.0


async def wait_for_start(coordinator: Coordinator, passage: Passage) -> None:
    """An upload can overtake the link's report that the program started, which must come first."""
    attempt, deadline = passage.job.attempt, time.monotonic() + _START_SECONDS
    assert attempt is not None

    async def started() -> None:
        while attempt.started_at is None:
            if time.monotonic() > deadline:
                raise BrokenStream("the worker has not said that the job started")
            await coordinator.next_turn()

    if attempt.started_at is None:
        await passage.wait_for(started())


class Outputs:
    """Those of one upload. They wait beside their targets, for the attempt's ticket."""

    def __init__(self, coordinator: Coordinator, transit: Transit, manifests: Manifests) -> None:
        self._coordinator, self._transit = coordinator, transit
        ad, owner = transit.job.matched_ad(), transit.job.cluster.file_owner
        targets = transfer_plan.OutputTargets(ad)
        declared = transfer_plan.DeclaredFiles(ad, checkpoint=False)
        logs = transfer_plan.event_logs(ad)
        limit, knob = output_limit(coordinator, ad)
        if isinstance(owner, int):
            room = coordinator.files.spool.mirror(owner).room()
            if limit is None or room < limit:
                limit, knob = room, f"what is left of {knobs.MAX_SPOOL_MB_PER_USER.name}"
        bounds = Bounds(limit, knob, coordinator.config.current[knobs.MAX_TRANSFER_OUTPUT_FILES])
        self._staging = Staging(
            targets,
            manifests.current(),
            owner,
            coordinator.files.of,
            spared=lambda name: () if declared.names(name) else logs,
        )
        self._receiver = Receiver(self._staging)
        self._screen = Screen(self._receiver, declared, bounds, targets)

    def taking(self, pieces: list[bytes], is_last: bool) -> Steps[None]:
        """For a thread, as is `abandon`. Raises BrokenStream."""
        self._screen.feed(pieces, is_last=is_last)
        if is_last:
            self._receiver.close()
            yield from self._staging.finishing()
        else:
            self._staging.sync_files()  # or it would hold them open while it queues
            self._receiver.begin_writing_back()

    def abandon(self) -> None:
        self._receiver.close()
        self._staging.abandon()

    def note(self) -> TransferResult:
        """Tell the scheduler. Once that is committed, `forget` them and answer."""
        size, failure = self._receiver.size, self._receiver.failure or self._staging.failure
        self._transit.note(TransferStage.OUTPUT_FINISHED, size)
        attempts = self._coordinator.scheduler.attempts
        attempts.note_outputs(self._transit.attempt, self._staging.whole, failure)
        return TransferResult(size, failure)

    def forget(self) -> None:
        self._staging.forget()


async def take_outputs(
    coordinator: Coordinator, passage: Passage, manifests: Manifests
) -> TransferResult:
    outputs = Outputs(coordinator, passage, manifests)
    await _take(passage, lambda *chunk: run_through(outputs.taking(*chunk)), outputs.abandon)
    result = outputs.note()
    await _commit(coordinator, passage)
    outputs.forget()
    return result


async def take_checkpoint(coordinator: Coordinator, passage: Passage) -> TransferResult:
    ad, config = passage.job.matched_ad(), coordinator.config.current
    fresh = coordinator.checkpoints.begin()
    most = config[knobs.MAX_CHECKPOINT_MB] * 2**20, knobs.MAX_CHECKPOINT_MB.name
    own = output_limit(coordinator, ad)
    limit, knob = own if own[0] is not None and own[0] < most[0] else most
    bounds = Bounds(limit, knob, config[knobs.MAX_TRANSFER_OUTPUT_FILES])
    declared = transfer_plan.DeclaredFiles(ad, checkpoint=True)
    screen = Screen(fresh, declared, bounds, str)

    def feed(pieces: list[bytes], is_last: bool) -> None:
        screen.feed(pieces, is_last=is_last)
        if is_last:
            fresh.finish()

    await _take(passage, feed, fresh.abandon)
    passage.note(TransferStage.OUTPUT_FINISHED, fresh.size)
    attempts = coordinator.scheduler.attempts
    # The nodes of a parallel job save at different times, so theirs would not fit together.
    is_wanted = passage.attempt.node is None and attempts.current(passage.attempt)
    if fresh.failure is None and is_wanted:
        fresh.adopt(passage.attempt.job)  # on the loop, so the attempt cannot go stale
        attempts.note_checkpoint(passage.attempt)
        await _commit(coordinator, passage)
    else:
        passage.afterwards(fresh.abandon)
    return TransferResult(fresh.size, fresh.failure)


async def _take(
    passage: Passage, feed: Callable[[list[bytes], bool], None], abandon: Callable[[], None]
) -> None:
    content, is_last = passage.request.content, False
    try:
        while not is_last:
            reading = _read_chunk(content)
            pieces = await (reading if content.is_eof() else passage.wait_for(reading))
            if is_last := content.at_eof():
                passage.note(TransferStage.OUTPUT_STARTED)
            else:
                await passage.take_turn()
            await passage.on_thread(functools.partial(feed, pieces, is_last))
    except BaseException:
        passage.afterwards(abandon)
        raise
    passage.leave_queue()


async def _read_chunk(content: StreamReader) -> list[bytes]:
    pieces, size = [], 0
    try:
        while size < CHUNK_BYTES and (piece := await content.readany()):
            pieces.append(piece)
            size += len(piece)
    except (HttpProcessingError, web.RequestPayloadError) as error:
        raise BrokenStream(str(error)) from None
    return pieces


async def _commit(coordinator: Coordinator, passage: Passage) -> None:
    """While the database's disk is full, the worker keeps its files and waits."""
    while True:
        try:
            coordinator.commit_now()
            coordinator.check_database()
            return
        except PoolError:
            await passage.wait_for(asyncio.sleep(1))
