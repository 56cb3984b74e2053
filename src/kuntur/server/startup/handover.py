"""Root gives the server's account its spool and its log.

That account may have had them before, so each name in them could be a trap. Root goes by
descriptors, and follows no link but its own.
"""

import errno
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from kuntur.model.accounts import Account

_MAX_LINKS = 40


def trace(path: str | Path) -> tuple[str, dict[str, os.stat_result]]:
    """Where a path leads, and the symbolic links on the way."""
    real, links = "/", {}
    names = str(path).split("/")[::-1]
    followed = 0
    while names:
        place = os.path.normpath(os.path.join(real, names.pop()))
        if not os.path.islink(place):
            real = place
            continue
        if (followed := followed + 1) > _MAX_LINKS:
            raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
        links[place], target = os.lstat(place), os.readlink(place)
        names += target.split("/")[::-1]
        real = "/" if target.startswith("/") else real
    return real, links


def give_spool(path: Path, account: Account) -> None:
    """With all that root or an earlier account of the server has left there."""
    with _opened_folder(path) as folder:
        is_ours = os.fstat(folder).st_uid == account.uid
        names = set(os.listdir(folder)) - {"lost+found"}
        if (
            not is_ours
            and names
            and not names & {"queue.db", "checkpoints", "files", "staging", "active"}
        ):
            raise OSError(errno.ENOTEMPTY, "it holds other files, and no queue")
        os.fchmod(folder, 0o700)
        _give_folder(folder, account, os.fstat(folder).st_uid)


def give_logs(folder_path: Path, names: Iterable[str], account: Account) -> None:
    """Only the files, since a root worker may keep its log in the same folder."""
    flags = os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
    with _opened_folder(folder_path) as folder:
        status = os.fstat(folder)
        if status.st_uid == 0 and not status.st_mode & stat.S_IXOTH:
            os.fchmod(folder, stat.S_IMODE(status.st_mode) | stat.S_IXOTH)
        for name in names:
            try:
                status = os.lstat(name, dir_fd=folder)
                if stat.S_ISLNK(status.st_mode) and status.st_uid == 0:
                    continue  # the administrator's, which the account will follow by itself
            except FileNotFoundError:
                pass
            descriptor = os.open(name, flags, 0o640, dir_fd=folder)
            try:
                status = os.fstat(descriptor)
                if status.st_uid != account.uid:
                    if not stat.S_ISREG(status.st_mode) or status.st_nlink > 1:
                        raise OSError(errno.EPERM, f"{name} is a link, or not a plain file")
                    os.fchown(descriptor, account.uid, account.gid)
                    os.fchmod(descriptor, 0o640)
            finally:
                os.close(descriptor)


@contextmanager
def _opened_folder(path: Path) -> Iterator[int]:
    """Made if need be."""
    real, links = trace(path)
    for link, status in links.items():
        if status.st_uid != 0:
            raise OSError(errno.EPERM, f"the link {link} is not root's")
    folder = os.open("/", os.O_RDONLY)
    try:
        for name in Path(real).parts[1:]:
            flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
            try:
                inner = os.open(name, flags, dir_fd=folder)
            except FileNotFoundError:
                os.makedirs(f"/proc/self/fd/{folder}/{name}", 0o755, exist_ok=True)
                inner = os.open(name, flags, dir_fd=folder)
            os.close(folder)
            folder = inner
        yield folder
    finally:
        os.close(folder)


def _give_folder(folder: int, account: Account, earlier_uid: int) -> None:
    """A folder changes hands after all in it, so one that is the account's needs no visit."""
    for name in os.listdir(folder):
        entry = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=folder)
        try:
            status = os.fstat(entry)
            if status.st_uid == account.uid or status.st_uid not in (0, earlier_uid):
                continue
            if stat.S_ISDIR(status.st_mode):
                inner = os.open(".", os.O_RDONLY, dir_fd=entry)
                try:
                    _give_folder(inner, account, earlier_uid)
                finally:
                    os.close(inner)
            elif stat.S_ISREG(status.st_mode) and (status.st_nlink == 1 or status.st_uid != 0):
                os.chown(f"/proc/self/fd/{entry}", account.uid, account.gid)
        finally:
            os.close(entry)
    os.fchown(folder, account.uid, account.gid)
