"""One spooled cluster's files.

A spooled job's ad keeps its submitter's own paths, and its cluster's folder mirrors them:

    12/inputs/root/home/ana/run.sh     as it was uploaded; no job changes these
    12/outputs/root/home/ana/0.out     all that was written since, the event logs too
    12/made/0                          the paths of job 12.0's outputs
    12/made/folders                    the paths of the folders among all outputs

Nothing here makes a link, and `..` becomes a plain name, so no path leads out. Methods that touch
the disk are for threads.
"""

import contextlib
import errno
import os
import shutil
import socket
import stat
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from kuntur.files.access import OWN
from kuntur.files.quota import Quota, Usage
from kuntur.files.syncing import sync
from kuntur.model.transfers import Rename
from kuntur.protocol.spooling import Output, mirror_parts

INPUTS, _OUTPUTS, _MADE = "inputs", "outputs", "made"
_DEEPEST = 200
_OF_AN_OUTPUT = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND


class Mirror:
    """An `Access` to one cluster's spool. A read finds an input before an output of its name."""

    def __init__(self, folder: Path, quota: Quota, user: str, usage: Usage) -> None:
        self.folder = folder
        self.user = user
        self.usage = usage
        self._quota = quota
        self._uncharged: set[str] = set()  # being written, so their sizes are not known
        self._expected: dict[str, tuple[int, list[str]]] = {}  # by staged path

    def open(self, path: str, flags: int, mode: int = 0o666) -> int:
        if path == os.devnull:
            return os.open(path, flags)
        if not flags & _OF_AN_OUTPUT:
            return os.open(self._to_read(path), flags)
        place = self.output_place(path)
        if flags & os.O_CREAT and not os.path.exists(place):
            self._make_folders(place.parent)
            self.charge(0, 1, check=False)  # an event log, which no quota should cost its events
        return os.open(place, flags, 0o644)

    def create(self, path: str, mode: int) -> int:
        place = self.output_place(path)
        self._quota.check(self.user, 0, 1)
        self._make_folders(place.parent)
        with contextlib.suppress(FileNotFoundError):
            self.unlink(path)
        descriptor = OWN.create(str(place), mode | stat.S_IRUSR)
        self.charge(0, 1, check=False)
        self._uncharged.add(path)
        return descriptor

    def stat(self, path: str, *, follow: bool = True) -> os.stat_result:
        return os.stat(path if path == os.devnull else self._to_read(path))

    def listdir(self, path: str) -> list[str]:
        return os.listdir(self._to_read(path))

    def makedirs(self, path: str, mode: int) -> None:
        if not (place := self.output_place(path)).is_dir():
            self._quota.check(self.user, 0, 1)
            self._make_folders(place)
            self._note("folders", [path])

    def replace(self, source: str, target: str) -> None:
        proc, paths = self._expected.pop(source, (0, []))
        if paths:
            self._note(str(proc), paths)
            paths.clear()  # which the job's other outputs share
        staged, place = self.output_place(source), self.output_place(target)
        size = os.stat(staged).st_size if source in self._uncharged else 0
        freed = Usage(place.stat().st_size, 1) if place.is_file() else Usage()
        self._quota.check(self.user, size - freed.size, 0)
        os.replace(staged, place)
        self._uncharged.discard(source)
        self.charge(size - freed.size, -freed.entries, check=False)
        sync(place.parent)

    def unlink(self, path: str) -> None:
        place = self.output_place(path)
        size = 0 if path in self._uncharged else os.stat(place).st_size
        self._uncharged.discard(path)
        os.unlink(place)
        self.charge(-size, -1, check=False)

    def symlink(self, target: str, path: str) -> None:
        raise OSError(errno.EPERM, "a spool holds no links", path)

    def realpath(self, path: str) -> str:
        return path

    def perform(
        self, action: str, path: str, other: str = "", numbers: Sequence[int] = ()
    ) -> bytes:
        place = self.output_place(path)
        if action in ("access", "statfs", "readlink"):
            return OWN.perform(action, str(self._to_read(path)), "", numbers)
        if action == "mkdir" and not os.path.exists(self._to_read(path)):
            self.makedirs(path, 0o755)
        elif action == "mkdir":
            raise OSError(errno.EEXIST, os.strerror(errno.EEXIST))
        elif action == "rmall" and not place.is_dir():
            self.unlink(path)
        elif action in ("rmdir", "rmall"):
            freed = _measure(place)
            OWN.perform(action, str(place))
            self.charge(-freed.size, -freed.entries - 1, check=False)
        elif action == "chmod":  # the server must still be able to send it, and to delete it
            least = 0o700 if place.is_dir() else 0o600
            OWN.perform(action, str(place), "", [mode | least for mode in numbers])
        elif action == "utime":
            OWN.perform(action, str(place), "", numbers)
        else:
            raise OSError(errno.EPERM, "a spool has no links and owners", path)
        return b""

    def note_output(self, proc: int, path: str) -> None:
        """For a file that the job has written in place."""
        if path not in self._noted(str(proc)):
            self._note(str(proc), [path])

    def errand(self) -> socket.socket:
        raise OSError(errno.EACCES, "a spooled job has no account on the server")

    def charge(self, size: int, entries: int, *, check: bool) -> None:
        self._quota.charge(self.user, self.usage, size, entries, check=check)

    def room(self) -> int:
        """How many more bytes its user may have."""
        return self._quota.room(self.user)

    def grow(self, size: int) -> None:
        """For a file that is written in place. Raises EDQUOT."""
        self.charge(size, 0, check=True)

    def expect(self, proc: int, renames: list[Rename]) -> None:
        """Say whose outputs are about to be renamed. Touches no disk."""
        targets = [rename.target for rename in renames]
        self._expected.update((rename.staged, (proc, targets)) for rename in renames)

    def outputs_of(self, proc: int, others: Iterable[str]) -> list[Output]:
        """Those of all the job's attempts, and those of `others` that were written."""
        outputs = []
        for path in dict.fromkeys([*self._noted(str(proc)), *others]):
            with contextlib.suppress(FileNotFoundError, NotADirectoryError, ValueError):
                if stat.S_ISREG((status := os.stat(self.output_place(path))).st_mode):
                    outputs.append(Output(path, status.st_size, status.st_mtime_ns))
        return outputs

    def output_folders(self) -> list[str]:
        return self._noted("folders")

    def output_place(self, path: str) -> Path:
        return place_in(self.folder / _OUTPUTS, mirror_parts(path))

    def drop_inputs(self) -> None:
        freed = _measure(self.folder / INPUTS)
        shutil.rmtree(self.folder / INPUTS, ignore_errors=True)
        self.charge(-freed.size, -freed.entries, check=False)

    def write_off(self) -> None:
        """It was fetched and is about to go, so it must not refuse its user's next submit."""
        self._quota.refund(self.user, self.usage)
        self._quota = Quota()
        self.usage = Usage()

    def recount(self, *, needs_inputs: bool) -> None:
        """For a spool that an earlier server left."""
        if not needs_inputs:
            shutil.rmtree(self.folder / INPUTS, ignore_errors=True)
        inputs, outputs = (_measure(self.folder / name) for name in (INPUTS, _OUTPUTS))
        size, entries = inputs.size + outputs.size, inputs.entries + outputs.entries
        self.charge(size - self.usage.size, entries - self.usage.entries, check=False)

    def _to_read(self, path: str) -> Path:
        uploaded = place_in(self.folder / INPUTS, mirror_parts(path))
        return uploaded if os.path.exists(uploaded) else self.output_place(path)

    def _make_folders(self, folder: Path) -> None:
        for made in make_folders(folder, self.folder):
            sync(made.parent)
            self.charge(0, made != self.folder / _OUTPUTS, check=False)

    def _note(self, name: str, paths: list[str]) -> None:
        notes = self.folder / _MADE / name
        for made in make_folders(notes.parent, self.folder):
            sync(made.parent)
        with notes.open("ab") as file:
            # With two marks, a line that a full disk tore cannot spoil the next.
            file.write(b"".join(b"\0%s\0" % os.fsencode(path) for path in paths))
            file.flush()
            os.fsync(file.fileno())
        sync(notes.parent)

    def _noted(self, name: str) -> list[str]:
        try:
            notes = (self.folder / _MADE / name).read_bytes()
        except FileNotFoundError:
            return []
        return [os.fsdecode(path) for path in notes.split(b"\0") if path]


def place_in(root: Path, parts: tuple[str, ...]) -> Path:
    if len(parts) > _DEEPEST:
        raise OSError(errno.ENAMETOOLONG, f"a spooled path may be {_DEEPEST} folders deep")
    return root.joinpath(*parts)


def make_folders(folder: Path, root: Path) -> Iterator[Path]:
    """Gives those that were missing, from the top down. It never makes `root` itself."""
    missing = []
    while folder != root and not os.path.isdir(folder):
        missing.append(folder)
        folder = folder.parent
    for each in reversed(missing):
        try:
            each.mkdir(0o755)
        except FileExistsError:
            if not each.is_dir():
                raise OSError(errno.ENOTDIR, os.strerror(errno.ENOTDIR)) from None
        else:
            yield each


def _measure(top: Path) -> Usage:
    usage, seen = Usage(), set()
    for folder, folders, files in os.walk(top):
        usage.entries += len(folders) + len(files)
        for name in files:
            with contextlib.suppress(OSError):
                status = os.stat(os.path.join(folder, name))
                if status.st_ino not in seen:
                    usage.size += status.st_size
                if status.st_nlink > 1:
                    seen.add(status.st_ino)
    return usage
