"""Open the WebSocket to one server, at whichever of its addresses answers."""

import asyncio
import contextlib
import http.client
import socket as sockets
from collections.abc import AsyncIterator

import aiohttp

from kuntur.errors import PoolError
from kuntur.host.endpoints import Endpoint, LocalEndpoint
from kuntur.host.remote import CONNECT_SECONDS, RemoteEndpoint
from kuntur.protocol import api, link
from kuntur.protocol.addresses import Address
from kuntur.protocol.codec import Decoder, MalformedMessage
from kuntur.protocol.tokens import server_name_for

_AGAIN_SECONDS = 0.5
_REFUSALS = (http.client.UNAUTHORIZED, http.client.FORBIDDEN)


class Unwelcome(PoolError):
    """The server refuses the token, or is not the one that the token pins."""


@contextlib.asynccontextmanager
async def open_link(
    server: Endpoint, made: list[sockets.socket] | None = None
) -> AsyncIterator[aiohttp.ClientWebSocketResponse]:
    """Raises `Unwelcome`; or OSError or aiohttp.ClientError, if it cannot be reached.

    `made` is given each TCP socket that is tried.
    """

    def new_socket(place: aiohttp.AddrInfoType) -> sockets.socket:
        fresh = sockets.socket(*place[:3])
        if made is not None:
            made.append(fresh)
        return fresh

    if isinstance(server, RemoteEndpoint):
        connector = aiohttp.TCPConnector(socket_factory=new_socket)
        async with (
            aiohttp.ClientSession(connector=connector) as session,
            await _dial_any(session, server) as socket,
        ):
            yield socket
        return
    assert isinstance(server, LocalEndpoint)
    with server.home.socket_path("server") as path:
        async with (
            aiohttp.ClientSession(connector=aiohttp.UnixConnector(path)) as session,
            session.ws_connect(
                f"http://kuntur{link.ROUTE}", max_msg_size=link.MAX_FRAME_BYTES
            ) as socket,
        ):
            yield socket


async def _dial_any(
    session: aiohttp.ClientSession, server: RemoteEndpoint
) -> aiohttp.ClientWebSocketResponse:
    """Only the active server listens. While one that is stopped keeps it waiting, it asks on."""
    tries = {asyncio.create_task(_dial(session, server, each)): each for each in server.addresses}
    failures: dict[Address, BaseException] = {}
    try:
        while len(failures) < len(server.addresses) and tries:
            done, _ = await asyncio.wait(tries, return_when=asyncio.FIRST_COMPLETED)
            for each in done:
                address = tries.pop(each)
                if (error := each.exception()) is None:
                    server.prefer(address)
                    return each.result()
                failures[address] = error
                again = _dial(session, server, address, delay=_AGAIN_SECONDS)
                tries[asyncio.create_task(again)] = address
    finally:
        for each in tries:
            each.cancel()
        await asyncio.gather(*tries, return_exceptions=True)
    refusals = (error for error in failures.values() if isinstance(error, Unwelcome))
    raise next(refusals, next(iter(failures.values())))


async def _dial(
    session: aiohttp.ClientSession, server: RemoteEndpoint, address: Address, delay: float = 0
) -> aiohttp.ClientWebSocketResponse:
    await asyncio.sleep(delay)
    url, pin = f"https://{address}{link.ROUTE}", server.token.pin
    headers = {"Authorization": server.authorization}
    pinned, name = aiohttp.Fingerprint(pin), server_name_for(pin)
    try:
        async with asyncio.timeout(2 * CONNECT_SECONDS):
            try:
                return await session.ws_connect(
                    url,
                    headers=headers,
                    ssl=pinned,
                    server_hostname=name,
                    max_msg_size=link.MAX_FRAME_BYTES,
                )
            except aiohttp.WSServerHandshakeError as error:
                if error.status not in _REFUSALS:  # whose own repr would show the token
                    raise ConnectionError(f"the server answered {error.status}") from None
            # The failed handshake keeps the refusal's words to itself.
            async with session.get(url, headers=headers, ssl=pinned, server_hostname=name) as reply:
                if reply.status not in _REFUSALS:
                    raise ConnectionError(f"the server answered {reply.status}")
                problem = Decoder[api.Problem](api.Problem)(await reply.read())
    except aiohttp.ServerFingerprintMismatch:
        wrong = server.wrong_server()
        if address != server.token.address:  # a standby's may have gone to another pool since
            raise wrong from None
        raise Unwelcome(str(wrong), remedy=wrong.remedy) from None
    except MalformedMessage:
        raise Unwelcome(f"the server at {server.name} refuses this worker") from None
    raise Unwelcome(
        f"the server at {server.name} refuses this worker: {problem.cause}", remedy=problem.remedy
    )
