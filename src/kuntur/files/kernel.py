"""The Linux calls that Python's `os` lacks. Most of them keep accounts apart."""

import contextlib
import ctypes
import errno
import os
from collections.abc import Iterator

_LIBC = ctypes.CDLL(None, use_errno=True)

_PR_SET_DUMPABLE, _PR_SET_NAME, _PR_SET_CHILD_SUBREAPER = 4, 15, 36
_OPENAT2, _AT_FDCWD, _RESOLVE_NO_MAGICLINKS = 437, -100, 2
_CAPABILITY_VERSION = 0x20080522
_SYNC_FILE_RANGE_WRITE = 2
_CLONE_NEWNS = 0x20000
_MS_BIND, _MS_REC, _MS_SLAVE = 0x1000, 0x4000, 0x80000
_KEYCTL = {
    "x86_64": 250,
    "aarch64": 219,
    "riscv64": 219,
    "loongarch64": 219,
    "ppc64le": 271,
    "s390x": 280,
}
_KEYCTL_JOIN_SESSION_KEYRING = 1
_CONTROL_FILE_SYSTEMS = {
    0x9FA0,  # proc
    0x62656572,  # sysfs
    0x27E0EB,  # cgroup
    0x63677270,  # cgroup2
    0x64626720,  # debugfs
    0x74726163,  # tracefs
    0x73636673,  # securityfs
    0xF97CFF8C,  # selinuxfs
    0x62656570,  # configfs
    0x42494E4D,  # binfmt_misc
}


def become(uid: int, gid: int, groups: list[int]) -> None:
    """For good. The account's other processes can neither trace this one nor read its memory."""
    os.setgroups(groups)
    os.setresgid(gid, gid, gid)
    os.setresuid(uid, uid, uid)
    forbid_tracing()


def forbid_tracing() -> None:
    if _LIBC.prctl(_PR_SET_DUMPABLE, *[ctypes.c_ulong(0)] * 4) != 0:
        raise _last_error()


def adopt_orphans() -> None:
    """Have our descendants' orphans become our children and not init's, so we can find them."""
    _LIBC.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def boot_id() -> str:
    """It changes when the machine boots. Raises OSError."""
    with open("/proc/sys/kernel/random/boot_id", "rb") as file:
        return file.read().strip().decode()


@contextlib.contextmanager
def writing_for_owner(descriptor: int) -> Iterator[None]:
    """Meanwhile, this thread's writes to another account's file meet that account's limits.

    Root's would pass a disk quota, take the blocks that are reserved for it, and keep setuid bits.
    """
    if os.geteuid() != 0 or (status := os.fstat(descriptor)).st_uid == 0:
        yield
        return
    header = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0)
    held = (ctypes.c_uint32 * 6)()  # effective, permitted and inheritable, in two halves
    if _LIBC.capget(header, held) != 0:
        raise _last_error()
    lowered = (ctypes.c_uint32 * 6)(0, *held[1:3], 0, *held[4:])
    uid = _LIBC.setfsuid(ctypes.c_uint32(status.st_uid))
    try:
        if _LIBC.capset(header, lowered) != 0:
            raise _last_error()
        yield
    finally:
        _LIBC.setfsuid(uid)
        _LIBC.capset(header, held)


def begin_writing_back(descriptor: int) -> None:
    """Without waiting for the disk, so that a later fsync has less to wait for."""
    whole = ctypes.c_int64(0), ctypes.c_int64(0)
    _LIBC.sync_file_range(descriptor, *whole, _SYNC_FILE_RANGE_WRITE)


def leave_keyring() -> None:
    """Whoever inherits a session's keyring may read its keys, whatever their uid."""
    if number := _KEYCTL.get(os.uname().machine):
        _LIBC.syscall(ctypes.c_long(number), ctypes.c_long(_KEYCTL_JOIN_SESSION_KEYRING), None)


def name_process(name: str) -> None:
    _LIBC.prctl(_PR_SET_NAME, name.encode(), *[ctypes.c_ulong(0)] * 3)


def open_plainly(path: bytes, flags: int, mode: int) -> int:
    """As `os.open`, but not through a link such as /proc/self/exe or /dev/stdout.

    Those skip the permissions of the folders above their targets, and mean this process.
    """
    creates = flags & os.O_CREAT or flags & os.O_TMPFILE == os.O_TMPFILE
    how = (ctypes.c_uint64 * 3)(
        flags | os.O_CLOEXEC, mode if creates else 0, _RESOLVE_NO_MAGICLINKS
    )
    numbers = ctypes.c_long(_OPENAT2), ctypes.c_long(_AT_FDCWD)
    descriptor: int = _LIBC.syscall(*numbers, path, how, ctypes.c_size_t(ctypes.sizeof(how)))
    if descriptor >= 0:
        return descriptor
    error = _last_error()
    if error.errno in (errno.ENOSYS, errno.EPERM):  # before Linux 5.6, or under a seccomp filter
        return os.open(path, flags, mode)
    if error.errno == errno.ELOOP and not flags & os.O_NOFOLLOW and os.path.exists(path):
        raise OSError(errno.EACCES, "Permission denied: the path leads through a link in /proc")
    raise error


def is_control_file(descriptor: int) -> bool:
    """Is it in /proc, /sys or the like, where a read or write has the rights of who does it?"""
    status = (ctypes.c_long * 32)()  # more than a struct statfs, whose first field is the type
    if _LIBC.fstatfs(descriptor, status) != 0:
        raise _last_error()
    return status[0] & 0xFFFFFFFF in _CONTROL_FILE_SYSTEMS


def keep_mounts_private() -> None:
    """From now on, what this process mounts shows to no other, and ends with it."""
    if _LIBC.unshare(_CLONE_NEWNS) != 0:
        raise _last_error()
    _mount("none", "/", None, _MS_REC | _MS_SLAVE, None)


def cover(folder: str) -> None:
    """With an empty one that anyone can pass through."""
    _mount("kuntur", folder, b"tmpfs", 0, b"mode=755,size=64k")


def bind(descriptor: int, place: str) -> None:
    _mount(f"/proc/self/fd/{descriptor}", place, None, _MS_BIND | _MS_REC, None)


def _mount(source: str, place: str, kind: bytes | None, flags: int, options: bytes | None) -> None:
    if _LIBC.mount(source.encode(), os.fsencode(place), kind, ctypes.c_ulong(flags), options) != 0:
        raise _last_error()


def _last_error() -> OSError:
    number = ctypes.get_errno()
    return OSError(number, os.strerror(number))
