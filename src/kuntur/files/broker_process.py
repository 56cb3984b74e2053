"""The broker: the root process that forks a helper for an account, and does nothing else.

It is a fresh program, so a helper inherits none of a daemon's secrets or descriptors.
"""

import contextlib
import errno
import gc
import importlib
import os
import pwd
import select
import signal
import socket

from msgspec import msgpack

from kuntur.files import helper, kernel
from kuntur.files.broker_messages import Reply, Start, failure, receive, send
from kuntur.model.accounts import Account

# Whatever stops the daemon's whole group of processes must not cut short its last writes.
_LEFT_TO_THE_DAEMON = (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP)


def main(idle_seconds: float) -> None:
    """Standard input is the socket from the daemon, and its end is the broker's."""
    orders = socket.socket(fileno=os.dup(0))
    os.dup2(1, 0)
    os.umask(0o022)
    kernel.name_process("kuntur-broker")
    kernel.leave_keyring()
    wakeups, alarm = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(alarm, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    for number in _LEFT_TO_THE_DAEMON:
        signal.signal(number, signal.SIG_IGN)
    gc.freeze()  # so that helpers go on sharing these pages
    children: set[int] = set()
    try:
        while True:
            ready, _, _ = select.select([orders.fileno(), wakeups], [], [])
            if wakeups in ready:
                os.read(wakeups, 4096)
                _reap(children)
            if orders.fileno() in ready:
                body, descriptor = receive(orders)
                assert descriptor is not None
                with socket.socket(fileno=descriptor) as door:
                    _start(msgpack.decode(body, type=Start), door, idle_seconds, children)
    except (EOFError, ConnectionError):
        pass
    finally:
        for child in children:
            _kill(child)


def _start(order: Start, door: socket.socket, idle_seconds: float, children: set[int]) -> None:
    try:
        if order.is_errand:
            importlib.import_module("kuntur.files.errands")  # which the child could not
        child = os.fork()
    except Exception as error:  # as an import can raise in the middle of an upgrade
        with contextlib.suppress(OSError):
            send(door, Reply(errno.EAGAIN, f"Cannot start a process for the account: {error}"))
        return
    if child == 0:
        _live(order, door, idle_seconds)
    children.add(child)


def _reap(children: set[int]) -> None:
    """A helper that its user has stopped is killed, so that its callers start another."""
    while children:
        child, status = os.waitpid(-1, os.WNOHANG | os.WUNTRACED)
        if child == 0:
            return
        if os.WIFSTOPPED(status):
            _kill(child)
        else:
            children.discard(child)


def _kill(child: int) -> None:
    for kill in (os.killpg, os.kill):  # it may not have its own group yet
        with contextlib.suppress(OSError):
            kill(child, signal.SIGKILL)


def _live(order: Start, door: socket.socket, idle_seconds: float) -> None:
    """The whole life of a child."""
    try:
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGCHLD, *_LEFT_TO_THE_DAEMON):
            signal.signal(number, signal.SIG_DFL)
        os.closerange(3, door.fileno())
        os.closerange(door.fileno() + 1, 1024)  # the broker has only a handful
        os.setsid()
        try:
            account = _look_up(order.account)
            kernel.become(account.uid, account.gid, list(account.groups))
        except OSError as error:
            send(door, failure(error))
            return
        kernel.name_process("kuntur-errand" if order.is_errand else "kuntur-files")
        send(door, Reply())
        if order.is_errand:
            from kuntur.files import errands

            errands.serve(door)
        else:
            helper.serve(door, idle_seconds)
    finally:
        os._exit(0)


def _look_up(account: Account | str) -> Account:
    """Done in the child, since a directory service can hang."""
    if isinstance(account, Account):
        if account.uid == 0:
            raise OSError(errno.EPERM, "A job's account is never root")
        return account
    try:
        entry = pwd.getpwnam(account)
    except (KeyError, ValueError):
        raise OSError(errno.EACCES, f"This machine has no account named {account!r}") from None
    groups = os.getgrouplist(entry.pw_name, entry.pw_gid)
    return Account(entry.pw_name, entry.pw_uid, entry.pw_gid, tuple(groups))
