"""The routes by which people browse jobs, batches and machines."""

import contextlib
from collections.abc import Iterable, Sequence

from aiohttp import web
from msgspec.structs import replace

from kuntur.errors import KunturError, PoolError
from kuntur.formats import node_files
from kuntur.model.ids import JobId, Target, parse_target
from kuntur.model.rights import Right
from kuntur.protocol import api, views
from kuntur.scheduler.batch_index import FEW_CLUSTERS, Batch
from kuntur.scheduler.jobs import Cluster, Job, state_of
from kuntur.scheduler.pinning import pinned
from kuntur.scheduler.views import batches, job_rows
from kuntur.scheduler.views.lanes import lanes_of
from kuntur.scheduler.views.machines import list_machines
from kuntur.server.access.callers import Refused, caller_of, needs
from kuntur.server.access.ownership import viewer_of
from kuntur.server.coordinator import Coordinator
from kuntur.server.part import Part
from kuntur.server.web import answer, constraint_of, read_query

JOB = r"{job:\d{1,18}(?:\.\d{1,18})?}"

_MOST_LANES = 200
_LATEST_TICKETS = 50


class Browsing(Part):
    def routes(self) -> list[web.RouteDef]:
        return [
            web.get(f"{api.PREFIX}/jobs", self._jobs),
            web.get(f"{api.PREFIX}/jobs/{JOB}", self._job),
            web.get(f"{api.PREFIX}/batches", self._batches),
            web.get(f"{api.PREFIX}/machines", self._machines),
        ]

    @needs(Right.READ)
    async def _jobs(self, request: web.Request) -> web.Response:
        browse, coordinator = read_query(request, views.BrowseJobs), self._coordinator
        queue, viewer = coordinator.scheduler.queue, viewer_of(coordinator, caller_of(request))
        constraint = constraint_of(api.Selection(constraint=browse.constraint))
        named, after = pinned(constraint), _cursor(browse.after)
        if browse.batch is not None:
            await coordinator.drive(queue.batches.refresh())
        if browse.ended:
            batch = None
            if browse.batch is not None:
                named, batch = _in_history(browse.batch, queue.batches.find(browse.batch))
            ads = (ad for _, ad in coordinator.store.archive.history(named))
            steps = job_rows.page_of_history(ads, batch, browse, constraint, viewer, queue.now)
        else:
            clusters = self._clusters(browse, named, after.cluster, viewer.user)
            jobs = job_rows.queued_after(clusters, after, browse.state)
            steps = job_rows.page_of_queue(jobs, browse, constraint, viewer, queue.now)
        page = await coordinator.drive(steps)
        is_cut = page.next is not None and len(page.jobs) < browse.limit
        return self._answer(replace(page, next=None, is_cut=is_cut) if browse.ended else page)

    @needs(Right.READ)
    async def _job(self, request: web.Request) -> web.Response:
        cluster, proc = parse_target(request.match_info["job"])
        coordinator, job = self._coordinator, find_job(self._coordinator, JobId(cluster, proc or 0))
        viewer, now = viewer_of(coordinator, caller_of(request)), coordinator.scheduler.queue.now
        row = job_rows.row_of(viewer.see(job.ad), state_of(job.phase), now)
        is_queued = coordinator.scheduler.queue.find(job.id) is not None
        batch = found.id if (found := coordinator.scheduler.queue.batches.holding(job)) else cluster
        if not viewer.sees_all_of(job.ad):
            return answer(views.JobDetail(job=row, is_queued=is_queued, batch=batch))
        leader = find_job(self._coordinator, JobId(cluster, 0)) if job.cluster.gang else job
        tickets = coordinator.store.archive.tickets_of(leader.id)
        queue_lane, *lanes = lanes_of(leader, tickets[-_LATEST_TICKETS:], now)
        detail = views.JobDetail(
            job=row,
            is_queued=is_queued,
            batch=batch,
            is_yours=True,
            lanes=[queue_lane] * (len(tickets) <= _LATEST_TICKETS) + lanes[-_MOST_LANES:],
            lanes_left_out=max(len(lanes) - _MOST_LANES, len(tickets) - _LATEST_TICKETS, 0),
            nodes=list(node_files.numbers(job.ad)[:_MOST_LANES]) if job.cluster.gang else [],
            output=node_files.as_written(job.text("Out", now)),
            error=node_files.as_written(job.text("Err", now)),
            stderr_tail=tickets[-1].stderr_tail if tickets else "",
        )
        return answer(detail)

    @needs(Right.READ)
    async def _batches(self, request: web.Request) -> web.Response:
        browse, coordinator = read_query(request, views.BrowseBatches), self._coordinator
        viewer, after = viewer_of(coordinator, caller_of(request)), _cursor(browse.after).cluster
        steps = batches.list_batches(coordinator.scheduler.queue.batches, browse, after, viewer)
        return self._answer(await coordinator.drive(steps))

    @needs(Right.READ)
    async def _machines(self, request: web.Request) -> web.Response:
        steps = list_machines(self._coordinator.scheduler, read_query(request, views.Browse))
        return self._answer(await self._coordinator.drive(steps))

    def _clusters(
        self, browse: views.BrowseJobs, named: Sequence[Target], first: int, user: str
    ) -> Iterable[Cluster]:
        queue = self._coordinator.scheduler.queue
        numbers: Iterable[int] = sorted({target.cluster for target in named})
        if not named or browse.batch is not None:
            numbers = batches.clusters_from(queue.batches, browse, first, user)
        return filter(None, map(queue.clusters.get, numbers))

    def _answer(self, body: object) -> web.Response:
        self._coordinator.try_commit()
        return answer(body)


def find_job(coordinator: Coordinator, job_id: JobId) -> Job:
    """In the queue or the history."""
    coordinator.try_commit()
    queue = coordinator.scheduler.queue
    if job := queue.find(job_id) or queue.changes.jobs.get(job_id):
        return job
    for _, _, load in coordinator.store.archive.jobs_of(Target(*job_id)):
        return load()
    cluster = queue.clusters.get(job_id.cluster)
    if cluster and cluster.admitted <= job_id.proc < cluster.size:
        raise Refused(404, f"job {job_id} is not in the queue yet", "It is waiting its turn.")
    raise Refused(404, f"there is no job {job_id}", "Check its id in the list of jobs.")


def _in_history(number: int, batch: Batch | None) -> tuple[list[Target], Batch | None]:
    """Its clusters if they are few, since each takes a query. Or else the batch, as a filter."""
    if batch is None:
        return [Target(min(max(number, 0), 2**62), None)], None
    if batch.left is None or len(batch.clusters.all) > FEW_CLUSTERS:
        return [], batch
    return [Target(each, None) for each in (*batch.left, *batch.clusters.all)], None


def _cursor(text: str) -> JobId:
    with contextlib.suppress(KunturError):
        cluster, proc = parse_target(text) if text else (0, 0)
        return JobId(cluster, proc or 0)
    raise PoolError("`after` is not a job or a cluster", remedy="Give the `next` of a page.")
