"""Measure sandboxes, and keep them open to us."""

import contextlib
import math
import os
import stat
from collections.abc import Generator, Iterator
from typing import NamedTuple

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class _Level(NamedTuple):
    inode: int
    folders: list[str]  # yet to be entered


def measure(sandbox: str, max_entries: float = math.inf) -> int:
    """In KiB, without holes, symbolic links' targets, other file systems and closed folders.

    Root does this for every account, so that closing a folder hides nothing.
    """
    size = 0
    linked: set[int] = set()
    with contextlib.suppress(OSError), contextlib.closing(_entries(sandbox)) as entries:
        for count, status in enumerate(entries, 1):
            if count > max_entries:
                break
            if not stat.S_ISDIR(status.st_mode) and status.st_ino not in linked:
                size += min(status.st_size, status.st_blocks * 512)
                if status.st_nlink > 1:
                    linked.add(status.st_ino)
    return math.ceil(size / 1024)


def measure_flat(sandbox: str, max_entries: int) -> int | None:
    """As `measure`, but quicker, for a few plain files. None for anything else."""
    size = 0
    try:
        folder = os.open(sandbox, _FOLDER)
    except OSError:
        return None
    try:
        with os.scandir(folder) as listing:
            for count, entry in enumerate(listing):
                status = entry.stat(follow_symlinks=False)
                if count == max_entries or status.st_nlink > 1 or stat.S_ISDIR(status.st_mode):
                    return None
                size += min(status.st_size, status.st_blocks * 512)
    except OSError:
        return None
    finally:
        os.close(folder)
    return math.ceil(size / 1024)


def _entries(sandbox: str) -> Generator[os.stat_result, None, None]:
    """It moves one name at a time and follows no link, so the job cannot lead it astray.

    It holds two descriptors at any depth, and gives up if a folder is moved from under it.
    """
    here = os.open(sandbox, _FOLDER)
    try:
        top = os.fstat(here)
        levels = [_Level(top.st_ino, [])]
        yield from _listing(here, top.st_dev, levels[0].folders)
        while levels[-1].folders or len(levels) > 1:
            if not levels[-1].folders:
                levels.pop()
                here, left = os.open("..", _FOLDER, dir_fd=here), here
                os.close(left)
                if os.fstat(here).st_ino != levels[-1].inode:
                    return
                continue
            try:
                inner = os.open(levels[-1].folders.pop(), _FOLDER, dir_fd=here)
            except OSError:
                continue
            try:
                level = _Level(os.fstat(inner).st_ino, [])
                yield from _listing(inner, top.st_dev, level.folders)
                if level.folders:
                    levels.append(level)
                    here, inner = inner, here
            finally:
                os.close(inner)
    finally:
        os.close(here)


def _listing(folder: int, device: int, folders: list[str]) -> Iterator[os.stat_result]:
    with contextlib.suppress(OSError), os.scandir(folder) as listing:
        for entry in listing:
            try:
                status = entry.stat(follow_symlinks=False)
            except OSError:
                continue
            if stat.S_ISDIR(status.st_mode) and status.st_dev == device:
                folders.append(entry.name)
            yield status


def reopen(sandbox: str) -> None:
    """A job may have closed its own folder, and its output is still wanted."""
    with contextlib.suppress(OSError):
        mode = os.lstat(sandbox).st_mode
        if stat.S_ISDIR(mode) and mode & 0o500 != 0o500:
            os.chmod(sandbox, 0o700)


def is_full(sandbox: str, *, for_root: bool) -> bool:
    """Of room or of inodes. Some file systems count neither."""
    try:
        status = os.statvfs(sandbox)
    except OSError:
        return False
    blocks = status.f_bfree if for_root else status.f_bavail
    return (status.f_blocks > 0 and blocks == 0) or (status.f_files > 0 and status.f_favail == 0)


def free_kib(sandbox: str) -> int:
    try:
        status = os.statvfs(sandbox)
    except OSError:
        return 0
    return status.f_bfree * status.f_frsize // 1024
