"""The server process: put its parts together, and run until told to stop or no longer needed."""

import asyncio
import contextlib
import gc
import logging
import signal
import time

import uvloop
from aiohttp import web

import kuntur
from kuntur.errors import ConfigError, PoolError
from kuntur.files.checkpoints import Checkpoints
from kuntur.formats.config import knobs, load_config
from kuntur.host.daemon import Daemon
from kuntur.host.log_settings import apply_log_settings
from kuntur.host.reloading import LiveConfig
from kuntur.host.spawning import start_lock
from kuntur.host.tasks import next_second
from kuntur.model.slots import State
from kuntur.protocol import api, link
from kuntur.scheduler.admission import Identity
from kuntur.scheduler.scheduler import Scheduler
from kuntur.server.coordinator import Coordinator
from kuntur.server.job_routes import JobRoutes
from kuntur.server.machine_routes import MachineRoutes
from kuntur.server.searches import Searches
from kuntur.server.store import Store
from kuntur.server.submissions import Submissions
from kuntur.server.tailing import Tailing
from kuntur.server.transfers import Transfers
from kuntur.server.web import answer, guard
from kuntur.server.why import WhyRoutes
from kuntur.server.worker_links import WorkerLinks

_PARTING_SECONDS = 5.0


def serve(daemon: Daemon) -> None:
    config = LiveConfig(lambda: load_config(daemon.home.path, subsystem="SCHEDD"))
    apply_log_settings(daemon, config)
    # Not `uvloop.run`, whose clean-up waits for tasks that may be stuck on a hung mount.
    uvloop.new_event_loop().run_until_complete(_run(daemon, config))


async def _run(daemon: Daemon, config: LiveConfig) -> None:
    await _Server(daemon, config).run()


class _Server:
    def __init__(self, daemon: Daemon, config: LiveConfig) -> None:
        self._daemon = daemon
        self._config = config
        settings = config.at_start
        spool = settings[knobs.SPOOL]
        store = Store(spool / "queue.db")
        identity = Identity(
            store.pool_id,
            store.epoch,
            settings[knobs.FULL_HOSTNAME],
            link.LOCAL_ADDRESS,
            settings[knobs.UID_DOMAIN],
        )
        # The collector would walk a deep queue again and again, for seconds at a time.
        gc.set_threshold(50_000, 20, 100)
        scheduler = Scheduler(
            identity, store.load(), time.time(), settings[knobs.PERIODIC_EXPR_INTERVAL]
        )
        checkpoints = Checkpoints(
            spool / "checkpoints", lambda job: bool(scheduler.queue.find(job))
        )
        self._coordinator = Coordinator(scheduler, store, checkpoints)
        self._workers = WorkerLinks(self._coordinator)
        self._configure_scheduler()
        self._stopping = asyncio.Event()
        self._needed_at = time.monotonic()

    async def run(self) -> None:
        coordinator = self._coordinator
        for number in (signal.SIGTERM, signal.SIGQUIT, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._stopping.set)
        coordinator.crashed.add_done_callback(lambda _: self._stopping.set())
        coordinator.start()
        runner = web.AppRunner(self._application(), access_log=None)
        await runner.setup()
        site = web.SockSite(runner, self._daemon.home.listen("server"), backlog=1024)
        await site.start()
        coordinator.background.start(self._keep_time(site))
        await self._stopping.wait()
        if coordinator.crashed.done():
            logging.critical("stopping after a fault", exc_info=coordinator.crashed.exception())
            return
        with contextlib.suppress(TimeoutError, PoolError):
            async with asyncio.timeout(_PARTING_SECONDS):
                await coordinator.committed()
                await coordinator.logs.sync()
        coordinator.store.close()

    def _application(self) -> web.Application:
        coordinator = self._coordinator
        application = web.Application(middlewares=[guard], client_max_size=api.MAX_REQUEST_BYTES)
        application.on_response_prepare.append(self._note_use)
        application.add_routes(
            [
                web.get(f"{api.PREFIX}/pool", self._status),
                web.post(f"{api.PREFIX}/pool/reconfigure", self._reconfigure),
                *MachineRoutes(coordinator).routes(),
                *Submissions(
                    coordinator, lambda: self._config.current[knobs.MAX_JOBS_PER_SUBMISSION]
                ).routes(),
                *Searches(coordinator).routes(),
                *JobRoutes(coordinator).routes(),
                *WhyRoutes(coordinator).routes(),
                *Tailing(coordinator, self._workers).routes(),
                *Transfers(coordinator, self._config.at_start[knobs.SPOOL] / "staging").routes(),
                *self._workers.routes(),
            ]
        )
        return application

    async def _note_use(self, request: web.Request, response: web.StreamResponse) -> None:
        self._needed_at = time.monotonic()

    async def _status(self, request: web.Request) -> web.Response:
        scheduler = self._coordinator.scheduler
        workers = sum(not worker.is_leaving() for worker in scheduler.roster.workers.values())
        return answer(api.PoolStatus(kuntur.__version__, workers, scheduler.queue.size))

    async def _reconfigure(self, request: web.Request) -> web.Response:
        applied, need_restart = self._config.reload()
        apply_log_settings(self._daemon, self._config)
        self._configure_scheduler()
        self._coordinator.scheduler.health.forgive()  # which makes `kuntur up` the remedy
        self._coordinator.wake()
        for reply in await self._workers.reconfigure():
            if reply.problem:
                raise ConfigError(reply.problem)
            applied += reply.applied
            need_restart += reply.need_restart
        return answer(api.Reconfigured(sorted(set(applied)), sorted(set(need_restart))))

    def _configure_scheduler(self) -> None:
        scheduler, config = self._coordinator.scheduler, self._config.current
        scheduler.periodic_interval = config[knobs.PERIODIC_EXPR_INTERVAL]
        scheduler.health.set_aside_seconds = config[knobs.MACHINE_SET_ASIDE_TIME]

    async def _keep_time(self, site: web.SockSite) -> None:
        while True:
            await next_second()
            scheduler = self._coordinator.scheduler
            scheduler.tick()
            self._coordinator.wake()
            if self._daemon.is_abandoned():
                self._stopping.set()
                return
            if not scheduler.is_at_rest() or self._daemon.home.stay_marker.exists():
                self._needed_at = time.monotonic()
            elif time.monotonic() > self._needed_at + self._config.current[knobs.IDLE_POOL_TIMEOUT]:
                if self._is_drained():  # which a worker that starts afresh would not know
                    self._needed_at = time.monotonic()
                else:
                    await self._retire(site)

    def _is_drained(self) -> bool:
        slots = self._coordinator.scheduler.slot_ads()
        return any(slot.get("State") == State.DRAINED for slot in slots)

    async def _retire(self, site: web.SockSite) -> None:
        """Stop the whole pool. A command that comes meanwhile waits for the lock, and starts it."""
        home = self._daemon.home
        with start_lock(home, wait=False) as lock:
            if lock is None:
                return
            logging.info("stopping, as there has been nothing to do")
            await site.stop()
            self._workers.retire()
            deadline = time.monotonic() + _PARTING_SECONDS
            while (home.pid("worker") or home.pid("starter")) and time.monotonic() < deadline:
                await asyncio.sleep(0.02)
            self._stopping.set()
