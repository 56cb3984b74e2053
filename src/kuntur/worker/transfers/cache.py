"""How large the machine's cache of inputs is, and what that leaves for sandboxes."""

import logging
import shutil
import threading
from pathlib import Path

from kuntur.files.cache import Cache, cost, stored
from kuntur.formats.config import Config, knobs
from kuntur.host.reloading import LiveConfig

_SHARE_OF_DISK = 5


class CacheKeeper:
    """Opens the cache when a transfer first needs it, since that reads the whole folder."""

    def __init__(self, config: LiveConfig) -> None:
        self._config = config
        self._lock = threading.Lock()
        self._cache: Cache | None = None
        self._sized_by: Config | None = None
        self._max_bytes = 0

    def get(self) -> Cache | None:
        with self._lock:
            if (config := self._config.current) is not self._sized_by:
                self._sized_by = config
                self._size(config, self._config.at_start[knobs.INPUT_CACHE_DIR])
            return self._cache if self._max_bytes else None

    def is_ready(self) -> bool:
        """Would `get` give a cache at once?"""
        return self._config.current is self._sized_by and bool(self._cache and self._max_bytes)

    def _size(self, config: Config, folder: Path) -> None:
        try:
            self._max_bytes = _limit(config, folder, _used(folder))
            if self._cache is not None:
                self._cache.resize(self._max_bytes)
            elif self._max_bytes or folder.exists():
                self._cache = Cache(folder, self._max_bytes)
        except OSError as error:
            logging.warning(
                "inputs are not cached, because %s cannot be used: %s. Mend that or set "
                "INPUT_CACHE_DIR, then run `kuntur reconfig`.",
                folder,
                error.strerror,
            )


def room_for_sandboxes(config: Config, execute: Path) -> int:
    """The free bytes under `execute`, less those that the cache may still take."""
    free, folder = shutil.disk_usage(execute).free, config[knobs.INPUT_CACHE_DIR]
    if _nearest(folder).stat().st_dev != execute.stat().st_dev:
        return free
    used = _used(folder)
    return max(free - max(_limit(config, folder, used) - used, 0), 0)


def _limit(config: Config, folder: Path, used: int) -> int:
    """Whatever the knob says, half of the disk stays for sandboxes."""
    room, megabytes = shutil.disk_usage(_nearest(folder)).free + used, config[knobs.INPUT_CACHE_MB]
    if megabytes is None:
        return room // _SHARE_OF_DISK
    shares_disk = _nearest(folder).stat().st_dev == _nearest(config[knobs.EXECUTE]).stat().st_dev
    return min(megabytes * 2**20, room // 2 if shares_disk else room)


def _used(folder: Path) -> int:
    return sum(cost(status.st_size) for _, status in stored(folder))


def _nearest(folder: Path) -> Path:
    return next(each for each in (folder, *folder.parents) if each.exists())
