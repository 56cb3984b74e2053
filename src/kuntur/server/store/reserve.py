"""Room that the queue keeps for itself, and uses when its disk is full.

With it, results are still stored and jobs can still be removed, while new ones are refused.
"""

import contextlib
import errno
import os
from pathlib import Path

_MOST_BYTES = 8 * 2**20
_MOST_OF_THE_DISK = 16  # one part in this many
_PORTIONS = 8


def free_bytes(folder: Path) -> int | None:
    """On its disk. None if the file system does not say."""
    try:
        disk = os.statvfs(folder)
    except OSError:
        return None
    blocks = disk.f_bavail if os.geteuid() else disk.f_bfree
    return blocks * disk.f_frsize if disk.f_blocks else None


class Reserve:
    def __init__(self, path: Path) -> None:
        self._path = path

    def free_bytes(self) -> int | None:
        return free_bytes(self._path.parent)

    def fill(self) -> bool:
        """Take the room, if as much again is left. Says whether it is whole."""
        wanted, free = self._whole_size(), self.free_bytes()
        if (size := self._size()) >= wanted:
            return True
        if free is not None and free < 2 * wanted - size:
            return False
        try:
            descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600)
            try:
                os.posix_fallocate(descriptor, 0, wanted)
            finally:
                os.close(descriptor)
        except OSError as error:
            # Where there can be no reserve, the queue does without.
            return error.errno not in (errno.ENOSPC, errno.EDQUOT)
        return True

    def give_up_some(self) -> bool:
        """Not all at once, since whatever filled the disk would take it. False if none is left."""
        if size := self._size():
            with contextlib.suppress(OSError):
                os.truncate(self._path, max(size - max(self._whole_size() // _PORTIONS, 1), 0))
                return True
        return False

    def _whole_size(self) -> int:
        try:
            disk = os.statvfs(self._path.parent)
        except OSError:
            return _MOST_BYTES
        return min(disk.f_blocks * disk.f_frsize // _MOST_OF_THE_DISK, _MOST_BYTES) or _MOST_BYTES

    def _size(self) -> int:
        try:
            return self._path.stat().st_size
        except OSError:
            return 0
