"""The one way to a user's paths.

Whatever is given a path that a user chose, or one in a folder that a user can write to, goes
through an `Access`, and so has that user's rights and no more. A descriptor that it returns is
for reading, writing, listing and syncing. As a `dir_fd`, or in `fchmod`, it would have the caller's
rights instead. Each call may block while a mount hangs.
"""

import contextlib
import os
import socket
from collections.abc import Callable, Sequence
from typing import Protocol

from kuntur.model.accounts import FileOwner


class Access(Protocol):
    """Paths are absolute. Failures are OSErrors, or a ValueError for a NUL in a path."""

    def open(self, path: str, flags: int, mode: int = 0o666) -> int: ...

    def create(self, path: str, mode: int) -> int:
        """A new file to write, in place of any that is there, with its folders and this mode."""

    def stat(self, path: str, *, follow: bool = True) -> os.stat_result: ...

    def listdir(self, path: str) -> list[str]: ...

    def makedirs(self, path: str, mode: int) -> None:
        """It may exist already."""

    def replace(self, source: str, target: str) -> None: ...

    def unlink(self, path: str) -> None: ...

    def symlink(self, target: str, path: str) -> None: ...

    def realpath(self, path: str) -> str: ...

    def perform(
        self, action: str, path: str, other: str = "", numbers: Sequence[int] = ()
    ) -> bytes:
        """One of those in `operations`."""

    def errand(self) -> socket.socket:
        """A socket to a new process of the user's, in which `errands.serve` has the other end."""


AccessOf = Callable[[FileOwner], Access]
"""Never blocks or fails itself: trouble with the owner shows in the calls that follow."""


class _Own:
    """With the rights of this process, as in a personal pool."""

    def open(self, path: str, flags: int, mode: int = 0o666) -> int:
        return os.open(path, flags, mode)

    def create(self, path: str, mode: int) -> int:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        try:
            descriptor = os.open(path, flags, 0o600)
        except FileExistsError:
            os.unlink(path)
            descriptor = os.open(path, flags, 0o600)
        except FileNotFoundError:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            descriptor = os.open(path, flags, 0o600)
        with contextlib.suppress(OSError):  # some file systems have no modes
            os.fchmod(descriptor, mode & 0o777)
        return descriptor

    def stat(self, path: str, *, follow: bool = True) -> os.stat_result:
        return os.stat(path, follow_symlinks=follow)

    def listdir(self, path: str) -> list[str]:
        return os.listdir(path)

    def makedirs(self, path: str, mode: int) -> None:
        os.makedirs(path, mode, exist_ok=True)

    def replace(self, source: str, target: str) -> None:
        os.replace(source, target)

    def unlink(self, path: str) -> None:
        os.unlink(path)

    def symlink(self, target: str, path: str) -> None:
        os.symlink(target, path)

    def realpath(self, path: str) -> str:
        return os.path.realpath(path)

    def perform(
        self, action: str, path: str, other: str = "", numbers: Sequence[int] = ()
    ) -> bytes:
        from kuntur.files import operations

        return operations.perform(action, path, other, numbers)

    def errand(self) -> socket.socket:
        from kuntur.files import errands

        return errands.start_own()


OWN: Access = _Own()
