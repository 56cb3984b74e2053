"""Keep the link to one server up, and say what is wrong with it. Its faults reach no other."""

import asyncio
import contextlib
import logging
import os
import random
import ssl
import time
from collections.abc import Awaitable, Callable
from typing import Protocol

import aiohttp

from kuntur.errors import KunturError
from kuntur.host import logs
from kuntur.host.endpoints import Endpoint, LocalEndpoint
from kuntur.machine.machine import Machine
from kuntur.protocol import link, parcels
from kuntur.protocol.codec import Decoder, MalformedMessage, encode
from kuntur.worker import dialling
from kuntur.worker.connecting import Unwelcome
from kuntur.worker.doors import Door
from kuntur.worker.network import Ends
from kuntur.worker.transfers.parcels import ParcelPost

_PAUSE_AFTER_A_FAULT = 5.0
_SOUND_SECONDS = 60.0
_QUIET_SECONDS = 5.0  # an outage that is shorter is a restart, and not worth a word
_OTHER_ADDRESS = (
    "\nIf this machine knows the server by another name or address, get a token that has it: "
    "kuntur token join --address HOST"
)

_decode = Decoder[list[link.ToWorker]](list[link.ToWorker])

_Outgoing = asyncio.Queue[list[link.FromWorker] | bytes]  # bytes: a parcel
ReadAhead = Callable[[list[link.ToWorker]], Awaitable[None]]


class Host(Protocol):
    """The worker, as its links see it."""

    def machine(self) -> Machine: ...
    def announce(self, news: str) -> None: ...
    def read_ahead(self, server: str) -> ReadAhead: ...
    def obey(self, source: "ServerLink", order: link.ToWorker) -> None: ...
    def turned_away(self) -> bool: ...


class ServerLink:
    def __init__(self, key: str, server: Endpoint, host: Host) -> None:
        self.key = key
        self.server = server
        self.lost_at: float | None = time.monotonic()  # None while it is welcome
        self.has_joined = False
        self.refusal: Unwelcome | None = None  # the answer to the latest try
        self.ends: Ends | None = None  # of the latest link
        self.parcels = ParcelPost(None)
        self._host = host
        self._is_local = isinstance(server, LocalEndpoint)
        self._outgoing: _Outgoing | None = None
        self._reading: asyncio.Task[None] | None = None
        self._pass = ""
        self._heard_at = 0.0
        self._is_missed = False  # has it said that it cannot reach the server?
        self._complaint: str | None = None  # the latest

    def door(self) -> Door:
        return Door(self.server, {link.PASS_HEADER: self._pass})

    def send(self, messages: list[link.FromWorker]) -> None:
        if self._outgoing is not None:
            self._outgoing.put_nowait(messages)
            logs.trace("to the server", messages)

    def replier(self) -> Callable[[list[link.FromWorker]], None]:
        """Sends on the present link or not at all."""
        assert self._outgoing is not None
        return self._outgoing.put_nowait

    def hang_up(self) -> None:
        if self._reading is not None:
            self._reading.cancel()

    async def keep(self) -> None:
        while True:
            self.refusal = None
            try:
                await self._visit()
            except Unwelcome as refusal:
                self.refusal, self._is_missed = refusal, True
                if not self._host.turned_away():
                    self._complain(". ".join(str(refusal).split("\n")))
            except (MalformedMessage, KunturError) as error:
                self._complain(f"dropped the link to the server at {self.server.name}: {error}")
            except (OSError, aiohttp.ClientError) as error:
                self._note_outage(error)
                await asyncio.sleep(self._pause())
                continue
            except Exception:  # only what it said can have led here, and the others' jobs go on
                logging.exception("dropped the link to the server at %s", self.server.name)
            else:
                await asyncio.sleep(self._pause())
                continue
            await asyncio.sleep(_PAUSE_AFTER_A_FAULT * random.uniform(0.5, 1))

    async def _visit(self) -> None:
        patience = self._host.machine().renewal_seconds(self.key)
        socket, closing = await dialling.dial_server(self.server, patience + 0.5)
        own, other = socket.get_extra_info("sockname"), socket.get_extra_info("peername")
        if own and other and not self._is_local:
            self.ends = own[0], other[0]
        outgoing = self._outgoing = _Outgoing()
        outgoing.put_nowait([self._host.machine().hello(self.key)])
        sending = asyncio.create_task(_keep_sending(outgoing, socket))
        reading = self._reading = asyncio.create_task(self._read(socket))
        watching = asyncio.create_task(self._watch_for_successor(other))
        began = self._heard_at = time.monotonic()
        try:
            await asyncio.wait([reading])
            if not reading.cancelled():
                reading.result()
        finally:
            sending.cancel()
            watching.cancel()
            reading.cancel()
            self._outgoing = self._reading = None
            self.parcels.close()
            if time.monotonic() > began + _SOUND_SECONDS:
                self._complaint = None
            self._host.machine().server_lost(self.key)
            if self.lost_at is None:
                self.lost_at = time.monotonic()
                logging.info("lost the server at %s", self.server.name)
            await dialling.close(closing)

    async def _watch_for_successor(self, peer: tuple[object, ...]) -> None:
        """Sooner than silence alone would end the link to a server that was stopped."""
        while peer and not self._is_local:
            await asyncio.sleep(1)
            is_late = time.monotonic() > self._heard_at + link.SLOWEST_RENEWAL + 1
            server = self.server
            if (
                is_late
                and server.has_standby
                and await asyncio.to_thread(server.has_moved_from, peer)
            ):
                self.hang_up()

    async def _read(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        read_ahead = self._host.read_ahead(self.key)
        async for frame in socket:
            if frame.type is not aiohttp.WSMsgType.BINARY:
                continue
            self._heard_at = time.monotonic()
            if parcels.is_parcel(frame.data):
                self.parcels.take(frame.data)
                continue
            messages = _decode(frame.data)
            logs.trace("from the server", messages)
            await read_ahead(messages)
            for message in messages:
                if isinstance(message, link.Dismiss):
                    raise link.Breach(f"it turns this worker away: {message.reason[:1000]}")
                if isinstance(message, link.Servers):
                    self.server.learn(message.addresses)
                    continue
                self._host.machine().from_server(self.key, message)
                if isinstance(message, link.Welcome):
                    self._welcomed(message)
                else:
                    self._host.obey(self, message)
            if not self._is_local:
                await asyncio.sleep(0)  # however much it says, the others are heard too

    def _welcomed(self, welcome: link.Welcome) -> None:
        self._pass = welcome.transfer_pass
        assert self._outgoing is not None
        self.parcels.close()
        self.parcels = ParcelPost(self._outgoing.put_nowait)
        logging.info("connected to the server of pool %s, epoch %d", welcome.pool, welcome.epoch)
        if not self._is_local and (not self.has_joined or self._is_missed):
            self._host.announce(f"Joined the pool at {self.server.name} as {welcome.name}.")
        self.lost_at, self.has_joined, self._is_missed = None, True, False

    def _pause(self) -> float:
        lost_for = time.monotonic() - (self.lost_at or 0)
        if self._is_local:
            return dialling.local_pause(lost_for)
        return dialling.remote_pause(lost_for, self._host.machine().renewal_seconds(self.key))

    def _note_outage(self, error: Exception) -> None:
        is_brief = self.has_joined and time.monotonic() < (self.lost_at or 0) + _QUIET_SECONDS
        if not (self._is_local or is_brief or self._is_missed):
            self._is_missed = True
            self._host.announce(
                f"Cannot reach the server at {self.server.name}: {_in_words(error)}. "
                "The worker keeps trying." + ("" if self.has_joined else _OTHER_ADDRESS)
            )

    def _complain(self, problem: str) -> None:
        """Once, unless it comes again after a link that was sound for a while."""
        if self._complaint != problem:
            self._complaint = problem
            logging.warning("%s", problem[:2000])


def _in_words(error: Exception) -> str:
    cause = getattr(error, "os_error", error)
    if isinstance(cause, TimeoutError):
        return "it does not answer"
    if (
        isinstance(cause, OSError)
        and (cause.errno or 0) > 0
        and not isinstance(cause, ssl.SSLError)
    ):
        return os.strerror(cause.errno or 0)
    return getattr(cause, "strerror", None) or str(cause) or type(cause).__name__


async def _keep_sending(frames: _Outgoing, socket: aiohttp.ClientWebSocketResponse) -> None:
    """Until the link breaks, which whoever reads from it will notice."""

    async def send(messages: list[link.FromWorker]) -> None:
        if len(data := encode(messages)) < link.MAX_WORKER_FRAME_BYTES or len(messages) == 1:
            await socket.send_bytes(data)
        else:
            await send(messages[: len(messages) // 2])
            await send(messages[len(messages) // 2 :])

    with contextlib.suppress(OSError):
        while True:
            frame = await frames.get()
            await (socket.send_bytes(frame) if isinstance(frame, bytes) else send(frame))
