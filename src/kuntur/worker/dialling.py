"""Reach the starter and the servers, for as long as it takes."""

import asyncio
import contextlib
import logging
import random
import socket
import time

import aiohttp

from kuntur.host.endpoints import Endpoint
from kuntur.host.home import Home
from kuntur.host.remote import is_established
from kuntur.host.spawning import spawn, start_lock
from kuntur.protocol import link
from kuntur.worker.connecting import open_link

_EAGER_SECONDS = 5.0  # for this long after losing a link, dial often: a restart is usually quick

Opened = tuple[aiohttp.ClientWebSocketResponse, contextlib.AsyncExitStack]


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
        await asyncio.sleep(local_pause(time.monotonic() - since))


async def dial_server(server: Endpoint, patience: float) -> Opened:
    """A link, and what closes it. Raises what `open_link` does.

    The first try may take its time, as a busy server needs. Beside it a fresh one is made every
    `patience` seconds, since TCP's own back-off would be slow to notice that a partition is over.
    But not once the first has got through, unless leases are short: the server is then only busy,
    and a whole pool's fresh tries would keep it so.
    """
    made: list[socket.socket] = []
    tries = [asyncio.create_task(_open(server, made))]
    try:
        while True:
            done, _ = await asyncio.wait(
                tries, timeout=patience, return_when=asyncio.FIRST_COMPLETED
            )
            if done:
                tries.remove(first := done.pop())
                return first.result()
            if patience >= link.SLOWEST_RENEWAL and any(map(is_established, made)):
                continue
            await _abandon(tries[1:])
            tries[1:] = [asyncio.create_task(_open(server))]
    finally:
        await _abandon(tries)


def local_pause(lost_for: float) -> float:
    return 0.02 if lost_for < _EAGER_SECONDS else 0.25


def remote_pause(lost_for: float, longest: float) -> float:
    """Random, so that a pool's workers do not all come back in the same instant."""
    return min(0.1 + lost_for / 4, longest) * random.uniform(0.5, 1)


async def _open(server: Endpoint, made: list[socket.socket] | None = None) -> Opened:
    closing = contextlib.AsyncExitStack()
    return await closing.enter_async_context(open_link(server, made)), closing


async def _abandon(tries: list[asyncio.Task[Opened]]) -> None:
    for each in tries:
        each.cancel()
    for outcome in await asyncio.gather(*tries, return_exceptions=True):
        if not isinstance(outcome, BaseException):
            await close(outcome[1])


async def close(closing: contextlib.AsyncExitStack) -> None:
    """Without waiting for the other end, which may be what has gone."""
    with contextlib.suppress(OSError, aiohttp.ClientError):
        async with asyncio.timeout(0.05):
            await closing.aclose()


def _replace_starter(home: Home) -> None:
    """A dead starter's jobs run unwatched until another reads its journal."""
    with contextlib.suppress(OSError), start_lock(home, wait=False) as lock:
        if lock is not None and home.pid("starter") is None:
            logging.warning("the starter has died; starting another")
            spawn(home, "starter", lock)
