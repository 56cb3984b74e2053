"""Read a part of a file that a job may still be writing."""

import errno
import os
import stat
from typing import NamedTuple

from kuntur.files.access import OWN, Access


class Part(NamedTuple):
    data: bytes
    offset: int
    size: int  # of the whole file


def read_part_within(
    folder: str, path: str, offset: int, max_bytes: int, access: Access = OWN
) -> Part:
    """The same as `read_part`, unless the path or a link in it leads out of the folder.

    A file that the job has yet to write is empty.
    """
    if "\0" in path or not (real := access.realpath(path)).startswith(
        access.realpath(folder) + "/"
    ):
        raise OSError(errno.EACCES, "It is outside the sandbox", path)
    try:
        return read_part(real, offset, max_bytes, access)
    except FileNotFoundError:
        return Part(b"", 0, 0)


def read_part(path: str, offset: int, max_bytes: int, access: Access = OWN) -> Part:
    """A negative offset counts from the end. Raises OSError."""
    # Even to open a pipe or a device may disturb the job that writes to it.
    _regular_size(access.stat(path), path)
    descriptor = access.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    try:
        size = _regular_size(os.fstat(descriptor), path)
        start = max(size + offset, 0) if offset < 0 else offset
        data = os.pread(descriptor, min(max_bytes, size - start), start) if start < size else b""
        return Part(data, start, size)
    finally:
        os.close(descriptor)


def _regular_size(status: os.stat_result, path: str) -> int:
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "It is not a regular file", path)
    return status.st_size
