"""The spool: a `Mirror` for each cluster whose submitter has no place on the server."""

import contextlib
import os
import shutil
from pathlib import Path

from kuntur.files.mirror import Mirror
from kuntur.files.quota import Quota, Usage
from kuntur.files.syncing import sync


class Spool:
    def __init__(self, folder: Path) -> None:
        self.quota = Quota()
        self.folder = folder
        self.uploads = folder / "uploads"
        self._trash = folder / "trash"
        for each in (folder, self.uploads, self._trash):
            each.mkdir(0o700, exist_ok=True)
        self._abandoned = [*self.uploads.iterdir(), *self._trash.iterdir()]
        ids = [int(name) for name in os.listdir(folder) if name.isdigit()]
        self._mirrors = {key: Mirror(folder / str(key), self.quota, "", Usage()) for key in ids}

    def has(self, cluster: int) -> bool:
        return cluster in self._mirrors

    def clusters(self) -> list[int]:
        return list(self._mirrors)

    def mirror(self, cluster: int) -> "Mirror":
        """Of a cluster that has no spool, one in which nothing can be found or made."""
        absent = self._trash / "absent"
        return self._mirrors.get(cluster) or Mirror(absent, Quota(), "", Usage())

    def adopt(self, cluster: int, uploaded: Path, user: str, usage: Usage) -> None:
        """Make a synced folder of `uploads` the cluster's. `sync` makes that durable."""
        self.delete(cluster)
        uploaded.rename(self.folder / str(cluster))
        self._mirrors[cluster] = Mirror(self.folder / str(cluster), self.quota, user, usage)

    def sync(self) -> None:
        sync(self.folder)

    def delete(self, cluster: int) -> None:
        if self.has(cluster):
            shutil.rmtree(self._detach(cluster), ignore_errors=True)

    def abandon(self, cluster: int) -> None:
        """Leave it to `delete_abandoned`."""
        self._abandoned.append(self._detach(cluster))

    def delete_abandoned(self) -> None:
        """What the last server had half taken in, or half deleted."""
        while self._abandoned:
            shutil.rmtree(self._abandoned.pop(), ignore_errors=True)

    def _detach(self, cluster: int) -> Path:
        """Moved first, so that a late writer makes nothing, and a crash leaves no half spool."""
        doomed = self._trash / f"{cluster}-{os.urandom(4).hex()}"
        with contextlib.suppress(KeyError):
            mirror = self._mirrors.pop(cluster)
            self.quota.refund(mirror.user, mirror.usage)
            try:
                mirror.folder.rename(doomed)
            except OSError:
                return mirror.folder
        return doomed
