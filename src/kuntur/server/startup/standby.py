"""A server that waits for the active one to fail. It takes no connection from the network.

Its own machine's users know only its Unix socket, so it passes each connection on with its uid.
"""

import asyncio
import contextlib
import logging
import signal
import socket
import time
from pathlib import Path
from typing import TYPE_CHECKING

from kuntur.errors import KunturError, PoolError
from kuntur.host.daemon import Daemon
from kuntur.host.endpoints import peer_uid
from kuntur.host.remote import dial_pinned
from kuntur.protocol import api
from kuntur.protocol.addresses import parse_address
from kuntur.protocol.codec import encode
from kuntur.server.access.listening import Listeners
from kuntur.server.startup import tenure

if TYPE_CHECKING:
    from kuntur.server.store.postgres.election import Election

RELAY_HEADER = "Kuntur-Relay"  # the seat's secret, and a uid for the rest of the connection

_POLL_SECONDS = 0.25
_DIAL_SECONDS = 2.0
_SEAT_SECONDS = 10.0  # for a server that has just won to write its seat
_ENROL_SECONDS = 3600.0
_PIECE_BYTES = 2**16
_NO_ACTIVE = api.Problem(
    "this server stands by, and cannot reach an active one", "One takes over within seconds."
)


class Stopped(Exception):
    """A signal ended the wait."""


class Standby:
    def __init__(self, daemon: Daemon, spool: Path, domain: str, listeners: Listeners) -> None:
        self._daemon, self._spool, self._domain, self._listeners = daemon, spool, domain, listeners
        self._relays: set[asyncio.Task[None]] = set()
        self._is_stopping = False

    async def wait_to_win(self, election: "Election") -> None:
        loop, listener = asyncio.get_running_loop(), self._listeners.local
        for number in (signal.SIGTERM, signal.SIGQUIT, signal.SIGINT):
            loop.add_signal_handler(number, self._stop)
        listener.setblocking(False)
        loop.add_reader(listener.fileno(), self._accept)
        try:
            await self._watch(election)
        finally:
            loop.remove_reader(listener.fileno())
            for relay in self._relays:
                relay.cancel()
            await asyncio.gather(*self._relays, return_exceptions=True)

    def _stop(self) -> None:
        self._is_stopping = True

    async def _watch(self, election: "Election") -> None:
        began = enrolled_at = time.monotonic()
        has_announced = False
        while not await asyncio.to_thread(_poll, election):
            if self._is_stopping or self._daemon.is_abandoned():
                raise Stopped
            if not has_announced:
                has_announced = self._announce(election, time.monotonic() - began)
            if time.monotonic() > enrolled_at + _ENROL_SECONDS:
                enrolled_at = time.monotonic()
                with contextlib.suppress(OSError):
                    tenure.enrol(self._spool, self._listeners.address, {})
            await asyncio.sleep(_POLL_SECONDS)
        if has_announced:
            self._daemon.announce("The active server has gone, and this one takes over.")

    def _announce(self, election: "Election", waited: float) -> bool:
        """Better to fail now than at the takeover."""
        seat = tenure.read_seat(self._spool)
        if seat is None or not seat.address:
            if waited < _SEAT_SECONDS:
                return False
            raise PoolError(
                f"another server is using {election.place.name}, with another spool than "
                f"{self._spool}",
                remedy="A standby needs the same SPOOL, on a file system that both can reach.",
            )
        if seat.domain.lower() != self._domain.lower():
            raise PoolError(
                f"UID_DOMAIN is {self._domain} here, and {seat.domain} on the active server",
                remedy=f"Set UID_DOMAIN={seat.domain}, or users would lose hold of their jobs.",
            )
        self._daemon.announce(f"The server at {seat.address} is active, and this one stands by.")
        self._daemon.report_ready()
        return True

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            relay = asyncio.create_task(self._relay(self._listeners.local.accept()[0]))
            self._relays.add(relay)
            relay.add_done_callback(self._relays.discard)

    async def _relay(self, local: socket.socket) -> None:
        with contextlib.ExitStack() as closing, contextlib.suppress(OSError):
            uid = peer_uid(closing.enter_context(local))
            reader, writer = await asyncio.open_unix_connection(sock=local.dup())
            closing.callback(writer.transport.abort)
            try:
                async with asyncio.timeout(_DIAL_SECONDS):
                    answers, requests = await self._dial(uid, closing)
            except (OSError, EOFError, KunturError):
                writer.write(_refusal())
                writer.write_eof()
                async with asyncio.timeout(_DIAL_SECONDS):
                    while await reader.read(_PIECE_BYTES):
                        pass
                return
            asking = asyncio.create_task(_pour(reader, requests))
            closing.callback(asking.cancel)
            await _pour(answers, writer)
            await writer.wait_closed()

    async def _dial(
        self, uid: int, closing: contextlib.ExitStack
    ) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        if (seat := tenure.read_seat(self._spool)) is None:
            raise ConnectionError
        reader, writer = await dial_pinned(parse_address(seat.address), seat.pin)
        closing.callback(writer.transport.abort)
        head = f"GET {api.PREFIX}/identity HTTP/1.1\r\nHost: kuntur\r\n"
        writer.write(f"{head}{RELAY_HEADER}: {seat.secret} {uid}\r\n\r\n".encode())
        if not (await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 204"):
            raise ConnectionError
        return reader, writer


def _poll(election: "Election") -> bool:
    import psycopg

    try:
        return election.poll()
    except psycopg.Error as error:
        logging.debug("cannot reach %s: %s", election.place.name, error)
        return False


async def _pour(source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
    with contextlib.suppress(OSError, RuntimeError), contextlib.closing(target):
        while data := await source.read(_PIECE_BYTES):
            target.write(data)
            await target.drain()


def _refusal() -> bytes:
    body = encode(_NO_ACTIVE)
    head = b"HTTP/1.1 503 Service Unavailable\r\nRetry-After: 1\r\nConnection: close\r\n"
    return b"%bContent-Length: %d\r\n\r\n%b" % (head, len(body), body)
