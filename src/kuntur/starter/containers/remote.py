"""Make system calls inside a container, through its shim."""

import errno
import mmap
import os
import signal
import socket
import struct
from collections.abc import Sequence

from kuntur.starter.containers import shim

_WORD = struct.Struct("q")
_REQUEST = struct.Struct("7q")
_CREDENTIALS = struct.Struct("iII")  # struct ucred: pid, uid, gid
_AT_FDCWD = -100
_CLONE_VFORK = 0x4000
_RUSAGE = struct.Struct("18q")  # two timevals, then the counters


class Gone(Exception):
    """The shim was killed, or its container was."""


class Remote:
    """A call that fails raises OSError. Pids are as seen from outside the container."""

    def __init__(self, connection: socket.socket, architecture: shim.Architecture) -> None:
        """`connection` must come from a listener with SO_PASSCRED, which tells who answers."""
        self._connection = connection
        self._calls = architecture.calls
        self.pid = 0  # of the process that gave the last answer
        self.uid: int | None = None
        self._peer = self._answer()
        self.shim_pid = self.pid

    def call(self, name: str, *arguments: int, data: bytes = b"") -> int:
        asked = self.pid
        self._ask(name, arguments, data)
        result = self._answer()
        if self.pid != asked and name not in ("clone", "execve"):
            raise Gone  # the child died, and this is the shim waking up
        return result

    def put(self, data: bytes) -> int:
        """Copy this into the shim's memory, with a NUL after it, and return its address."""
        address = self._allocate(len(data) + 1)
        self._fill(address, data)
        return address

    def put_strings(self, strings: Sequence[str]) -> int:
        """The same for an array such as argv."""
        encoded = [os.fsencode(string) + b"\0" for string in strings]
        table_size = _WORD.size * (len(encoded) + 1)
        address = self._allocate(table_size + sum(map(len, encoded)))
        pointers, position = [], address + table_size
        for string in encoded:
            pointers.append(_WORD.pack(position))
            position += len(string)
        self._fill(address, b"".join([*pointers, _WORD.pack(0), *encoded]))
        return address

    def get(self, address: int, size: int) -> bytes:
        self._ask("write", (self._peer, address, size))
        data = self._receive(size)
        self._answer()
        return data

    def read_file(self, path: str, limit: int) -> bytes:
        descriptor = self.call("openat", _AT_FDCWD, self.put(os.fsencode(path)), os.O_NONBLOCK)
        address = self._allocate(limit)
        try:
            return self.get(address, min(self.call("read", descriptor, address, limit), limit))
        finally:
            self.call("close", descriptor)

    def allows(self, path: str, mode: int) -> bool:
        try:
            self.call("faccessat", _AT_FDCWD, self.put(os.fsencode(path)), mode)
        except OSError:
            return False
        return True

    def lend(self, descriptors: Sequence[int]) -> list[int]:
        """Pass open files in, and return their numbers there. They are closed by an exec."""
        space = socket.CMSG_SPACE(4 * len(descriptors))
        control = self._allocate(space + 1)
        vector = self.put(struct.pack("PN", control + space, 1))
        message = self.put(struct.pack("PIPNPNi", 0, 0, vector, 1, control, space, 0))
        self._ask("recvmsg", (self._peer, message, socket.MSG_CMSG_CLOEXEC))
        socket.send_fds(self._connection, [b"\0"], descriptors)
        self._answer()
        numbers = self.get(control + socket.CMSG_LEN(0), 4 * len(descriptors))
        return list(struct.unpack(f"{len(descriptors)}i", numbers))

    def fork(self) -> None:
        """From now on the child answers. The kernel holds the shim until it executes or dies."""
        self.call("clone", _CLONE_VFORK | signal.SIGCHLD)

    def execute(self, path: str, arguments: Sequence[str], environment: Sequence[str]) -> int:
        """After `fork`. Returns the program's pid in the container.

        A failure is answered by the child. A success wakes the shim, whose `clone` then returns.
        """
        if any("\0" in word for word in (path, *arguments, *environment)):
            raise OSError(errno.EINVAL, "its command or environment holds a NUL")
        name = self.put(os.fsencode(path))
        return self.call("execve", name, self.put_strings(arguments), self.put_strings(environment))

    def wait_for(self, child: int) -> tuple[int, list[int | float]]:
        """Its wait status and rusage. Meanwhile the shim reaps orphans, as an init must."""
        status = self._allocate(_WORD.size + _RUSAGE.size)
        usage = status + _WORD.size
        while self.call("wait4", -1, status, 0, usage) != child:
            pass
        user, user_micro, system, system_micro, *rest = _RUSAGE.unpack(
            self.get(usage, _RUSAGE.size)
        )
        (word,) = _WORD.unpack(self.get(status, _WORD.size))
        return word, [user + user_micro / 1e6, system + system_micro / 1e6, *rest]

    def _allocate(self, size: int) -> int:
        access, kind = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
        return self.call("mmap", 0, size, access, kind, -1, 0)

    def _fill(self, address: int, data: bytes) -> None:
        if data:
            self.call("recvfrom", self._peer, address, len(data), socket.MSG_WAITALL, data=data)

    def _ask(self, name: str, arguments: Sequence[int], data: bytes = b"") -> None:
        request = _REQUEST.pack(self._calls[name], *arguments, *[0] * (6 - len(arguments)))
        try:
            self._connection.sendall(request + data)
        except ConnectionError:
            raise Gone from None

    def _answer(self) -> int:
        result: int = _WORD.unpack(self._receive(_WORD.size))[0]
        if result < 0:
            raise OSError(-result, os.strerror(-result))
        return result

    def _receive(self, size: int) -> bytes:
        received = b""
        while len(received) < size:
            try:
                data, control, _, _ = self._connection.recvmsg(
                    size - len(received), socket.CMSG_SPACE(_CREDENTIALS.size)
                )
            except ConnectionError:
                raise Gone from None
            if not data:
                raise Gone
            pid, uid, _ = _CREDENTIALS.unpack(control[0][2])
            if self.uid not in (None, uid) or (self.pid and not pid):
                raise Gone  # the user may control the shim, and we signal whoever answers
            self.pid, self.uid = pid, uid
            received += data
        return received
