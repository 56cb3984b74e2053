"""Reach the starter and the server, for as long as it takes."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable

import aiohttp

from kuntur.host.endpoints import Endpoint
from kuntur.host.home import Home
from kuntur.host.spawning import spawn, start_lock
from kuntur.protocol import link
from kuntur.worker.connecting import open_link

_EAGER_SECONDS = 5.0  # for this long after losing a link, dial often: a restart is usually quick


async def dial_starter(home: Home) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    since = time.monotonic()
    replace_at = since + 1
    while True:
        with contextlib.suppress(OSError):
            return await asyncio.open_unix_connection(
                sock=home.dial("starter"), limit=link.MAX_FRAME_BYTES
            )
        if time.monotonic() > replace_at:
            replace_at += _EAGER_SECONDS
            _replace_starter(home)
        await _pause(since)


async def keep_server(
    server: Endpoint, converse: Callable[[aiohttp.ClientWebSocketResponse], Awaitable[None]]
) -> None:
    """Pass each new link to `converse`, which returns when it breaks."""
    since = time.monotonic()
    while True:
        with contextlib.suppress(OSError, aiohttp.ClientError):
            async with open_link(server) as socket:
                await converse(socket)
                since = time.monotonic()
        await _pause(since)


def _replace_starter(home: Home) -> None:
    """A dead starter's jobs run unwatched until another reads its journal."""
    with contextlib.suppress(OSError), start_lock(home, wait=False) as lock:
        if lock is not None and home.pid("starter") is None:
            logging.warning("the starter has died; starting another")
            spawn(home, "starter", lock)


async def _pause(since: float) -> None:
    await asyncio.sleep(0.02 if time.monotonic() < since + _EAGER_SECONDS else 0.25)
