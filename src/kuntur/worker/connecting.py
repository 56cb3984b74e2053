"""Open the WebSocket to one server."""

import contextlib
from collections.abc import AsyncIterator

import aiohttp

from kuntur.errors import PoolError
from kuntur.host.endpoints import Endpoint, LocalEndpoint
from kuntur.protocol import link


class Unwelcome(PoolError):
    """The server refuses the token, or is not the one that the token pins."""


@contextlib.asynccontextmanager
async def open_link(server: Endpoint) -> AsyncIterator[aiohttp.ClientWebSocketResponse]:
    """Raises `Unwelcome`; or OSError or aiohttp.ClientError, if it cannot be reached."""
    assert isinstance(server, LocalEndpoint)
    with server.home.socket_path("server") as path:
        async with (
            aiohttp.ClientSession(connector=aiohttp.UnixConnector(path)) as session,
            session.ws_connect(
                f"http://kuntur{link.ROUTE}", max_msg_size=link.MAX_FRAME_BYTES
            ) as socket,
        ):
            yield socket
