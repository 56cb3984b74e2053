"""Write the files of a stream to a destination: a sandbox, or the places of a job's outputs."""

import contextlib
import os
from collections.abc import Iterable
from typing import Protocol

from kuntur.files.stream import File, Folder, Item, Restored, failure
from kuntur.model.transfers import TransferFailure, TransferResult


class Destination(Protocol):
    def path_of(self, name: str) -> str:
        """Where a user expects `name`."""

    def create(self, entry: File) -> int:
        """A descriptor to write the file to. The caller closes it."""

    def make_folder(self, entry: Folder) -> None:
        """It may exist already."""

    def keep(self, descriptor: int, entry: File) -> None:
        """The file is whole."""

    def begin_checkpoint(self) -> None:
        """See `Restored`."""


def receive(items: Iterable[Item], destination: Destination, *, go_on: bool) -> TransferResult:
    """With `go_on`, one file's failure does not keep the others from arriving."""
    size, first_failure = 0, None
    name, opened = "", None
    try:
        for item in items:
            problem = item if isinstance(item, TransferFailure) else None
            try:
                if isinstance(item, bytes):
                    if opened is not None and item:
                        size += write_all(opened[0], item)
                        continue
                    if opened is not None:
                        destination.keep(*opened)
                opened = _close(opened)
                if isinstance(item, File):
                    name = item.name
                    opened = destination.create(item), item
                elif isinstance(item, Folder):
                    name = item.name
                    destination.make_folder(item)
                elif isinstance(item, Restored):
                    destination.begin_checkpoint()
            except (OSError, ValueError) as error:
                problem = failure("write", destination.path_of(name), error, sending=False)
                opened = _close(opened)
            first_failure = first_failure or problem
            if first_failure and not go_on:
                break
    finally:
        _close(opened)
    return TransferResult(size, first_failure)


def _close(opened: tuple[int, File] | None) -> tuple[int, File] | None:
    if opened is not None:
        with contextlib.suppress(OSError):  # `keep` has reported what matters
            os.close(opened[0])
    return None


def write_all(descriptor: int, data: bytes) -> int:
    view = memoryview(data)
    while view:
        view = view[os.write(descriptor, view) :]
    return len(data)
