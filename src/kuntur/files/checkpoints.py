"""A job's latest checkpoint, kept in the spool as the stream that brought it."""

import contextlib
import errno
import os
import re
import shutil
from collections.abc import Callable, Generator, Iterable
from pathlib import Path
from typing import BinaryIO

from kuntur.files.stream import BrokenStream, End, Item, Restored, failure, frame, from_stream
from kuntur.files.syncing import sync_if_possible
from kuntur.model.ids import JobId
from kuntur.model.transfers import TransferFailure

_KEPT_FOR_THE_QUEUE = 32 * 2**20  # of the spool's disk
_LOOK_BYTES = 2**22


class Checkpoints:
    def __init__(self, folder: Path, is_queued: Callable[[JobId], bool]) -> None:
        self._folder = folder
        folder.mkdir(mode=0o700, exist_ok=True)
        for path in folder.iterdir():  # what a killed server was writing, or about to delete
            job = re.fullmatch(r"(\d+)\.(\d+)", path.name)
            if path.suffix == ".new" or (job and not is_queued(JobId(int(job[1]), int(job[2])))):
                path.unlink()

    def begin(self) -> "NewCheckpoint":
        return NewCheckpoint(self._folder)

    def restore(self, job: JobId) -> Generator[Item, None, None]:
        path = self._folder / str(job)
        try:
            with path.open("rb") as file:
                yield Restored()
                yield from from_stream(file.read)
        except FileNotFoundError:
            return
        except (OSError, BrokenStream) as error:
            yield failure("read", str(path), error, sending=True)

    def delete(self, jobs: Iterable[JobId]) -> None:
        for job in jobs:
            with contextlib.suppress(OSError):
                (self._folder / str(job)).unlink()


class NewCheckpoint:
    """Is written beside the others, for the caller to adopt or abandon."""

    def __init__(self, folder: Path) -> None:
        self.size = 0
        self.failure: TransferFailure | None = None
        self._path = folder / f"{os.urandom(8).hex()}.new"
        self._file: BinaryIO | None = None
        self._look_at = _LOOK_BYTES

    def take(self, item: Item) -> None:
        if isinstance(item, TransferFailure):
            self._fail(item)
        if self.failure is not None:
            return
        self.size += len(item) if isinstance(item, bytes) else 0
        with self._noting_failure():
            if self.size > self._look_at:
                self._look_at += _LOOK_BYTES
                if shutil.disk_usage(self._path.parent).free < _KEPT_FOR_THE_QUEUE:
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            if self._file is None:
                self._file = open(self._path, "xb", opener=_private)  # noqa: SIM115
            self._file.write(frame(item))

    def finish(self) -> None:
        self.take(End())
        if self._file is not None:
            with self._noting_failure(), self._file as file:
                file.flush()
                os.fsync(file.fileno())

    def adopt(self, job: JobId) -> None:
        with self._noting_failure():
            self._path.replace(self._path.with_name(str(job)))
            sync_if_possible(self._path.parent)

    def abandon(self) -> None:
        if self._file is not None:
            with contextlib.suppress(OSError):
                self._file.close()
            self._file = None
        with contextlib.suppress(OSError):
            self._path.unlink()

    @contextlib.contextmanager
    def _noting_failure(self) -> Generator[None, None, None]:
        try:
            yield
        except OSError as error:
            self._fail(failure("write", str(self._path), error, sending=False))

    def _fail(self, problem: TransferFailure) -> None:
        self.failure = self.failure or problem
        self.abandon()


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
