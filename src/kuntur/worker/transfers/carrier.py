"""Carry out the machine's transfers, off the event loop."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from kuntur.classad import ClassAd
from kuntur.errors import KunturError
from kuntur.files.convoy import Convoy, at_once
from kuntur.files.lanes import Lane
from kuntur.host.endpoints import LocalEndpoint
from kuntur.host.reloading import LiveConfig
from kuntur.machine.claims import Fetch, Send
from kuntur.model.ids import AttemptId
from kuntur.model.transfers import TransferFailure
from kuntur.protocol.link import Cargo
from kuntur.worker.doors import Door, Spares
from kuntur.worker.job_files import JobFiles
from kuntur.worker.transfers.cache import CacheKeeper
from kuntur.worker.transfers.cancellation import TransferBroke
from kuntur.worker.transfers.fetching import Expected
from kuntur.worker.transfers.parcels import ParcelPost
from kuntur.worker.transfers.transfer import Outcome, Progress, Transfer
from kuntur.worker.transfers.urls import UrlJob

T = TypeVar("T")

_THREADS = 4096  # one for each claim, in effect, so that no transfer waits for another's
_REMEMBERED_SECONDS = 86_400


class Carrier:
    def __init__(self, config: LiveConfig, files: JobFiles) -> None:
        self._config, self._files = config, files
        self._caches = CacheKeeper(config)
        self._spares = Spares()
        self._convoy = Convoy(Lane(_THREADS))
        self._expected: Expected = set()
        self._trips: dict[str, _Trip] = {}
        self._broken: dict[str, tuple[float, Progress]] = {}  # the oldest first

    def carry(self, order: Fetch | Send, door: Door, post: ParcelPost) -> asyncio.Future[Outcome]:
        """The future fails with `TransferBroke` if the same transfer may work later."""
        loop = asyncio.get_running_loop()
        _, progress = self._broken.pop(order.key, (0, None))
        is_retry = progress is not None and progress.order is order
        if progress is None or not is_retry:
            progress = Progress(order)
        rules = order.rules if isinstance(order, Send) else order.terms.rules
        try:
            urls = UrlJob(ClassAd.from_wire(rules.url_job)) if rules and rules.url_job else None
        except KunturError as error:
            refused: asyncio.Future[Outcome] = loop.create_future()
            refused.set_result((TransferFailure("read", ".job.ad", 0, error.cause, False), {}))
            return refused
        access = self._files.of(order.terms.account)
        transfer = Transfer(door, progress, urls, access, self._config.current, self._spares)
        trip = self._trips[order.key] = _Trip(transfer, self._convoy, post, order.terms.attempt)
        arrival = door.server.key, str(order.terms.attempt)
        trip.outcome.add_done_callback(partial(self._ended, progress, arrival))
        # It may have been parcels that were too much for a slow link.
        may_pack = not is_retry and post.has_room()
        if isinstance(order, Send):
            trip.send(may_pack=may_pack and order.cargo is Cargo.OUTPUTS)
        elif isinstance(door.server, LocalEndpoint):
            trip.fetch(partial(transfer.fetch, None, self._expected), may_pack, has_cache=False)
        else:
            self._expected.add(arrival)
            may_pack = may_pack and self._caches.is_ready()
            trip.fetch(partial(self._fetch_cached, transfer), may_pack, has_cache=True)
        return trip.outcome

    def cancel(self, key: str) -> None:
        """Make the claim's transfer, if it has one, end soon."""
        if key in self._trips:
            self._trips[key].cancel()

    def _fetch_cached(self, transfer: Transfer, parcel: bytes | None) -> Outcome:
        cache = self._caches.get()
        return transfer.fetch(cache, self._expected, parcel if cache else None)

    def _ended(
        self, progress: Progress, arrival: tuple[str, str], outcome: asyncio.Future[Outcome]
    ) -> None:
        del self._trips[progress.order.key]
        self._expected.discard(arrival)
        if not outcome.cancelled() and outcome.exception() is not None:
            long_ago = time.monotonic() - _REMEMBERED_SECONDS
            self._broken = {key: each for key, each in self._broken.items() if each[0] > long_ago}
            self._broken[progress.order.key] = time.monotonic(), progress


class _Trip:
    """The steps of one transfer. At any time it waits either for a thread or for a parcel."""

    def __init__(
        self, transfer: Transfer, convoy: Convoy, post: ParcelPost, attempt: AttemptId
    ) -> None:
        self.outcome: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
        self._transfer, self._convoy, self._post, self._attempt = transfer, convoy, post, attempt
        self._is_cancelled = False
        self._awaited: int | None = None  # the number of its latest parcel

    def fetch(
        self, fill: Callable[[bytes | None], Outcome], may_pack: bool, *, has_cache: bool
    ) -> None:
        def go_on(parcel: bytes | None) -> None:
            self._on_thread(partial(fill, parcel), self.outcome.set_result, parcel is not None)

        if may_pack:
            self._awaited = self._post.ask(self._attempt, go_on, has_cache=has_cache)
        else:
            go_on(None)

    def send(self, *, may_pack: bool) -> None:
        self._on_thread(
            partial(self._transfer.send, may_pack=may_pack), self._read_or_sent, may_pack
        )

    def cancel(self) -> None:
        self._is_cancelled = True
        self._transfer.cancel()
        if self._awaited is not None:
            self._post.give_up(self._awaited)

    def _read_or_sent(self, result: Outcome | bytes) -> None:
        if not isinstance(result, bytes):
            self.outcome.set_result(result)
        elif self._is_cancelled or not self._post.has_room():
            self.send(may_pack=False)
        else:
            self._awaited = self._post.ask(self._attempt, self._answered, outputs=result)

    def _answered(self, answer: bytes | None) -> None:
        if answer is None:
            self.send(may_pack=False)
            return
        try:
            self.outcome.set_result(self._transfer.delivered(answer))
        except TransferBroke as error:
            self.outcome.set_exception(error)

    def _on_thread(
        self, work: Callable[[], T], then: Callable[[T], None], may_be_brief: bool
    ) -> None:
        if may_be_brief:
            self._convoy.add(at_once(work), then, self.outcome.set_exception)
        else:
            self._convoy.send_alone(work, then, self.outcome.set_exception)
