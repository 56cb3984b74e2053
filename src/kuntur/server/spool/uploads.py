"""Inputs that were sent for a submission, from their arrival until it is queued or given up."""

import asyncio
import contextlib
import errno
import io
import logging
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from aiohttp import StreamReader, web
from aiohttp.http import HttpProcessingError

from kuntur.errors import PoolError
from kuntur.files import stream
from kuntur.files.uploads import Upload, check_room
from kuntur.formats.config import knobs
from kuntur.server.coordinator import Coordinator
from kuntur.server.user_files import ANY_SPOOL

_AT_ONCE_PER_USER = 8

_Key = tuple[str, str]  # the user, and the submission's id


class Uploads:
    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator = coordinator
        self._spool = coordinator.files.spool
        self._whole: dict[_Key, tuple[Upload, float]] = {}  # with when each came
        self._turns: dict[str, asyncio.Semaphore] = {}
        self._is_full = False

    async def check_fits(self, user: str, size: int, entries: int) -> None:
        """Refuse, before they are sent, inputs that would be refused halfway."""
        try:
            self._spool.quota.check(user, size, entries)
            await self._coordinator.files.run(ANY_SPOOL, check_room, self._spool, size)
        except OSError as error:
            raise self._refusal(error) from None

    async def receive(self, key: _Key, body: StreamReader, may_fill: Callable[[int], bool]) -> None:
        self.discard(key)
        upload = Upload(self._spool, key[0], may_fill)
        patience = self._coordinator.config.current[knobs.SPOOL_UPLOAD_TIMEOUT]
        items = stream.from_stream(_blocking(body, patience).read)

        def take_in() -> None:
            try:
                upload.receive(items)
            except BaseException as error:
                upload.discard()
                if isinstance(error, OSError) and error.errno != errno.EDQUOT:
                    # A client listens only once it has said all.
                    with contextlib.suppress(stream.BrokenStream):
                        deque(items, maxlen=0)
                raise

        async def keep() -> None:
            # A thread of its own, as it goes at the client's pace.
            async with self._turns.setdefault(key[0], asyncio.Semaphore(_AT_ONCE_PER_USER)):
                with contextlib.ExitStack() as stack:
                    stack.callback((thread := ThreadPoolExecutor(1)).shutdown, wait=False)
                    await asyncio.get_running_loop().run_in_executor(thread, take_in)
            self.discard(key)
            self._whole[key] = upload, time.monotonic()

        try:
            await asyncio.shield(keep())
        except stream.BrokenStream as error:
            raise PoolError(f"the upload of the inputs failed: {error}") from None
        except OSError as error:
            raise self._refusal(error) from None
        self._is_full = False

    async def adopt(self, key: _Key, clusters: set[int]) -> bool:
        """Make the upload these clusters' spools. False if there is none that fits them."""
        if key not in self._whole or self._whole[key][0].clusters() != clusters:
            self.discard(key)
            return False
        upload, _ = self._whole.pop(key)
        try:
            await self._coordinator.files.run(ANY_SPOOL, upload.adopt)
        except OSError as error:
            self._coordinator.files.threads(ANY_SPOOL).submit(upload.discard)
            await self.disown(clusters)
            raise self._refusal(error) from None
        return True

    async def disown(self, clusters: set[int]) -> None:
        for cluster in clusters:
            await self._coordinator.files.run(cluster, self._spool.delete, cluster)

    def discard(self, key: _Key) -> None:
        if key in self._whole:
            self._coordinator.files.threads(ANY_SPOOL).submit(self._whole.pop(key)[0].discard)

    def expire(self) -> None:
        too_old = time.monotonic() - self._coordinator.config.current[knobs.SPOOL_UPLOAD_TIMEOUT]
        for key in [key for key, (_, came) in self._whole.items() if came < too_old]:
            self.discard(key)

    def _refusal(self, error: OSError) -> PoolError:
        remedy = "Ask the pool's administrator to look at the disk under SPOOL."
        if error.errno == errno.EDQUOT:
            remedy = (
                "Free some with `kuntur fetch`, send less, or ask the pool's administrator to "
                "raise the limit."
            )
        elif error.errno in (errno.ENAMETOOLONG, errno.EEXIST, errno.ENOTDIR):
            remedy = "Give the inputs shorter paths, each of one file or folder."
        elif not self._is_full:
            self._is_full = True
            logging.warning("cannot spool inputs in %s: %s", self._spool.folder, error.strerror)
        return PoolError(f"the server cannot spool the inputs: {error.strerror}", remedy=remedy)


def _blocking(content: StreamReader, patience: float) -> io.BufferedReader:
    """A request's body, for a thread to read."""
    loop = asyncio.get_running_loop()

    async def read(most: int) -> bytes:
        try:
            async with asyncio.timeout(patience):
                return await content.read(most)
        except TimeoutError:
            raise ConnectionError("the client fell silent (SPOOL_UPLOAD_TIMEOUT)") from None
        except (HttpProcessingError, web.RequestPayloadError) as error:
            raise ConnectionError(str(error)) from None

    class Body(io.RawIOBase):
        def readable(self) -> bool:
            return True

        def readinto(self, buffer: Any) -> int:
            data = asyncio.run_coroutine_threadsafe(read(len(buffer)), loop).result()
            buffer[: len(data)] = data
            return len(data)

    return io.BufferedReader(Body(), 2**16)
