"""Take in the inputs of one submission, ready to become its clusters' spools."""

import contextlib
import errno
import os
import re
import shutil
import stat
from collections.abc import Callable, Iterable
from pathlib import Path

from kuntur.files.mirror import INPUTS, make_folders, place_in
from kuntur.files.quota import Usage
from kuntur.files.spool import Spool
from kuntur.files.stream import BrokenStream, File, Folder, Item
from kuntur.files.syncing import sync
from kuntur.formats.words import byte_size
from kuntur.protocol.spooling import SAME_FILE

# An upload must not take the last of a disk that the queue's database may share.
_SPARE_SHARE, _MOST_SPARE_BYTES = 0.05, 256 * 2**20


def check_room(spool: Spool, size: int) -> None:
    disk = shutil.disk_usage(spool.folder)
    room = max(disk.free - min(disk.total * _SPARE_SHARE, _MOST_SPARE_BYTES), 0)
    if size > room:
        raise OSError(errno.ENOSPC, f"{os.strerror(errno.ENOSPC)} ({byte_size(room)} is free)")


class Upload:
    """Its methods block. After a failure, `discard` it."""

    def __init__(self, spool: Spool, user: str, may_fill: Callable[[int], bool]) -> None:
        self._spool = spool
        self._user = user
        self._folder = spool.uploads / os.urandom(8).hex()
        self._may_fill = may_fill
        self._usage: dict[str, Usage] = {}  # by cluster
        self._last: Path | None = None  # the file that SAME_FILE stands for
        self._charged: set[str] = set()  # the clusters that pay for that file

    def receive(self, items: Iterable[Item]) -> None:
        """Returns once all is on the disk. Raises OSError or BrokenStream."""
        with contextlib.ExitStack() as opened:
            cluster, file = "", None
            for item in items:
                if isinstance(item, bytes):
                    if file is not None:
                        self._charge(cluster, len(item), 0)
                        check_room(self._spool, len(item))
                        file.write(item)
                    continue
                opened.close()
                file = None
                if not isinstance(item, File | Folder):
                    raise BrokenStream("an upload holds only files and folders")
                cluster, place = self._place(item)
                if isinstance(item, Folder):
                    place.chmod(item.mode & 0o777 | stat.S_IRWXU)
                elif item.name.startswith(SAME_FILE):
                    self._link(cluster, place)
                else:
                    file = opened.enter_context(place.open("xb"))
                    place.chmod(item.mode & 0o777 | stat.S_IRUSR)
                    self._last, self._charged = place, {cluster}
        for folder, _, files in os.walk(self._folder):
            for name in (*files, "."):
                sync(os.path.join(folder, name))

    def clusters(self) -> set[int]:
        return set(map(int, self._usage))

    def adopt(self) -> None:
        """Hand each cluster's part to the spool, durably."""
        for cluster in list(self._usage):
            self._spool.adopt(
                int(cluster), self._folder / cluster, self._user, self._usage[cluster]
            )
            del self._usage[cluster]
        self._spool.sync()
        self.discard()

    def discard(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        for usage in self._usage.values():
            self._spool.quota.refund(self._user, usage)

    def _place(self, entry: File | Folder) -> tuple[str, Path]:
        cluster, *parts = entry.name.removeprefix(SAME_FILE).split("/")
        root = self._folder / cluster / INPUTS
        if cluster not in self._usage:
            if not (re.fullmatch("[1-9][0-9]{0,17}", cluster) and self._may_fill(int(cluster))):
                raise BrokenStream(f"cluster {cluster[:20]} is not reserved for {self._user}")
            self._usage[cluster] = Usage()
            self._charge(cluster, 0, 1)
            root.mkdir(parents=True)
        place = place_in(root, tuple(parts))
        for _ in make_folders(place if isinstance(entry, Folder) else place.parent, root):
            self._charge(cluster, 0, 1)
        self._charge(cluster, 0, isinstance(entry, File))
        return cluster, place

    def _link(self, cluster: str, place: Path) -> None:
        if self._last is None:
            raise BrokenStream("a file is said to be the same as none")
        try:
            os.link(self._last, place)
        except OSError as error:
            if error.errno not in (errno.EMLINK, errno.EPERM, errno.EOPNOTSUPP):
                raise
            self._charge(cluster, self._last.stat().st_size, 0)
            self._last, self._charged = Path(shutil.copy(self._last, place)), {cluster}
        if cluster not in self._charged:  # as it may outlive the others
            self._charged.add(cluster)
            self._charge(cluster, place.stat().st_size, 0)

    def _charge(self, cluster: str, size: int, entries: int) -> None:
        self._spool.quota.charge(self._user, self._usage[cluster], size, entries, check=True)
