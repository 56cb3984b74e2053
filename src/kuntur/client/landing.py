"""Put fetched files in their places: each whole, and each event once."""

import contextlib
import errno
import fcntl
import os
import stat
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from kuntur.files.modes import as_private_as
from kuntur.formats.eventlog import LogEntry, LogReader
from kuntur.host.home import sync_folder
from kuntur.protocol.spooling import Output

_READ_BYTES = 2**20
_OWN_STREAMS = {"/dev/stdout": 1, "/dev/stderr": 2}


def is_in_place(target: str, output: Output) -> bool:
    """A `Landing` gives a file the server's time, so that it need not be sent again."""
    try:
        status = os.stat(target)
    except (OSError, ValueError):
        return False
    return (status.st_size, status.st_mtime_ns) == (output.size, output.modified_ns)


def is_newer(target: str, output: Output) -> bool:
    """A held job is fetched again and again, and must not undo the work of a later one."""
    try:
        return os.stat(target).st_mtime_ns > output.modified_ns
    except (OSError, ValueError):
        return False


class Landing:
    """One file, written beside its target. Closed without `finish`, it leaves no trace."""

    def __init__(self, target: str, mode: int) -> None:
        self._target = os.path.realpath(target)
        self._staged: str | None = None
        if target in _OWN_STREAMS:  # a file that one is redirected to must not be replaced
            descriptor = os.dup(_OWN_STREAMS[target])
        elif os.path.exists(self._target) and not os.path.isfile(self._target):
            # A pipe or a device must not be replaced; a folder fails here, as it should.
            descriptor = os.open(self._target, os.O_WRONLY | os.O_NONBLOCK | os.O_NOCTTY)
            os.set_blocking(descriptor, True)
        else:
            folder = os.path.dirname(self._target)
            os.makedirs(folder, exist_ok=True)
            self._staged = os.path.join(folder, f".kuntur-{os.urandom(8).hex()}")
            with contextlib.suppress(FileNotFoundError):
                mode = as_private_as(os.stat(self._target).st_mode, mode)
            descriptor = os.open(self._staged, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode & 0o777)
        self._file = open(descriptor, "wb")  # noqa: SIM115

    def write(self, data: bytes) -> None:
        self._file.write(data)

    def finish(self, modified_ns: int) -> None:
        self._file.flush()
        if self._staged is not None:
            with contextlib.suppress(OSError):
                os.utime(self._file.fileno(), ns=(modified_ns, modified_ns))
            os.fsync(self._file.fileno())
            os.replace(self._staged, self._target)
            self._staged = None

    def close(self) -> None:
        with contextlib.suppress(OSError):  # `finish` has reported what matters
            self._file.close()
        if self._staged is not None:
            with contextlib.suppress(OSError):
                os.unlink(self._staged)


def merge_events(target: str, spooled: BinaryIO, is_wanted: Callable[[LogEntry], bool]) -> None:
    """Append the wanted events that the log lacks. Other clusters and pools may write to it too."""
    os.makedirs(os.path.dirname(target), exist_ok=True)
    flags = os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK | os.O_NOCTTY
    with open(os.open(target, flags, 0o666), "r+b", buffering=0) as log:
        present: Counter[int] = Counter()
        if is_file := stat.S_ISREG(os.fstat(log.fileno()).st_mode):
            with contextlib.suppress(OSError):  # not every file system has locks
                fcntl.flock(log, fcntl.LOCK_EX)
            present.update(hash(entry.text) for entry in _entries(log))
        for entry in filter(is_wanted, _entries(spooled)):
            if present[hash(entry.text)]:
                present[hash(entry.text)] -= 1
            else:
                _append(log, entry.text.encode(errors="surrogateescape"), is_file)
        if is_file:
            os.fsync(log.fileno())


def sync_folders(paths: Iterable[str]) -> None:
    for folder in {os.path.dirname(path) for path in paths}:
        with contextlib.suppress(OSError):
            sync_folder(Path(folder))


def _append(log: BinaryIO, event: bytes, is_file: bool) -> None:
    if (written := os.write(log.fileno(), event)) < len(event):
        if is_file:
            log.truncate(log.tell() - written)
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def _entries(log: BinaryIO) -> Iterator[LogEntry]:
    reader = LogReader()
    while data := log.read(_READ_BYTES):
        yield from reader.feed(data)
