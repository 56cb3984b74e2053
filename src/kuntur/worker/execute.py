"""The folder of a worker's sandboxes, which every job's account must be able to pass through."""

import contextlib
import hashlib
import logging
import os
import shutil
import stat
from pathlib import Path

from kuntur.errors import ConfigError
from kuntur.formats.config import knobs
from kuntur.host.reloading import LiveConfig
from kuntur.worker.posts import Duty, Post

OPEN_PLACE = Path("/var/lib/kuntur-jobs")  # shared by all of root's workers on a machine

_PASSAGE = 0o711  # nobody but root lists it or writes to it
_HOME_LINK = "home"


def sandbox_folder(config: LiveConfig, post: Post) -> Path:
    """Raises a ConfigError if jobs could not use it."""
    execute = config.at_start[knobs.EXECUTE]
    if post.duty is Duty.PERSONAL:
        return execute
    try:
        if os.geteuid() == 0:
            is_default = config.at_start.origin(knobs.EXECUTE.name) == "built-in default"
            execute = _reachable(execute, post.pool_home.path, may_move=is_default)
        if post.duty is Duty.COMPANION:  # a worker may have joined from the same home
            execute /= "local"
            if os.geteuid() == 0:
                _make_passage(execute)
    except OSError as error:
        raise ConfigError(
            f"cannot make the folder for sandboxes, {error.filename}: {error.strerror}",
            remedy="Set EXECUTE to a folder on a local disk that root can write to.",
        ) from None
    return execute


def make_open_place() -> None:
    _make_passage(OPEN_PLACE)


def _reachable(execute: Path, home: Path, *, may_move: bool) -> Path:
    execute = execute.resolve()
    existing = [folder for folder in reversed(execute.parents) if folder.exists()]
    closed = next((f for f in existing if not f.stat().st_mode & stat.S_IXOTH), None)
    if closed is not None and may_move:
        return _moved(home, closed)
    if closed is not None:
        raise ConfigError(
            f"jobs could not reach their sandboxes in {execute}, as only some accounts may "
            f"enter {closed}",
            remedy=f"Run `chmod o+x {closed}`, or set EXECUTE to a folder elsewhere.",
        )
    for folder in existing:
        mode = folder.stat().st_mode
        if mode & stat.S_IWOTH and not mode & stat.S_ISVTX:
            raise ConfigError(
                f"any job could replace the sandboxes in {execute}, as anyone may write "
                f"to {folder}",
                remedy=f"Run `chmod +t {folder}`, or set EXECUTE to a folder elsewhere.",
            )
    if _is_everyones(execute):
        execute /= "kuntur-execute"  # /tmp must not be closed to the others
    with contextlib.suppress(FileNotFoundError):
        if _is_everyones(execute.parent) and execute.lstat().st_uid != 0:
            raise ConfigError(
                f"the folder for sandboxes, {execute}, was made by an account other than root",
                remedy="Remove it, or set EXECUTE to a folder elsewhere.",
            )
    _make_passage(execute)
    return execute


def _is_everyones(folder: Path) -> bool:
    return folder.exists() and bool(folder.stat().st_mode & stat.S_ISVTX)


def _moved(home: Path, closed: Path) -> Path:
    make_open_place()
    _remove_abandoned()
    place = OPEN_PLACE / f"execute-{hashlib.sha256(bytes(home.resolve())).hexdigest()[:12]}"
    _make_passage(place)
    with contextlib.suppress(FileExistsError):
        (place / _HOME_LINK).symlink_to(home.resolve())
    logging.info("sandboxes are in %s, since jobs' accounts may not enter %s", place, closed)
    return place


def _remove_abandoned() -> None:
    """The folders of homes that were deleted, unless a sandbox is left in them."""
    for place in OPEN_PLACE.glob("execute-*"):
        link = place / _HOME_LINK
        with contextlib.suppress(OSError):
            if link.is_symlink() and not link.exists():
                sandboxes = [*place.glob("job-*"), *place.glob("local/job-*")]
                if not sandboxes:
                    shutil.rmtree(place)


def _make_passage(folder: Path) -> None:
    for missing in reversed([each for each in folder.parents if not each.exists()]):
        missing.mkdir(exist_ok=True)
        missing.chmod(0o755)  # whatever the umask
    folder.mkdir(_PASSAGE, exist_ok=True)
    os.chown(folder, 0, 0)
    folder.chmod(_PASSAGE)
