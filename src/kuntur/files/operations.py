"""The rarer things that an `Access` can `perform`, which only Chirp needs."""

import errno
import os
import shutil
from collections.abc import Sequence


def perform(action: str, path: str, other: str, numbers: Sequence[int]) -> bytes:
    """With the rights of this process. Some actions have something to say."""
    try:
        return _perform(action, path, other, numbers)
    except (OverflowError, RecursionError) as error:
        raise OSError(errno.EINVAL, str(error)) from None


def _perform(action: str, path: str, other: str, numbers: Sequence[int]) -> bytes:
    match action, *numbers:
        case "mkdir", int(mode):
            os.mkdir(path, mode & 0o777)
        case ("rmdir",):
            os.rmdir(path)
        case ("rmall",) if os.path.islink(path) or not os.path.isdir(path):
            os.unlink(path)
        case ("rmall",):
            shutil.rmtree(path)
        case ("link",):
            os.link(path, other)
        case ("readlink",):
            return os.fsencode(os.readlink(path))
        case "access", int(mode):
            os.stat(path)
            if not os.access(path, mode & 0o7):
                raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        case "chmod", int(mode):
            os.chmod(path, mode & 0o1777)
        case "chown" | "lchown", int(uid), int(gid):
            os.chown(path, uid, gid, follow_symlinks=action == "chown")
        case "utime", int(accessed), int(modified):
            os.utime(path, (accessed, modified))
        case ("statfs",):
            disk = os.statvfs(path)
            counts = disk.f_blocks, disk.f_bfree, disk.f_bavail, disk.f_files, disk.f_ffree
            return b"0 %d %d %d %d %d %d\n" % (disk.f_frsize, *counts)  # the type is not known
        case _:
            raise OSError(errno.EINVAL, f"There is no such operation as {action}")
    return b""
