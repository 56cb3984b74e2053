"""Root's one task with users' files: to start a helper process for each user.

This is the daemon's side. A call takes an idle channel to its account's helper, or makes one, and
costs one round trip. Users can kill their helpers, so nothing here counts on one, or trusts it.
"""

import errno
import os
import select
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Sequence

from msgspec import DecodeError, msgpack

from kuntur.files import kernel
from kuntur.files.access import Access
from kuntur.files.broker_messages import Call, Operation, Reply, Start, receive, send
from kuntur.files.helper import IDLE_SECONDS
from kuntur.model.accounts import Account

_PATIENCE_SECONDS = 300.0
_MAX_PATH_BYTES = 4096
_TRIES = 4
_ONCE_ONLY = ("replace", "unlink", "symlink", "perform")
_MAIN = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    "from kuntur.files.broker_process import main; main(float(sys.argv[1]))"
)
_NEEDED_BY_PYTHON = ("LD_LIBRARY_PATH", "PYTHONHOME")

_decode = msgpack.Decoder(Reply).decode


class Broker:
    """Make one while still root. It ends with this process."""

    def __init__(
        self, *, idle_seconds: float = IDLE_SECONDS, patience: float = _PATIENCE_SECONDS
    ) -> None:
        self.patience = patience
        self._idle_seconds = idle_seconds
        self._helpers: dict[Account | str, _Helper] = {}
        self._orders, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._orders.settimeout(patience)
        places = [os.path.abspath(place) for place in sys.path if place]
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-s", "-X", "utf8", "-c", _MAIN, str(idle_seconds), *places],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env={name: os.environ[name] for name in _NEEDED_BY_PYTHON if name in os.environ},
                start_new_session=True,
            )

    @property
    def pid(self) -> int:
        return self._process.pid

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def access(self, account: Account | str) -> Access:
        """For an account, or the one of that name. Never blocks or fails itself.

        Only a name can stand for root.
        """
        return self._helpers.get(account) or self._helpers.setdefault(
            account, _Helper(self, account)
        )

    def close(self) -> None:
        self._orders.close()
        self._process.wait()

    def start(self, order: Start) -> socket.socket:
        """The door of a new process, which has become the account."""
        long_ago = time.monotonic() - 2 * self._idle_seconds
        for helper in list(self._helpers.values()):
            helper.let_go_if_idle_since(long_ago)
        kind = socket.SOCK_STREAM if order.is_errand else socket.SOCK_SEQPACKET
        door, theirs = socket.socketpair(type=kind)
        try:
            door.settimeout(self.patience)
            with theirs:
                try:
                    send(self._orders, order, [theirs.fileno()])
                except OSError:
                    if self.is_alive():
                        raise
                    raise OSError(errno.EAGAIN, "The broker of users' files has ended") from None
            _check(_read_reply(door)[0])
        except BaseException:
            door.close()
            raise
        return door


class _Helper:
    """An `Access` through one account's helper, which is started when there is need."""

    def __init__(self, broker: Broker, account: Account | str) -> None:
        self._broker = broker
        self._account = account
        self._name = account if isinstance(account, str) else account.name
        self._lock = threading.Lock()  # of the door
        self._door: socket.socket | None = None
        self._idle: list[socket.socket] = []
        self._used_at = time.monotonic()

    def open(self, path: str, flags: int, mode: int = 0o666) -> int:
        return self._descriptor("open", path, flags, mode)

    def create(self, path: str, mode: int) -> int:
        return self._descriptor("create", path, 0, mode)

    def stat(self, path: str, *, follow: bool = True) -> os.stat_result:
        reply = self._plain("stat", path, flags=0 if follow else os.O_NOFOLLOW)
        try:
            return os.stat_result(*reply.status or ())
        except TypeError:
            raise _nonsense() from None

    def listdir(self, path: str) -> list[str]:
        names = self._plain("listdir", path).names
        if any(name in (b"", b".", b"..") or b"/" in name or b"\0" in name for name in names):
            raise _nonsense()
        return [os.fsdecode(name) for name in names]

    def makedirs(self, path: str, mode: int) -> None:
        self._plain("makedirs", path, mode=mode)

    def replace(self, source: str, target: str) -> None:
        self._plain("replace", source, target)

    def unlink(self, path: str) -> None:
        self._plain("unlink", path)

    def symlink(self, target: str, path: str) -> None:
        self._plain("symlink", path, target)

    def realpath(self, path: str) -> str:
        names = self._plain("realpath", path).names
        if len(names) != 1:
            raise _nonsense()
        return os.fsdecode(names[0])

    def perform(
        self, action: str, path: str, other: str = "", numbers: Sequence[int] = ()
    ) -> bytes:
        call = Call("perform", _encoded(path), _encoded(other), 0, 0, action, tuple(numbers))
        return b"".join(self._reply_to(call).names)

    def errand(self) -> socket.socket:
        try:
            connection = self._broker.start(Start(self._account, is_errand=True))
        except EOFError:
            raise self._killed() from None
        connection.settimeout(None)
        return connection

    def let_go_if_idle_since(self, moment: float) -> None:
        """Close the sockets to a helper that has exited by now."""
        if self._used_at < moment and self._lock.acquire(blocking=False):
            try:
                self._drop_idle()
                self._drop_ended_door()
            finally:
                self._lock.release()

    def _descriptor(self, operation: Operation, path: str, flags: int, mode: int) -> int:
        descriptor = self._call(Call(operation, _encoded(path), b"", flags, mode))[1]
        if descriptor is None:
            raise _nonsense()
        try:
            if kernel.is_control_file(descriptor):
                reason = "Permission denied: a shared pool opens nothing in /proc or /sys"
                raise OSError(errno.EACCES, reason, path)
        except OSError:
            os.close(descriptor)
            raise
        return descriptor

    def _plain(
        self, operation: Operation, path: str, other: str = "", *, flags: int = 0, mode: int = 0
    ) -> Reply:
        return self._reply_to(Call(operation, _encoded(path), _encoded(other), flags, mode))

    def _reply_to(self, call: Call) -> Reply:
        """A descriptor that comes unasked is closed."""
        reply, descriptor = self._call(call)
        if descriptor is not None:
            os.close(descriptor)
        return reply

    def _call(self, call: Call) -> tuple[Reply, int | None]:
        self._used_at = time.monotonic()
        can_repeat = call.operation not in _ONCE_ONLY and not call.flags & os.O_EXCL
        try:
            for _ in range(_TRIES):
                try:
                    reply, descriptor = self._exchange(call)
                except (EOFError, ConnectionError) as error:
                    self._drop_idle()
                    # A socket that is closed with the call unread is reset, not ended.
                    if can_repeat or isinstance(error, ConnectionError):
                        continue
                    break
                _check(reply)
                return reply, descriptor
            raise self._killed()
        except OSError as error:
            reason = error.strerror or f"No answer in {self._broker.patience:g} seconds"
            raise OSError(error.errno or errno.ETIMEDOUT, reason, os.fsdecode(call.path)) from None

    def _exchange(self, call: Call) -> tuple[Reply, int | None]:
        try:
            channel = self._idle.pop()
        except IndexError:
            channel = self._new_channel()
        try:
            send(channel, call)
            answer = _read_reply(channel)
        except BaseException:
            channel.close()
            raise
        self._idle.append(channel)
        return answer

    def _new_channel(self) -> socket.socket:
        with self._lock:
            self._drop_ended_door()
            self._door = self._door or self._broker.start(Start(self._account, is_errand=False))
            channel, theirs = socket.socketpair()
            with theirs:
                try:
                    send(self._door, Reply(), [theirs.fileno()])
                except OSError:
                    channel.close()
                    raise
        channel.settimeout(self._broker.patience)
        return channel

    def _drop_ended_door(self) -> None:
        if self._door is not None and _has_ended(self._door):
            self._door.close()
            self._door = None

    def _drop_idle(self) -> None:
        try:
            while True:
                self._idle.pop().close()
        except IndexError:
            pass

    def _killed(self) -> OSError:
        return OSError(errno.EAGAIN, f"The process that opens the files of {self._name} was killed")


def _encoded(path: str) -> bytes:
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise ValueError("embedded null byte")
    if len(encoded) > _MAX_PATH_BYTES:
        raise OSError(errno.ENAMETOOLONG, os.strerror(errno.ENAMETOOLONG), path)
    return encoded


def _read_reply(connection: socket.socket) -> tuple[Reply, int | None]:
    body, descriptor = receive(connection)
    try:
        reply = _decode(body)
    except DecodeError:
        reply = Reply(errno.EPROTO, str(_nonsense().strerror))
    if reply.error and descriptor is not None:
        os.close(descriptor)
        return reply, None
    return reply, descriptor


def _check(reply: Reply) -> None:
    if reply.error:
        raise OSError(reply.error, reply.reason[:200])


def _has_ended(door: socket.socket) -> bool:
    """A helper says nothing on its door once it has started."""
    poll = select.poll()
    poll.register(door, select.POLLIN)
    return bool(poll.poll(0))


def _nonsense() -> OSError:
    return OSError(errno.EPROTO, "The answer of the account's helper makes no sense")
