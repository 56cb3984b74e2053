"""The routes by which the outputs of spooled jobs are fetched."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial

from aiohttp import web
from msgspec.structs import replace

from kuntur.classad import EvaluationLimit, Expr, is_true
from kuntur.errors import KunturError, PoolError
from kuntur.files import stream
from kuntur.files.mirror import Mirror
from kuntur.files.peeking import read_part
from kuntur.formats import node_files
from kuntur.formats.declared import BASE_ATTRIBUTE, declared_by, streamed_by
from kuntur.model.ids import JobId, Target
from kuntur.model.rights import Right
from kuntur.model.transfers import Source, TransferFailure
from kuntur.protocol import api, spooling, tailing
from kuntur.protocol.codec import encode
from kuntur.protocol.spooling import Absent, ClusterEnd, JobsPage, ListingLine, SpooledJob
from kuntur.scheduler.jobs import ENDED, Job, Phase
from kuntur.server.access.callers import Caller, Refused, caller_of, needs
from kuntur.server.coordinator import SLICE_SECONDS, Coordinator
from kuntur.server.part import Part
from kuntur.server.spool.keeper import Kept, SpoolKeeper
from kuntur.server.web import answer, as_problem, constraint_of, read_body, targets_of

_CLUSTER = rf"{api.PREFIX}/spool/{{cluster:\d{{1,18}}}}"
_JOBS_PER_PAGE = 200
_MOST_PROCS = 10_000

_Chosen = dict[int, set[int] | None]  # procs by cluster; None stands for all


class Spooling(Part):
    def __init__(self, coordinator: Coordinator) -> None:
        super().__init__(coordinator)
        self._spool = coordinator.files.spool
        self._keeper = SpoolKeeper(coordinator)

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post(f"{api.PREFIX}/spool/search", self._list),
            web.post(f"{_CLUSTER}/files", self._send_files),
            web.post(f"{_CLUSTER}/part", self._send_part),
            web.post(f"{_CLUSTER}/delivered", self._note_delivered),
        ]

    def configure(self) -> None:
        self._keeper.configure()

    def tick(self) -> None:
        self._keeper.tick()

    @needs(Right.WRITE)
    async def _list(self, request: web.Request) -> web.StreamResponse:
        wanted, caller = await read_body(request, spooling.ListOutputs), caller_of(request)
        constraint = constraint_of(api.Selection(constraint=wanted.constraint))
        self._coordinator.try_commit()
        chosen = _by_cluster(targets_of(wanted.jobs))
        for cluster in chosen:
            self._kept_for(caller, cluster)
        response = web.StreamResponse(headers={"Content-Type": "application/x-ndjson"})
        await response.prepare(request)
        problem = None
        try:
            for cluster, procs in (
                chosen or dict.fromkeys(self._keeper.clusters_of(caller.user))
            ).items():
                async for line in self._lines(caller, cluster, procs, constraint, wanted.again):
                    await response.write(encode(line) + b"\n")
                await asyncio.sleep(0)
            await self._coordinator.caught_up()  # the logs then have all that was listed
        except KunturError as error:
            problem = as_problem(error)
        except ConnectionError:
            raise
        except OSError as error:
            problem = api.Problem(f"the server cannot read its spool: {error.strerror}")
        await response.write(encode(spooling.ListingEnd(problem)) + b"\n")
        return response

    async def _lines(
        self,
        caller: Caller,
        cluster: int,
        procs: set[int] | None,
        constraint: Expr | None,
        again: bool,
    ) -> AsyncIterator[ListingLine]:
        coordinator, kept = self._coordinator, self._keeper.get(cluster)
        targets = [Target(cluster, proc) for proc in sorted(procs or ())] or [Target(cluster, None)]
        if kept is None:
            for target in targets:
                yield self._absent(target)
            return
        if kept.is_delivered and not again:
            return
        skipped = set() if again else kept.fetched_procs()
        queued = coordinator.scheduler.queue.clusters.get(cluster)
        admitted, size = (queued.admitted, queued.size) if queued else (kept.jobs, kept.jobs)
        for proc in sorted(procs or ()):
            if proc >= size:
                yield Absent(str(JobId(cluster, proc)), "unknown")
        async for jobs in self._pages(targets, skipped, constraint):
            described = [_describe(job, self._is_queued(job)) for job in jobs]
            mirror = self._spool.mirror(cluster)
            listed = await coordinator.files.run(cluster, _with_outputs, mirror, described)
            base = jobs[0].cluster.ad.get(BASE_ATTRIBUTE)
            base = base if isinstance(base, str) else "/"
            yield JobsPage(cluster, base, kept.user == caller.user, listed)
        folders = await coordinator.files.run(cluster, self._spool.mirror(cluster).output_folders)
        unmade = size - admitted if procs is None else sum(admitted <= p < size for p in procs)
        yield ClusterEnd(folders, unmade, procs is None and constraint is None)

    async def _pages(
        self, targets: list[Target], skipped: set[int], constraint: Expr | None
    ) -> AsyncIterator[list[Job]]:
        page: list[Job] = []
        deadline = time.perf_counter() + SLICE_SECONDS / 2  # the rest is for describing them
        for target in targets:
            for proc, load in self._jobs_of(target):
                if proc not in skipped:
                    job = load()
                    if constraint is None or is_true(constraint.evaluate(job.ad, now=time.time())):
                        page.append(job)
                if len(page) == _JOBS_PER_PAGE or time.perf_counter() > deadline:
                    if page:
                        yield page
                    await asyncio.sleep(0)
                    page, deadline = [], time.perf_counter() + SLICE_SECONDS / 2
        if page:
            yield page

    def _jobs_of(self, target: Target) -> Iterator[tuple[int, Callable[[], Job]]]:
        """Each once, though it may leave the queue meanwhile."""
        self._coordinator.try_commit()
        queued = {job.id.proc: job for job in self._coordinator.scheduler.queue.select([target])}
        yield from ((proc, partial(queued.__getitem__, proc)) for proc in queued)
        if target.proc not in queued:
            with contextlib.suppress(PoolError):  # the history has lost them
                ended = self._coordinator.store.archive.jobs_of(target)
                yield from ((proc, load) for proc, _, load in ended if proc not in queued)

    def _is_queued(self, job: Job) -> bool:
        return self._coordinator.scheduler.queue.find(job.id) is not None

    def _absent(self, target: Target) -> Absent:
        if (found := next(self._jobs_of(target), None)) is None:
            return Absent(str(target), "unknown")
        is_spooled = isinstance(found[1]().cluster.file_owner, int)
        return Absent(str(target), "deleted" if is_spooled else "unspooled")

    @needs(Right.WRITE)
    async def _send_files(self, request: web.Request) -> web.StreamResponse:
        wanted, cluster = await read_body(request, spooling.ReadFiles), _cluster_in(request)
        if self._kept_for(caller_of(request), cluster) is None:
            raise Refused(404, f"the server no longer keeps the files of cluster {cluster}", None)
        meter = stream.Meter(_read_outputs(self._spool.mirror(cluster), wanted.paths))
        chunks = stream.to_chunks(meter)
        response = web.StreamResponse()
        await response.prepare(request)
        while not meter.is_finished:
            await response.write(await self._coordinator.files.run(cluster, chunks.__next__))
        return response

    @needs(Right.READ)
    async def _send_part(self, request: web.Request) -> web.Response:
        wanted, cluster = await read_body(request, spooling.ReadPart), _cluster_in(request)
        if self._kept_for(caller_of(request), cluster) is None:
            return answer(None)
        try:
            place = str(self._spool.mirror(cluster).output_place(wanted.path))
            part = await self._coordinator.files.run(
                cluster, read_part, place, wanted.offset, wanted.max_bytes
            )
        except (OSError, ValueError):
            return answer(None)
        return answer(tailing.Output(0, *part))

    @needs(Right.WRITE)
    async def _note_delivered(self, request: web.Request) -> web.Response:
        delivered = await read_body(request, spooling.Delivered)
        if len(delivered.procs) > _MOST_PROCS:
            raise PoolError(f"one request may name {_MOST_PROCS:,} jobs", remedy="Split it up.")
        coordinator, cluster = self._coordinator, _cluster_in(request)
        coordinator.check_database()
        if (kept := self._kept_for(caller_of(request), cluster)) is None:
            return answer({})
        queue = coordinator.scheduler.queue
        admitted = queue.clusters[cluster].admitted if cluster in queue.clusters else kept.jobs
        procs = []
        for proc in delivered.procs:
            job = queue.find(JobId(cluster, proc))
            if proc < admitted and (job is None or _has_ended(job)):
                procs.append(proc)
                if job is not None:  # which `condor_submit -spool` has kept in the queue
                    ended = job.integer("EnteredCurrentStatus", 0, queue.now)
                    job.ad["StageOutFinish"] = max(int(queue.now), ended)
                    queue.retire(job)
        self._keeper.note_fetched(cluster, procs)
        await coordinator.committed()
        return answer({})

    def _kept_for(self, caller: Caller, cluster: int) -> Kept | None:
        if (kept := self._keeper.get(cluster)) is not None and not caller.may_manage(kept.user):
            raise Refused(
                403,
                f"permission denied: the files of cluster {cluster} belong to {kept.user}, and "
                f"{caller.user} lacks the right {Right.ADMINISTRATOR}",
                "Only its owner or an administrator can fetch them.",
            )
        return kept


def _cluster_in(request: web.Request) -> int:
    return int(request.match_info["cluster"])


def _by_cluster(targets: list[Target]) -> _Chosen:
    chosen: _Chosen = {}
    for cluster, proc in targets:
        if proc is None:
            chosen[cluster] = None
        elif (procs := chosen.setdefault(cluster, set())) is not None:
            procs.add(proc)
    return chosen


def _has_ended(job: Job) -> bool:
    return job.phase in ENDED and job.attempt is None


def _describe(job: Job, is_queued: bool) -> tuple[SpooledJob, list[str]]:
    """With the files that are streamed, which are there before any transfer."""
    try:
        declared = declared_by(job.ad)
        streamed = list(streamed_by(job.ad).values()) if job.attempts else []
        if streamed and job.cluster.gang is not None:
            nodes = node_files.as_each_node(job.ad, node_files.numbers(job.ad))
            streamed = [path for node in nodes for path in streamed_by(node).values()]
    except EvaluationLimit:
        declared, streamed = spooling.Declared(), []
    described = SpooledJob(job.id.proc, "unfinished", declared, [], is_queued, job.attempts > 0)
    if _has_ended(job):
        described.state = "ended"
    elif job.phase is Phase.HELD:
        described.state = "held"
    return described, streamed


def _with_outputs(mirror: Mirror, jobs: list[tuple[SpooledJob, list[str]]]) -> list[SpooledJob]:
    for job, streamed in jobs:
        if job.has_run:
            job.outputs = mirror.outputs_of(job.proc, streamed)
    return [job for job, _ in jobs]


def _read_outputs(mirror: Mirror, paths: list[str]) -> Iterator[stream.Item]:
    for number, path in enumerate(paths):
        try:
            place = mirror.output_place(path)
            if not place.is_dir():
                for item in stream.read_sources([Source(str(place), str(number))]):
                    # The client has no use for the spool's own paths.
                    yield replace(item, path=path) if isinstance(item, TransferFailure) else item
        except (OSError, ValueError) as error:
            yield stream.failure("read", path, error, sending=True)
