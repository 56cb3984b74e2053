"""Serve the small transfers that come on workers' links.

The link never waits for one: the files are touched on a thread of their owner's, and the answer
follows the next commit. Whatever is unusual is declined, and left to `routes`.
"""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from kuntur.errors import KunturError
from kuntur.files import stream
from kuntur.files.convoy import Steps, at_once
from kuntur.files.manifests import Manifests
from kuntur.model.events import TransferStage
from kuntur.model.ids import AttemptId
from kuntur.protocol import parcels
from kuntur.protocol.codec import encode
from kuntur.scheduler.changes import Changes
from kuntur.scheduler.jobs import Job
from kuntur.server.coordinator import Coordinator
from kuntur.server.transfers.sending import Sender
from kuntur.server.transfers.taking import Outputs
from kuntur.server.transfers.transit import SLOW_DISK, Transit

T = TypeVar("T")

Reply = Callable[[bytes], None]
"""Sends a frame on the link that asked, if that still stands."""

_read_request = parcels.Reader(parcels.Request)


class _Parcel(Transit):
    def __init__(
        self, coordinator: Coordinator, attempt: AttemptId, job: Job, number: int, reply: Reply
    ) -> None:
        super().__init__(coordinator, attempt, job)
        self._number, self._reply, self._placed = number, reply, job.attempt
        self.is_superseded = False

    def is_wanted(self) -> bool:
        """A node that is withdrawn may be placed again under the same number."""
        return not self.is_superseded and self.job.attempt is self._placed

    def answer(self, data: bytes | None) -> None:
        self._reply(parcels.to_frame(parcels.Answer(self._number, data)))


class Parcels:
    def __init__(
        self,
        coordinator: Coordinator,
        sender: Sender,
        manifests: Manifests,
        has_request: Callable[[AttemptId], bool],
    ) -> None:
        self._coordinator, self._sender, self._manifests = coordinator, sender, manifests
        self._has_request = has_request
        self._on_threads: dict[AttemptId, _Parcel] = {}
        self._after_commit: list[Callable[[], None]] = []
        coordinator.observers.append(self._committed)

    def take(self, worker: str, frame: bytes, reply: Reply) -> None:
        """Raises MalformedMessage."""
        request = _read_request(frame)
        attempt = AttemptId(*request.attempt)
        job = self._coordinator.scheduler.attempts.current(attempt)
        if job is None or job.attempt is None or job.attempt.worker != worker:
            reply(parcels.to_frame(parcels.Answer(request.number)))
            return
        parcel = _Parcel(self._coordinator, attempt, job, request.number, reply)
        try:
            if self.supersede(attempt) or self._has_request(attempt):
                parcel.answer(None)
            elif request.outputs is None:
                self._send_inputs(parcel, request.has_cache)
            elif job.attempt.started_at is None:
                parcel.answer(None)
            else:
                self._take_outputs(parcel, request.outputs)
        except KunturError:
            parcel.answer(None)

    def supersede(self, attempt: AttemptId) -> bool:
        """The worker asks again, so it has given up on any parcel. Is one still on a thread?"""
        if parcel := self._on_threads.get(attempt):
            parcel.is_superseded = True
        return parcel is not None

    def tick(self) -> None:
        for parcel in self._on_threads.values():
            if parcel.is_wanted():
                parcel.set_step(SLOW_DISK)

    def _send_inputs(self, parcel: _Parcel, has_cache: bool) -> None:
        items = self._sender.inputs(parcel, has_cache=has_cache)
        meter = stream.Meter(items)

        def read() -> bytes | None:
            with contextlib.closing(items):
                data, _ = stream.to_parcel(meter)
            return data

        def conclude(data: bytes | None) -> None:
            if data is None:
                parcel.answer(None)
                return
            self._sender.note_sent(parcel, meter, has_cache=has_cache)
            self._after_commit.append(partial(parcel.answer, data))

        self._on_thread(parcel, at_once(read), conclude, lambda: None)

    def _take_outputs(self, parcel: _Parcel, data: bytes) -> None:
        outputs = Outputs(self._coordinator, parcel, self._manifests)
        parcel.note(TransferStage.OUTPUT_STARTED)

        def conclude(_: None) -> None:
            result = encode(outputs.note())
            self._after_commit += outputs.forget, partial(parcel.answer, result)

        self._on_thread(parcel, outputs.taking([data], True), conclude, outputs.abandon)

    def _on_thread(
        self,
        parcel: _Parcel,
        steps: Steps[T],
        conclude: Callable[[T], None],
        abandon: Callable[[], None],
    ) -> None:
        coordinator, owner = self._coordinator, parcel.job.cluster.file_owner

        def decline(_: Exception | None = None) -> None:
            """The request that follows meets any error again, and reports it."""
            del self._on_threads[parcel.attempt]
            coordinator.files.threads(owner).submit(abandon)
            parcel.answer(None)

        def finish(outcome: T) -> None:
            if not parcel.is_wanted():
                decline()
                return
            del self._on_threads[parcel.attempt]
            parcel.set_step("")
            try:
                conclude(outcome)
            except Exception as error:
                coordinator.crash(error)
            coordinator.wake()

        self._on_threads[parcel.attempt] = parcel
        coordinator.files.convoy(owner).add(steps, finish, decline)

    def _committed(self, _: Changes) -> None:
        if self._after_commit:
            due, self._after_commit = self._after_commit, []
            for act in due:
                act()
