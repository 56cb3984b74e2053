"""The pool's levels over time, for the page; and its metrics and health, for monitoring."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping

from aiohttp import web

import kuntur
from kuntur.model.rights import Right
from kuntur.protocol import api, views
from kuntur.scheduler.batch_index import Share
from kuntur.scheduler.views.machines import machines_of, resources_of
from kuntur.scheduler.workers.slot_listing import list_absent
from kuntur.server.access.callers import needs, public
from kuntur.server.coordinator import Coordinator
from kuntur.server.part import Part
from kuntur.server.web import answer, read_query

_STATES = ("idle", "starting", "running", "suspended", "held")
_FINE_SECONDS, _COARSE_SECONDS, _LEVELS_KEPT = 5, 120, 720  # an hour, and a day
_SHARE_OF_TIME = 0.01  # that counting may take, in a very large pool
_CLUSTERS_AT_ONCE = 500
_MOST_TROUBLES = 100
_UNITS = {"Cpus": ("cores", 1), "Memory": ("memory_bytes", 2**20), "GPUs": ("gpus", 1)}
_EXPOSITION = "text/plain; version=0.0.4; charset=utf-8"

Labels = tuple[tuple[str, str], ...]


class Monitoring(Part):
    def __init__(self, coordinator: Coordinator) -> None:
        super().__init__(coordinator)
        self._fine: deque[views.Level] = deque(maxlen=_LEVELS_KEPT)
        self._coarse: deque[views.Level] = deque(maxlen=_LEVELS_KEPT)
        self._due = 0.0
        self._started = time.time()

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get(f"{api.PREFIX}/overview", self._overview),
            web.get("/metrics", self._metrics),
            web.get("/health", self._health),
        ]

    def tick(self) -> None:
        if time.monotonic() >= self._due:
            self._due = float("inf")
            self._coordinator.background.start(self._note_level())

    @needs(Right.READ)
    async def _overview(self, request: web.Request) -> web.Response:
        seconds, scheduler = read_query(request, views.Period).seconds, self._coordinator.scheduler
        level, machines = await self._level(), machines_of(scheduler)
        kept = self._fine if seconds <= _FINE_SECONDS * _LEVELS_KEPT else self._coarse
        troubles = [views.Trouble(m.name, m.set_aside.reason) for m in machines if m.set_aside]
        overview = views.Overview(
            when=time.time(),
            levels=[*(each for each in kept if 0 < level.when - each.when <= seconds), level],
            machines=len(machines),
            set_aside=troubles[:_MOST_TROUBLES],
            absent=list_absent(scheduler.attempts, scheduler.queue.now)[:_MOST_TROUBLES],
        )
        return answer(overview)

    @needs(Right.READ)
    async def _metrics(self, request: web.Request) -> web.Response:
        await self._count()
        body = "".join(self._exposition()).encode(errors="replace")
        return web.Response(body=body, headers={"Content-Type": _EXPOSITION})

    @public
    async def _health(self, request: web.Request) -> web.Response:
        if self._cannot_store():
            return answer(views.Health("cannot store"), 503)
        return answer(views.Health("ok"))

    def _cannot_store(self) -> bool:
        return self._coordinator.is_behind or self._coordinator.store.database.absence() is not None

    async def _note_level(self) -> None:
        began = time.thread_time()
        self._fine.append(level := await self._level())
        if not self._coarse or level.when >= self._coarse[-1].when + _COARSE_SECONDS:
            self._coarse.append(level)
        pause = min((time.thread_time() - began) / _SHARE_OF_TIME, _COARSE_SECONDS)
        self._due = time.monotonic() + max(_FINE_SECONDS - 0.5, pause)

    async def _level(self) -> views.Level:
        await self._count()
        jobs = _jobs_of(self._coordinator.scheduler.queue.batches.everyone)
        cores = resources_of(machines_of(self._coordinator.scheduler))["Cpus"]
        running = jobs["starting"] + jobs["running"] + jobs["suspended"]
        now = int(time.time())
        return views.Level(now, jobs["idle"], running, jobs["held"], cores.used, cores.total)

    async def _count(self) -> None:
        """Not through the coordinator, since an idle pool should take no turn for it."""
        for count, _ in enumerate(self._coordinator.scheduler.queue.batches.refresh(), 1):
            if count % _CLUSTERS_AT_ONCE == 0:
                await asyncio.sleep(0)

    def _exposition(self) -> Iterator[str]:
        scheduler = self._coordinator.scheduler
        by_user = {user: _jobs_of(share) for user, share in scheduler.queue.batches.users.items()}
        jobs, machines = _jobs_of(scheduler.queue.batches.everyone), machines_of(scheduler)
        aside = sum(each.set_aside is not None for each in machines)
        absent = len(list_absent(scheduler.attempts, scheduler.queue.now))
        yield _metric("info", "The server's version.", {(("version", kuntur.__version__),): 1})
        yield _metric("start_time_seconds", "When this server began.", {(): int(self._started)})
        yield _metric("database_up", "1 if changes can be stored.", {(): 1 - self._cannot_store()})
        yield _metric("jobs", "Queued jobs.", _by_state((each, jobs[each]) for each in _STATES))
        of_users: dict[Labels, int] = {
            (("user", user), ("state", state)): counts[state]
            for user, counts in sorted(by_user.items())
            for state in _STATES
        }
        yield _metric("user_jobs", "Queued jobs of each user who has any.", of_users)
        ended: dict[Labels, int] = {(): scheduler.queue.departures}
        yield _metric("jobs_ended_total", "Jobs that have left the queue.", ended, "counter")
        states = [("ok", len(machines) - aside), ("set_aside", aside), ("out_of_contact", absent)]
        yield _metric("machines", "Machines.", _by_state(states))
        resources = resources_of(machines)
        for resource, (name, unit) in _UNITS.items():
            used, total = resources[resource].used * unit, resources[resource].total * unit
            shares = _by_state([("used", used), ("free", total - used)])
            yield _metric(name, f"{resource} of the connected machines.", shares)


def _jobs_of(share: Share) -> Counter[str]:
    return share.jobs + Counter(idle=share.unadmitted)


def _by_state(values: Iterable[tuple[str, int]]) -> dict[Labels, int]:
    return {(("state", state),): value for state, value in values}


def _metric(name: str, meaning: str, values: Mapping[Labels, int], kind: str = "gauge") -> str:
    lines = [f"# HELP kuntur_{name} {meaning}\n# TYPE kuntur_{name} {kind}\n"]
    for labels, value in values.items():
        pairs = ",".join(f'{label}="{_escaped(text)}"' for label, text in labels)
        lines.append(f"kuntur_{name}{pairs and f'{{{pairs}}}'} {value}\n")
    return "".join(lines)


def _escaped(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
