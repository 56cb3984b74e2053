"""Make a job's sandbox. The worker does so to fetch inputs, and else the starter."""

import contextlib
import errno
import os

from kuntur.model.accounts import Account


def make_sandbox(path: str, account: Account | None) -> None:
    """It may exist already. With no account, it is for this process's own user.

    Only root can write to the folder around it, so no job can put anything else in its place.
    """
    if account is None:
        os.makedirs(path, 0o700, exist_ok=True)
        return
    if os.path.normpath(path) != path:
        raise OSError(errno.EINVAL, "That is no name for a sandbox", path)
    if not os.path.isdir(execute := os.path.dirname(path)):
        os.makedirs(execute, exist_ok=True)
        os.chmod(execute, 0o711)
    with contextlib.suppress(FileExistsError):
        os.mkdir(path, 0o700)
    os.chown(path, account.uid, account.gid, follow_symlinks=False)
