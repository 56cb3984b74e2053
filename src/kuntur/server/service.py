"""The server process: put its parts together, and run until told to stop or no longer needed."""

import asyncio
import contextlib
import logging
import signal
import time
from collections.abc import Awaitable, Callable

import uvloop
from aiohttp import web

import kuntur
from kuntur.errors import ConfigError, KunturError, PoolError
from kuntur.files.broker import Broker
from kuntur.files.checkpoints import Checkpoints
from kuntur.files.spool import Spool
from kuntur.formats.config import Config, knobs, load_config
from kuntur.host.daemon import Daemon
from kuntur.host.home import Home
from kuntur.host.libexec import offer_tools
from kuntur.host.log_settings import apply_log_settings
from kuntur.host.reloading import LiveConfig
from kuntur.host.spawning import start_lock
from kuntur.host.tasks import next_second
from kuntur.model.rights import Right
from kuntur.model.slots import State
from kuntur.protocol import api
from kuntur.protocol.addresses import parse_address
from kuntur.scheduler.admission import Identity
from kuntur.scheduler.scheduler import Scheduler
from kuntur.server.access.callers import needs
from kuntur.server.access.gate import Gate
from kuntur.server.access.listening import Listeners, open_listeners
from kuntur.server.bindings import Bindings
from kuntur.server.companion import Companion, Minder
from kuntur.server.coordinator import Coordinator
from kuntur.server.garbage import GarbageFreezer
from kuntur.server.mail.delivery import Mail
from kuntur.server.page import Page
from kuntur.server.part import Part
from kuntur.server.pilots import Pilots
from kuntur.server.routes.browsing import Browsing
from kuntur.server.routes.jobs import JobRoutes
from kuntur.server.routes.last_output import LastOutput
from kuntur.server.routes.machines import MachineRoutes
from kuntur.server.routes.monitoring import Monitoring
from kuntur.server.routes.openapi import with_document
from kuntur.server.routes.searches import Searches
from kuntur.server.routes.shares import ShareRoutes
from kuntur.server.routes.shells import Shells
from kuntur.server.routes.submissions import Submissions
from kuntur.server.routes.tailing import Tailing
from kuntur.server.routes.why import WhyRoutes
from kuntur.server.spool.routes import Spooling
from kuntur.server.startup.opening import move_queue, open_store
from kuntur.server.startup.precedent import compare_with_last_start
from kuntur.server.startup.privileges import check_sources, give_up_root
from kuntur.server.startup.revival import revive
from kuntur.server.startup.standby import Stopped
from kuntur.server.startup.tenure import Tenure
from kuntur.server.startup.welcome import doubt_about, welcome
from kuntur.server.store import Store
from kuntur.server.transfers.chirp import Chirp
from kuntur.server.transfers.routes import Transfers
from kuntur.server.transfers.streaming import Streaming
from kuntur.server.upkeep import Upkeep
from kuntur.server.user_files import UserFiles
from kuntur.server.web import answer
from kuntur.server.worker_links import WorkerLinks

_PARTING_SECONDS = 5.0


def serve(daemon: Daemon, address: str | None = None, earlier: str = "") -> None:
    """With an address to listen on, the pool is a shared one. `earlier` was the home's, if any.

    `kuntur migrate` gives `--move` in place of an address, to have the queue moved and no more.
    """
    config = LiveConfig(lambda: load_config(daemon.home.path, subsystem="SCHEDD"))
    if address == "--move":
        if daemon.home.is_shared():
            give_up_root(daemon, config.at_start)
        apply_log_settings(daemon, config)
        print(move_queue(config.at_start), flush=True)
        return
    listeners = _listen(daemon.home, config.at_start, address, earlier)
    if address is not None:  # a personal pool's worker does it
        offer_tools(config.at_start[knobs.LIBEXEC])
    warnings = compare_with_last_start(daemon.home, config.at_start)
    minder = None if address is None else Minder(daemon.home)
    broker = None if address is None else give_up_root(daemon, config.at_start)
    apply_log_settings(daemon, config)
    for warning in warnings:
        logging.warning("%s", warning)

    async def run() -> None:
        with contextlib.suppress(Stopped):
            store, tenure = await open_store(daemon, config.at_start, listeners)
            # Before anything else runs in a process that was stopped.
            signal.signal(signal.SIGCONT, lambda *_: tenure.holds())
            await _Server(daemon, config, listeners, broker, minder, store, tenure).run()

    # Not `uvloop.run`, whose clean-up waits for tasks that may be stuck on a hung mount.
    uvloop.new_event_loop().run_until_complete(run())


def _listen(home: Home, config: Config, address: str | None, earlier: str) -> Listeners:
    """An address that does not work leaves the home as it was."""
    if address is None and home.is_shared():  # it would run every user's jobs as its own
        raise PoolError(f"{home.path} is a shared pool's home", remedy="Run `kuntur server`.")
    home.save_address(address)
    try:
        listeners = open_listeners(home, config, address)
        if address is not None and not (wanted := parse_address(address)).port:
            # Tokens will have the port that it was given, so the next start needs the same one.
            home.save_address(str(wanted._replace(port=listeners.network[0].getsockname()[1])))
    except (KunturError, OSError):
        home.save_address(earlier or None)
        raise
    return listeners


class _Server:
    def __init__(
        self,
        daemon: Daemon,
        config: LiveConfig,
        listeners: Listeners,
        broker: Broker | None,
        minder: Minder | None,
        store: Store,
        tenure: Tenure,
    ) -> None:
        self._listeners = listeners
        self._broker = broker
        self._daemon = daemon
        self._config = config
        settings = config.at_start
        spool = settings[knobs.SPOOL]
        identity = Identity(
            store.pool_id,
            store.epoch,
            settings[knobs.FULL_HOSTNAME],
            listeners.sinful,
            settings[knobs.UID_DOMAIN],
        )
        self._freezer = GarbageFreezer()
        interval = settings[knobs.PERIODIC_EXPR_INTERVAL]
        scheduler = revive(store, lambda stored: Scheduler(identity, stored, time.time(), interval))
        checkpoints = Checkpoints(
            spool / "checkpoints", lambda job: bool(scheduler.queue.find(job))
        )
        is_shared = daemon.home.is_shared()
        files = UserFiles(broker, Spool(spool / "files"), is_shared=is_shared)
        self._coordinator = coordinator = Coordinator(
            scheduler, store, checkpoints, files, config, is_shared=is_shared, tenure=tenure
        )
        if address := daemon.home.saved_address():  # or a restored pool would be a personal one
            coordinator.home_files[daemon.home.shared_marker.name] = f"{address}\n".encode()
        self._gate = Gate(coordinator, listeners)
        self._workers = workers = WorkerLinks(coordinator)
        self._bindings = Bindings(coordinator, daemon.home, self._gate.receive_vouched)
        self._pilots = Pilots(coordinator, workers, daemon.home, self._gate, listeners)
        plain = (MachineRoutes, Submissions, Spooling, Searches, JobRoutes, WhyRoutes, ShareRoutes)
        self._parts: list[Part] = [
            self._pilots,  # before the gate, which ends the links of tokens that were not renewed
            self._gate,
            workers,
            self._bindings,
            *(
                part(coordinator)
                for part in (*plain, Upkeep, Mail, Browsing, LastOutput, Monitoring)
            ),
            Page(coordinator, self._gate, listeners),
            *(part(coordinator, workers) for part in (Tailing, Streaming, Transfers, Chirp)),
            Shells(coordinator, workers),
        ]
        if minder is not None:
            self._parts.append(Companion(coordinator, minder))
        self._configure()
        self._stopping = asyncio.Event()
        self._needed_at = time.monotonic()

    async def run(self) -> None:
        coordinator = self._coordinator
        for number in (signal.SIGTERM, signal.SIGQUIT, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._stopping.set)
        asyncio.get_running_loop().add_signal_handler(
            signal.SIGHUP, lambda: coordinator.background.start(self._reload_for_signal())
        )
        coordinator.crashed.add_done_callback(lambda _: self._stopping.set())
        coordinator.start()
        routes = [
            web.get(f"{api.PREFIX}/pool", self._status),
            web.post(f"{api.PREFIX}/pool/reconfigure", self._reconfigure),
            *(route for part in self._parts for route in part.routes()),
        ]
        stop_listening = await self._gate.open(with_document(routes), self._note_use)
        coordinator.background.start(self._keep_time(stop_listening))
        if coordinator.is_shared:
            self._daemon.announce(welcome(self._daemon.home, self._listeners))
            coordinator.background.start(self._check_name())
            self._daemon.report_ready()
        await self._stopping.wait()
        if coordinator.crashed.done():
            logging.critical("stopping after a fault", exc_info=coordinator.crashed.exception())
            raise PoolError("the server met a fault", remedy="Read its log, and start it again.")
        with contextlib.suppress(TimeoutError, PoolError):
            async with asyncio.timeout(_PARTING_SECONDS):
                await coordinator.committed()
                await coordinator.logs.sync()
                for part in self._parts:
                    await part.finish()
        coordinator.store.close()

    async def _check_name(self) -> None:
        if doubt := await asyncio.to_thread(doubt_about, self._listeners):
            self._daemon.announce(doubt)

    def _note_use(self) -> None:
        self._needed_at = time.monotonic()

    @needs(Right.READ)
    async def _status(self, request: web.Request) -> web.Response:
        scheduler = self._coordinator.scheduler
        workers = sum(not worker.is_leaving() for worker in scheduler.roster.workers.values())
        servers = self._coordinator.tenure.addresses()
        return answer(api.PoolStatus(kuntur.__version__, workers, scheduler.queue.size, servers))

    async def _reconfigure(self, request: web.Request) -> web.Response:
        return answer(await self._reload())

    async def _reload_for_signal(self) -> None:
        try:
            done = await self._reload()
        except KunturError as error:
            done = api.Reconfigured([], [], [str(error)])
        if done.applied:
            logging.info("took up the new %s", ", ".join(done.applied))
        if done.need_restart:
            logging.warning("a restart is needed for the new %s", ", ".join(done.need_restart))
        for problem in done.problems:
            logging.warning("cannot take up the new configuration: %s", problem)

    async def _reload(self) -> api.Reconfigured:
        if self._broker is not None:
            check_sources(self._config.current)
        applied, need_restart = self._config.reload()
        apply_log_settings(self._daemon, self._config)
        self._configure()
        self._coordinator.scheduler.health.forgive()  # which makes this the remedy
        self._coordinator.wake()
        problems = []
        for reply in await self._workers.reconfigure():
            if reply.problem and not self._coordinator.is_shared and not self._pilots.are_out:
                raise ConfigError(reply.problem)
            problems += [reply.problem] if reply.problem else []
            applied += reply.applied
            need_restart += reply.need_restart
        return api.Reconfigured(sorted(set(applied)), sorted(set(need_restart)), sorted(problems))

    def _configure(self) -> None:
        scheduler, config = self._coordinator.scheduler, self._config.current
        scheduler.periodic_interval = config[knobs.PERIODIC_EXPR_INTERVAL]
        scheduler.health.set_aside_seconds = config[knobs.MACHINE_SET_ASIDE_TIME]
        scheduler.gangs.configure(
            config[knobs.PARALLEL_MAX_RESTARTS], config[knobs.PARALLEL_START_TIMEOUT]
        )
        for part in self._parts:
            part.configure()

    async def _keep_time(self, stop_listening: Callable[[], Awaitable[None]]) -> None:
        while True:
            await next_second()
            scheduler = self._coordinator.scheduler
            scheduler.tick()
            self._freezer.tick(scheduler.queue.size)
            for part in self._parts:
                part.tick()
            self._coordinator.wake()
            if self._daemon.is_abandoned():
                self._stopping.set()
                return
            if self._broker is not None and not self._broker.is_alive():
                self._coordinator.crash(PoolError("the broker of users' files has ended"))
            if self._coordinator.is_shared:
                continue
            # Neither pilots nor HTCondor's clients could start it again.
            is_needed = self._bindings.is_on or self._pilots.are_out
            if is_needed or self._daemon.home.stay_marker.exists() or not scheduler.is_at_rest():
                self._needed_at = time.monotonic()
            elif time.monotonic() > self._needed_at + self._config.current[knobs.IDLE_POOL_TIMEOUT]:
                if self._is_drained():  # which a worker that starts afresh would not know
                    self._needed_at = time.monotonic()
                else:
                    await self._retire(stop_listening)

    def _is_drained(self) -> bool:
        slots = self._coordinator.scheduler.slot_ads()
        return any(slot.get("State") == State.DRAINED for slot in slots)

    async def _retire(self, stop_listening: Callable[[], Awaitable[None]]) -> None:
        """Stop the whole pool. A command that comes meanwhile waits for the lock, and starts it."""
        home = self._daemon.home
        with start_lock(home, wait=False) as lock:
            if lock is None:
                return
            logging.info("stopping, as there has been nothing to do")
            await stop_listening()
            self._workers.retire()
            deadline = time.monotonic() + _PARTING_SECONDS
            while (home.pid("worker") or home.pid("starter")) and time.monotonic() < deadline:
                await asyncio.sleep(0.02)
            self._stopping.set()
