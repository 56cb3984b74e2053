"""A job's latest checkpoint, kept in the spool as the stream that brought it."""

import contextlib
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from kuntur.files.outputs import sync
from kuntur.files.stream import BrokenStream, End, Item, Restored, failure, frame, from_stream
from kuntur.model.ids import JobId
from kuntur.model.transfers import TransferFailure, TransferResult


class Checkpoints:
    def __init__(self, folder: Path, is_queued: Callable[[JobId], bool]) -> None:
        self._folder = folder
        folder.mkdir(mode=0o700, exist_ok=True)
        for path in folder.iterdir():  # what a killed server was writing, or about to delete
            job = re.fullmatch(r"(\d+)\.(\d+)", path.name)
            if path.suffix == ".new" or (job and not is_queued(JobId(int(job[1]), int(job[2])))):
                path.unlink()

    def stage(self, items: Iterable[Item]) -> tuple[Path, TransferResult]:
        """Write a new checkpoint beside the others, for the caller to adopt or delete."""
        path, size, problem = self._folder / f"{os.urandom(8).hex()}.new", 0, None
        try:
            with path.open("wb") as file:
                for item in items:
                    size += len(item) if isinstance(item, bytes) else 0
                    problem = problem or (item if isinstance(item, TransferFailure) else None)
                    file.write(frame(item))
                file.write(frame(End()))
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            problem = failure("write", str(path), error, sending=False)
        except BrokenStream:
            path.unlink()
            raise
        return path, TransferResult(size, problem)

    def adopt(self, staged: Path, job: JobId) -> None:
        staged.replace(self._folder / str(job))
        sync(str(self._folder))

    def restore(self, job: JobId) -> Iterator[Item]:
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
