"""A job's latest checkpoint, kept in the spool as the stream that brought it."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from kuntur.files.outputs import sync
from kuntur.files.stream import BrokenStream, End, Item, Restored, failure, frame, from_stream
from kuntur.model.ids import AttemptId, JobId
from kuntur.model.transfers import TransferFailure, TransferResult


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def stage(self, attempt: AttemptId, items: Iterable[Item]) -> TransferResult:
        """Keep a new checkpoint aside. One that lacks a file is not kept."""
        path, size, problem = self._folder / f"{attempt}.new", 0, None
        try:
            self._folder.mkdir(mode=0o700, exist_ok=True)
            with path.open("wb") as file:
                for item in items:
                    size += len(item) if isinstance(item, bytes) else 0
                    problem = problem or (item if isinstance(item, TransferFailure) else None)
                    file.write(frame(item))
                file.write(frame(End()))
        except OSError as error:
            problem = failure("write", str(path), error, sending=False)
        except BrokenStream:
            self.discard(attempt)
            raise
        if problem:
            self.discard(attempt)
        sync(str(path))
        return TransferResult(size, problem)

    def adopt(self, attempt: AttemptId) -> None:
        (self._folder / f"{attempt}.new").replace(self._folder / str(attempt.job))
        sync(str(self._folder))

    def discard(self, attempt: AttemptId) -> None:
        with contextlib.suppress(OSError):
            (self._folder / f"{attempt}.new").unlink()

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
