"""Write the files of a stream to a destination: a sandbox, or the places of a job's outputs."""

import contextlib
import errno
import os
from typing import Protocol

from kuntur.files import kernel
from kuntur.files.stream import File, Folder, Item, Restored, failure
from kuntur.model.transfers import TransferFailure

# For a larger write the kernel takes one large block of memory, which a virtual machine has often
# handed back to its host. That made writes of 1 MiB four to ten times slower.
_WRITE_BYTES = 2**17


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


class Receiver:
    """Takes one item at a time. One file's failure does not keep the others from arriving."""

    def __init__(self, destination: Destination) -> None:
        self.size = 0
        self.failure: TransferFailure | None = None
        self._destination = destination
        self._name = ""
        self._opened: tuple[int, File] | None = None

    def take(self, item: Item) -> None:
        try:
            if isinstance(item, bytes):
                self._write(item)
            else:
                self.close()
                self._begin(item)
        except (OSError, ValueError) as error:
            self.close()
            path = self._destination.path_of(self._name)
            self.failure = self.failure or failure("write", path, error, sending=False)

    def begin_writing_back(self) -> None:
        """What has come of a file that is still open."""
        if self._opened is not None:
            kernel.begin_writing_back(self._opened[0])

    def close(self) -> None:
        if self._opened is not None:
            with contextlib.suppress(OSError):  # `keep` has reported what matters
                os.close(self._opened[0])
            self._opened = None

    def _write(self, data: bytes) -> None:
        if self._opened is not None and data:
            self.size += write_all(self._opened[0], data)
        elif self._opened is not None:
            self._destination.keep(*self._opened)
            self.close()

    def _begin(self, entry: Item) -> None:
        self._name = getattr(entry, "name", self._name)
        if isinstance(entry, File):
            self._opened = self._destination.create(entry), entry
        elif isinstance(entry, Folder):
            self._destination.make_folder(entry)
        elif isinstance(entry, Restored):
            self._destination.begin_checkpoint()
        elif isinstance(entry, TransferFailure):
            self.failure = self.failure or entry
        else:
            raise OSError(errno.EINVAL, "it is a link, where only files and folders can go")


def write_all(descriptor: int, data: bytes) -> int:
    view = memoryview(data)
    with kernel.writing_for_owner(descriptor):
        while view:
            view = view[os.write(descriptor, view[:_WRITE_BYTES]) :]
    return len(data)
