"""The server's side of outputs: stage each beside its target, and later rename them all."""

import contextlib
import errno
import os
import stat
from collections.abc import Callable, Container, Iterable, Sequence
from pathlib import Path

from kuntur.files.access import OWN, Access, AccessOf
from kuntur.files.manifests import Manifest, listed_in
from kuntur.files.modes import as_private_as
from kuntur.files.stream import File, Folder, failure
from kuntur.formats.transfer_lists import url_scheme
from kuntur.model.accounts import FileOwner
from kuntur.model.transfers import Rename, TransferFailure


class Staging:
    """A `Destination` that leaves the targets untouched.

    Until the upload is committed, the manifest names the staged files, so that the
    next server can delete them if this one is killed.
    """

    def __init__(
        self,
        targets: Callable[[str], str],
        manifest: Manifest,
        owner: FileOwner = "",
        files: AccessOf = lambda _: OWN,
        *,
        spared: Callable[[str], Sequence[str]] = lambda _: (),
    ) -> None:
        """`spared` gives the event logs that a file of this name must not replace."""
        self._spared = spared
        self.path_of = targets
        self._owner, self._files, self._access = owner, files, files(owner)
        self.whole: list[Rename] = []
        self._label = os.urandom(8).hex()
        self._manifest = manifest
        manifest.uploads.add(self)
        self._begun: list[Rename] = []
        self._current: Rename | None = None

    def create(self, entry: File) -> int:
        self._drop_torn()
        target, status = self._path(entry.name), None
        with contextlib.suppress(FileNotFoundError):
            status = self._access.stat(target, follow=False)
            if stat.S_ISLNK(status.st_mode):
                target, status = self._access.realpath(target), None
                status = self._access.stat(target)
        if status is not None and not stat.S_ISREG(status.st_mode):
            return _open_in_place(target, self._access)
        if any(self._is_same(log, target, status) for log in self._spared(entry.name)):
            raise OSError(errno.EPERM, "it is the job's event log, and not one of its outputs")
        if target.endswith("/"):
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
        name = f".kuntur-{self._label}-{len(self._begun)}"
        self._current = Rename(os.path.join(os.path.dirname(target), name), target, self._owner)
        self._begun.append(self._current)
        self._manifest.add(self._current)
        mode = entry.mode if status is None else as_private_as(status.st_mode, entry.mode)
        return self._access.create(self._current.staged, mode & 0o777)

    def make_folder(self, entry: Folder) -> None:
        if (path := self._path(entry.name)) != os.devnull:
            self._access.makedirs(path, entry.mode & 0o777 | 0o700)

    def keep(self, descriptor: int, entry: File) -> None:
        if self._current is not None:
            os.fsync(descriptor)
            self.whole.append(self._current)
            self._current = None

    def begin_checkpoint(self) -> None:
        """Nothing restored comes this way."""

    def finish(self) -> None:
        """Make the staged names durable, since the worker's copies are about to go."""
        self._drop_torn()
        _sync_folders(self.whole, self._files)

    def abandon(self) -> None:
        discard(self._begun, self._files)
        self.forget()

    def forget(self) -> None:
        """The store knows the staged files now, or they are gone."""
        self._manifest.uploads.discard(self)

    def _drop_torn(self) -> None:
        """At once, since it may have filled the disk that the next file needs."""
        if self._current is not None:
            discard([self._current], self._files)
            self._current = None

    def _path(self, name: str) -> str:
        if url_scheme(path := self.path_of(name)):
            raise OSError(errno.EPERM, "it belongs at a URL, and not on the server")
        return path

    def _is_same(self, log: str, target: str, status: os.stat_result | None) -> bool:
        if status is not None:
            with contextlib.suppress(OSError, ValueError):
                return os.path.samestat(self._access.stat(log), status)
        return os.path.normpath(log) == os.path.normpath(target)


def discard_abandoned(
    manifests: Iterable[Path], committed: Container[str], files: AccessOf
) -> None:
    """Delete what a killed server had staged, unless it had also committed it."""
    for manifest in manifests:
        with contextlib.suppress(OSError):
            discard((each for each in listed_in(manifest) if each.staged not in committed), files)
            manifest.unlink()


def _open_in_place(target: str, access: Access) -> int:
    """/dev/null, a pipe or a folder must not be replaced; the last fails here as it should."""
    descriptor = access.open(target, os.O_WRONLY | os.O_NONBLOCK | os.O_NOCTTY)
    if stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(errno.EBUSY, "it was replaced while it was being opened")
    os.set_blocking(descriptor, True)
    return descriptor


def publish(renames: list[Rename], files: AccessOf, *, replay: bool) -> TransferFailure | None:
    """Rename the outputs into place. In a replay after a crash, some may be there already."""
    first_failure = None
    for rename in renames:
        try:
            files(rename.owner).replace(rename.staged, rename.target)
        except OSError as error:
            if not (replay and error.errno == errno.ENOENT and _is_in_place(rename, files)):
                first_failure = first_failure or failure(
                    "rename", rename.target, error, sending=False
                )
                discard([rename], files)
    _sync_folders(renames, files)
    return first_failure


def _is_in_place(rename: Rename, files: AccessOf) -> bool:
    with contextlib.suppress(OSError):
        return bool(files(rename.owner).stat(rename.target))
    return False


def discard(renames: Iterable[Rename], files: AccessOf) -> None:
    for rename in renames:
        with contextlib.suppress(OSError, ValueError):
            files(rename.owner).unlink(rename.staged)


def _sync_folders(renames: list[Rename], files: AccessOf) -> None:
    for owner, folder in {(rename.owner, os.path.dirname(rename.target)) for rename in renames}:
        sync(folder, files(owner))


def sync(path: str, access: Access = OWN) -> None:
    """Flush a file or folder to disk, where that is possible."""
    with contextlib.suppress(OSError, ValueError):
        descriptor = access.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
