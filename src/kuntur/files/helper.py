"""A helper: the process that does the operations of an `Access` as one account.

Its door brings it channels, one for each call that is under way at once, and each has a thread. So
a call that hangs keeps no other waiting. It has left root, and may be unable to import anything.
"""

import contextlib
import errno
import os
import socket
import stat
import threading
from typing import Any, assert_never, cast

from msgspec import msgpack

from kuntur.files import kernel, operations
from kuntur.files.access import OWN
from kuntur.files.broker_messages import Call, Reply, failure, receive, send

IDLE_SECONDS = 20.0

_HARMLESS_DEVICES = {os.makedev(1, minor) for minor in (3, 5, 7, 8, 9)}  # null, zero, full, randoms

_decode = msgpack.Decoder(Call).decode


def serve(door: socket.socket, idle_seconds: float) -> None:
    """Until the daemon closes the door, or has had no call to make for a while."""
    door.settimeout(idle_seconds / 4)
    while True:
        try:
            _, descriptor = receive(door)
        except TimeoutError:
            if threading.active_count() == 1:
                return
            continue
        except (EOFError, OSError):
            return
        assert descriptor is not None
        channel = socket.socket(fileno=descriptor)
        channel.settimeout(idle_seconds)
        try:
            threading.Thread(target=_serve_channel, args=[channel], daemon=True).start()
        except RuntimeError:
            with channel, contextlib.suppress(OSError, EOFError):
                receive(channel)
                send(channel, Reply(errno.EAGAIN, "The account has too many processes"))


def _serve_channel(channel: socket.socket) -> None:
    with channel, contextlib.suppress(OSError, EOFError):
        while True:
            call = _decode(receive(channel)[0])
            try:
                outcome = _carry_out(call)
            except OSError as error:
                outcome = failure(error)
            if isinstance(outcome, Reply):
                send(channel, outcome)
                continue
            try:
                send(channel, Reply(), [outcome])
            finally:
                os.close(outcome)


def _carry_out(call: Call) -> Reply | int:
    path = os.fsdecode(call.path)
    match call.operation:
        case "open":
            return _open(call.path, call.flags, call.mode)
        case "create":
            return OWN.create(path, call.mode)
        case "stat":
            status = OWN.stat(path, follow=not call.flags & os.O_NOFOLLOW)
            return Reply(status=cast(Any, status.__reduce__()[1]))  # as pickle would remake it
        case "listdir":
            folder = kernel.open_plainly(call.path, os.O_RDONLY | os.O_DIRECTORY, 0)
            try:
                return Reply(names=[os.fsencode(name) for name in os.listdir(folder)])
            finally:
                os.close(folder)
        case "realpath":
            return Reply(names=[os.fsencode(OWN.realpath(path))])
        case "makedirs":
            OWN.makedirs(path, call.mode)
        case "replace":
            OWN.replace(path, os.fsdecode(call.other_path))
        case "unlink":
            OWN.unlink(path)
        case "symlink":
            OWN.symlink(os.fsdecode(call.other_path), path)
        case "perform":
            other = os.fsdecode(call.other_path)
            return Reply(names=[operations.perform(call.action, path, other, call.numbers)])
        case _:
            assert_never(call.operation)
    return Reply()


def _open(path: bytes, flags: int, mode: int) -> int:
    """Never waits for the other end of a pipe."""
    if flags & os.O_PATH:
        return kernel.open_plainly(path, flags, mode)
    descriptor = kernel.open_plainly(path, flags | os.O_NONBLOCK | os.O_NOCTTY, mode)
    try:
        status = os.fstat(descriptor)
        is_harmless = stat.S_ISCHR(status.st_mode) and status.st_rdev in _HARMLESS_DEVICES
        kind = stat.S_IFMT(status.st_mode)
        if kind not in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFIFO) and not is_harmless:
            # A driver may judge a read or a write by who does it, not by who opened the file.
            raise OSError(errno.EACCES, "Permission denied: a shared pool opens no devices")
        if not flags & os.O_NONBLOCK and kind != stat.S_IFIFO:
            os.set_blocking(descriptor, True)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor
