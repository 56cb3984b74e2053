"""Fetch a backup into a file, whole or not at all. Not part of the public API."""

import contextlib
import os
import tarfile
import tempfile
from pathlib import Path
from typing import IO

from kuntur.client.landing import sync_folders
from kuntur.client.transport import Transport
from kuntur.errors import KunturError, PoolError
from kuntur.protocol.backups import QUEUE_MEMBER, ROUTE

_PIECE = 2**20


def save_backup(transport: Transport, path: Path, *, overwrite: bool) -> int:
    """Returns its size. Only the caller can read it."""
    if os.path.isdir(path):
        raise KunturError(
            f"{path} is a folder", remedy=f"Name a file, such as {path / 'pool.tar'}."
        )
    if os.path.lexists(path) and not (overwrite and path.is_file()):
        raise _exists(path)
    try:
        descriptor, staged = tempfile.mkstemp(prefix=".kuntur-backup-", dir=path.parent)
        try:
            with open(descriptor, "w+b") as file:
                with transport.answer("GET", ROUTE, b"") as response:
                    while piece := response.read(_PIECE):
                        file.write(piece)
                size = file.tell()
                _check(file)
                os.fsync(descriptor)
            if not overwrite and os.path.lexists(path):
                raise _exists(path)
            os.replace(staged, path)
        finally:
            Path(staged).unlink(missing_ok=True)
    except OSError as error:
        raise KunturError(
            f"cannot write the backup to {path}: {error.strerror}",
            remedy="Nothing was written. Choose a folder that you can write to, and that has room.",
        ) from None
    sync_folders([os.path.abspath(path)])
    return size


def _exists(path: Path) -> KunturError:
    force = ", or replace it with --force" * path.is_file()
    return KunturError(f"{path} exists", remedy=f"Choose another name{force}.")


def _check(file: IO[bytes]) -> None:
    file.seek(0)
    with contextlib.suppress(tarfile.TarError), tarfile.open(fileobj=file, mode="r:") as archive:
        if archive.getnames()[-1:] == [QUEUE_MEMBER]:
            return
    raise PoolError("the backup was cut short", remedy="See the server's log, and try again.")
