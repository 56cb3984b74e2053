"""The routes that change queued jobs, and those that wait for them."""

import asyncio
import contextlib
import functools
from collections import Counter, deque
from collections.abc import Callable

from aiohttp import web
from msgspec import structs

from kuntur.classad import ClassAd, Expr
from kuntur.errors import PoolError
from kuntur.formats.config import knobs
from kuntur.model.ids import JobId, Target, parse_target
from kuntur.model.rights import Right
from kuntur.protocol import api
from kuntur.protocol.feed import EventPage
from kuntur.scheduler.jobs import Cluster
from kuntur.scheduler.protection import Protected
from kuntur.scheduler.slices import Sliced
from kuntur.server.access.callers import Caller, Refused, caller_of, needs
from kuntur.server.access.ownership import Ownership
from kuntur.server.coordinator import Coordinator
from kuntur.server.part import Part
from kuntur.server.web import (
    LONGEST_REASON,
    answer,
    check_sizes,
    constraint_of,
    read_body,
    targets_of,
)

_LONGEST_WAIT_SECONDS = 60.0
_FEW = 50


class JobRoutes(Part):
    def __init__(self, coordinator: Coordinator) -> None:
        super().__init__(coordinator)
        self._waits: Counter[str] = Counter()  # by user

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
        caller, (targets, constraint) = caller_of(request), _chosen(request, act)
        self._ownership(request).check(self._queued(targets), act.action)
        self._coordinator.check_database()
        itemized: dict[str, api.Result] | None = {} if "itemize" in request.query else None
        steps = self._coordinator.scheduler.actions.act(
            targets, constraint, act, caller.name, lambda c: caller.may_manage(c.user), itemized
        )
        outcome = await self._coordinator.drive(steps)
        return await self._answer(outcome if itemized is None else itemized)

    @needs(Right.WRITE)
    async def _edit(self, request: web.Request) -> web.Response:
        edit = await read_body(request, api.Edit)
        caller, (targets, constraint) = caller_of(request), _chosen(request, edit)
        coordinator = self._coordinator
        self._ownership(request).check(self._queued(targets), "edit")
        for target in self._queued(targets):
            if not _may_edit(caller, coordinator.scheduler.queue.clusters[target.cluster]):
                raise Refused(
                    403,
                    f"permission denied to edit {target}: it is root's, and you are {caller.user}",
                    "An edit could reach root's files, so only root may make it.",
                )
        coordinator.check_database()
        steps = coordinator.scheduler.actions.edit(
            targets,
            constraint,
            ClassAd.from_wire(edit.attributes),
            lambda cluster: _may_edit(caller, cluster),
            is_administrator=caller.is_administrator,
        )
        try:
            return await self._answer(await coordinator.drive(steps))
        except Protected as error:
            raise Refused(403, error.cause, f"{error.remedy} You are {caller.user}.") from None

    @needs(Right.READ)
    async def _wait(self, request: web.Request) -> web.Response:
        wait = await read_body(request, api.Wait)
        coordinator, ownership = self._coordinator, self._ownership(request)
        targets = targets_of(wait.jobs) or ownership.queued()
        tally = coordinator.scheduler.tally
        await self._until(request, self._settling(targets), wait.timeout)
        count_ended = functools.cache(coordinator.store.archive.count_ended)
        if len(targets) > _FEW:
            await coordinator.drive(self._count_ahead(targets, count_ended))
            await ownership.learn(targets)
        coordinator.try_commit()  # jobs that have ended are counted in the database
        progress = tally.progress(targets, count_ended)
        if coordinator.is_behind:
            progress = structs.replace(progress, settled=False)
        if (progress.obstacles or progress.delays) and any(map(ownership.is_foreign, targets)):
            # They quote the values of the jobs' attributes.
            own = tally.progress([t for t in targets if not ownership.is_foreign(t)], count_ended)
            progress = structs.replace(progress, obstacles=own.obstacles, delays=own.delays)
        await coordinator.caught_up()
        return answer(progress)

    @needs(Right.READ)
    async def _follow(self, request: web.Request) -> web.Response:
        follow = await read_body(request, api.Follow)
        coordinator, targets = self._coordinator, targets_of(follow.jobs)
        ownership = self._ownership(request)
        await ownership.learn(targets)
        ownership.check(targets, "read the events of")

        is_settled = self._settling(targets) if targets else lambda: False
        await self._until(
            request,
            lambda: coordinator.store.last_seq > follow.after or is_settled(),
            follow.timeout,
        )
        coordinator.try_commit()
        events, more = coordinator.store.archive.events_after(
            min(max(follow.after, 0), 2**62), targets
        )
        ownership = self._ownership(request)  # afresh: a cluster may have come meanwhile
        events = [event for event in events if ownership.may_manage(event.job.cluster)]
        page = EventPage(events, more or coordinator.store.last_seq, more is None, is_settled())
        await coordinator.caught_up()
        return answer(page)

    @needs(Right.READ)
    async def _tickets(self, request: web.Request) -> web.Response:
        cluster, proc = parse_target(request.match_info["job"])
        job, ownership = JobId(cluster, proc or 0), self._ownership(request)
        ownership.check([Target(*job)], "read the tickets of")
        archive = self._coordinator.store.archive
        return answer(archive.tickets_of(job) if ownership.may_manage(cluster) else [])

    def _settling(self, targets: list[Target]) -> Callable[[], bool]:
        """A test for every turn. It begins with the target that failed it last, so a long list
        costs little. Nothing settles while a full disk keeps the news from being stored."""
        coordinator, ring = self._coordinator, deque(targets)

        def is_settled() -> bool:
            tally = coordinator.scheduler.tally
            for _ in range(len(ring)):
                if not tally.is_settled([ring[0]]):
                    return False
                ring.rotate(-1)
            return not coordinator.is_behind

        return is_settled

    def _count_ahead(
        self, targets: list[Target], count: Callable[[Target], object]
    ) -> Sliced[None]:
        """A cluster that has left the queue changes no more, so it can be counted at leisure."""
        for target in targets:
            if target.cluster not in self._coordinator.scheduler.queue.clusters:
                self._coordinator.try_commit()
                count(target)
            yield

    def _ownership(self, request: web.Request) -> Ownership:
        return Ownership(self._coordinator, caller_of(request))

    def _queued(self, targets: list[Target]) -> list[Target]:
        clusters = self._coordinator.scheduler.queue.clusters
        return [target for target in targets if target.cluster in clusters]

    async def _until(
        self, request: web.Request, condition: Callable[[], bool], seconds: float
    ) -> None:
        if not seconds > 0 or condition():
            return
        user, most = (
            caller_of(request).user,
            self._coordinator.config.current[knobs.MAX_WAITS_PER_USER],
        )
        # Each wait's condition is tested at every turn of the scheduler.
        if self._coordinator.is_shared and self._waits[user] >= most:
            raise Refused(
                429,
                f"{user} has {most} requests waiting for jobs, "
                "which is the limit (MAX_WAITS_PER_USER)",
                "Wait for many jobs with one command.",
            )
        self._waits[user] += 1
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(min(seconds, _LONGEST_WAIT_SECONDS)):
                    while request.transport is not None:
                        await self._coordinator.next_turn()
                        if condition():
                            break
        finally:
            self._waits[user] -= 1

    async def _answer(self, body: object) -> web.Response:
        await self._coordinator.committed()
        return answer(body)


def _chosen(
    request: web.Request, selection: api.Act | api.Edit
) -> tuple[list[Target], Expr | None]:
    check_sizes(request, selection)
    if not selection.jobs and selection.constraint is None:
        raise PoolError("no jobs were chosen", remedy='Give ids, or the constraint "true" for all.')
    return targets_of(selection.jobs), constraint_of(selection)


def _may_edit(caller: Caller, cluster: Cluster) -> bool:
    """The server opens the files of root's jobs as root."""
    is_root = caller.is_local and caller.name == "root"
    return caller.may_manage(cluster.user) and (is_root or cluster.ad.get("Owner") != "root")
