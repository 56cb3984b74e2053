"""Carry out the machine's transfers, off the event loop."""

import asyncio
import time

from kuntur.classad import ClassAd
from kuntur.errors import KunturError
from kuntur.files.lanes import Lane
from kuntur.host.endpoints import LocalEndpoint
from kuntur.host.home import Home
from kuntur.host.reloading import LiveConfig
from kuntur.machine.claims import Fetch, Send
from kuntur.model.transfers import Catalog, TransferFailure
from kuntur.worker.cache import CacheKeeper
from kuntur.worker.job_files import JobFiles
from kuntur.worker.lines import Spares
from kuntur.worker.transfers import Door, Progress, Transfer
from kuntur.worker.urls import UrlJob

Outcome = tuple[TransferFailure | None, Catalog]

_THREADS = 4096  # one for each claim, in effect, so that no transfer waits for another's
_REMEMBERED_SECONDS = 86_400


class Carrier:
    def __init__(self, home: Home, config: LiveConfig, files: JobFiles) -> None:
        self._config, self._files = config, files
        self._caches = CacheKeeper(config)
        self._spares = Spares()
        self._threads = Lane(_THREADS)
        self._transfers: dict[str, Transfer] = {}
        self._broken: dict[str, tuple[float, Progress]] = {}  # the oldest first

    def carry(self, order: Fetch | Send, door: Door) -> asyncio.Future[Outcome]:
        """The future fails with `TransferBroke` if the same transfer may work later."""
        loop = asyncio.get_running_loop()
        _, progress = self._broken.pop(order.key, (0, None))
        if progress is None or progress.order is not order:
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
        self._transfers[order.key] = transfer
        is_cached = isinstance(order, Fetch) and not isinstance(door.server, LocalEndpoint)
        outcome = loop.run_in_executor(
            self._threads, lambda: transfer.run(self._caches.get() if is_cached else None)
        )
        outcome.add_done_callback(lambda _: self._ended(progress, outcome))
        return outcome

    def cancel(self, key: str) -> None:
        """Make the claim's transfer, if it has one, end soon."""
        if key in self._transfers:
            self._transfers[key].cancel()

    def _ended(self, progress: Progress, outcome: asyncio.Future[Outcome]) -> None:
        del self._transfers[progress.order.key]
        if not outcome.cancelled() and outcome.exception() is not None:
            long_ago = time.monotonic() - _REMEMBERED_SECONDS
            self._broken = {key: each for key, each in self._broken.items() if each[0] > long_ago}
            self._broken[progress.order.key] = time.monotonic(), progress
