"""Measure sandboxes, and keep them open to us."""

import contextlib
import math
import os
import stat
from typing import NamedTuple


class Size(NamedTuple):
    kib: int
    is_whole: bool


def measure(sandbox: str, max_entries: float = math.inf) -> Size:
    """Holes, symbolic links' targets, other file systems and closed folders are not counted."""
    size = entries = 0
    linked: set[int] = set()
    try:
        top = os.lstat(sandbox)
    except OSError:
        return Size(0, True)
    folders = [sandbox] if stat.S_ISDIR(top.st_mode) else []
    while folders:
        with contextlib.suppress(OSError), os.scandir(folders.pop()) as listing:
            for entry in listing:
                if (entries := entries + 1) > max_entries:
                    return Size(math.ceil(size / 1024), False)
                try:
                    status = entry.stat(follow_symlinks=False)
                except OSError:
                    continue
                if stat.S_ISDIR(status.st_mode):
                    if status.st_dev == top.st_dev:
                        folders.append(entry.path)
                elif status.st_ino not in linked:
                    size += min(status.st_size, status.st_blocks * 512)
                    if status.st_nlink > 1:
                        linked.add(status.st_ino)
    return Size(math.ceil(size / 1024), True)


def reopen(sandbox: str) -> None:
    """A job may have closed its own folder to us, and its output is still wanted."""
    if not os.access(sandbox, os.R_OK | os.X_OK) and not os.path.islink(sandbox):
        with contextlib.suppress(OSError):
            os.chmod(sandbox, 0o700)


def free_kib(sandbox: str) -> int:
    try:
        status = os.statvfs(sandbox)
    except OSError:
        return 0
    return status.f_bfree * status.f_frsize // 1024
