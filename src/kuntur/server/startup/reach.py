"""Keep the server's home and its Python within reach of the account that it becomes.

Either may lie under a folder that is closed to that account, such as /root. The server then gets
a view of its own, in which the closed folder holds only the way to what it needs. Nothing changes
for any other process.
"""

import contextlib
import os
import stat
import sys
from collections.abc import Collection, Iterator
from pathlib import Path

from kuntur.files import kernel
from kuntur.model.accounts import Account
from kuntur.server.startup.handover import trace


def closed_folder(path: str | Path, account: Account) -> str | None:
    """The first folder on the way to the path that the account cannot pass through."""
    real, links = trace(path)
    return next(filter(None, (_closed_above(place, account) for place in (*links, real))), None)


def reveal(paths: Collection[str | Path], account: Account) -> None:
    """Raises OSError where root may not mount, as in many containers."""
    kernel.keep_mounts_private()
    ways = [trace(path) for path in paths]
    links = {link: os.readlink(link) for _, found in ways for link in found}
    with contextlib.ExitStack() as stack:
        stack.callback(os.umask, os.umask(0o022))
        sources = {}
        for real in {real for real, _ in ways}:
            sources[real] = os.open(real, os.O_PATH)
            stack.callback(os.close, sources[real])
        for place in sorted({*links, *sources}):  # a folder comes before what is in it
            if closed := _closed_above(place, account):
                kernel.cover(closed)
            if os.path.lexists(place):
                continue
            os.makedirs(os.path.dirname(place), exist_ok=True)
            if place in links:
                os.symlink(links[place], place)
                continue
            if stat.S_ISDIR(os.fstat(sources[place]).st_mode):
                os.mkdir(place)
            else:
                Path(place).touch()
            kernel.bind(sources[place], place)


def import_through_descriptors(account: Account) -> None:
    """What can be done without mounts: reach each closed place of modules from below the bar."""
    moved = {
        place: f"/proc/self/fd/{os.open(place, os.O_PATH)}"
        for place in sorted(set(sys.path), key=len, reverse=True)
        if os.path.isdir(place) and closed_folder(os.path.abspath(place), account)
    }

    def move(path: str) -> str:
        old = next((old for old in moved if f"{path}/".startswith(f"{old}/")), None)
        return path if old is None else moved[old] + path.removeprefix(old)

    sys.path[:] = map(move, sys.path)
    for module in list(sys.modules.values()):
        names = getattr(module, "__dict__", {})
        if isinstance(names.get("__path__"), list):
            names["__path__"][:] = map(move, names["__path__"])
        if isinstance(names.get("__file__"), str):
            names["__file__"] = move(names["__file__"])


def _closed_above(place: str, account: Account) -> str | None:
    with _acting_as(account):
        for folder in reversed(Path(place).parents):
            try:
                os.stat(f"{folder}/.")
            except PermissionError:
                return str(folder)
            except OSError:
                break
    return None


@contextlib.contextmanager
def _acting_as(account: Account) -> Iterator[None]:
    """The kernel is asked, since modes alone do not tell: there are ACLs, and NFS."""
    with contextlib.ExitStack() as stack:
        groups, gid = os.getgroups(), os.getegid()
        os.setgroups(account.groups)
        stack.callback(os.setgroups, groups)
        os.setegid(account.gid)
        stack.callback(os.setegid, gid)
        os.seteuid(account.uid)
        stack.callback(os.seteuid, 0)
        yield
