"""Carry out the machine's transfers, off the event loop."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from kuntur.host.home import Home
from kuntur.host.reloading import LiveConfig
from kuntur.machine.claims import Fetch, Send
from kuntur.model.transfers import Catalog, TransferFailure
from kuntur.worker.job_files import JobFiles
from kuntur.worker.transfers import Door, Transfer

_THREADS = 32


class Carrier:
    def __init__(self, home: Home, config: LiveConfig, files: JobFiles) -> None:
        self._files = files
        self._threads = ThreadPoolExecutor(_THREADS)
        self._transfers: dict[str, Transfer] = {}

    def carry(
        self, order: Fetch | Send, door: Door
    ) -> asyncio.Future[tuple[TransferFailure | None, Catalog]]:
        """The future fails with `TransferBroke` if the same transfer may work later."""
        access = self._files.of(order.terms.account)
        transfer = self._transfers[order.key] = Transfer(door, order, access)
        outcome = asyncio.get_running_loop().run_in_executor(self._threads, transfer.run)
        outcome.add_done_callback(lambda _: self._transfers.pop(order.key))
        return outcome

    def cancel(self, key: str) -> None:
        """Make the claim's transfer, if it has one, end soon."""
        if key in self._transfers:
            self._transfers[key].cancel()
