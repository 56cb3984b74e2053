"""Send an attempt's inputs to its worker."""

from collections.abc import Generator

from aiohttp import web

from kuntur.classad import ClassAd
from kuntur.files import stream
from kuntur.files.offering import Offerer, SentFiles, Supplier
from kuntur.formats import transfer_plan
from kuntur.model.events import TransferStage
from kuntur.protocol.transfers import CACHE_HEADER, FROM_CACHE, FROM_SERVER, Receipt, Wanted
from kuntur.server.coordinator import Coordinator
from kuntur.server.transfers.limits import input_limit
from kuntur.server.transfers.passage import Passage
from kuntur.server.transfers.transit import Transit

Items = Generator[stream.Item, None, None]

_MOST_COUNTS = 256
_FROM_URLS = "its input files are being fetched from their URLs"
_FROM_CACHE = "its input files are being copied from the machine's cache, as they arrive there"


class Sender:
    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator = coordinator
        self._sent = SentFiles()

    def inputs(self, transit: Transit, *, has_cache: bool) -> Items:
        """For a thread to read."""
        job, ad = transit.job, transit.job.matched_ad()
        assert job.attempt is not None
        reader: stream.Reader = stream.read_file
        if has_cache:
            scope = self._scope(transit)
            reader = Offerer(scope, self._sent, job.attempt.worker, str(transit.attempt))
        items = self._read(transit, ad, reader)
        if "CheckpointNumber" in ad:
            return _then(items, self._coordinator.checkpoints.restore(job.id))
        return items

    def note_sent(self, transit: Transit, meter: stream.Meter, *, has_cache: bool) -> None:
        """Before the last of `inputs` is sent, or the job's start could come first."""
        ad = transit.job.matched_ad()
        if meter.has_new_offers:  # it may yet have to queue, so it has not started
            transit.set_step(_FROM_CACHE)
        elif transfer_plan.has_urls(ad) and transfer_plan.input_urls(ad):
            transit.note(TransferStage.INPUT_STARTED)
            transit.set_step(_FROM_URLS)
        elif has_cache:
            cached = meter.offers, meter.offered_size
            self.finish(transit, {FROM_SERVER: (meter.files, meter.size), FROM_CACHE: cached})
        else:
            transit.note(TransferStage.INPUT_STARTED)
            transit.note(TransferStage.INPUT_FINISHED, meter.size)

    async def send_inputs(self, passage: Passage) -> web.StreamResponse:
        has_cache = CACHE_HEADER in passage.request.headers
        meter, last = await self._pump(passage, self.inputs(passage, has_cache=has_cache), 0)
        self.note_sent(passage, meter, has_cache=has_cache)
        return await passage.answer(last)

    async def send_wanted(self, passage: Passage, wanted: list[Wanted]) -> web.StreamResponse:
        ad, attempt = passage.job.matched_ad(), passage.job.attempt
        assert attempt is not None
        supplier = Supplier(self._scope(passage), wanted)
        items = self._read(passage, ad, supplier)
        passage.set_step("")
        if sum(each.size - each.offset for each in wanted) >= stream.CHUNK_BYTES:
            await passage.take_turn()
        passage.note(TransferStage.INPUT_STARTED)
        _, last = await self._pump(passage, items, attempt.bytes_in)
        passage.set_step(_FROM_URLS if transfer_plan.input_urls(ad) else _FROM_CACHE)
        return await passage.answer(last)

    def finish(self, transit: Transit, receipt: Receipt) -> None:
        """Only what came from this server counts as received. A later word corrects an earlier."""
        scheduler, size = self._coordinator.scheduler, receipt.get(FROM_SERVER, (0, 0))[1]
        job = scheduler.attempts.current(transit.attempt)
        if job is None or job.attempt is None:
            return
        is_correction = job.attempt.transfer_stage >= TransferStage.INPUT_FINISHED
        earlier = job.ad.get("TransferInputStats")
        job.ad["TransferInputStats"] = _statistics(earlier, receipt, is_correction=is_correction)
        job.attempt.bytes_in = size
        scheduler.queue.changed(job)
        transit.set_step("")
        transit.note(TransferStage.INPUT_STARTED)
        transit.note(TransferStage.INPUT_FINISHED, size)

    def _scope(self, transit: Transit) -> str:
        return f"{self._coordinator.store.pool_id} {transit.job.cluster.user}"

    def _read(self, transit: Transit, ad: ClassAd, reader: stream.Reader) -> Items:
        coordinator, attempt = self._coordinator, transit.job.attempt
        is_remote = attempt is not None and attempt.is_remote
        limit, _ = input_limit(coordinator, ad)
        return stream.read_sources(
            transfer_plan.input_sources(ad, with_image=coordinator.is_shared or is_remote),
            limit,
            coordinator.files.of(transit.job.cluster.file_owner),
            reader=reader,
            visits=reader.visits if isinstance(reader, Supplier) else lambda _: True,
        )

    async def _pump(
        self, passage: Passage, items: Items, before: int
    ) -> tuple[stream.Meter, bytes]:
        """Sends all but the last chunk."""
        meter = stream.Meter(items)
        chunks = stream.to_chunks(meter)
        try:
            while True:
                chunk = await passage.on_thread(lambda: next(chunks))
                if meter.is_finished:
                    return meter, chunk
                await passage.take_turn()
                await passage.write(chunk)
                attempt = passage.job.attempt
                if attempt and attempt.transfer_stage < TransferStage.INPUT_FINISHED:
                    attempts = self._coordinator.scheduler.attempts
                    attempts.note_progress(passage.attempt, before + meter.size)
        finally:
            if not meter.is_finished:
                passage.afterwards(items.close)


def _then(first: Items, second: Items) -> Items:
    yield from first
    yield from second


def _statistics(earlier: object, receipt: Receipt, *, is_correction: bool) -> ClassAd:
    """HTCondor's attributes, for the last attempt and for all."""
    items = earlier.items() if isinstance(earlier, ClassAd) else ()
    before = {name: count for name, count in items if isinstance(count, int)}
    counts = {
        name: count - before.get(name.removesuffix("Total") + "LastRun", 0) * is_correction
        for name, count in list(before.items())[:_MOST_COUNTS]
        if name.endswith("Total")
    }
    for method, (files, size) in receipt.items():
        for name, count in ((f"{method}FilesCount", files), (f"{method}SizeBytes", size)):
            counts[f"{name}LastRun"] = count
            counts[f"{name}Total"] = min(counts.get(f"{name}Total", 0) + count, 2**62)
    return ClassAd(counts)
