"""Stream a backup: a tar archive of the queue and of all else that a server needs to go on."""

import asyncio
import contextlib
import errno
import logging
import os
import shutil
import sqlite3
import stat
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO

from aiohttp import web

from kuntur.errors import PoolError
from kuntur.files.lanes import Lane
from kuntur.protocol.backups import QUEUE_MEMBER
from kuntur.server.access.callers import caller_of
from kuntur.server.coordinator import Coordinator
from kuntur.server.store.reserve import free_bytes

_KEPT_FOLDERS = ("checkpoints", "files", "tls")
_SCRATCH = "backup."
_PIECE = 2**20
_STALL_SECONDS = 300
_MARGIN = 2**24  # that a copy must leave free


class Backups:
    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator = coordinator
        self._database = coordinator.store.database
        self._spool = self._database.spool
        self._thread = Lane(1)
        self._turn = asyncio.Lock()  # since each needs room for a copy of the queue
        for leftover in self._spool.glob(f"{_SCRATCH}*"):
            shutil.rmtree(leftover, ignore_errors=True)

    async def send(self, request: web.Request) -> web.StreamResponse:
        loop = asyncio.get_running_loop()
        async with self._turn:
            self._coordinator.try_commit()
            copier = self._database.copier()
            with await loop.run_in_executor(self._thread, self._copy, copier) as queue:
                response = web.StreamResponse(headers={"Content-Type": "application/x-tar"})
                await response.prepare(request)
                pieces = _gathered(_archive(queue, self._spool, self._coordinator.home_files))
                try:
                    while piece := await loop.run_in_executor(self._thread, next, pieces, b""):
                        await asyncio.wait_for(response.write(piece), _STALL_SECONDS)
                except OSError as error:
                    if not isinstance(error, ConnectionError | TimeoutError):
                        logging.warning("a backup failed: %s", error)
                    if request.transport is not None:
                        request.transport.abort()  # so that it cannot pass for whole
                    return response
        logging.info("sent a backup to %s", caller_of(request).user)
        return response

    def _copy(self, copier: Callable[[Path], None]) -> IO[bytes]:
        """The file has no name any more."""
        try:
            size = sum(file.stat().st_size for file in self._spool.glob("queue.db*"))
            free = free_bytes(self._spool)
            place = self._spool if free is None or free > size + _MARGIN else None
            with tempfile.TemporaryDirectory(prefix=_SCRATCH, dir=place) as folder:
                copier(Path(folder, "queue.db"))
                return Path(folder, "queue.db").open("rb")
        except (OSError, sqlite3.Error) as error:
            raise PoolError(
                f"the server cannot copy its queue: {error}",
                remedy=f"It needs room for that in {self._spool}, or in its temporary folder.",
            ) from None


def _archive(queue: IO[bytes], spool: Path, home_files: Mapping[str, bytes]) -> Iterator[bytes]:
    """The queue comes last, so an archive that has it whole has everything."""
    for folder in dict.fromkeys(["spool", *filter(None, map(os.path.dirname, home_files))]):
        yield _header(folder, None, 0o700)
    for name, data in home_files.items():
        mode = 0o600 if os.path.dirname(name) else 0o644  # the keys have a folder of their own
        yield _header(name, len(data), mode) + data + _padding(len(data))
    pending = [spool / folder for folder in _KEPT_FOLDERS]
    while pending:
        path = pending.pop()
        name = f"spool/{path.relative_to(spool)}"
        with contextlib.suppress(FileNotFoundError):  # its job has gone since
            status = path.lstat()
            if stat.S_ISDIR(status.st_mode):
                pending += list(path.iterdir())
                yield _header(name, None, status.st_mode)
            elif stat.S_ISREG(status.st_mode):
                with path.open("rb") as file:
                    yield from _member(name, file, status.st_mode)
    yield from _member(QUEUE_MEMBER, queue, 0o600)
    yield bytes(2 * tarfile.BLOCKSIZE)


def _member(name: str, file: IO[bytes], mode: int) -> Iterator[bytes]:
    status = os.fstat(file.fileno())
    yield _header(name, left := status.st_size, mode, status.st_mtime)
    while left:
        if not (piece := file.read(min(left, _PIECE))):
            raise OSError(errno.EIO, "it shrank while it was read", name)
        left -= len(piece)
        yield piece
    yield _padding(status.st_size)


def _header(name: str, size: int | None, mode: int, changed: float | None = None) -> bytes:
    """With no size, a folder's. The spool is the server's account's, and the keys are root's."""
    entry = tarfile.TarInfo(name)
    entry.type = tarfile.DIRTYPE if size is None else tarfile.REGTYPE
    entry.size, entry.mode, entry.mtime = size or 0, mode & 0o777, int(changed or time.time())
    if name.startswith("spool"):
        entry.uid, entry.gid = os.geteuid(), os.getegid()
    return entry.tobuf()


def _padding(size: int) -> bytes:
    return bytes(-size % tarfile.BLOCKSIZE)


def _gathered(pieces: Iterable[bytes]) -> Iterator[bytes]:
    gathered = bytearray()
    for piece in pieces:
        gathered += piece
        if len(gathered) >= _PIECE:
            yield bytes(gathered)
            gathered.clear()
    yield bytes(gathered)
