"""A worker's copies of inputs, in a folder that only the worker can open.

Whoever lacks a file claims it and fills it, and the others wait for that. What a cancelled or
broken transfer leaves stays as a part, for the next to continue. Nothing is synced, so the cache
does not outlast a boot. No fault of its own fails a job: the file is then just not kept.
"""

import contextlib
import hashlib
import os
import re
import shutil
import threading
from collections import OrderedDict
from collections.abc import Iterator
from enum import Enum, auto
from pathlib import Path

from kuntur.files import kernel
from kuntur.files.receiving import write_all
from kuntur.files.stream import CHUNK_BYTES

_BLOCK = 4096
_MOST_FILES = 500_000
_ENTRY = re.compile(r"[0-9a-f]{64}(\.part)?")


class Absent(Enum):
    COMING = auto()  # somebody else is filling it
    NO_ROOM = auto()


def entry_name(*identity: str) -> str:
    return hashlib.sha256(ascii(identity).encode()).hexdigest()


def stored(folder: Path) -> list[tuple[str, os.stat_result]]:
    """Anything else in the folder is left alone."""
    found = []
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with contextlib.suppress(OSError):
                if _ENTRY.fullmatch(entry.name):
                    found.append((entry.name, entry.stat(follow_symlinks=False)))
    return found


def cost(size: int) -> int:
    return -(-size // _BLOCK) * _BLOCK


class Cache:
    def __init__(self, folder: Path, max_bytes: int) -> None:
        """Raises OSError if the folder cannot be made the worker's alone."""
        self.folder = folder
        self._max_bytes = max_bytes
        self._changed = threading.Condition()
        self._kept: OrderedDict[str, int] = OrderedDict()  # the least recently used first
        self._filling: dict[str, int] = {}
        self._used = 0
        folder.mkdir(0o700, parents=True, exist_ok=True)
        status = folder.stat()
        if status.st_uid != os.geteuid() or status.st_mode & 0o022:
            raise PermissionError(0, "Another account can write to it")
        folder.chmod(0o700)
        for name, status in sorted(stored(folder), key=lambda entry: entry[1].st_mtime_ns):
            self._add(name, status.st_size)
        marker, boot = folder / "boot", f"{kernel.boot_id()}\n".encode()
        if not marker.exists() or marker.read_bytes() != boot:
            self.clear()
            marker.write_bytes(boot)
        self.resize(max_bytes)

    def resize(self, max_bytes: int) -> None:
        """It shrinks at once if it can, and else as files arrive."""
        self._max_bytes = max_bytes
        self._make_room(0)

    def clear(self) -> bool:
        """Did that free anything?"""
        with self._changed:
            names = list(self._kept)
            for name in names:
                self._delete(name)
        return bool(names)

    def find(self, name: str, size: int) -> "int | Filling | Absent":
        """A descriptor to copy from and close, a claim to fill and close, or why there is none."""
        with self._changed:
            if name in self._filling:
                return Absent.COMING
            if name in self._kept:
                if (descriptor := self._open(name, size)) is not None:
                    return descriptor
                self._delete(name)
            return self._claim(name, size) or Absent.NO_ROOM

    def has(self, name: str) -> bool:
        return name in self._kept

    def discard(self, name: str) -> None:
        with self._changed:
            if name in self._kept:
                self._delete(name)

    def wait(self, seconds: float) -> None:
        """Until something has arrived, or somebody has given up."""
        with self._changed:
            self._changed.wait(seconds)

    def settle(self, name: str, kept_as: str | None, size: int) -> None:
        """The end of a claim."""
        with self._changed:
            self._used -= self._filling.pop(name)
            if kept_as is not None:
                self._add(kept_as, size)
            self._changed.notify_all()

    def _open(self, name: str, size: int) -> int | None:
        try:
            descriptor = os.open(self.folder / name, os.O_RDONLY)
        except OSError:
            return None
        if os.fstat(descriptor).st_size != size:
            os.close(descriptor)
            return None
        self._kept.move_to_end(name)
        with contextlib.suppress(OSError):
            os.utime(descriptor)  # the order of use, for the next worker
        return descriptor

    def _claim(self, name: str, size: int) -> "Filling | None":
        if cost(size) + sum(self._filling.values()) > self._max_bytes:
            return None
        part = f"{name}.part"
        offset = self._kept.pop(part, 0)
        self._used -= cost(offset)
        self._make_room(cost(size))
        self._filling[name] = cost(size)
        self._used += cost(size)
        filling = Filling(self, name, size, offset)
        with contextlib.suppress(OSError):
            # The sandbox's copy may need the same disk, and matters more.
            if shutil.disk_usage(self.folder).free > 2 * cost(size) - offset:
                return filling
        filling.spoil()
        filling.close()
        return None

    def _make_room(self, size: int) -> None:
        with self._changed:
            while self._kept and (
                self._used + size > self._max_bytes or len(self._kept) >= _MOST_FILES
            ):
                self._delete(next(iter(self._kept)))

    def _add(self, name: str, size: int) -> None:
        self._kept[name] = size
        self._used += cost(size)

    def _delete(self, name: str) -> None:
        self._used -= cost(self._kept.pop(name))
        with contextlib.suppress(OSError):
            (self.folder / name).unlink()


class Filling:
    """One file on its way into the cache, of which `offset` bytes are there."""

    def __init__(self, cache: Cache, name: str, size: int, offset: int) -> None:
        self._cache, self._name, self._size = cache, name, size
        self._part = cache.folder / f"{name}.part"
        self._descriptor: int | None = None
        self._is_spoiled = self._is_closed = False
        self.offset = offset
        if offset and not (self._part.is_file() and self._part.stat().st_size == offset <= size):
            self.restart()

    def read_part(self) -> Iterator[bytes]:
        """Raises OSError."""
        if self.offset:
            with self._part.open("rb") as part:
                yield from iter(lambda: part.read(CHUNK_BYTES), b"")

    def write(self, data: bytes) -> None:
        if self.offset + len(data) > self._size:
            self.spoil()
        if self._is_spoiled:
            return
        try:
            if self._descriptor is None:
                flags = os.O_WRONLY | os.O_CREAT | (os.O_APPEND if self.offset else os.O_TRUNC)
                self._descriptor = os.open(self._part, flags, 0o600)
            self.offset += write_all(self._descriptor, data)
        except OSError:
            self.spoil()

    def restart(self) -> None:
        self._close_descriptor()
        self.offset = 0
        with contextlib.suppress(OSError):
            self._part.unlink()

    def spoil(self) -> None:
        """Keep nothing."""
        self._is_spoiled = True
        self.restart()

    def close(self, *, is_whole: bool = False) -> None:
        if self._is_closed:
            return
        self._is_closed = True
        self._close_descriptor()
        kept_as = self._part.name if self.offset else None
        if is_whole:
            kept_as = None
            with contextlib.suppress(OSError):
                if self.offset == self._size:
                    kept_as = self._part.rename(self._cache.folder / self._name).name
            if kept_as is None:
                self.restart()
        self._cache.settle(self._name, kept_as, self.offset)

    def _close_descriptor(self) -> None:
        if self._descriptor is not None:
            with contextlib.suppress(OSError):
                os.close(self._descriptor)
            self._descriptor = None
