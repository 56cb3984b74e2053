"""A copy of a file that is still being written on another machine."""

import errno
import os
import stat
from collections.abc import Callable

from kuntur.files.access import Access

_OVERLAP_BYTES = 256
_COPY_BYTES = 2**20
_NO_WAITING = os.O_NONBLOCK | os.O_NOCTTY


class GrowingCopy:
    """Its methods block. Each piece begins with the end of the copy, to prove that it goes on
    from there: a job may rewrite its file, and a new server does not know whose the copy is."""

    def __init__(self, access: Access, path: str, *, resume: bool) -> None:
        self.path = path
        self.size = 0
        self.overlap = b""
        self.charge: Callable[[int], None] = lambda _: None  # told of each change of size
        self._access = access
        self._resume = resume
        self._descriptor = -1

    @property
    def is_open(self) -> bool:
        return self._descriptor >= 0

    @property
    def next_offset(self) -> int:
        return self.size - len(self.overlap)

    def open(self) -> None:
        """Changes nothing in a file that is there."""
        try:
            # Even to open a pipe may disturb its reader.
            _check_regular(self._access.stat(self.path))
        except FileNotFoundError:
            self._access.makedirs(os.path.dirname(self.path), 0o777)
        descriptor = self._access.open(self.path, os.O_RDWR | os.O_CREAT | _NO_WAITING)
        try:
            _check_regular(os.fstat(descriptor))
        except OSError:
            os.close(descriptor)
            raise
        self._descriptor = descriptor

    def begin(self) -> None:
        self.size = os.fstat(self._descriptor).st_size
        if self._resume:
            start = max(self.size - _OVERLAP_BYTES, 0)
            self.overlap = os.pread(self._descriptor, self.size - start, start)
        else:
            self._empty()

    def add(self, piece: bytes) -> int:
        """Takes what the original has from `next_offset` on. Returns how much of it was news."""
        if not piece.startswith(self.overlap):
            self._empty()
            return 0
        fresh = piece[len(self.overlap) :]
        self.charge(len(fresh))
        written = 0
        try:
            written = os.pwrite(self._descriptor, fresh, self.size)
        finally:
            self.charge(written - len(fresh))
        self.size += written
        self.overlap = (self.overlap + fresh[:written])[-_OVERLAP_BYTES:]
        return written

    def close(self, catch_up: bool) -> None:
        """With `catch_up`, first add the rest of the file that has taken the copy's name, since a
        reader such as `tail -f` still has the copy open."""
        if not self.is_open:
            return
        try:
            if catch_up:
                self._catch_up()
        finally:
            descriptor, self._descriptor = self._descriptor, -1
            os.close(descriptor)

    def _catch_up(self) -> None:
        final = self._access.open(self.path, os.O_RDONLY | _NO_WAITING)
        try:
            _check_regular(status := os.fstat(final))
            while not os.path.sameopenfile(final, self._descriptor) and self.size < status.st_size:
                piece = os.pread(final, _COPY_BYTES, self.next_offset)
                if not (piece.startswith(self.overlap) and self.add(piece)):
                    break
        finally:
            os.close(final)

    def _empty(self) -> None:
        os.ftruncate(self._descriptor, 0)
        self.charge(-self.size)
        self.size, self.overlap = 0, b""


def _check_regular(status: os.stat_result) -> None:
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "it is not a regular file")
