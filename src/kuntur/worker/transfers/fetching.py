"""Get an attempt's inputs from its server, each at most once for all of the machine's jobs."""

import contextlib
import errno
import io
import os
import time
from collections.abc import Iterator

from kuntur.files.cache import Absent, Filling, entry_name
from kuntur.files.stream import File, Item, Offer, failure, from_stream
from kuntur.protocol.link import Cargo
from kuntur.protocol.transfers import CACHE_HEADER, FROM_SERVER, MOST_WANTED, WANTED, Wanted
from kuntur.worker.transfers.filling import Failed, Filler
from kuntur.worker.transfers.line import Line

_BATCH_BYTES = 2**26  # claim no more at once, as others may be waiting for the last of them
_CARRIER_SECONDS = 5.0
_LOOK_SECONDS = 0.1

_Batch = dict[str, tuple[Offer, Filling | None]]


Expected = set[tuple[str, str]]
"""The servers and attempts whose first answers are on their way, maybe with files for others."""


class ServerInputs:
    def __init__(
        self, line: Line, filler: Filler, server_key: str, attempt: str, expected: Expected
    ) -> None:
        self._line, self._filler, self._cache = line, filler, filler.cache
        self._server_key, self._attempt, self._expected = server_key, attempt, expected
        self._needs_receipt = False

    def fetch(self, parcel: bytes | None) -> bool:
        """Returns whether the server needs a receipt. Raises `Failed`."""
        if parcel is not None:
            items = from_stream(io.BytesIO(parcel).read)
        else:
            headers = {CACHE_HEADER: "1"} if self._cache else {}
            items = self._line.download(Cargo.INPUTS, headers=headers)
        if self._cache is None:
            self._filler.take(items, FROM_SERVER, lambda _: None)
            return False
        offers = self._filler.take(self._noting_offers(items), FROM_SERVER, self._claim_small)
        self._expected.discard((self._server_key, self._attempt))
        impatient_at = time.monotonic() + _CARRIER_SECONDS
        while offers:
            with contextlib.ExitStack() as claims:
                if batch := self._next_batch(offers, claims, time.monotonic() < impatient_at):
                    self._ask_for(batch)
                elif offers:
                    self._line.release()  # the wait may outlast it
                    self._cache.wait(_LOOK_SECONDS)
        return self._needs_receipt

    def _noting_offers(self, items: Iterator[Item]) -> Iterator[Item]:
        for item in items:
            self._needs_receipt |= isinstance(item, Offer) and not item.carrier
            yield item

    def _entry(self, key: str) -> str:
        """No server can name another's files."""
        return entry_name(self._server_key, key)

    def _claim_small(self, file: File) -> Filling | None:
        if not (file.key and self._cache):
            return None
        found = self._cache.find(self._entry(file.key), file.size)
        if isinstance(found, int):
            os.close(found)
        elif isinstance(found, Filling):
            found.restart()
            return found
        return None

    def _next_batch(
        self, offers: dict[str, Offer], claims: contextlib.ExitStack, is_patient: bool
    ) -> _Batch:
        """Takes out of `offers` those that the cache has, and those that it returns."""
        assert self._cache is not None
        batch: _Batch = {}
        size = 0
        for offer in list(offers.values()):
            entry = self._entry(offer.key)
            is_coming = (self._server_key, offer.carrier) in self._expected
            if is_patient and is_coming and not self._cache.has(entry):
                continue
            if (found := self._filler.from_cache(offer, entry)) is Absent.COMING:
                continue
            del offers[offer.name]
            if found is not None:
                filling = found if isinstance(found, Filling) else None
                if filling is not None:
                    claims.callback(filling.close)
                batch[offer.name] = offer, filling
                size += offer.size
                if size >= _BATCH_BYTES or len(batch) == MOST_WANTED:
                    break
        return batch

    def _ask_for(self, batch: _Batch) -> None:
        def claim(file: File) -> Filling | None:
            offer, filling = batch.pop(file.name, (None, None))
            if offer and filling and file.key != offer.key:  # it has changed, and comes whole
                filling.spoil()
                filling.close()
                return None
            return filling

        self._needs_receipt = True
        wanted = [
            Wanted(offer.path, offer.name, offer.key, offer.size, filling.offset if filling else 0)
            for offer, filling in batch.values()
        ]
        self._filler.take(self._line.download(WANTED, wanted), FROM_SERVER, claim)
        if batch:
            offer, _ = next(iter(batch.values()))
            gone = OSError(errno.ENOENT, os.strerror(errno.ENOENT))
            raise Failed(failure("read", offer.path, gone, sending=True))
