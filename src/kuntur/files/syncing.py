"""Flush a file or a folder to disk, by its path."""

import contextlib
import os
from pathlib import Path

from kuntur.files.access import OWN, Access

_READ = os.O_RDONLY | os.O_NONBLOCK


def sync(path: str | Path, access: Access = OWN, flags: int = _READ) -> None:
    descriptor = access.open(os.fspath(path), flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def sync_if_possible(path: str | Path, access: Access = OWN, flags: int = _READ) -> None:
    """A user's path may be gone, or of a kind that cannot be synced."""
    with contextlib.suppress(OSError, ValueError):
        sync(path, access, flags)
