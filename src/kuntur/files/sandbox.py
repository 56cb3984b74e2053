"""The worker's side of file transfer: fill a sandbox, and choose what to send back from it."""

import contextlib
import errno
import os
import stat
import time
from collections.abc import Callable

from kuntur.files import kernel
from kuntur.files.access import OWN, Access
from kuntur.files.stream import File, Folder, Link, Offer
from kuntur.formats.transfer_plan import sandbox_name
from kuntur.model.transfers import Catalog, OutputRules, Source

_COPY_BYTES = 2**26


class Sandbox:
    """A `Destination` that notes the inputs as they arrive."""

    def __init__(self, path: str, access: Access = OWN) -> None:
        self.path = path
        self._access = access
        self.catalog: Catalog = {}
        self._restoring = False

    def path_of(self, name: str) -> str:
        return f"{self.path}/{name}"

    def create(self, entry: File) -> int:
        return self._access.create(self.path_of(entry.name), entry.mode & 0o777)

    def make_folder(self, entry: Folder) -> None:
        self._access.makedirs(self.path_of(entry.name), entry.mode & 0o777 | 0o700)

    def keep(self, descriptor: int, entry: File) -> None:
        if self._restoring:
            self.catalog.pop(entry.name, None)  # the job made it, so it counts as an output
        elif "/" not in entry.name:
            # File times are coarse, and a quick job could change a file within the same tick.
            earlier = time.time() - 2
            with contextlib.suppress(PermissionError):  # as to root, on a file server
                os.utime(descriptor, (earlier, earlier))
            status = os.fstat(descriptor)
            self.catalog[entry.name] = status.st_size, status.st_mtime_ns

    def begin_checkpoint(self) -> None:
        self._restoring = True

    def end_checkpoint(self) -> None:
        self._restoring = False

    def link(self, entry: Link) -> None:
        path = self.path_of(entry.name)
        try:
            self._access.symlink(entry.target, path)
        except FileExistsError:  # of a transfer that broke off
            self._access.unlink(path)
            self._access.symlink(entry.target, path)

    def copy(self, source: int, offer: Offer, between: Callable[[], None]) -> None:
        """The job gets a file of its own, which shares blocks where the file system can."""
        entry = File(offer.name, offer.mode)
        descriptor, copied = self.create(entry), 0
        try:
            while copied < offer.size:
                between()
                with kernel.writing_for_owner(descriptor):
                    copied += _copy_some(source, descriptor)
            self.keep(descriptor, entry)
        finally:
            os.close(descriptor)

    def adopt(self, name: str) -> int:
        """Count what a plugin made as an input. Returns its size.

        Its times stay as they are, since the worker did not make it and it may be anybody's.
        """
        status = self._access.stat(self.path_of(name))
        if not stat.S_ISREG(status.st_mode):
            return 0
        self.catalog[name] = status.st_size, status.st_mtime_ns
        return status.st_size


def _copy_some(source: int, target: int) -> int:
    try:
        copied = os.copy_file_range(source, target, _COPY_BYTES)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        copied = os.sendfile(target, source, None, _COPY_BYTES)  # between file systems
    if not copied:
        raise OSError(errno.EIO, "its copy in the cache is cut short")
    return copied


def collect(
    sandbox: str, listed: list[str] | None, rules: OutputRules, catalog: Catalog, access: Access
) -> list[Source]:
    """stdout and stderr come first, so that no limit or failure keeps them from the user."""
    streams = [Source(f"{sandbox}/{name}", name) for name in rules.streams]
    sources = [stream for stream in streams if _signature(stream.path, access)]
    if listed is None:
        return sources + _new_or_changed(sandbox, rules, catalog, access)
    return sources + [
        Source(os.path.join(sandbox, path), sandbox_name(path, rules.preserve_paths))
        for path in dict.fromkeys(listed)
        if path not in rules.optional or not _is_absent(os.path.join(sandbox, path), access)
    ]


def _is_absent(path: str, access: Access) -> bool:
    try:
        access.stat(path)
    except (OSError, ValueError) as error:
        return isinstance(error, FileNotFoundError)
    return False


def _new_or_changed(
    sandbox: str, rules: OutputRules, catalog: Catalog, access: Access
) -> list[Source]:
    try:
        names = sorted(access.listdir(sandbox))
    except OSError:
        return [Source(sandbox, "")]  # reading it again gives the failure to report
    return [
        Source(f"{sandbox}/{name}", name)
        for name in names
        if name not in rules.never
        and _signature(f"{sandbox}/{name}", access) not in (None, catalog.get(name))
    ]


def _signature(path: str, access: Access) -> tuple[int, int] | None:
    """As the catalog has it. None for anything but a file."""
    try:
        status = access.stat(path)
    except OSError:
        return None
    return (status.st_size, status.st_mtime_ns) if stat.S_ISREG(status.st_mode) else None
