"""Run the gateway for HTCondor's clients, once someone has asked for it, and take its word."""

import asyncio
import contextlib
import logging
import random
import socket
import subprocess
import sys
import time
from collections.abc import Callable

from aiohttp import web

from kuntur.errors import PoolError
from kuntur.host.home import Home
from kuntur.model.rights import Right
from kuntur.protocol import api, bindings
from kuntur.protocol.codec import Decoder
from kuntur.server.access.callers import Refused, caller_of, needs
from kuntur.server.coordinator import Coordinator
from kuntur.server.part import Part
from kuntur.server.web import answer

_KEY = "listener"
# Below those that the kernel gives to outgoing connections, so it is still free after a restart.
_PORTS = range(10_000, 30_000)
_TRIES = 50
_RETRY_SECONDS = 3.0
_NOTES_PER_MINUTE = 20

_decode = Decoder[bindings.FromGateway](bindings.FromGateway)


class Bindings(Part):
    def __init__(
        self, coordinator: Coordinator, home: Home, receive: Callable[[socket.socket, int], None]
    ) -> None:
        """`receive` serves a connection as that of a uid."""
        super().__init__(coordinator)
        self._home, self._receive = home, receive
        self._records = coordinator.scheduler.queue.records("bindings", bindings.Listening)
        self._listener: socket.socket | None = None
        self._control: socket.socket | None = None
        self._gateways: list[subprocess.Popen[bytes]] = []  # until they are reaped
        self._retry_at = 0.0
        self._has_complained = False
        self._notes = 0, 0  # a minute, and the count in it

    @property
    def is_on(self) -> bool:
        return _KEY in self._records.all

    def routes(self) -> list[web.RouteDef]:
        route = api.PREFIX + bindings.ROUTE
        return [web.put(route, self._turn_on), web.delete(route, self._turn_off)]

    def configure(self) -> None:
        if self._control is not None:
            with contextlib.suppress(OSError):
                self._control.send(b"!")
        self.tick()

    def tick(self) -> None:
        self._gateways = [each for each in self._gateways if each.poll() is None]
        if not self.is_on or self._control is not None or time.monotonic() < self._retry_at:
            return
        try:
            self._start(may_move=False)
        except PoolError as error:
            if not self._has_complained:
                logging.warning("%s. %s", error.cause, error.remedy)
            self._has_complained = True

    async def finish(self) -> None:
        self._stop()

    @needs(Right.READ)
    async def _turn_on(self, request: web.Request) -> web.Response:
        caller = caller_of(request)
        if not caller.is_local:
            raise Refused(
                403,
                "HTCondor's clients work only on the server's machine, as one of its accounts",
                "Run `kuntur bindings` there, with no token.",
            )
        if self._control is None:
            caller.require(Right.WRITE, "opening a port")
            self._coordinator.check_database()
            self._start(may_move=True)
        await self._coordinator.committed()
        return answer(self._records.all[_KEY])

    @needs(Right.ADMINISTRATOR)
    async def _turn_off(self, _: web.Request) -> web.Response:
        self._coordinator.check_database()
        self._records.drop(_KEY)
        self._stop()
        await self._coordinator.committed()
        return answer({})

    def _start(self, *, may_move: bool) -> None:
        self._retry_at = time.monotonic() + _RETRY_SECONDS
        listener = self._listener or self._listen(may_move=may_move)
        control, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        descriptors = [theirs.fileno(), listener.fileno()]
        command = [sys.executable, "-P", "-m", "kuntur.cedar", str(self._home.path)]
        try:
            gateway = subprocess.Popen(
                [*command, *map(str, descriptors)],
                stdin=subprocess.DEVNULL,
                cwd="/",
                pass_fds=descriptors,
                start_new_session=True,  # it ends when its socket closes, not at a Ctrl-C
            )
        except OSError as error:
            control.close()
            listener.close()
            self._listener = None
            raise PoolError(
                f"cannot start the gateway for HTCondor's clients with {sys.executable}: "
                f"{error.strerror}",
                remedy="Install Python and Kuntur where the server's account can run them.",
            ) from None
        finally:
            theirs.close()
        self._gateways.append(gateway)
        self._listener, self._control, self._has_complained = listener, control, False
        control.setblocking(False)
        asyncio.get_running_loop().add_reader(control.fileno(), self._hear)
        listening = bindings.Listening(listener.getsockname()[1])
        if self._records.all.get(_KEY) != listening:
            self._records.put(_KEY, listening)
        logging.info("HTCondor's clients are served on %s:%d", bindings.HOST, listening.port)

    def _listen(self, *, may_move: bool) -> socket.socket:
        earlier = [self._records.all[_KEY].port] if self.is_on else []
        for port in earlier + random.sample(_PORTS, _TRIES if may_move else 0):
            try:
                return socket.create_server((bindings.HOST, port), backlog=1024)
            except OSError as error:
                why = error.strerror
        raise PoolError(
            f"cannot listen for HTCondor's clients on {bindings.HOST}:{port}: {why}",
            remedy="`kuntur bindings` chooses another port.",
        )

    def _stop(self) -> None:
        self._hang_up()
        if self._listener is not None:
            with self._listener, contextlib.suppress(OSError):
                self._listener.shutdown(socket.SHUT_RDWR)  # the gateway has it open too
            self._listener = None

    def _hang_up(self) -> None:
        if self._control is not None:
            asyncio.get_running_loop().remove_reader(self._control.fileno())
            self._control.close()
            self._control = None

    def _hear(self) -> None:
        assert self._control is not None
        try:
            data, descriptors, _, _ = socket.recv_fds(
                self._control, 2**15, 1, socket.MSG_CMSG_CLOEXEC
            )
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            logging.warning("the gateway for HTCondor's clients has ended, and is started again")
            self._hang_up()
            self.tick()
        elif isinstance(message := _decode(data), bindings.Note):
            self._log(message)
        elif descriptors:  # there is none if we are out of them
            self._receive(socket.socket(fileno=descriptors[0]), message.uid)

    def _log(self, note: bindings.Note) -> None:
        """Within a bound, so that no stranger can fill the log."""
        minute = int(time.monotonic() // 60)
        count = self._notes[1] + 1 if self._notes[0] == minute else 1
        self._notes = minute, count
        if count <= _NOTES_PER_MINUTE:
            level = logging.ERROR if note.is_fault else logging.INFO
            logging.log(level, "gateway: %s", note.text)
