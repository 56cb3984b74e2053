"""The server's side of outputs: stage each beside its target, and later rename them all."""

import contextlib
import errno
import itertools
import os
import stat
from collections.abc import Callable, Container, Iterable, Sequence
from pathlib import Path

from kuntur.files import kernel
from kuntur.files.access import OWN, Access, AccessOf
from kuntur.files.convoy import Steps, run_through
from kuntur.files.manifests import Manifest, listed_in
from kuntur.files.modes import as_private_as
from kuntur.files.stream import File, Folder, failure
from kuntur.files.syncing import sync_if_possible
from kuntur.formats.transfer_lists import url_scheme
from kuntur.model.accounts import FileOwner
from kuntur.model.transfers import Rename, TransferFailure

_SYNCED_TOGETHER = 16
_MOST_FOLDERS = 1000


class FolderSyncs:
    """Lets one sync of a folder serve all who changed it before that began."""

    def __init__(self) -> None:
        self._clock = itertools.count(1)
        self._began: dict[tuple[FileOwner, str], int] = {}  # of syncs that have ended

    def after(self, renames: list[Rename], files: AccessOf) -> Steps[None]:
        """Sync the folders in which these were just made, or renamed."""
        changed_at = next(self._clock)
        yield
        for key in {(rename.owner, os.path.dirname(rename.target)) for rename in renames}:
            if self._began.get(key, 0) < changed_at:
                began = next(self._clock)
                sync_if_possible(key[1], files(key[0]))
                if len(self._began) >= _MOST_FOLDERS:
                    self._began.clear()
                self._began[key] = began


_folder_syncs = FolderSyncs()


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
        self.failure: TransferFailure | None = None  # of a sync
        self._unsynced: list[tuple[int, Rename, str]] = []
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
            self._unsynced.append((os.dup(descriptor), self._current, entry.name))
            self._current = None
            kernel.begin_writing_back(descriptor)
            if len(self._unsynced) >= _SYNCED_TOGETHER:
                self.sync_files()

    def sync_files(self) -> None:
        """Only now do those that were kept count as whole."""
        unsynced, self._unsynced = self._unsynced, []
        for descriptor, rename, name in unsynced:
            try:
                os.fsync(descriptor)
                self.whole.append(rename)
            except OSError as error:
                problem = failure("write", self.path_of(name), error, sending=False)
                self.failure = self.failure or problem
                discard([rename], self._files)
            with contextlib.suppress(OSError):
                os.close(descriptor)

    def begin_checkpoint(self) -> None:
        """Nothing restored comes this way."""

    def finishing(self) -> Steps[None]:
        """Make the staged files and their names durable, as the worker's copies are about to go."""
        self._drop_torn()
        folders = _folder_syncs.after(self._begun, self._files)
        yield next(folders)
        self.sync_files()
        yield from folders

    def abandon(self) -> None:
        while self._unsynced:
            with contextlib.suppress(OSError):
                os.close(self._unsynced.pop()[0])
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
    return run_through(publishing(renames, files, replay=replay))


def publishing(
    renames: list[Rename], files: AccessOf, *, replay: bool
) -> Steps[TransferFailure | None]:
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
    yield from _folder_syncs.after(renames, files)
    return first_failure


def _is_in_place(rename: Rename, files: AccessOf) -> bool:
    with contextlib.suppress(OSError):
        return bool(files(rename.owner).stat(rename.target))
    return False


def discard(renames: Iterable[Rename], files: AccessOf) -> None:
    for rename in renames:
        with contextlib.suppress(OSError, ValueError):
            files(rename.owner).unlink(rename.staged)
