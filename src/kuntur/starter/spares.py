"""Keep the sandboxes that jobs left untouched, for a moment, for the next jobs.

On some file systems, deleting a folder waits for the disk, and renaming one does not. Only jobs of
the starter's own user take part. A spare's name still begins as a sandbox's does, so the worker
sweeps up those that a killed starter leaves.
"""

import contextlib
import os
import stat
from collections.abc import Collection, Mapping
from typing import NamedTuple

from kuntur.host.daemon import boot_clock

_KEPT_SECONDS = 0.2
_MOST = 256
_TELLING_BITS, _AS_MADE = ~0o066, stat.S_IFREG | 0o600  # the others depend on the umask


class Spare(NamedTuple):
    path: str
    names: Collection[str]
    until: float


class Spares:
    def __init__(self) -> None:
        self._spares: list[Spare] = []  # oldest first

    def __bool__(self) -> bool:
        return bool(self._spares)

    def keep(self, sandbox: str, names: Collection[str], stamp: int | None) -> bool:
        """`stamp` is what `stamp_of` said before the job started."""
        if stamp is None or stamp != stamp_of(sandbox) or len(self._spares) >= _MOST:
            return False
        try:
            # The stamp's clock can be coarser than a quick job.
            if sorted(os.listdir(sandbox)) != sorted(names):
                return False
            os.rename(sandbox, path := f"{sandbox}.spare")
        except OSError:
            return False
        self._spares.append(Spare(path, names, boot_clock() + _KEPT_SECONDS))
        return True

    def take(self, sandbox: str, names: Collection[str]) -> bool:
        """Make a spare into this sandbox, whose files then need `refill`."""
        if not self._spares or self._spares[-1].names != names or os.access(sandbox, os.F_OK):
            return False
        try:
            os.rename(self._spares[-1].path, sandbox)
        except OSError:
            return False
        self._spares.pop()
        return True

    def forget(self, path: str) -> None:
        self._spares = [spare for spare in self._spares if spare.path != path]

    def expire(self, now: float) -> list[Spare]:
        """The caller deletes them."""
        expired = [spare for spare in self._spares if spare.until <= now]
        del self._spares[: len(expired)]
        return expired


def stamp_of(sandbox: str) -> int | None:
    """It changes with the folder's entries, mode and extended attributes."""
    try:
        status = os.lstat(sandbox)
    except OSError:
        return None
    return status.st_ctime_ns if status.st_mode == stat.S_IFDIR | 0o700 else None


def refill(sandbox: str, files: Mapping[str, str]) -> bool:
    """Write over a spare's files, unless the last job has changed or linked one."""
    with contextlib.suppress(OSError):
        for name, text in files.items():
            data = text.encode(errors="surrogateescape")
            file = os.open(f"{sandbox}/{name}", os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            try:
                status = os.fstat(file)
                if status.st_mode & _TELLING_BITS != _AS_MADE or status.st_nlink != 1:
                    return False
                if os.write(file, data) < len(data):
                    return False
                if status.st_size > len(data):
                    os.ftruncate(file, len(data))
            finally:
                os.close(file)
        return True
    return False
