"""Serve the socket that the starter holds: know each connection's attempt, and bound them all."""

import asyncio
import contextlib
import logging
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from kuntur.files.lanes import Lane
from kuntur.formats.config.knob import REGISTRY
from kuntur.host.chirp_cookies import key_in
from kuntur.host.home import Home
from kuntur.host.reloading import LiveConfig
from kuntur.host.tasks import Background
from kuntur.machine.machine import Machine
from kuntur.protocol import starter
from kuntur.protocol.chirp import Error, Refusal
from kuntur.worker.chirp.descriptors import Gathered
from kuntur.worker.chirp.relay import Relay
from kuntur.worker.chirp.session import Session
from kuntur.worker.chirp.wire import Client, Hopeless
from kuntur.worker.doors import Door, Spares

_MOST_CONNECTIONS = 128  # of one attempt
_MOST_STRANGERS = 256
_COOKIE_SECONDS = 20
_STALLED_SECONDS = 0.5
_SETTLING_SECONDS = 60
_THREADS = 4096  # each attempt has its own bound


@dataclass
class _Attempt:
    relay: Relay
    gathered: Gathered = field(default_factory=Gathered)
    sessions: set[Session] = field(default_factory=set)

    def is_storing(self) -> bool:
        """Has it data that a client sent, or is sending, and takes for stored?"""
        long_ago = time.monotonic() - _STALLED_SECONDS
        return any(
            each.is_unwatched and (each.client.awaited_since or float("inf")) > long_ago
            for each in self.sessions
        )

    async def settle(self) -> None:
        deadline = time.monotonic() + _SETTLING_SECONDS
        while self.is_storing() and time.monotonic() < deadline:
            await asyncio.sleep(0.005)


class Proxy:
    """`door_of` takes a server's key."""

    def __init__(
        self,
        home: Home,
        config: LiveConfig,
        machine: Callable[[], Machine],
        door_of: Callable[[str], Door | None],
    ) -> None:
        self._home, self._config, self._machine, self._door_of = home, config, machine, door_of
        self._background = Background(lambda e: logging.error("a fault in Chirp", exc_info=e))
        self._listening: asyncio.Task[None] | None = None
        self._secret = b""
        self._strangers: dict[Client, None] = {}  # the oldest first
        self._attempts: dict[str, _Attempt] = {}  # those that have a connection
        self._threads, self._spares = Lane(_THREADS), Spares()

    def listen(self) -> None:
        if self._listening is None or self._listening.done():
            self._listening = self._background.start(self._listen())

    def stop_listening(self) -> None:
        """The starter has gone. The next has another port."""
        if self._listening is not None:
            self._listening.cancel()
            self._listening = None

    def holds_back(self, message: starter.FromStarter) -> bool:
        """A job's end waits for its last `put`. If so, the machine is told later."""
        if not self._attempts or not isinstance(message, starter.Ended):
            return False
        attempt, listening = self._attempts.get(message.key), self._listening
        if attempt is None or message.cause is not None:
            return False

        async def tell() -> None:
            await asyncio.sleep(0.02)  # for the hang-ups to be noticed
            await attempt.settle()
            if self._listening is listening:  # or the starter has said it again
                self._machine().from_starter(message)

        self._background.start(tell())
        return True

    async def _listen(self) -> None:
        try:
            self._secret, listener = await asyncio.to_thread(_borrow, self._home)
        except (OSError, IndexError) as error:
            logging.info("the starter has no port for Chirp: %s", error)
            return
        server = await asyncio.start_server(self._accept, sock=listener, backlog=1024)
        try:
            await asyncio.Future()
        finally:
            server.close()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._background.start(self._serve(Client(reader, writer)))

    async def _serve(self, client: Client) -> None:
        with contextlib.closing(client), contextlib.suppress(EOFError, OSError):
            try:
                key, attempt = await self._admit(client)
            except Refusal as refusal:
                await client.say(refusal.answer.result)
                return
            session = Session(
                client, attempt.relay, attempt.gathered, lambda: self._config.current, self._setting
            )
            attempt.sessions.add(session)
            try:
                await client.say(0)
                await self._converse(session, attempt)
            finally:
                await session.finish()
                attempt.sessions.remove(session)
                if not attempt.sessions:
                    del self._attempts[key]

    async def _admit(self, client: Client) -> tuple[str, _Attempt]:
        """Any account can connect, so strangers get little time, and the oldest makes way."""
        if len(self._strangers) >= _MOST_STRANGERS:
            del self._strangers[oldest := next(iter(self._strangers))]
            oldest.close()
        self._strangers[client] = None
        try:
            async with asyncio.timeout(_COOKIE_SECONDS):
                verb, words, _ = await client.request()
        except Refusal:
            verb, words = "", ()
        finally:
            self._strangers.pop(client, None)
        key = key_in(words[0], self._secret) if verb == "cookie" else None
        if key is None or (terms := self._machine().terms_while_active(key)) is None:
            raise Refusal(Error.NOT_AUTHENTICATED, "the cookie is not that of a running job")

        def door() -> Door | None:
            return self._door_of(terms.server) if self._machine().terms_while_active(key) else None

        if key not in self._attempts:
            self._attempts[key] = _Attempt(Relay(terms, door, self._threads, self._spares))
        if len(self._attempts[key].sessions) >= _MOST_CONNECTIONS:
            raise Refusal(Error.TOO_MANY_OPEN, f"a job may have {_MOST_CONNECTIONS} connections")
        return key, self._attempts[key]

    async def _converse(self, session: Session, attempt: _Attempt) -> None:
        is_first = True
        while True:
            try:
                request = await session.client.request()
                if is_first:  # it may count on what the connection before it sent
                    is_first = False
                    await attempt.settle()
                await session.answer(request)
            except Refusal as refusal:
                await session.refuse(refusal)
                if isinstance(refusal, Hopeless):
                    return
            await asyncio.sleep(0)  # however much it has sent, the others are heard too

    def _setting(self, name: str) -> str | None:
        """A site's own macros may hold anything, so strangers' jobs see only Kuntur's knobs."""
        settings, key = self._machine().settings, name.lower()
        if key == "libexec":
            return settings.libexec
        is_open = settings.identities is None or key in REGISTRY
        return self._config.current.text(name) if is_open else None


def _borrow(home: Home) -> tuple[bytes, socket.socket]:
    with home.dial("chirp") as door:
        secret, descriptors, _, _ = socket.recv_fds(door, 1024, 1, socket.MSG_CMSG_CLOEXEC)
    listener = socket.socket(fileno=descriptors[0])
    listener.set_inheritable(False)
    return secret, listener
