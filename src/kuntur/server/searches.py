"""The routes that list jobs. Answers are streamed a page at a time, so any size costs little."""

import asyncio
import time
from collections.abc import Iterable, Iterator

from aiohttp import web

from kuntur.classad import ClassAd, EvaluationLimit, Expr, is_true
from kuntur.model.ids import Target
from kuntur.model.rights import Right
from kuntur.protocol import api
from kuntur.protocol.codec import encode
from kuntur.scheduler.privacy import Privacy
from kuntur.scheduler.references import reads
from kuntur.server.callers import Caller, caller_of, needs
from kuntur.server.coordinator import SLICE_SECONDS
from kuntur.server.ownership import privacy_of
from kuntur.server.part import Part
from kuntur.server.web import check_sizes, constraint_of, read_body, targets_of

_VIEWS_KEPT = 200


class Searches(Part):
    def routes(self) -> list[web.RouteDef]:
        return [
            web.post(f"{api.PREFIX}/jobs/search", self._queue),
            web.post(f"{api.PREFIX}/history/search", self._history),
        ]

    @needs(Right.READ)
    async def _queue(self, request: web.Request) -> web.StreamResponse:
        search = await read_body(request, api.Search)
        queue, targets = self._coordinator.scheduler.queue, targets_of(search.jobs)
        if search.mine and not targets:  # so that others' jobs cost nothing
            user = caller_of(request).user
            targets = [Target(c.id, None) for c in queue.clusters.values() if c.user == user]
        jobs = queue.select(targets) if targets or not search.mine else []
        queued = ((job.id.cluster, job.ad) for job in jobs if job.departure is None)
        return await self._stream(request, search, queued, {"ServerTime": int(time.time())})

    @needs(Right.READ)
    async def _history(self, request: web.Request) -> web.StreamResponse:
        search = await read_body(request, api.Search)
        ended = self._coordinator.store.archive.history(targets_of(search.jobs))
        return await self._stream(request, search, ended, {})

    async def _stream(
        self,
        request: web.Request,
        search: api.Search,
        jobs: Iterable[tuple[int, ClassAd]],
        extra: api.WireAd,
    ) -> web.StreamResponse:
        check_sizes(request, search)
        caller = caller_of(request)
        seen: Iterable[tuple[int, ClassAd | None]] = jobs
        if search.mine or not caller.is_administrator:
            seen = _as_seen(jobs, caller, None if search.mine else privacy_of(self._coordinator))
        pages = _pages(
            seen, constraint_of(search), search.limit, _Projection(search.attributes, extra)
        )
        response = web.StreamResponse(headers={"Content-Type": "application/x-ndjson"})
        await self._coordinator.caught_up()
        for page in pages:
            # Also for a job that this page leaves out because it has just gone to the history.
            await self._coordinator.caught_up()
            await response.prepare(request)
            await response.write(encode(page) + b"\n")
            await asyncio.sleep(0)
        return response


def _as_seen(
    jobs: Iterable[tuple[int, ClassAd]], caller: Caller, privacy: Privacy | None
) -> Iterator[tuple[int, ClassAd | None]]:
    """Others' jobs without what is private; or with no `privacy`, None for each of them."""
    views: dict[int, ClassAd] = {}
    user = caller.user
    for cluster, ad in jobs:
        assert ad.base is not None
        if ad.base.get("User") == user:
            yield cluster, ad
        elif privacy is None:
            yield cluster, None
        else:
            if cluster not in views:
                if len(views) > _VIEWS_KEPT:
                    views.clear()
                views[cluster] = privacy.cluster_view(ad.base)
            yield cluster, privacy.job_view(ad, views[cluster])


class _Projection:
    """Cuts ads down to the wanted attributes and those that they refer to."""

    def __init__(self, attributes: list[str] | None, extra: api.WireAd) -> None:
        self._attributes = attributes
        self._extra = extra
        self._shared: dict[int, set[str] | None] = {}  # for each cluster sent; None: everything

    def add(self, page: api.JobPage, cluster: int, ad: ClassAd) -> None:
        assert ad.base is not None
        if cluster not in self._shared:
            names = self._shared[cluster] = self._needed(ad.base)
            page.clusters[cluster] = _only(ad.base.to_wire() | self._extra, names)
        shared = self._shared[cluster]
        if shared is None:
            page.jobs.append((cluster, ad.to_wire(own=True)))
            return
        own = {name: value for name, value in ad.own_items() if name.lower() in shared}
        if any(isinstance(value, Expr | ClassAd) for value in own.values()):
            page.jobs.append((cluster, _only(ad.to_wire(), self._needed(ad))))
        else:
            page.jobs.append((cluster, ClassAd(own).to_wire()))

    def _needed(self, ad: ClassAd) -> set[str] | None:
        if self._attributes is None:
            return None
        found = reads(ad, names=self._attributes)
        return None if found.dynamic else found.my


def _only(ad: api.WireAd, names: set[str] | None) -> api.WireAd:
    return ad if names is None else {name: ad[name] for name in ad if name.lower() in names}


def _pages(
    jobs: Iterable[tuple[int, ClassAd | None]],
    constraint: Expr | None,
    limit: int | None,
    projection: _Projection,
) -> Iterator[api.JobPage]:
    page, found = api.JobPage({}, []), 0
    deadline = time.perf_counter() + SLICE_SECONDS
    for cluster, ad in jobs:
        if limit is not None and found >= limit:
            break
        try:
            if ad is not None and (constraint is None or is_true(constraint.evaluate(ad))):
                projection.add(page, cluster, ad)
                found += 1
        except EvaluationLimit as error:
            assert ad is not None
            cause = f"cannot evaluate the constraint on {cluster}.{ad['ProcId']}: {error.cause}"
            yield api.JobPage(page.clusters, page.jobs, problem=api.Problem(cause, error.remedy))
            return
        if time.perf_counter() > deadline:
            yield page
            page, deadline = api.JobPage({}, []), time.perf_counter() + SLICE_SECONDS
    yield api.JobPage(page.clusters, page.jobs, end=True)
