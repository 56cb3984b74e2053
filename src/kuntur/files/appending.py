"""Append to users' event logs, exactly once even across a crash, and never half an entry."""

import contextlib
import errno
import os
import stat
from collections.abc import Callable, Sequence

from kuntur.files.access import OWN, Access
from kuntur.files.syncing import sync_if_possible

# After these, the same call may well work later.
PASSING_ERRORS = {
    errno.ENOSPC,
    errno.EDQUOT,
    errno.EIO,
    errno.ESTALE,
    errno.EMFILE,
    errno.ENFILE,
    errno.ENOMEM,
    errno.EAGAIN,
    errno.ETIMEDOUT,
    errno.ENOTCONN,
}

_APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK | os.O_NOCTTY
_READ = os.O_RDONLY | os.O_APPEND | os.O_NONBLOCK | os.O_NOCTTY  # to a spool: the output, no input
_FIRST_READ, _LARGEST_READ = 2**12, 2**20


class LogFile:
    """One writer's view of a log. Its calls block, and appends are made one at a time."""

    def __init__(
        self, path: str, access: Access = OWN, may_write: Callable[[], bool] = lambda: True
    ) -> None:
        """`may_write` is asked at the last moment, as another server may have the log by then."""
        self._path, self._access, self._may_write = path, access, may_write
        self._doubt_from: int | None = None  # the next entries may be in the file, past here
        self._landmarks: Sequence[bytes] = ()
        self._torn = 0  # how much of the next entry is there

    def doubt(self, written: Sequence[bytes]) -> None:
        """A crashed server may have written the next entries, so look for them first.

        They were written in order, so those in the file are a prefix, and the last may be torn. Two
        entries of the same second can be the same text, so `written` gives those just before.
        """
        self._doubt_from, self._landmarks = 0, written

    def append(self, entries: list[bytes]) -> None:
        """Removes those that the log has, so after a failure just the missing ones are left."""
        if self._doubt_from is not None:
            self._skip_those_there(entries, self._doubt_from)
        if not entries:
            return
        descriptor = self._access.open(self._path, _APPEND)
        data = memoryview(b"".join(entries))[self._torn :]
        done = 0
        try:
            while done < len(data):
                if not self._may_write():
                    raise OSError(errno.EAGAIN, "The server cannot tell that it is the active one")
                done += os.write(descriptor, data[done:])
        except OSError:
            with contextlib.suppress(OSError):
                self._keep_whole(descriptor, entries, self._torn + done)
            with contextlib.suppress(OSError):
                os.close(descriptor)
            raise
        try:
            os.close(descriptor)
        except OSError:  # NFS tells of a full disk only now, and not how much it has taken
            self._doubt_from = self._doubt_from or 0
            raise
        entries.clear()
        self._torn = 0

    def forget_torn_entry(self) -> None:
        """For when the entries that were left will not come again."""
        self._torn = 0

    def sync(self) -> None:
        sync_if_possible(self._path, self._access, _READ)

    def _keep_whole(self, descriptor: int, entries: list[bytes], written: int) -> None:
        """Take back a part of an entry, unless the log is a pipe or another has written since."""
        whole = 0
        while written >= len(entries[whole]):
            written -= len(entries[whole])
            whole += 1
        del entries[:whole]
        self._torn = written
        if written:
            end = os.lseek(descriptor, 0, os.SEEK_CUR)
            if end == os.fstat(descriptor).st_size >= written:
                os.ftruncate(descriptor, end - written)
                self._torn = 0

    def _skip_those_there(self, entries: list[bytes], position: int) -> None:
        try:
            descriptor = self._access.open(self._path, _READ)
        except OSError as error:
            if error.errno in PASSING_ERRORS:
                raise
            self._doubt_from = None  # absent, or not to be read back
            return
        try:
            if stat.S_ISREG((status := os.fstat(descriptor)).st_mode):
                self._search(descriptor, status.st_size, entries, position)
            else:
                self._doubt_from = None
        finally:
            os.close(descriptor)

    def _search(self, descriptor: int, size: int, entries: list[bytes], position: int) -> None:
        for entry in self._landmarks:
            position = _end_of(entry, descriptor, position, size) or position
        for index, entry in enumerate(entries):
            if (end := _end_of(entry, descriptor, position, size)) is None:
                tail = os.pread(descriptor, len(entry), max(position, size - len(entry)))
                self._torn = next(n for n in range(len(tail), -1, -1) if tail.endswith(entry[:n]))
                self._doubt_from, self._landmarks = None, ()
                del entries[:index]
                return
            position = end
        self._doubt_from, self._landmarks, self._torn = position, (), 0
        entries.clear()


def _end_of(entry: bytes, descriptor: int, position: int, size: int) -> int | None:
    """Not by mmap, which would kill the server if the user cut the file short meanwhile."""
    step = _FIRST_READ
    while position + len(entry) <= size:
        if (found := os.pread(descriptor, step + len(entry), position).find(entry)) >= 0:
            return position + found + len(entry)
        position += step
        step = min(2 * step, _LARGEST_READ)
    return None
