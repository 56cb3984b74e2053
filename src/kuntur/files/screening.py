"""Take an upload from a worker, which is trusted with no more than its job declared."""

import errno
from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol

from kuntur.files.stream import BrokenStream, File, Folder, Item, Unframer, too_large
from kuntur.formats.transfer_plan import DeclaredFiles
from kuntur.model.transfers import TransferFailure

_LONGEST_NAME = 4096


class Sink(Protocol):
    size: int
    failure: TransferFailure | None

    def take(self, item: Item) -> None: ...


class Bounds(NamedTuple):
    max_bytes: int | None
    bytes_knob: str  # "" if the limit is the job's own
    max_entries: int


class Screen:
    """What it refuses reaches the sink as a failure. Past a bound, nothing more does."""

    def __init__(
        self, sink: Sink, declared: DeclaredFiles, bounds: Bounds, path_of: Callable[[str], str]
    ) -> None:
        self._sink, self._declared, self._bounds, self._path_of = sink, declared, bounds, path_of
        self._unframer = Unframer()
        self._size = self._entries = 0
        self._name = ""
        self._is_shut = False

    def feed(self, pieces: Iterable[bytes], *, is_last: bool) -> None:
        """Raises BrokenStream."""
        for item in self._unframer.items(pieces):
            if not self._is_shut:
                self._sink.take(self._refusal(item) or item)
        if is_last and not self._unframer.has_ended:
            raise BrokenStream("the stream was cut short")

    def _refusal(self, item: Item) -> TransferFailure | None:
        limit, knob, most = self._bounds
        if isinstance(item, bytes):
            self._size += len(item)
            if limit is None or self._size <= limit:
                return None
            self._is_shut = True
            return too_large(self._path_of(self._name), limit, sending=False, knob=knob)
        self._entries += 1
        self._name = getattr(item, "name", self._name)[:_LONGEST_NAME]
        if self._entries > most:
            self._is_shut = True
            message = f"there are more than {most} files and folders (MAX_TRANSFER_OUTPUT_FILES)"
            return self._refuse(errno.E2BIG, message)
        if isinstance(item, TransferFailure):
            return None
        if not isinstance(item, File | Folder):
            return self._refuse(errno.EPERM, "only files and folders can come from a job")
        if len(item.name) >= _LONGEST_NAME:
            return self._refuse(errno.ENAMETOOLONG, "File name too long")
        if not self._declared.admits(item.name, is_folder=isinstance(item, Folder)):
            return self._refuse(errno.EPERM, "the job does not declare it among its files")
        return None

    def _refuse(self, number: int, message: str) -> TransferFailure:
        return TransferFailure("write", self._path_of(self._name), number, message, False)
