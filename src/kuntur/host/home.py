"""Where a pool keeps its state, and how to tell which of its processes are running."""

import contextlib
import fcntl
import os
import socket
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from kuntur.errors import PoolError

Role = Literal["server", "worker", "starter"]
ROLES: tuple[Role, ...] = ("server", "worker", "starter")
Door = Role | Literal["chirp", "shell"]  # the starter has two more sockets

SYSTEM_HOME = Path("/var/lib/kuntur")  # of root's shared server and worker

_FLOCK = struct.Struct("hhqqi")  # struct flock: type, whence, start, length, pid
_MAX_SOCKET_PATH = 100


class Home:
    """A pool's folder. `run/` is private to its owner, which is what guards the sockets.

    A shared server's socket lies outside it, since that one asks who each peer is.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        chosen = path or os.environ.get("KUNTUR_HOME") or default_home()
        self.path = Path(os.path.abspath(os.path.expanduser(chosen)))
        self.run = self.path / "run"
        self.start_lock = self.run / "start.lock"
        self.stay_marker = self.run / "stay"  # present if `kuntur up` asked for the pool
        self.down_marker = self.run / "down"  # holds the time of a `kuntur down` still in force
        self.shared_marker = self.path / "shared"  # holds the address of `kuntur server`
        self.servers_file = self.run / "servers"  # the tokens of `kuntur worker`, one a line
        self.reconfigured_file = self.run / "worker.reconfigured"  # a worker's answer to SIGHUP

    def is_shared(self) -> bool:
        """Is it a shared pool's? No command starts one of those by itself."""
        return os.path.exists(self.shared_marker)

    def is_joined(self) -> bool:
        """Is it the home of a `kuntur worker`?"""
        return os.path.exists(self.servers_file)

    def is_ours(self) -> bool:
        return not self.run.exists() or self.run.stat().st_uid == os.geteuid()

    def saved_address(self) -> str | None:
        return self.shared_marker.read_text().strip() if self.is_shared() else None

    def save_address(self, address: str | None) -> None:
        """With an address the home is a shared pool's, and with None it is not."""
        if address is None:
            self.shared_marker.unlink(missing_ok=True)
        elif address != self.saved_address():
            replace_file(self.shared_marker, f"{address}\n", 0o644)

    def companion(self) -> "Home":
        """Of the worker that runs a shared server's local and scheduler universe jobs."""
        return Home(self.path / "local")

    def create(self) -> None:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self.run.mkdir(mode=0o700, exist_ok=True)
            owner = self.run.stat().st_uid
        except OSError as error:
            raise PoolError(
                f"cannot use {self.path} as the pool's home: {error.strerror}",
                remedy="Set KUNTUR_HOME to a folder that you can write to.",
            ) from None
        if owner != os.geteuid():
            raise PoolError(
                f"the pool in {self.path} belongs to another user (uid {owner})",
                remedy="Set KUNTUR_HOME to a folder of your own, or unset it.",
            )

    def pid_file(self, role: Role) -> Path:
        return self.run / f"{role}.pid"

    def stderr_file(self, role: Role) -> Path:
        return self.run / f"{role}.stderr"

    def pid(self, role: Role) -> int | None:
        """The process that holds the pid file's lock, since the number in the file may be stale.

        Never ask this of the caller's own role: closing the file would drop the caller's lock.
        """
        try:
            descriptor = os.open(self.pid_file(role), os.O_RDONLY)
        except OSError:
            return None
        try:
            question = _FLOCK.pack(fcntl.F_WRLCK, 0, 0, 0, 0)
            kind, *_, pid = _FLOCK.unpack(fcntl.fcntl(descriptor, fcntl.F_GETLK, question))
        finally:
            os.close(descriptor)
        return None if kind == fcntl.F_UNLCK else int(pid)

    @contextlib.contextmanager
    def socket_path(self, role: Door) -> Iterator[str]:
        """A path to bind or connect to, short enough for a socket however deep the home is."""
        place = self.path if role == "server" and self.is_shared() else self.run
        path = str(place / f"{role}.sock")
        if len(os.fsencode(path)) <= _MAX_SOCKET_PATH:
            yield path
            return
        folder = os.open(place, os.O_PATH)
        try:
            yield f"/proc/self/fd/{folder}/{role}.sock"
        finally:
            os.close(folder)

    def dial(self, role: Door) -> socket.socket:
        connection = socket.socket(socket.AF_UNIX)
        try:
            with self.socket_path(role) as path:
                connection.connect(path)
        except OSError:
            connection.close()
            raise
        return connection

    def listen(self, role: Door) -> socket.socket:
        """Only for the holder of the role's pid file, as it replaces any socket left behind."""
        listener = socket.socket(socket.AF_UNIX)
        with self.socket_path(role) as path:
            Path(path).unlink(missing_ok=True)
            listener.bind(path)
        listener.listen(1024)
        return listener


def replace_file(path: Path, text: str, mode: int) -> None:
    """Whole or not at all. One that is right already needs no room on the disk."""
    with contextlib.suppress(OSError, UnicodeError):
        if path.read_text() == text and not path.stat().st_mode & 0o777 & ~mode:
            return
    fresh = path.with_name(f"{path.name}.new")
    try:
        with open(os.open(fresh, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode), "w") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        with contextlib.suppress(OSError):
            fresh.unlink()
        raise OSError(error.errno, error.strerror, str(path)) from None
    fresh.replace(path)


def sync_folder(path: Path) -> None:
    """Make the renames in it outlast a loss of power."""
    folder = os.open(path, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def default_home() -> Path:
    import platformdirs

    # One for each host, since login nodes share their users' home folders.
    return platformdirs.user_state_path("kuntur") / socket.gethostname().partition(".")[0]
