"""Do things with the rights of a job's account: on one thread for a while, or in a child for good.

Linux keeps rights for each thread, and only the C library spreads a change to them all. So a thread
that makes the bare system calls can act as a job while the others stay root. Its real uid stays 0,
which keeps the job's user from signalling or tracing it.
"""

import contextlib
import ctypes
import errno
import os
from collections.abc import Iterator

from kuntur.model.accounts import Account

_libc = ctypes.CDLL(None, use_errno=True)
_syscall, _prctl, _capset = _libc.syscall, _libc.prctl, _libc.capset

# setgroups, setresuid, setresgid and keyctl
_NUMBERS = {
    "x86_64": (116, 117, 119, 250),
    "aarch64": (159, 147, 149, 219),
    "riscv64": (159, 147, 149, 219),
    "loongarch64": (159, 147, 149, 219),
    "ppc64le": (81, 164, 169, 271),
    "s390x": (206, 208, 210, 280),
}.get(os.uname().machine)
_UNCHANGED = -1
_KEYCTL_JOIN_SESSION_KEYRING = 1
_PR_SET_NO_NEW_PRIVS, _PR_GET_SECUREBITS, _SECBIT_NO_SETUID_FIXUP = 38, 27, 4
_CAPABILITY_VERSION = 0x20080522


def is_privileged(account: Account) -> bool:
    """-1, which is also 2**32 - 1, would mean "stay root" to the kernel."""
    return not all(0 < number < 2**32 - 1 for number in (account.uid, account.gid, *account.groups))


@contextlib.contextmanager
def acting_as(account: Account | None) -> Iterator[None]:
    """Meanwhile this thread must import nothing, log nothing and start no thread."""
    if account is None:
        yield
        return
    if (
        _NUMBERS is None
        or _prctl(_PR_GET_SECUREBITS, *_words(0, 0, 0, 0)) & _SECBIT_NO_SETUID_FIXUP
    ):
        raise OSError(errno.ENOSYS, "This process cannot set root's rights aside")
    _, setresuid, setresgid, _ = _NUMBERS
    uid, gid, groups = os.geteuid(), os.getegid(), tuple(os.getgroups())
    with contextlib.ExitStack() as way_back:
        _set_groups(account.groups)
        way_back.callback(_set_groups, groups)
        _call(setresgid, _UNCHANGED, account.gid, _UNCHANGED)
        way_back.callback(_call, setresgid, _UNCHANGED, gid, _UNCHANGED)
        _call(setresuid, _UNCHANGED, account.uid, _UNCHANGED)
        way_back.callback(_call, setresuid, _UNCHANGED, uid, _UNCHANGED)
        yield


def become(account: Account, *, no_setuid: bool = False) -> None:
    """In a child, before its `exec`: keep nothing of root's."""
    os.seteuid(0)
    if _NUMBERS is not None:  # whoever inherits a session's keyring may read its keys
        _syscall(*_words(_NUMBERS[3], _KEYCTL_JOIN_SESSION_KEYRING, 0))
    os.setgroups(account.groups)
    os.setresgid(account.gid, account.gid, account.gid)
    os.setresuid(account.uid, account.uid, account.uid)
    # A change of uid leaves the inheritable capabilities.
    check(_capset((ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)()))
    if no_setuid:
        check(_prctl(_PR_SET_NO_NEW_PRIVS, *_words(1, 0, 0, 0)))


def open_as_named(path: str, flags: int, mode: int = 0o666) -> int:
    """As `os.open`, but with no way into this process's own part of /proc.

    A link such as /proc/self/fd/5 skips the permissions of the folders above its target, and the
    kernel lets any thread follow its own process's. So links are read as text, never followed.
    """
    if path == os.devnull:
        return os.open(path, flags)
    with contextlib.suppress(FileNotFoundError):
        os.stat(path)  # for the kernel's own verdict on a loop, or on a stranger's link in /tmp
    *folders, name = os.path.realpath(path).split("/")[1:]
    if folders[:1] == ["proc"] and [*folders, name][1].isdigit():
        raise OSError(errno.EACCES, os.strerror(errno.EACCES), path)
    folder = os.open("/", os.O_PATH)
    try:
        for step in folders:
            inner = os.open(step, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
            os.close(folder)
            folder = inner
        return os.open(name or ".", flags | os.O_NOFOLLOW, mode, dir_fd=folder)
    finally:
        os.close(folder)


def check(result: int) -> None:
    """Of a call to the C library."""
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))


def _set_groups(groups: tuple[int, ...]) -> None:
    assert _NUMBERS is not None
    listed = (ctypes.c_uint32 * len(groups))(*groups)
    _call(_NUMBERS[0], len(groups), ctypes.addressof(listed))


def _call(*numbers: int) -> None:
    check(_syscall(*_words(*numbers)))


def _words(*numbers: int) -> list[ctypes.c_long]:
    return [ctypes.c_long(number) for number in numbers]
