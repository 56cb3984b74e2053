"""Open the WebSocket to one server."""

import asyncio
import contextlib
import http.client
from collections.abc import AsyncIterator

import aiohttp

from kuntur.errors import PoolError
from kuntur.host.endpoints import Endpoint, LocalEndpoint
from kuntur.host.remote import CONNECT_SECONDS, RemoteEndpoint
from kuntur.protocol import api, link
from kuntur.protocol.codec import Decoder, MalformedMessage
from kuntur.protocol.tokens import server_name_for

_REFUSALS = (http.client.UNAUTHORIZED, http.client.FORBIDDEN)


class Unwelcome(PoolError):
    """The server refuses the token, or is not the one that the token pins."""


@contextlib.asynccontextmanager
async def open_link(server: Endpoint) -> AsyncIterator[aiohttp.ClientWebSocketResponse]:
    """Raises `Unwelcome`; or OSError or aiohttp.ClientError, if it cannot be reached."""
    if isinstance(server, RemoteEndpoint):
        async with aiohttp.ClientSession() as session, await _dial(session, server) as socket:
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


async def _dial(
    session: aiohttp.ClientSession, server: RemoteEndpoint
) -> aiohttp.ClientWebSocketResponse:
    url, pin = f"https://{server.name}{link.ROUTE}", server.token.pin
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
        raise Unwelcome(str(wrong), remedy=wrong.remedy) from None
    except MalformedMessage:
        raise Unwelcome(f"the server at {server.name} refuses this worker") from None
    raise Unwelcome(
        f"the server at {server.name} refuses this worker: {problem.cause}", remedy=problem.remedy
    )
