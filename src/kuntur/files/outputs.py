"""The server's side of outputs: stage each beside its target, and later rename them all."""

import contextlib
import errno
import os
import stat
from collections.abc import Callable, Container, Iterable
from pathlib import Path

from kuntur.files.access import OWN, Access, AccessOf
from kuntur.files.receiving import create_file
from kuntur.files.stream import File, failure
from kuntur.model.transfers import Rename, TransferFailure


class Staging:
    """A `Destination` that leaves the targets untouched.

    Until the upload is committed, a manifest in `manifests` names the staged files, so that the
    next server can delete them if this one is killed.
    """

    def __init__(self, targets: Callable[[str], str], manifests: Path) -> None:
        self.path_of = targets
        self.whole: list[Rename] = []
        self._label = os.urandom(8).hex()
        self._manifest = manifests / self._label
        self._begun: list[Rename] = []
        self._current: Rename | None = None

    def create(self, entry: File) -> int:
        self._current = None
        target = self.path_of(entry.name)
        if os.path.islink(target):
            target = os.path.realpath(target)
        with contextlib.suppress(FileNotFoundError):
            if not stat.S_ISREG(os.stat(target).st_mode):
                return _open_in_place(target)
        if target.endswith("/"):
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
        name = f".kuntur-{self._label}-{len(self._begun)}"
        self._current = Rename(os.path.join(os.path.dirname(target), name), target)
        self._begun.append(self._current)
        with contextlib.suppress(OSError), self._manifest.open("ab") as manifest:
            manifest.write(os.fsencode(self._current.staged) + b"\0")
        return create_file(self._current.staged, entry.mode)

    def keep(self, descriptor: int, entry: File) -> None:
        if self._current is not None:
            os.fsync(descriptor)
            self.whole.append(self._current)

    def begin_checkpoint(self) -> None:
        """Nothing restored comes this way."""

    def finish(self) -> None:
        """Make the staged names durable, since the worker's copies are about to go."""
        discard(set(self._begun) - set(self.whole))
        _sync_folders(self.whole)

    def abandon(self) -> None:
        discard(self._begun)
        self.forget()

    def forget(self) -> None:
        """The store knows the staged files now, or they are gone."""
        self._manifest.unlink(missing_ok=True)


def discard_abandoned(manifests: Iterable[Path], committed: Container[str]) -> None:
    """Delete what a killed server had staged, unless it had also committed it."""
    for manifest in manifests:
        with contextlib.suppress(OSError):
            staged = map(os.fsdecode, manifest.read_bytes().split(b"\0")[:-1])
            discard(Rename(path, "") for path in staged if path not in committed)
            manifest.unlink()


def _open_in_place(target: str) -> int:
    """/dev/null, a pipe or a folder must not be replaced; the last fails here as it should."""
    descriptor = os.open(target, os.O_WRONLY | os.O_NONBLOCK | os.O_NOCTTY)
    os.set_blocking(descriptor, True)
    return descriptor


def publish(renames: list[Rename], files: AccessOf, *, replay: bool) -> TransferFailure | None:
    """Rename the outputs into place. In a replay after a crash, some may be there already."""
    first_failure = None
    for rename in renames:
        try:
            files(rename.owner).replace(rename.staged, rename.target)
        except OSError as error:
            if not (replay and error.errno == errno.ENOENT and os.path.exists(rename.target)):
                first_failure = first_failure or failure(
                    "rename", rename.target, error, sending=False
                )
                discard([rename], files)
    _sync_folders(renames)
    return first_failure


def discard(renames: Iterable[Rename], files: AccessOf = lambda _: OWN) -> None:
    for rename in renames:
        with contextlib.suppress(OSError, ValueError):
            files(rename.owner).unlink(rename.staged)


def _sync_folders(renames: list[Rename]) -> None:
    for folder in {os.path.dirname(rename.target) for rename in renames}:
        sync(folder)


def sync(path: str, access: Access = OWN) -> None:
    """Flush a file or folder to disk, where that is possible."""
    with contextlib.suppress(OSError, ValueError):
        descriptor = access.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
