"""The worker process: keep its two links up, and carry out what the machine decides."""

import asyncio
import contextlib
import logging
import os
import signal
import time
from collections.abc import Awaitable

import aiohttp
import uvloop

from kuntur.errors import KunturError, PoolError
from kuntur.formats.config import knobs, load_config
from kuntur.host import logs
from kuntur.host.daemon import Daemon, boot_clock
from kuntur.host.log_settings import apply_log_settings, log_settings
from kuntur.host.reloading import LiveConfig
from kuntur.host.tasks import Background, keep_sending, next_second
from kuntur.machine.claims import Cancel, Terms
from kuntur.machine.machine import Machine
from kuntur.machine.settings import Settings
from kuntur.model.transfers import Catalog, TransferFailure
from kuntur.protocol import link, starter
from kuntur.protocol.codec import Decoder, encode
from kuntur.worker.carrier import Carrier
from kuntur.worker.dialling import dial_starter, keep_server
from kuntur.worker.discovery import Hardware, describe_machine
from kuntur.worker.job_files import JobFiles
from kuntur.worker.peeks import answer_peek
from kuntur.worker.posts import Duty, Post, post_of
from kuntur.worker.transfers import Door, TransferBroke
from kuntur.worker.vitals import read_vitals

_DISK_CHECK_SECONDS = 60

_decode_from_server = Decoder[list[link.ToWorker]](list[link.ToWorker])
_decode_from_starter = Decoder[starter.FromStarter](starter.FromStarter)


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
        self._hardware = Hardware(config.at_start[knobs.EXECUTE])
        self._state = Machine(self._describe())
        self._done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._flush_is_due = False
        self._to_starter: asyncio.StreamWriter | None = None
        self._to_server: asyncio.Queue[list[link.FromWorker]] | None = None
        self._epoch = ""
        self._files = JobFiles()
        self._carrier = Carrier(self._home, config, self._files)
        self._background = Background(lambda error: self._crash(error, "a task failed"))
        self._retiring = False

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGTERM, lambda: self._machine().shut_down(fast=False))
        for number in (signal.SIGQUIT, signal.SIGINT):
            loop.add_signal_handler(number, lambda: self._machine().shut_down(fast=True))
        loop.set_exception_handler(
            lambda _, context: self._crash(context.get("exception"), context["message"])
        )
        self._machine().poll(read_vitals())
        self._background.start(self._keep_starter())
        self._background.start(self._keep_time())
        await self._done
        if self._to_starter is not None:
            if self._retiring:
                self._tell_starter([starter.Quit()])
            self._to_starter.close()
            with contextlib.suppress(OSError, TimeoutError):
                await asyncio.wait_for(self._to_starter.wait_closed(), 1)

    def _describe(self) -> Settings:
        return describe_machine(self._config, self._hardware, self._home, self._post)

    def _machine(self) -> Machine:
        """The machine, with its clocks set. What it then decides is carried out soon after."""
        self._state.set_time(time.time(), boot_clock())
        if not self._flush_is_due:
            self._flush_is_due = True
            asyncio.get_running_loop().call_soon(self._flush)
        return self._state

    def _flush(self) -> None:
        self._flush_is_due = False
        outbox = self._state.take_outbox()
        logs.pass_on(outbox.notices)
        if outbox.to_starter:
            self._tell_starter(outbox.to_starter)
        if outbox.to_server and self._to_server is not None:
            self._to_server.put_nowait(outbox.to_server)
            logs.trace("to the server", outbox.to_server)
        for order in outbox.transfers:
            if not isinstance(order, Cancel):
                door = Door(self._post.servers[0], {link.EPOCH_HEADER: self._epoch})
                self._background.start(self._transfer(order.key, self._carrier.carry(order, door)))
            else:
                self._carrier.cancel(order.key)
        if self._state.is_done() and not self._done.done():
            self._done.set_result(None)

    def _tell_starter(self, messages: list[starter.ToStarter]) -> None:
        if self._to_starter is not None and not self._to_starter.is_closing():
            self._to_starter.write(b"".join([encode(message) + b"\n" for message in messages]))
            logs.trace("to the starter", messages)

    async def _transfer(
        self, key: str, outcome: Awaitable[tuple[TransferFailure | None, Catalog]]
    ) -> None:
        try:
            failure, catalog = await outcome
        except TransferBroke as error:
            logging.info("%s: a transfer broke off: %s", logs.job_of(key), error)
            self._machine().transfer_broke(key, str(error))
        else:
            self._machine().transferred(key, failure, catalog)

    async def _keep_time(self) -> None:
        while True:
            await next_second()
            machine = self._machine()
            machine.tick()
            self._poll_if_due()
            if self._daemon.is_abandoned():
                machine.shut_down(fast=True)
                self._done.set_result(None)
                return
            checking = int(time.time()) % _DISK_CHECK_SECONDS == 0
            if checking and machine.is_empty() and self._hardware.disk_has_changed():
                try:
                    machine.configure(self._describe())
                except KunturError as error:
                    logging.warning("the free disk has changed, but the slots cannot: %s", error)

    def _poll_if_due(self) -> None:
        machine = self._machine()
        if machine.is_poll_due():
            machine.poll(read_vitals())

    async def _keep_starter(self) -> None:
        while True:
            reader, writer = await dial_starter(self._home)
            server_link = None
            try:
                async for line in reader:
                    if not line.endswith(b"\n"):
                        break
                    message = _decode_from_starter(line)
                    logs.trace("from the starter", (message,))
                    if isinstance(message, starter.Holdings):
                        if message.version != starter.VERSION:
                            raise PoolError("the starter is of another version; restart the pool")
                        self._to_starter = writer
                        self._tell_starter([log_settings(self._config, "starter")])
                        server_link = self._background.start(
                            keep_server(self._post.servers[0], self._converse)
                        )
                    self._machine().from_starter(message)
            except ConnectionError:
                pass
            logging.info("lost the starter")
            writer.close()
            self._to_starter = None
            if server_link is not None:
                server_link.cancel()  # without a starter, take no offers
                await asyncio.wait([server_link])

    async def _converse(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        self._flush()  # what was meant for an earlier link must not come before the hello
        outgoing = self._to_server = asyncio.Queue[list[link.FromWorker]]()
        outgoing.put_nowait([self._machine().hello()])
        sender = self._background.start(keep_sending(outgoing, socket.send_bytes))
        try:
            async for frame in socket:
                if frame.type is aiohttp.WSMsgType.BINARY:
                    messages = _decode_from_server(frame.data)
                    logs.trace("from the server", messages)
                    for message in messages:
                        self._from_server(message, outgoing)
        finally:
            logging.info("lost the server")
            sender.cancel()
            self._to_server = None
            self._machine().server_lost()

    def _from_server(
        self, message: link.ToWorker, outgoing: asyncio.Queue[list[link.FromWorker]]
    ) -> None:
        machine = self._machine()
        machine.from_server(message)
        match message:
            case link.Welcome(pool=pool, epoch=epoch):
                logging.info("connected to the server of pool %s, epoch %d", pool, epoch)
                self._epoch = f"{pool}:{epoch}"
                with contextlib.suppress(OSError):
                    machine.sweep(os.listdir(machine.settings.execute))
            case link.Reconfigure():
                reply = self._reconfigure()
                self._flush()  # the new slots go first, so that they are in force by the answer
                outgoing.put_nowait([reply])
            case link.Peek():
                self._background.start(
                    _peek(message, machine.terms_of(message.attempt), self._files, outgoing)
                )
            case link.Retire():
                self._retiring = True
                machine.shut_down(fast=False)

    def _reconfigure(self) -> link.Reconfigured:
        try:
            applied, need_restart = self._config.reload()
            apply_log_settings(self._daemon, self._config)
            self._tell_starter([log_settings(self._config, "starter")])
            self._machine().configure(self._describe())
        except KunturError as error:
            return link.Reconfigured([], [], str(error))
        self._poll_if_due()
        return link.Reconfigured(applied, need_restart)

    def _crash(self, error: BaseException | None, message: str) -> None:
        """The jobs run on under the starter, and the next worker takes them over."""
        logging.critical("stopping after a fault: %s", message, exc_info=error)
        if not self._done.done():
            self._done.set_result(None)


async def _peek(
    peek: link.Peek,
    terms: Terms | None,
    files: JobFiles,
    outgoing: asyncio.Queue[list[link.FromWorker]],
) -> None:
    outgoing.put_nowait([await answer_peek(peek, terms, files)])
