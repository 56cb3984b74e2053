"""Fill a sandbox, from streams and from the cache."""

import contextlib
import os
from collections.abc import Callable, Iterable

from kuntur.files.cache import Absent, Cache, Filling
from kuntur.files.receiving import Receiver
from kuntur.files.sandbox import Sandbox
from kuntur.files.stream import Changed, File, Item, Link, Offer, Restored, failure
from kuntur.model.transfers import TransferFailure
from kuntur.protocol.transfers import FROM_CACHE, Receipt
from kuntur.worker.transfers.cancellation import Cancellation


class Failed(Exception):
    """A file could not be transferred, and trying again would not help."""

    def __init__(self, problem: TransferFailure) -> None:
        super().__init__(problem.message)
        self.failure = problem


class Tally:
    """Where each file came from. It outlasts a broken transfer, and counts no byte twice."""

    def __init__(self) -> None:
        self._files: dict[str, tuple[str, int]] = {}
        self._offsets: dict[str, int] = {}

    def begin(self, name: str, offset: int) -> None:
        self._offsets[name] = min(offset, self._offsets.get(name, offset))

    def arrived(self, name: str, method: str, size: int) -> None:
        if method != FROM_CACHE or name not in self._files:
            self._files[name] = method, size - self._offsets.get(name, 0)

    def receipt(self) -> Receipt:
        receipt: Receipt = {}
        for method, size in self._files.values():
            files, total = receipt.get(method, (0, 0))
            receipt[method] = files + 1, total + max(size, 0)
        return receipt


class Filler:
    """Its methods raise `Failed`."""

    def __init__(
        self, sandbox: Sandbox, cache: Cache | None, tally: Tally, cancellation: Cancellation
    ) -> None:
        self.sandbox, self.cache, self.tally = sandbox, cache, tally
        self.size = 0  # of the inputs that are in place
        self.restored: set[str] = set()  # from a checkpoint, in place of any input
        self._cancellation = cancellation

    def from_cache(self, offer: Offer, entry: str) -> Filling | Absent | None:
        """None once the file is in the sandbox. The caller closes a `Filling`."""
        self._cancellation.check()
        found = self.cache.find(entry, offer.size) if self.cache else Absent.NO_ROOM
        if not isinstance(found, int):
            return found
        try:
            self.sandbox.copy(found, offer, self._cancellation.check)
        except OSError as error:
            assert self.cache is not None
            self.cache.discard(entry)
            raise self._cannot_write(offer.name, error) from None
        finally:
            os.close(found)
        self.note(offer.name, FROM_CACHE, offer.size)
        return None

    def note(self, name: str, method: str, size: int) -> None:
        self.size += size
        self.tally.arrived(name, method, size)

    def take(
        self, items: Iterable[Item], method: str, claim: Callable[[File], Filling | None]
    ) -> dict[str, Offer]:
        """Write files to the sandbox, and to the cache where `claim` gives a place for them.

        Returns the offers that no later file of the same name has overridden.
        """
        offers: dict[str, Offer] = {}
        name, size, restored, filling = "", 0, False, None
        with contextlib.closing(Receiver(self.sandbox)) as receiver:
            try:
                for item in items:
                    self._cancellation.check()
                    if isinstance(item, Offer):
                        offers[item.name] = item
                    elif isinstance(item, Link):
                        self._link(item)
                    elif not isinstance(item, Changed):
                        receiver.take(item)
                    if isinstance(item, File):
                        name, filling = item.name, claim(item)
                        offers.pop(name, None)
                        size = self._resume(name, filling, receiver)
                    elif isinstance(item, Changed) and filling:
                        filling.spoil()
                    elif isinstance(item, Restored):
                        restored = True
                    elif isinstance(item, bytes) and item:
                        size += len(item)
                        if filling:
                            filling.write(item)
                    elif isinstance(item, bytes):
                        if filling:
                            filling.close(is_whole=True)
                        if restored:  # which is no input, for the limit on those
                            self.restored.add(name)
                            self.tally.arrived(f"/{name}", method, size)
                        else:
                            self.note(name, method, size)
                    if receiver.failure is not None:
                        raise Failed(receiver.failure)
            finally:
                if filling:
                    filling.close()
        self.sandbox.end_checkpoint()
        return offers

    def _resume(self, name: str, filling: Filling | None, receiver: Receiver) -> int:
        offset = filling.offset if filling else 0
        self.tally.begin(name, offset)
        try:
            for data in filling.read_part() if filling else ():
                self._cancellation.check()
                receiver.take(data)
        except OSError as error:
            assert filling is not None
            filling.spoil()
            raise self._cannot_write(name, error) from None
        return offset

    def _link(self, link: Link) -> None:
        try:
            self.sandbox.link(link)
        except (OSError, ValueError) as error:
            raise self._cannot_write(link.name, error) from None

    def _cannot_write(self, name: str, error: Exception) -> Failed:
        return Failed(failure("write", self.sandbox.path_of(name), error, sending=False))
