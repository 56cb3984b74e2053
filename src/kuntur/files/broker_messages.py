"""What a daemon, its broker and the helpers say to each other.

All three run one version of the code, so nothing here is versioned. Paths travel as bytes, since
the processes need not agree on an encoding.
"""

import array
import errno
import os
import socket
import struct
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct, msgpack

from kuntur.model.accounts import Account

MAX_BYTES = 64 * 2**20  # of one message; the longest is the list of a folder

Operation = Literal[
    "open", "create", "stat", "listdir", "makedirs", "replace", "unlink", "symlink", "realpath",
    "perform",
]  # fmt: skip

_LENGTH = struct.Struct("I")
_ROOM_FOR_DESCRIPTOR = socket.CMSG_LEN(array.array("i").itemsize)


class Start(Struct, array_like=True):
    """To the broker, with the new process's end of its door."""

    account: Account | str
    is_errand: bool


class Call(Struct, array_like=True):
    operation: Operation
    path: bytes
    other_path: bytes = b""
    flags: int = 0
    mode: int = 0
    action: str = ""  # these two are for "perform"
    numbers: tuple[int, ...] = ()


class Reply(Struct, array_like=True):
    """To a call, and to a start. A descriptor may come with it."""

    error: int = 0
    reason: str = ""
    names: list[bytes] = []
    status: tuple[tuple[int, ...], dict[str, int | float]] | None = None


def failure(error: OSError) -> Reply:
    return Reply(error.errno or errno.EIO, error.strerror or str(error))


def send(connection: socket.socket, message: Struct, descriptors: Sequence[int] = ()) -> None:
    body = msgpack.encode(message)
    data = _LENGTH.pack(len(body)) + body
    rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", descriptors))]
    sent = connection.sendmsg([data], rights if descriptors else [], socket.MSG_NOSIGNAL)
    if sent < len(data):
        connection.sendall(data[sent:], socket.MSG_NOSIGNAL)


def receive(connection: socket.socket) -> tuple[bytes, int | None]:
    """The one message that is on its way, and its descriptor. EOFError if the sender has gone."""
    data, rights, flags, _ = connection.recvmsg(
        2**16, _ROOM_FOR_DESCRIPTOR, socket.MSG_CMSG_CLOEXEC
    )
    descriptor = array.array("i", rights[0][2])[0] if rights and rights[0][2] else None
    try:
        if len(data) < _LENGTH.size:
            raise EOFError
        if flags & socket.MSG_CTRUNC:
            raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
        (length,) = _LENGTH.unpack_from(data)
        if length > MAX_BYTES:
            raise OSError(errno.EMSGSIZE, f"The answer is longer than {MAX_BYTES >> 20} MiB")
        body = bytearray(data[_LENGTH.size :])
        while len(body) < length:
            if not (more := connection.recv(min(length - len(body), 2**20))):
                raise EOFError
            body += more
    except BaseException:
        if descriptor is not None:
            os.close(descriptor)
        raise
    return bytes(body), descriptor
