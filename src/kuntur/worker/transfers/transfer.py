"""Move an attempt's files, from and to its server and URLs. Each transfer blocks a thread."""

import errno
import http.client
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

from kuntur.errors import KunturError
from kuntur.files import stream
from kuntur.files.access import Access
from kuntur.files.cache import Cache
from kuntur.files.sandbox import Sandbox, collect
from kuntur.formats.config import Config, knobs
from kuntur.host.sandboxes import make_sandbox
from kuntur.machine.claims import Fetch, Send
from kuntur.model.transfers import Catalog, Source, TransferFailure, TransferResult
from kuntur.protocol import link
from kuntur.protocol.codec import Decoder, MalformedMessage
from kuntur.protocol.transfers import RECEIPT
from kuntur.worker.doors import Door, Spares
from kuntur.worker.transfers.cancellation import Cancellation, TransferBroke
from kuntur.worker.transfers.fetching import Expected, ServerInputs
from kuntur.worker.transfers.filling import Failed, Filler, Tally
from kuntur.worker.transfers.line import Line
from kuntur.worker.transfers.urls import UrlJob, Urls

T = TypeVar("T")

Outcome = tuple[TransferFailure | None, Catalog]

_LINK_FAULTS = (OSError, http.client.HTTPException, stream.BrokenStream, MalformedMessage)

_decode_result = Decoder[TransferResult](TransferResult)


@dataclass
class Progress:
    """What an order has achieved, so that after a broken link only the rest is done again."""

    order: Fetch | Send
    tally: Tally = field(default_factory=Tally)
    catalog: Catalog | None = None  # once all inputs are in
    has_uploaded: bool = False  # to URLs
    upload_failure: TransferFailure | None = None


class Transfer:
    def __init__(
        self,
        door: Door,
        progress: Progress,
        urls: UrlJob | None,
        access: Access,
        config: Config,
        spares: Spares,
    ) -> None:
        self._progress, self._url_job, self._access, self._config = progress, urls, access, config
        self._terms = progress.order.terms
        self._server_key = door.server.key
        self._cancellation = Cancellation()
        route = f"{link.FILES_ROUTE}/{self._terms.attempt}"
        self._line = Line(
            *door, route, config[knobs.TRANSFER_STALL_TIMEOUT], self._cancellation, spares
        )

    def fetch(self, cache: Cache | None, expected: Expected, parcel: bytes | None) -> Outcome:
        """`parcel` is the server's first answer, if that came on the link."""
        return self._guarded(lambda: (None, self._fetch(cache, expected, parcel)))

    def send(self, *, may_pack: bool) -> Outcome | bytes:
        """Outputs that fit a parcel are only read, for the caller to send."""
        return self._guarded(lambda: self._send(may_pack))

    def delivered(self, answer: bytes) -> Outcome:
        """From the server's answer to an upload. Never blocks."""
        try:
            return _decode_result(answer).failure or self._progress.upload_failure, {}
        except MalformedMessage as error:
            raise TransferBroke(str(error)) from None

    def cancel(self) -> None:
        """From another thread: make `fetch` or `send` fail, whatever it is waiting for."""
        self._cancellation.cancel()

    def _guarded(self, work: Callable[[], T]) -> T | Outcome:
        try:
            self._cancellation.check()
            outcome = work()
            self._line.release()
            return outcome
        except Failed as error:
            return error.failure, {}
        except KunturError as error:
            raise TransferBroke(error.cause) from None
        except _LINK_FAULTS as error:
            raise TransferBroke(str(error) or type(error).__name__) from None
        finally:
            self._line.close()

    def _fetch(self, cache: Cache | None, expected: Expected, parcel: bytes | None) -> Catalog:
        progress, needs_receipt = self._progress, True
        if progress.catalog is None:
            try:
                progress.catalog, needs_receipt = self._fill(cache, expected, parcel)
            except Failed as error:
                is_full = error.failure.errno == errno.ENOSPC and not error.failure.sending
                if not (is_full and cache and cache.clear()):
                    raise
                self._line.close()
                progress.catalog, needs_receipt = self._fill(None, expected, None)
        if needs_receipt:
            self._line.tell(RECEIPT, progress.tally.receipt())
        return progress.catalog

    def _fill(
        self, cache: Cache | None, expected: Expected, parcel: bytes | None
    ) -> tuple[Catalog, bool]:
        terms = self._terms
        try:
            make_sandbox(terms.sandbox, terms.account)
        except OSError as error:
            raise Failed(stream.failure("create", terms.sandbox, error, sending=False)) from None
        if self._url_job is not None:
            self._urls(self._url_job).check_outputs()
        sandbox = Sandbox(terms.sandbox, self._access)
        filler = Filler(sandbox, cache, self._progress.tally, self._cancellation)
        inputs = ServerInputs(self._line, filler, self._server_key, str(terms.attempt), expected)
        needs_receipt = inputs.fetch(parcel)
        if self._url_job is not None and self._url_job.inputs:
            self._line.release()  # a download may outlast it
            self._urls(self._url_job).download(filler, self._server_key)
            needs_receipt = True
        return sandbox.catalog, needs_receipt

    def _send(self, may_pack: bool) -> Outcome | bytes:
        order, access, progress = self._progress.order, self._access, self._progress
        assert isinstance(order, Send)
        terms = order.terms
        sources = collect(terms.sandbox, order.listed, order.rules, terms.catalog, access)
        if self._url_job is None or order.cargo is not link.Cargo.OUTPUTS:
            items: Iterator[stream.Item] = stream.read_sources(
                sources, order.rules.max_bytes, access
            )
        else:
            if not progress.has_uploaded:
                progress.upload_failure = self._upload(self._url_job, order, sources)
                progress.has_uploaded = True
            items = self._not_for_urls(self._url_job, order, sources)
        if may_pack:
            parcel, items = stream.to_parcel(items)
            if parcel is not None:
                return parcel
        answer = self._line.upload(order.cargo, stream.to_chunks(items))
        return (None, {}) if answer is None else self.delivered(answer)

    def _upload(self, job: UrlJob, order: Send, sources: list[Source]) -> TransferFailure | None:
        def measure(source: Source, _: int, status: os.stat_result) -> list[stream.Item]:
            return [stream.Offer(source.path, source.name, 0, "", status.st_size)]

        found = list(
            stream.read_sources(sources, order.rules.max_bytes, self._access, reader=measure)
        )
        try:
            self._urls(job).upload(item for item in found if isinstance(item, stream.Offer))
        except Failed as error:
            return error.failure
        return next((item for item in found if isinstance(item, TransferFailure)), None)

    def _not_for_urls(
        self, job: UrlJob, order: Send, sources: list[Source]
    ) -> Iterator[stream.Item]:
        def read(source: Source, descriptor: int, status: os.stat_result) -> Iterator[stream.Item]:
            if not job.targets.url_of(source.name):
                yield from stream.read_file(source, descriptor, status)

        for item in stream.read_sources(sources, order.rules.max_bytes, self._access, reader=read):
            if not (isinstance(item, stream.Folder) and job.targets.url_of(item.name)):
                yield item

    def _urls(self, job: UrlJob) -> Urls:
        return Urls(job, self._terms.sandbox, self._access, self._config, self._cancellation)
