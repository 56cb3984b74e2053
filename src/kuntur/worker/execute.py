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
from kuntur.host.home import default_home
from kuntur.host.reloading import LiveConfig
from kuntur.worker.posts import Duty, Post

OPEN_PLACE = Path("/var/lib/kuntur-jobs")  # shared by all of root's workers on a machine

_PASSAGE = 0o711  # nobody but root lists it or writes to it
_HOME_LINK = "home"
# A socket's path has 107 bytes. The sandbox's name takes 30, and Python's multiprocessing 32.
_LONGEST_FOR_SOCKETS = 45


def sandbox_folder(config: LiveConfig, post: Post) -> Path:
    """Raises a ConfigError if jobs could not use it."""
    execute = config.at_start[knobs.EXECUTE]
    is_default = config.at_start.origin(knobs.EXECUTE.name) == "built-in default"
    if post.duty is Duty.PERSONAL and is_default and len(bytes(execute)) > _LONGEST_FOR_SOCKETS:
        return _shorter(post.pool_home.path) or execute
    if post.duty.is_one_users or os.geteuid() != 0:
        return execute
    try:
        if post.duty is Duty.COMPANION:  # whose EXECUTE is Kuntur's choice, never the site's
            return _reachable(execute, post.pool_home.companion().path, may_move=True)
        return _reachable(execute, post.pool_home.path, may_move=is_default)
    except OSError as error:
        raise ConfigError(
            f"cannot make the folder for sandboxes, {error.filename}: {error.strerror}",
            remedy="Set EXECUTE to a folder on a local disk that root can write to.",
        ) from None


def make_open_place() -> None:
    _make_passage(OPEN_PLACE)


def _shorter(home: Path) -> Path | None:
    """Only for a home that Kuntur chose, and on the same disk: in the user's own folder."""
    if home != default_home() or not home.is_relative_to(Path.home()):
        return None
    place = Path.home() / ".kuntur" / hashlib.sha256(bytes(home)).hexdigest()[:6]
    try:
        place.mkdir(0o700, parents=True, exist_ok=True)
    except OSError:
        return None
    logging.info("sandboxes are in %s, so that jobs can make sockets in $TMPDIR", place)
    return place


def _reachable(execute: Path, home: Path, *, may_move: bool) -> Path:
    execute = execute.resolve()
    existing = [folder for folder in reversed(execute.parents) if folder.exists()]
    closed = next((f for f in existing if not f.stat().st_mode & stat.S_IXOTH), None)
    foreign = next((f for f in existing if f.stat().st_uid != 0), None)
    if may_move and closed is not None:
        return _moved(home, f"jobs' accounts may not enter {closed}")
    if may_move and foreign is not None:
        return _moved(home, f"{foreign} is not root's")
    if closed is not None:
        raise ConfigError(
            f"jobs could not reach their sandboxes in {execute}, as only some accounts may "
            f"enter {closed}",
            remedy=f"Run `chmod o+x {closed}`, or set EXECUTE to a folder elsewhere.",
        )
    if foreign is not None:
        logging.warning(
            "the owner of %s can replace the sandboxes in %s, and so take over any job. "
            "Give that folder to root, or set EXECUTE to a folder elsewhere",
            foreign,
            execute,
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


def _moved(home: Path, why: str) -> Path:
    make_open_place()
    _remove_abandoned()
    place = OPEN_PLACE / f"execute-{hashlib.sha256(bytes(home.resolve())).hexdigest()[:12]}"
    _make_passage(place)
    with contextlib.suppress(FileExistsError):
        (place / _HOME_LINK).symlink_to(home.resolve())
    logging.info("sandboxes are in %s, since %s", place, why)
    return place


def _remove_abandoned() -> None:
    """The folders of homes that were deleted, unless a sandbox is left in them."""
    for place in OPEN_PLACE.glob("execute-*"):
        link = place / _HOME_LINK
        with contextlib.suppress(OSError):
            if link.is_symlink() and not link.exists() and not any(place.glob("job-*")):
                shutil.rmtree(place)


def _make_passage(folder: Path) -> None:
    for missing in reversed([each for each in folder.parents if not each.exists()]):
        missing.mkdir(exist_ok=True)
        missing.chmod(0o755)  # whatever the umask
    folder.mkdir(_PASSAGE, exist_ok=True)
    os.chown(folder, 0, 0)
    folder.chmod(_PASSAGE)
