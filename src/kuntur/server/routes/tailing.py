"""The route that reads a running job's output, by way of its worker."""

import asyncio

from aiohttp import web

from kuntur.errors import PoolError
from kuntur.model.ids import JobId, Target, parse_target
from kuntur.model.rights import Right
from kuntur.protocol import api, tailing
from kuntur.protocol.tailing import Output, ReadOutput
from kuntur.server.access.callers import caller_of, needs
from kuntur.server.access.ownership import Ownership
from kuntur.server.coordinator import Coordinator
from kuntur.server.part import Part
from kuntur.server.web import answer, read_body
from kuntur.server.worker_links import WorkerLinks

_PATIENCE_SECONDS = 5.0


class Tailing(Part):
    def __init__(self, coordinator: Coordinator, workers: WorkerLinks) -> None:
        super().__init__(coordinator)
        self._workers = workers

    def routes(self) -> list[web.RouteDef]:
        return [web.post(api.PREFIX + tailing.ROUTE, self._read)]

    @needs(Right.READ)
    async def _read(self, request: web.Request) -> web.Response:
        wanted = await read_body(request, ReadOutput)
        cluster, proc = parse_target(wanted.job)
        ownership = Ownership(self._coordinator, caller_of(request))
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                job = JobId(cluster, proc or 0)
                while (output := await self._try(job, wanted, ownership)) is None:
                    await self._coordinator.next_turn()
        except TimeoutError:
            output = Output(0, answered=False)
        return answer(output)

    async def _try(self, job_id: JobId, wanted: ReadOutput, ownership: Ownership) -> Output | None:
        """None while the output is on its way to its place, or the worker is away."""
        self._coordinator.try_commit()
        ownership.check([Target(*job_id)], f"read the {wanted.stream} of")
        scheduler = self._coordinator.scheduler
        job = scheduler.queue.find(job_id)
        if job is None or job.attempt is None or job.attempt.started_at is None:
            return Output(0)
        run = job.integer("NumJobStarts", 0, scheduler.queue.now)
        nodes = job.cluster.gang.nodes if job.cluster.gang else [job]
        if (wanted.node or 0) >= len(nodes):
            raise PoolError(f"job {job_id} has no node {wanted.node}")
        job = nodes[wanted.node or 0]
        if job.attempt is None:  # a node that has ended before the rest
            return Output(0)
        listed = [name.strip() for name in job.ad.string("TransferOutput", "").split(",")]
        if wanted.file and wanted.file not in listed:
            raise PoolError(
                f"File {wanted.file} requested but not authorized to be sent.",
                remedy="Only those that transfer_output_files lists can be read.",
            )
        attempt = job.attempt_id()
        if job.attempt.ticket is not None:
            return None
        peeked = await self._workers.peek(job.attempt.worker, attempt, wanted)
        if peeked is None or scheduler.attempts.current(attempt) is None:
            return None
        if peeked.problem:
            what = wanted.file or f"the {wanted.stream}"
            raise PoolError(f"cannot read {what} of job {job_id}: {peeked.problem}")
        return Output(run, peeked.data, peeked.offset, peeked.size)
