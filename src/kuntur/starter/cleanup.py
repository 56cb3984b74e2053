"""Delete sandboxes, whatever their jobs left in them.

What is in another account's sandbox is deleted with that account's rights. Root removes only the
empty folder, from a folder that is its own.
"""

import contextlib
import logging
import os
import subprocess
from collections.abc import Iterable

from kuntur.host.logs import job_of
from kuntur.model.accounts import Account
from kuntur.starter.processes import marking
from kuntur.starter.rights import acting_as


def remove_if_untouched(sandbox: str, furnished: Iterable[str], holder: Account | None) -> bool:
    """The common case, cheap enough for the event loop: it holds only what we put there."""
    try:
        with acting_as(holder):
            for name in furnished:
                os.unlink(f"{sandbox}/{name}")
        os.rmdir(sandbox)
    except OSError:
        return False
    return True


def remove_tree(key: str, sandbox: str, holder: Account | None) -> None:
    try:
        if not _remove_flat(sandbox, holder):
            # In other processes, which neither compete for our interpreter nor mind any depth.
            _run(holder, "rm", "-rf", "--one-file-system", "--", sandbox)
        if not _remove_empty(sandbox):
            _run(holder, "chmod", "-R", "u+rwX", "--", sandbox)
            _run(holder, "rm", "-rf", "--", sandbox)
    except OSError as error:
        logging.warning("%s: cannot delete the sandbox %s: %s", job_of(key), sandbox, error)
    else:
        if not _remove_empty(sandbox):
            logging.warning(
                "%s: cannot delete the sandbox %s; delete it to free its disk", job_of(key), sandbox
            )


def holder_of(sandbox: str) -> Account | None:
    """None if it is root's. The folder tells, even of an attempt that no journal remembers."""
    try:
        status = os.lstat(sandbox)
    except OSError:
        return None
    return Account("", status.st_uid, status.st_gid) if status.st_uid else None


def _remove_empty(sandbox: str) -> bool:
    with contextlib.suppress(OSError):
        os.rmdir(sandbox)
    return not os.path.lexists(sandbox)


def _remove_flat(sandbox: str, holder: Account | None) -> bool:
    """Delete a sandbox of a few files and empty folders without starting a process."""
    if os.path.islink(sandbox):
        return False
    with contextlib.suppress(OSError), acting_as(holder), os.scandir(sandbox) as entries:
        for _, entry in zip(range(100), entries, strict=False):
            (os.rmdir if entry.is_dir(follow_symlinks=False) else os.unlink)(entry.path)
    return _remove_empty(sandbox)


def _run(holder: Account | None, *command: str) -> None:
    quiet = subprocess.DEVNULL
    with marking(None) if holder is None else contextlib.nullcontext():
        process = subprocess.Popen(
            command,
            stdin=quiet,
            stdout=quiet,
            stderr=quiet,
            env={"PATH": f"{os.defpath}:{os.environ.get('PATH', '')}"},
            user=holder.uid if holder else None,
            group=holder.gid if holder else None,
            extra_groups=[] if holder else None,
        )
    process.wait()
