"""The routes that list jobs. Answers are streamed a page at a time, so any size costs little."""

import asyncio
import time
from collections.abc import Iterable, Iterator

from aiohttp import web

from kuntur.classad import ClassAd
from kuntur.model.ids import Target
from kuntur.model.rights import Right
from kuntur.protocol import api
from kuntur.protocol.codec import encode
from kuntur.scheduler.headcount import count_queue
from kuntur.scheduler.jobs import Job
from kuntur.scheduler.pinning import pinned
from kuntur.server.access.callers import caller_of, needs
from kuntur.server.access.ownership import viewer_of
from kuntur.server.part import Part
from kuntur.server.routes.search_pages import pages_of
from kuntur.server.web import answer, check_sizes, constraint_of, read_body, targets_of


class Searches(Part):
    def routes(self) -> list[web.RouteDef]:
        return [
            web.post(f"{api.PREFIX}/jobs/search", self._queue),
            web.get(f"{api.PREFIX}/jobs/totals", self._totals),
            web.post(f"{api.PREFIX}/history/search", self._history),
        ]

    @needs(Right.READ)
    async def _queue(self, request: web.Request) -> web.StreamResponse:
        search = await read_body(request, api.Search)
        queue, targets = self._coordinator.scheduler.queue, _targets(request, search)
        if search.mine and not targets:  # so that others' jobs cost nothing
            user = caller_of(request).user
            targets = [Target(c.id, None) for c in queue.clusters.values() if c.user == user]
        jobs = queue.select(targets) if targets or not search.mine else []
        queued = ((job.id.cluster, job.ad) for job in _drained(jobs) if job.departure is None)
        return await self._stream(request, search, queued, {"ServerTime": int(time.time())})

    @needs(Right.READ)
    async def _totals(self, request: web.Request) -> web.Response:
        coordinator = self._coordinator
        totals = await coordinator.drive(
            count_queue(coordinator.scheduler.queue, caller_of(request).user)
        )
        await coordinator.caught_up()
        return answer(totals)

    @needs(Right.READ)
    async def _history(self, request: web.Request) -> web.StreamResponse:
        search = await read_body(request, api.Search)
        ended = self._coordinator.store.archive.history(_targets(request, search))
        return await self._stream(request, search, ended, {})

    async def _stream(
        self,
        request: web.Request,
        search: api.Search,
        jobs: Iterable[tuple[int, ClassAd]],
        extra: api.WireAd,
    ) -> web.StreamResponse:
        viewer = viewer_of(self._coordinator, caller := caller_of(request))
        seen: Iterable[tuple[int, ClassAd | None]] = jobs
        if search.mine:
            seen = ((cluster, ad if viewer.owns(ad) else None) for cluster, ad in jobs)
        elif not caller.is_administrator:
            seen = ((cluster, viewer.see(ad)) for cluster, ad in jobs)
        pages = pages_of(seen, search, constraint_of(search), extra)
        response = web.StreamResponse(headers={"Content-Type": "application/x-ndjson"})
        await self._coordinator.caught_up()
        for page in pages:
            # Also for a job that this page leaves out because it has just gone to the history.
            await self._coordinator.caught_up()
            await response.prepare(request)
            await response.write(encode(page) + b"\n")
            await asyncio.sleep(0)
        return response


def _targets(request: web.Request, search: api.Search) -> list[Target]:
    check_sizes(request, search)
    return targets_of(search.jobs) or pinned(constraint_of(search))


def _drained(jobs: list[Job]) -> Iterator[Job]:
    """So that those which end during a long listing are not all freed at its end."""
    jobs.reverse()
    while jobs:
        yield jobs.pop()
