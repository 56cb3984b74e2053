"""The worker process: keep its links up, and carry out what the machine decides."""

import asyncio
import contextlib
import logging
import os
import signal
import time
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

import uvloop
from msgspec.structs import replace

from kuntur.errors import KunturError, PoolError
from kuntur.formats.config import knobs, load_config
from kuntur.host import logs
from kuntur.host.daemon import Daemon, boot_clock
from kuntur.host.home import replace_file
from kuntur.host.libexec import offer_tools
from kuntur.host.log_settings import apply_log_settings, log_settings
from kuntur.host.reloading import LiveConfig
from kuntur.host.tasks import Background, next_second
from kuntur.machine.claims import Cancel, Terms
from kuntur.machine.drains import SHUT_DOWN
from kuntur.machine.machine import Machine
from kuntur.machine.settings import Settings
from kuntur.model.tickets import Cause
from kuntur.protocol import link, starter
from kuntur.protocol.codec import encode
from kuntur.worker import saved_state
from kuntur.worker.allotment import DOUBT_SECONDS, Allotment, may_be_a_cancellation
from kuntur.worker.chirp.proxy import Proxy
from kuntur.worker.discovery import Hardware, describe_machine
from kuntur.worker.doors import Door
from kuntur.worker.execute import sandbox_folder
from kuntur.worker.job_files import JobFiles
from kuntur.worker.network import HostNetwork
from kuntur.worker.peeks import answer_peek
from kuntur.worker.posts import Duty, Post, post_of, worker_name
from kuntur.worker.server_link import ReadAhead, ServerLink
from kuntur.worker.shells import Shells
from kuntur.worker.starter_link import PARTING_SECONDS, StarterLink
from kuntur.worker.transfers.cancellation import TransferBroke
from kuntur.worker.transfers.carrier import Carrier
from kuntur.worker.transfers.transfer import Outcome
from kuntur.worker.vitals import read_vitals

_DISK_CHECK_SECONDS = 60
_COMPANION_WAITS_SECONDS = 10


def serve(daemon: Daemon, duty: str = Duty.PERSONAL) -> None:
    post = post_of(daemon.home, Duty(duty))
    config = LiveConfig(lambda: load_config(post.pool_home.path, subsystem=("STARTER", "STARTD")))
    apply_log_settings(daemon, config)
    uvloop.new_event_loop().run_until_complete(_run(daemon, config, post))


async def _run(daemon: Daemon, config: LiveConfig, post: Post) -> None:
    await _Worker(daemon, config, post).run()


class _Worker:
    def __init__(self, daemon: Daemon, config: LiveConfig, post: Post) -> None:
        self._daemon = daemon
        self._post = post
        self._home = daemon.home
        self._config = config
        self._hardware = Hardware(sandbox_folder(config, post))
        settings = self._describe()
        offer_tools(Path(settings.libexec))
        badge = saved_state.badge_of(self._home, worker_name(config, settings.name, post))
        network = HostNetwork(
            lambda: config.current[knobs.NETWORK_INTERFACE],
            lambda server: self._links[server].ends if server in self._links else None,
        )
        self._state = Machine(settings, badge, saved_state.drains_of(self._home), network)
        self._state.keeps_results_for = config.current[knobs.KEEP_UNREPORTED_RESULTS]
        self._done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._failure: KunturError | None = None
        self._flush_is_due = False
        self._reminder: asyncio.TimerHandle | None = None
        self._starter = StarterLink(self._home)
        self._links: dict[str, ServerLink] = {}
        self._keepers: dict[str, asyncio.Task[None]] = {}  # of those, while there is a starter
        self._files = JobFiles()
        self._carrier = Carrier(config, self._files)
        self._background = Background(lambda error: self._crash(error, "a task failed"))
        self._chirp = Proxy(self._home, config, self.machine, self._door_of)
        self._shells = Shells(self._home)
        self._takes_starter_along = False
        self._describing = asyncio.Lock()
        self._allotment = Allotment.of(config.at_start)

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        if self._allotment is None:  # a pilot's must die of it: see `pilot`
            loop.add_signal_handler(signal.SIGTERM, lambda: self._shut_down(fast=False))
        for number in (signal.SIGQUIT, signal.SIGINT):
            loop.add_signal_handler(number, lambda: self._shut_down(fast=True))
        loop.add_signal_handler(signal.SIGUSR2, self._step_aside)
        loop.add_signal_handler(signal.SIGHUP, lambda: self._background.start(self._reload()))
        loop.set_exception_handler(
            lambda _, context: self._crash(context.get("exception"), context["message"])
        )
        self._serve(self._post)
        self.machine().poll(read_vitals())
        self._background.start(self._keep_starter())
        self._background.start(self._keep_time())
        await self._done
        if self._state.shutting_down and self._post.duty is Duty.PERSONAL:
            saved_state.keep_drains(self._home, {})
        if self._starter.is_up:
            await self._leave_starter()
        if self._failure is not None:
            raise self._failure

    async def _leave_starter(self) -> None:
        is_quitting = self._takes_starter_along and not self._state.needs_starter()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(PARTING_SECONDS):
                while is_quitting and not self._state.is_empty():
                    await asyncio.sleep(0.01)
        await self._starter.leave(ending_it=is_quitting)

    def machine(self) -> Machine:
        """The machine, with its clocks set. What it then decides is carried out soon after."""
        self._state.set_time(time.time(), boot_clock())
        if not self._flush_is_due:
            self._flush_is_due = True
            asyncio.get_running_loop().call_soon(self._flush)
        return self._state

    def announce(self, news: str) -> None:
        self._daemon.announce(news)

    def read_ahead(self, server: str) -> ReadAhead:
        return self._hardware.accounts.reader(server).read

    def obey(self, source: ServerLink, order: link.ToWorker) -> None:
        """What concerns the process. The machine has seen the order already."""
        match order:
            case link.Reconfigure(request=request):
                self._background.start(self._answer_reconfigure(request, source.replier()))
            case link.Peek():
                terms = self.machine().terms_of(source.key, order.attempt)
                self._background.start(_peek(order, terms, self._files, source.replier()))
            case link.OpenShell():
                claim = self.machine().claim_of(source.key, order.attempt)
                self._shells.open(order, claim, source.door(), self._config.current)
            case link.Retire() if not self._post.duty.has_tokens:
                self._takes_starter_along = True
                self.machine().shut_down(fast=False)

    def turned_away(self) -> bool:
        """Give up, and say so, if no server has ever let this worker in and it has no job."""
        links = self._links.values()
        if not self._state.is_empty() or any(each.has_joined or not each.refusal for each in links):
            return False
        self._failure = PoolError("\n".join(str(each.refusal) for each in links))
        self._takes_starter_along = True
        self._finish()
        return True

    def _shut_down(self, *, fast: bool, cause: Cause = SHUT_DOWN) -> None:
        self._takes_starter_along |= self._post.duty is not Duty.PERSONAL
        self.machine().shut_down(fast=fast, cause=cause)

    def _step_aside(self) -> None:
        logging.info("stopping, and leaving the jobs to the next worker")
        self._takes_starter_along = False
        self._finish()

    def _finish(self) -> None:
        if not self._done.done():
            self._done.set_result(None)

    def _serve(self, post: Post) -> None:
        self._post, servers = post, {server.key: server for server in post.servers}
        if post.duty.has_tokens:
            servers = saved_state.name_servers(self._home, post.servers)
        for key in [key for key in self._links if key not in servers]:
            logging.info("no longer serving %s", self._links.pop(key).server.name)
            if keeper := self._keepers.pop(key, None):
                keeper.cancel()
        for key, server in servers.items():
            if key not in self._links:
                self._links[key] = ServerLink(key, server, self)
            self._links[key].server = server  # a new token is used from the next link on
        self.machine().serve(servers.keys())
        self._keep_links()

    def _keep_links(self) -> None:
        for key, each in self._links.items() if self._starter.is_up else ():
            if key not in self._keepers:
                self._keepers[key] = self._background.start(each.keep())

    def _door_of(self, server: str) -> Door | None:
        return self._links[server].door() if server in self._links else None

    def _describe(self) -> Settings:
        return describe_machine(self._config, self._hardware, self._home, self._post)

    def _flush(self) -> None:
        self._flush_is_due = False
        outbox = self._state.take_outbox()
        logs.pass_on(outbox.notices)
        if outbox.drains is not None:
            saved_state.keep_drains(self._home, outbox.drains)
        if outbox.to_starter:
            self._tell_starter(outbox.to_starter)
        for key in self._links.keys() & outbox.silent:
            logging.info("the server at %s fell silent", self._links[key].server.name)
            self._links[key].hang_up()
        for key in self._links.keys() & outbox.to_server:
            self._links[key].send(outbox.to_server[key])
        for order in outbox.transfers:
            if isinstance(order, Cancel):
                self._carrier.cancel(order.key)
            elif source := self._links.get(order.terms.server):
                outcome = self._carrier.carry(order, source.door(), source.parcels)
                self._background.start(self._transfer(order.key, outcome))
            else:
                self.machine().transfer_broke(order.key, "its server is no longer served")
        if self._state.is_done():
            self._finish()
        elif self._reminder is None and self._state.early_offers():
            loop = asyncio.get_running_loop()
            self._reminder = loop.call_later(link.EARLY_OFFER_SECONDS / 4, self._remind)

    def _remind(self) -> None:
        self._reminder = None
        self.machine()

    def _tell_starter(self, messages: list[starter.ToStarter]) -> None:
        if self._starter.tell(messages) and any(
            isinstance(each, starter.Launch) and each.has_chirp for each in messages
        ):
            self._chirp.listen()

    async def _transfer(self, key: str, outcome: Awaitable[Outcome]) -> None:
        try:
            failure, catalog = await outcome
        except TransferBroke as error:
            logging.info("%s: a transfer broke off: %s", logs.job_of(key), error)
            self.machine().transfer_broke(key, str(error))
        else:
            self.machine().transferred(key, failure, catalog)

    async def _keep_time(self) -> None:
        while True:
            await next_second()
            machine = self.machine()
            machine.tick()
            self._poll_if_due()
            if self._daemon.is_abandoned():
                machine.shut_down(fast=True)
                self._finish()
                return
            if self._is_needless():
                logging.info("stopping, as there is no job and no server")
                self._shut_down(fast=True)
            if self._allotment is not None and not machine.shutting_down:
                self._leave_if_due(self._allotment)
            checking = int(time.time()) % _DISK_CHECK_SECONDS == 0
            if checking and machine.is_empty() and self._hardware.disk_has_changed():
                self._background.start(self._note_new_disk())

    def _leave_if_due(self, allotment: Allotment) -> None:
        has_joined = any(each.has_joined for each in self._links.values())
        if cause := allotment.reason_to_leave(
            is_empty=self._state.is_empty(), has_joined=has_joined
        ):
            logging.info("leaving: %s", cause.reason)
            self._shut_down(fast=False, cause=cause)

    async def _note_new_disk(self) -> None:
        try:
            async with self._describing:
                await self._describe_again()
        except KunturError as error:
            logging.warning("the free disk has changed, but the slots cannot: %s", error)

    async def _describe_again(self) -> None:
        """On a thread: it runs the site's commands and tries runtimes, and leases cannot wait."""
        settings = await asyncio.to_thread(self._describe)
        self.machine().configure(settings)

    def _is_needless(self) -> bool:
        """The next server starts another companion when it needs one."""
        if self._post.duty is not Duty.COMPANION or not self._state.is_empty():
            return False
        long_ago = time.monotonic() - _COMPANION_WAITS_SECONDS
        return all(s.lost_at is not None and s.lost_at < long_ago for s in self._links.values())

    def _poll_if_due(self) -> None:
        machine = self.machine()
        if machine.is_poll_due():
            machine.poll(read_vitals())

    async def _keep_starter(self) -> None:
        hear: Callable[[starter.FromStarter], None] = self._hear_starter
        if self._allotment is not None:
            hear = partial(self._hear_as_a_pilot, self._allotment)
        while not self._done.done():
            await self._starter.visit(self._meet_starter, hear)
            self._chirp.stop_listening()
            keepers, self._keepers = self._keepers.values(), {}
            for keeper in keepers:
                keeper.cancel()  # without a starter, take no offers
            await asyncio.gather(*keepers, return_exceptions=True)

    def _hear_starter(self, message: starter.FromStarter) -> None:
        if not self._chirp.holds_back(message):
            self.machine().from_starter(message)

    def _hear_as_a_pilot(self, allotment: Allotment, message: starter.FromStarter) -> None:
        allotment.note_use()  # a job may come and go between two ticks
        if may_be_a_cancellation(message):
            asyncio.get_running_loop().call_later(DOUBT_SECONDS, self._hear_starter, message)
        else:
            self._hear_starter(message)

    def _meet_starter(self, holdings: starter.Holdings) -> None:
        self._tell_starter([log_settings(self._config, "starter")])
        machine = self.machine()
        machine.from_starter(holdings)
        if holdings.has_chirp_port:
            self._chirp.listen()
        with contextlib.suppress(OSError):
            machine.sweep(os.listdir(machine.settings.execute))
        self._keep_links()

    async def _answer_reconfigure(
        self, request: int, reply: Callable[[list[link.FromWorker]], None]
    ) -> None:
        outcome = await self._reconfigure()
        self._flush()  # the new slots go first, so that they are in force by the answer
        reply([replace(outcome, request=request)])

    async def _reload(self) -> None:
        """SIGHUP. Whoever sent it waits for the file."""
        outcome = await self._reconfigure()
        if outcome.problem is None:
            try:
                self._serve(post_of(self._home, self._post.duty))
            except (KunturError, OSError, UnicodeError) as error:
                outcome = replace(outcome, problem=f"{self._home.servers_file}: {error}")
        if outcome.problem is not None:
            logging.warning("cannot take up the new configuration: %s", outcome.problem)
        self._flush()
        try:
            replace_file(self._home.reconfigured_file, encode(outcome).decode(), 0o600)
        except OSError as error:
            logging.warning("cannot say how reconfiguring went: %s", error)

    async def _reconfigure(self) -> link.Reconfigured:
        try:
            async with self._describing:
                applied, need_restart = await asyncio.to_thread(self._config.reload)
                apply_log_settings(self._daemon, self._config)
                self._tell_starter([log_settings(self._config, "starter")])
                await self._describe_again()
        except KunturError as error:
            return link.Reconfigured([], [], str(error))
        self._state.keeps_results_for = self._config.current[knobs.KEEP_UNREPORTED_RESULTS]
        self._poll_if_due()
        return link.Reconfigured(applied, need_restart)

    def _crash(self, error: BaseException | None, message: str) -> None:
        """The jobs run on under the starter, and the next worker takes them over."""
        if isinstance(error, KunturError):
            logging.critical("stopping: %s", error)
            self._failure = error
        else:
            logging.critical("stopping after a fault: %s", message, exc_info=error)
            self._failure = PoolError("the worker met a fault", remedy="Its log has the details.")
        self._takes_starter_along = False
        self._finish()


async def _peek(
    peek: link.Peek,
    terms: Terms | None,
    files: JobFiles,
    reply: Callable[[list[link.FromWorker]], None],
) -> None:
    reply([await answer_peek(peek, terms, files)])
