"""The routes that queue jobs."""

import asyncio
from collections.abc import AsyncIterator

from aiohttp import web

from kuntur.classad import ClassAd
from kuntur.errors import PoolError
from kuntur.formats.config import knobs
from kuntur.model.rights import Right
from kuntur.protocol import api
from kuntur.protocol.codec import Decoder, MalformedMessage
from kuntur.scheduler.admission import NewCluster
from kuntur.scheduler.changes import Batch
from kuntur.server.callers import caller_of, needs
from kuntur.server.part import Part
from kuntur.server.web import answer

_decode_line = Decoder[api.SubmissionLine](api.SubmissionLine)


class Submissions(Part):
    def routes(self) -> list[web.RouteDef]:
        return [
            web.post(f"{api.PREFIX}/clusters", self._reserve),
            web.put(f"{api.PREFIX}/submissions/{{id:[0-9A-Za-z_-]{{8,64}}}}", self._submit),
        ]

    @needs(Right.WRITE)
    async def _reserve(self, request: web.Request) -> web.Response:
        self._coordinator.check_database()
        cluster = self._coordinator.scheduler.admission.reserve()
        await self._coordinator.committed()
        return answer(api.Reservation(cluster))

    @needs(Right.WRITE)
    async def _submit(self, request: web.Request) -> web.Response:
        coordinator, submission = self._coordinator, request.match_info["id"]
        clusters = await self._read(request)
        coordinator.check_database()
        earlier = {self._submission_of(cluster.id) for cluster in clusters}
        if earlier == {None}:
            caller = caller_of(request)
            coordinator.scheduler.admission.submit(submission, caller.name, clusters, caller.domain)
            coordinator.wake()
        elif earlier != {submission}:
            raise PoolError(
                "a cluster's id belongs to another submission", remedy="Reserve a new one."
            )
        # Scripts expect to find their jobs in the queue and the log as soon as the submit returns.
        for new in clusters:
            while self._is_admitting(new):
                await coordinator.next_turn()
                coordinator.check_database()
        await coordinator.committed()
        return answer({})

    def _max_jobs(self) -> int:
        return self._coordinator.config.current[knobs.MAX_JOBS_PER_SUBMISSION]

    def _submission_of(self, cluster_id: int) -> str | None:
        queue = self._coordinator.scheduler.queue
        cluster = queue.clusters.get(cluster_id) or queue.changes.clusters.get(cluster_id)
        return (
            cluster.submission
            if cluster
            else self._coordinator.store.archive.submission_of(cluster_id)
        )

    def _is_admitting(self, new: NewCluster) -> bool:
        scheduler = self._coordinator.scheduler
        cluster = scheduler.queue.clusters.get(new.id)
        return cluster is not None and scheduler.admission.can_admit(cluster)

    async def _read(self, request: web.Request) -> list[NewCluster]:
        clusters: list[NewCluster] = []
        total = 0
        async for data in _lines(request):
            match _decode_line(data):
                case api.ClusterLine(id=cluster_id, ad=ad) if 0 < cluster_id < 2**63:
                    clusters.append(NewCluster(cluster_id, ClassAd.from_wire(ad), [], 0))
                case api.JobsLine(ads=ads) if clusters and ads:
                    if (total := total + len(ads)) > self._max_jobs():
                        raise PoolError(
                            f"a submission may have at most {self._max_jobs():,} jobs",
                            remedy="Split it, or raise MAX_JOBS_PER_SUBMISSION.",
                        )
                    for ad in ads:
                        ClassAd.from_wire(ad)  # a job that cannot be admitted must fail now
                    last = clusters[-1]
                    last.batches.append(Batch(last.id, last.size, data))
                    clusters[-1] = last._replace(size=last.size + len(ads))
                    await asyncio.sleep(0)
                case api.EndLine() if clusters and all(cluster.size for cluster in clusters):
                    return clusters
                case _:
                    break
        raise MalformedMessage("a submission is clusters, each followed by its jobs, and an end")


async def _lines(request: web.Request) -> AsyncIterator[bytes]:
    rest = b""
    async for chunk in request.content.iter_any():
        *lines, rest = (rest + chunk).split(b"\n")
        if len(rest) > api.MAX_REQUEST_BYTES:
            raise web.HTTPRequestEntityTooLarge(api.MAX_REQUEST_BYTES, len(rest))
        for line in lines:
            yield line
    if rest:
        yield rest
