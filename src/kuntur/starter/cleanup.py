"""Delete sandboxes, whatever their jobs left in them."""

import contextlib
import logging
import os
import subprocess
from collections.abc import Iterable

from kuntur.host.logs import job_of
from kuntur.starter.processes import marking


def remove_if_untouched(sandbox: str, furnished: Iterable[str]) -> bool:
    """The common case, cheap enough for the event loop: it holds only what we put there."""
    try:
        for name in furnished:
            os.unlink(f"{sandbox}/{name}")
        os.rmdir(sandbox)
    except OSError:
        return False
    return True


def remove_tree(key: str, sandbox: str) -> None:
    try:
        if not _remove_flat(sandbox):
            # In other processes, which neither compete for our interpreter nor mind any depth.
            _run("rm", "-rf", "--one-file-system", "--", sandbox)
        if os.path.lexists(sandbox):
            _run("chmod", "-R", "u+rwX", "--", sandbox)
            _run("rm", "-rf", "--", sandbox)
    except OSError as error:
        logging.warning("%s: cannot delete the sandbox %s: %s", job_of(key), sandbox, error)
    else:
        if os.path.lexists(sandbox):
            logging.warning(
                "%s: cannot delete the sandbox %s; delete it to free its disk", job_of(key), sandbox
            )


def _remove_flat(sandbox: str) -> bool:
    """Delete a sandbox of a few files and empty folders without starting a process."""
    with contextlib.suppress(OSError):
        if os.path.islink(sandbox):
            return False
        with os.scandir(sandbox) as entries:
            for _, entry in zip(range(100), entries, strict=False):
                (os.rmdir if entry.is_dir(follow_symlinks=False) else os.unlink)(entry.path)
        os.rmdir(sandbox)
    return not os.path.lexists(sandbox)


def _run(*command: str) -> None:
    quiet = subprocess.DEVNULL
    search = {"PATH": f"{os.defpath}:{os.environ.get('PATH', '')}"}
    with marking(None):
        process = subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, env=search)
    process.wait()
