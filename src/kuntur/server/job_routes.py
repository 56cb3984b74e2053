"""The routes that change queued jobs, and those that wait for them."""

import asyncio
import contextlib
from collections.abc import Callable

from aiohttp import web

from kuntur.classad import ClassAd, Expr
from kuntur.errors import PoolError
from kuntur.model.ids import JobId, Target, parse_target
from kuntur.model.rights import Right
from kuntur.protocol import api
from kuntur.protocol.feed import EventPage
from kuntur.server.callers import needs
from kuntur.server.part import Part
from kuntur.server.web import (
    LONGEST_REASON,
    answer,
    constraint_of,
    owner_name,
    read_body,
    targets_of,
)

_LONGEST_WAIT_SECONDS = 60.0


class JobRoutes(Part):
    def routes(self) -> list[web.RouteDef]:
        return [
            web.post(f"{api.PREFIX}/jobs/act", self._act),
            web.post(f"{api.PREFIX}/jobs/edit", self._edit),
            web.post(f"{api.PREFIX}/jobs/wait", self._wait),
            web.post(f"{api.PREFIX}/events/search", self._follow),
            web.get(f"{api.PREFIX}/jobs/{{job}}/tickets", self._tickets),
        ]

    @needs(Right.WRITE)
    async def _act(self, request: web.Request) -> web.Response:
        act = await read_body(request, api.Act)
        if len(act.reason or "") > LONGEST_REASON or abs(act.subcode) >= 2**31:
            raise PoolError(f"a reason may have {LONGEST_REASON} characters, and a subcode 32 bits")
        self._coordinator.check_database()
        steps = self._coordinator.scheduler.actions.act(*_chosen(act), act, owner_name())
        return await self._answer(await self._coordinator.drive(steps))

    @needs(Right.WRITE)
    async def _edit(self, request: web.Request) -> web.Response:
        edit = await read_body(request, api.Edit)
        self._coordinator.check_database()
        steps = self._coordinator.scheduler.actions.edit(
            *_chosen(edit), ClassAd.from_wire(edit.attributes)
        )
        return await self._answer(await self._coordinator.drive(steps))

    @needs(Right.READ)
    async def _wait(self, request: web.Request) -> web.Response:
        wait = await read_body(request, api.Wait)
        coordinator = self._coordinator
        targets = targets_of(wait.jobs) or [
            Target(c, None) for c in coordinator.scheduler.queue.clusters
        ]
        await self._until(lambda: coordinator.scheduler.tally.is_settled(targets), wait.timeout)
        coordinator.commit_now()  # jobs that have ended are counted in the database
        progress = coordinator.scheduler.tally.progress(
            targets, coordinator.store.archive.count_ended
        )
        return await self._answer(progress)

    @needs(Right.READ)
    async def _follow(self, request: web.Request) -> web.Response:
        follow = await read_body(request, api.Follow)
        coordinator, targets = self._coordinator, targets_of(follow.jobs)

        def is_settled() -> bool:
            return bool(targets) and coordinator.scheduler.tally.is_settled(targets)

        await self._until(
            lambda: coordinator.store.last_seq > follow.after or is_settled(), follow.timeout
        )
        coordinator.commit_now()
        events, more = coordinator.store.archive.events_after(
            min(max(follow.after, 0), 2**62), targets
        )
        page = EventPage(events, more or coordinator.store.last_seq, more is None, is_settled())
        return await self._answer(page)

    @needs(Right.READ)
    async def _tickets(self, request: web.Request) -> web.Response:
        cluster, proc = parse_target(request.match_info["job"])
        return answer(self._coordinator.store.archive.tickets_of(JobId(cluster, proc or 0)))

    async def _until(self, condition: Callable[[], bool], seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(min(seconds, _LONGEST_WAIT_SECONDS)):
                while not condition():
                    await self._coordinator.next_turn()

    async def _answer(self, body: object) -> web.Response:
        await self._coordinator.committed()
        return answer(body)


def _chosen(selection: api.Selection) -> tuple[list[Target], Expr | None]:
    if not selection.jobs and selection.constraint is None:
        raise PoolError("no jobs were chosen", remedy='Give ids, or the constraint "true" for all.')
    return targets_of(selection.jobs), constraint_of(selection)
