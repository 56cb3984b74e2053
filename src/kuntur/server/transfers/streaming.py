"""Bring `stream_output` and `stream_error` home while a job runs on another machine.

Each byte goes to the offset that it has in the sandbox's file, so nothing can be doubled. The
final transfer still sends the whole file, and renames it over this copy.
"""

import asyncio
import contextlib
import itertools
import logging
import math
from collections.abc import Callable

from kuntur.classad import EvaluationLimit
from kuntur.files.growing import GrowingCopy
from kuntur.formats.declared import streamed_by
from kuntur.model.ids import AttemptId
from kuntur.protocol.tailing import MAX_BYTES, ReadOutput, Stream
from kuntur.scheduler.changes import Changes
from kuntur.scheduler.jobs import Job
from kuntur.server.coordinator import Coordinator
from kuntur.server.part import Part
from kuntur.server.transfers.limits import output_limit
from kuntur.server.transfers.placed import placed
from kuntur.server.worker_links import WorkerLinks

_STREAMS: dict[str, Stream] = {"Out": "stdout", "Err": "stderr"}
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.2, 1.0
_POLLS_PER_SECOND = 500  # of all quiet streams together


class Streaming(Part):
    def __init__(self, coordinator: Coordinator, workers: WorkerLinks) -> None:
        super().__init__(coordinator)
        self._workers = workers
        self._following: dict[Job, tuple[AttemptId, asyncio.Event]] = {}
        coordinator.observers.append(self._observe)
        for job in placed(coordinator.scheduler.queue):
            self._consider(job, resume=True)

    def _observe(self, changes: Changes) -> None:
        for job in itertools.chain(changes.jobs.values(), changes.nodes):
            if self._following and job in self._following:
                attempt, ended = self._following[job]
                if job.attempt is not None and job.attempt_id() == attempt:
                    continue
                del self._following[job]
                ended.set()
            if job.attempt is not None and job.attempt.started_at is not None:
                self._consider(job, resume=False)

    def _consider(self, job: Job, *, resume: bool) -> None:
        attempt, owner = job.attempt, job.cluster.file_owner
        if attempt is None or attempt.started_at is None or attempt.ticket is not None:
            return
        if job.cluster.gang is not None and job.node is None:
            return  # its nodes have the files
        # Otherwise the job writes these files itself.
        is_apart = self._coordinator.is_shared or attempt.is_remote or isinstance(owner, int)
        if not (attempt.transfer_stage and is_apart):
            return
        if job.ad.get("StreamOut", False) is False and job.ad.get("StreamErr", False) is False:
            return
        try:
            paths = streamed_by(ad := job.matched_ad())
            limit, _ = output_limit(self._coordinator, ad)
        except EvaluationLimit:
            return
        self._following[job] = job.attempt_id(), (ended := asyncio.Event())
        files = self._coordinator.files
        for attribute, path in paths.items():
            copy = GrowingCopy(files.of(owner), path, resume=resume)
            if isinstance(owner, int):
                copy.charge = files.spool.mirror(owner).grow
            follower = _Follower(self._coordinator, self._workers, job, _STREAMS[attribute], copy)
            self._coordinator.background.start(
                follower.follow(ended, math.inf if limit is None else limit, self._longest_pause)
            )

    def _longest_pause(self) -> float:
        return max(_LONGEST_PAUSE, len(self._following) / _POLLS_PER_SECOND)


class _Follower:
    """One stream of one attempt."""

    def __init__(
        self,
        coordinator: Coordinator,
        workers: WorkerLinks,
        job: Job,
        stream: Stream,
        copy: GrowingCopy,
    ) -> None:
        self._coordinator = coordinator
        self._workers = workers
        self._job, self._attempt = job, job.attempt_id()
        self._owner = job.cluster.file_owner
        self._stream = stream
        self._copy = copy
        self._has_complained = False

    async def follow(
        self, ended: asyncio.Event, limit: float, longest_pause: Callable[[], float]
    ) -> None:
        files, pause = self._coordinator.files, _SHORTEST_PAUSE
        while not ended.is_set():
            try:
                gained = await self._poll() if self._copy.size < limit else 0
            except (OSError, ValueError) as error:
                self._complain(error)
                gained = 0
            pause = _SHORTEST_PAUSE if gained else min(pause * 1.5, longest_pause())
            if gained < MAX_BYTES // 2:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(ended.wait(), pause)
        with contextlib.suppress(OSError, ValueError):
            await files.run(self._owner, self._copy.close, not isinstance(self._owner, int))

    async def _poll(self) -> int:
        files, copy = self._coordinator.files, self._copy
        if not copy.is_open:
            if self._worker() is None:
                return 0
            await files.run(self._owner, copy.open)
            # The final file may have come meanwhile, and that one is not to be touched.
            if self._worker() is None:
                await files.run(self._owner, copy.close, False)
                return 0
            await files.run(self._owner, copy.begin)
        if (worker := self._worker()) is None:
            return 0
        wanted = ReadOutput(str(self._job.id), self._stream, copy.next_offset)
        peeked = await self._workers.peek(worker, self._attempt, wanted)
        if peeked is None or peeked.problem or peeked.data == copy.overlap:
            return 0
        if self._coordinator.scheduler.attempts.current(self._attempt) is None:
            return 0
        return await files.run(self._owner, copy.add, peeked.data)

    def _worker(self) -> str | None:
        """None once the attempt's ticket has come, after which its outputs are renamed."""
        attempt = self._job.attempt
        if attempt is None or attempt.ticket is not None or self._job.attempt_id() != self._attempt:
            return None
        return attempt.worker

    def _complain(self, error: Exception) -> None:
        if not self._has_complained:
            self._has_complained = True
            why = getattr(error, "strerror", None) or error
            logging.info("job %s: cannot stream to %r: %s", self._job.id, self._copy.path, why)
