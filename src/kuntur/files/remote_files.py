"""Carry out Chirp's calls on files, in one of the places that a job may reach. For threads."""

import contextlib
import errno
import os
import posixpath
import stat
import threading
from collections.abc import Iterator
from pathlib import Path

from kuntur.files.access import OWN, Access
from kuntur.files.mirror import Mirror
from kuntur.formats.words import byte_size
from kuntur.protocol.chirp import CHUNK_BYTES, Answer, Call

_LONGEST_LISTING = 16 * 2**20
_MOST_SPOOL_ENTRIES = 50_000
_DEEPEST_IN_SPOOL = 32
_LINKS_AND_OWNERS = ("link", "symlink", "chown", "lchown")
_FLAGS = {"c": os.O_CREAT, "t": os.O_TRUNC, "x": os.O_EXCL, "a": os.O_APPEND}


class OwnersFiles:
    """All that the job's owner can reach, from the job's folder."""

    def __init__(self, access: Access, folder: str) -> None:
        self._access, self._folder = access, folder

    def carry_out(self, call: Call) -> Answer:
        """Raises OSError, or ValueError for a call that makes no sense."""
        access, words = self._access, [os.fsdecode(word) for word in call.words]
        if not words or not all(words):
            raise _error(errno.ENOENT)
        if call.verb == "symlink":
            target, link = words
            access.symlink(target, self._locate(link))
            return Answer()
        path, *others = map(self._locate, words)
        match call.verb, *others, *call.numbers:
            case "open", int(mode):
                return self._open(path, call.data.decode(), mode)
            case "read", int(length), int(offset), int(piece), int(skip):
                with self._opened(path, os.O_RDONLY) as file:
                    spans = _spans(min(length, CHUNK_BYTES), offset, piece, skip)
                    return Answer(data=b"".join(os.pread(file, size, at) for at, size in spans))
            case "write", int(offset), int(piece), int(skip):
                self._write(path, call.data, list(_spans(len(call.data), offset, piece, skip)))
            case ("append",):
                return Answer(self._append(path, call.data))
            case ("fsync",):
                with self._opened(path, os.O_WRONLY) as file, contextlib.suppress(OSError):
                    os.fsync(file)
            case "truncate", int(length):
                with self._opened(path, os.O_WRONLY) as file:
                    self._resize(length - os.fstat(file).st_size)
                    os.ftruncate(file, length)
            case ("stat" | "lstat",):
                return Answer(data=_stat_line(access.stat(path, follow=call.verb == "stat")))
            case ("getdir" | "getlongdir",):
                return Answer(data=self._listing(path, is_long=call.verb == "getlongdir"))
            case ("unlink",):
                access.unlink(path)
            case "rename", str(other):
                access.replace(path, other)
                self._made(other)
            case _:
                self._resize(0, entries=call.verb == "mkdir")
                return Answer(data=access.perform(call.verb, path, "".join(others), call.numbers))
        return Answer()

    def _locate(self, path: str) -> str:
        return posixpath.join(self._folder, path)

    def _resize(self, growth: int, *, entries: int = 0) -> None:
        """Raises EDQUOT if the place has no room for that."""

    def _made(self, path: str) -> None:
        """A file has got this name."""

    def _open(self, path: str, letters: str, mode: int) -> Answer:
        """The result is 1 for a new file. Its owner can read and write that, whatever `mode` is."""
        flags = os.O_RDONLY if "w" not in letters else os.O_RDWR if "r" in letters else os.O_WRONLY
        flags |= sum(flag for letter, flag in _FLAGS.items() if letter in letters)
        is_new = "c" in letters and not self._exists(path)
        self._resize(0, entries=is_new)
        with self._opened(path, flags & ~os.O_TRUNC, mode & 0o777 | 0o600) as file:
            if "t" in letters and "w" in letters and (size := os.fstat(file).st_size):
                os.ftruncate(file, 0)
                self._resize(-size)
            if "w" in letters:
                self._made(path)
            return Answer(int(is_new), _stat_line(os.fstat(file)))

    def _exists(self, path: str) -> bool:
        with contextlib.suppress(OSError):
            return bool(self._access.stat(path))
        return False

    @contextlib.contextmanager
    def _opened(self, path: str, flags: int, mode: int = 0) -> Iterator[int]:
        """A pipe or a terminal could keep a thread for ever."""
        file = self._access.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY, mode)
        try:
            kind = os.fstat(file).st_mode
            if stat.S_ISDIR(kind):
                raise _error(errno.EISDIR)
            if not stat.S_ISREG(kind) and path != os.devnull:
                raise OSError(errno.EACCES, "Chirp opens no pipes and devices")
            yield file
        finally:
            os.close(file)

    def _write(self, path: str, data: bytes, spans: list[tuple[int, int]]) -> None:
        with self._opened(path, os.O_WRONLY) as file:
            end = max((at + size for at, size in spans), default=0)
            self._resize(max(end - os.fstat(file).st_size, 0))
            rest = memoryview(data)
            for at, size in spans:
                piece, rest = rest[:size], rest[size:]
                while piece:
                    piece = piece[os.pwrite(file, piece, at + size - len(piece)) :]

    def _append(self, path: str, data: bytes) -> int:
        """One write, which the kernel keeps apart from all others. Returns where it ended."""
        with self._opened(path, os.O_WRONLY | os.O_APPEND) as file:
            self._resize(len(data))
            if os.write(file, data) < len(data):
                raise _error(errno.ENOSPC)
            return os.lseek(file, 0, os.SEEK_CUR)

    def _listing(self, folder: str, *, is_long: bool) -> bytes:
        listing = bytearray()
        for name in sorted(self._access.listdir(folder)):
            with contextlib.suppress(FileNotFoundError):
                status = self._access.stat(f"{folder}/{name}", follow=False) if is_long else None
                listing += os.fsencode(f"{name}\n") + (_stat_line(status) if status else b"")
            if len(listing) > _LONGEST_LISTING:
                raise OSError(errno.EFBIG, f"A listing may take {byte_size(_LONGEST_LISTING)}")
        return bytes(listing)


class RootsFiles(OwnersFiles):
    """A shared pool runs no job as root, so root's jobs stay in their folder, and make no links."""

    def carry_out(self, call: Call) -> Answer:
        if call.verb in _LINKS_AND_OWNERS:
            raise OSError(errno.EPERM, "In a shared pool, root's jobs change no links and owners")
        return super().carry_out(call)

    def _locate(self, path: str) -> str:
        path = super()._locate(path)
        if not Path(self._access.realpath(path)).is_relative_to(
            self._access.realpath(self._folder)
        ):
            raise OSError(errno.EACCES, f"In a shared pool, root's job stays in {self._folder}")
        return path


class SpooledFiles(OwnersFiles):
    """A spooled job's. What it writes counts among its outputs."""

    def __init__(self, mirror: Mirror, folder: str, proc: int) -> None:
        super().__init__(mirror, folder)
        self._mirror, self._proc = mirror, proc

    def _locate(self, path: str) -> str:
        return posixpath.normpath(super()._locate(path))

    def _resize(self, growth: int, *, entries: int = 0) -> None:
        self._mirror.charge(growth, entries, check=True)
        self._mirror.charge(0, -entries, check=False)  # the mirror counts what it makes

    def _made(self, path: str) -> None:
        if path != os.devnull:
            self._mirror.note_output(self._proc, path)


class GangSpool(OwnersFiles):
    """A folder of the server's own, for one attempt. With no links, no path leads out of it."""

    def __init__(self, folder: Path) -> None:
        super().__init__(OWN, str(folder))
        self.limit = 0
        self._lock = threading.Lock()
        self._is_deleted = False
        self._most_used: tuple[int, int] | None = None  # bytes and entries; removals do not count

    def carry_out(self, call: Call) -> Answer:
        """Its paths are those below the folder, and begin with a slash."""
        if call.verb in _LINKS_AND_OWNERS:
            raise OSError(errno.EPERM, "The remote spool has no links and owners")
        if call.verb in ("mkdir", "chmod"):  # or the server could not measure it, or delete it
            call = Call(call.verb, call.words, tuple(mode | 0o700 for mode in call.numbers))
        with self._lock:
            if self._is_deleted:
                raise _error(errno.ENOENT)
            os.makedirs(self._folder, 0o700, exist_ok=True)
            return super().carry_out(call)

    def delete(self) -> None:
        with self._lock, contextlib.suppress(OSError):
            self._is_deleted = True
            OWN.perform("rmall", self._folder)

    def _locate(self, path: str) -> str:
        path = posixpath.normpath(f"/{path.lstrip('/')}").rstrip("/")
        if path.count("/") > _DEEPEST_IN_SPOOL:
            raise _error(errno.ENAMETOOLONG)
        return self._folder + path

    def _resize(self, growth: int, *, entries: int = 0) -> None:
        if growth <= 0 and not entries:
            return
        for size, count in self._estimates():
            if size + growth <= self.limit and count + entries <= _MOST_SPOOL_ENTRIES:
                self._most_used = size + growth, count + entries
                return
        most = f"{byte_size(self.limit)} (MAX_REMOTE_SPOOL_MB) in {_MOST_SPOOL_ENTRIES:,} files"
        raise OSError(errno.EDQUOT, f"The remote spool may hold {most}")

    def _estimates(self) -> Iterator[tuple[int, int]]:
        if self._most_used is not None:
            yield self._most_used
        found = [each.stat() for each in Path(self._folder).rglob("*")]
        yield sum(each.st_size for each in found if stat.S_ISREG(each.st_mode)), len(found)


def _spans(length: int, offset: int, piece: int, skip: int) -> Iterator[tuple[int, int]]:
    """Offsets and sizes. Each `piece` begins `skip` bytes after the one before; 0: all in one."""
    if min(length, offset, piece, skip) < 0:
        raise _error(errno.EINVAL)
    piece = piece or max(length, 1)
    for number, done in enumerate(range(0, length, piece)):
        yield offset + number * skip, min(piece, length - done)


def _stat_line(status: os.stat_result) -> bytes:
    who = (
        status.st_dev,
        status.st_ino,
        status.st_mode,
        status.st_nlink,
        status.st_uid,
        status.st_gid,
    )
    sizes = status.st_rdev, status.st_size, status.st_blksize, status.st_blocks
    times = status.st_atime, status.st_mtime, status.st_ctime
    return b" ".join(b"%d" % number for number in (*who, *sizes, *times)) + b"\n"


def _error(number: int) -> OSError:
    return OSError(number, os.strerror(number))
