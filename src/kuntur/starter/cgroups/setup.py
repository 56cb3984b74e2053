"""Make the pool's own cgroup, if this user can, and remove it and what killed starters left.

It is made inside the starter's cgroup, under a name that no other pool has. The name is written
to the pool's home first, since the next starter may be started in another cgroup.
"""

import contextlib
import fcntl
import logging
import os
import re
import time
from collections.abc import Iterator

from kuntur.host.home import Home
from kuntur.starter import processes
from kuntur.starter.cgroups import base, v1, v2
from kuntur.starter.cgroups.base import Group, Groups

_UNIFIED = ""  # v2's controller list in /proc/self/cgroup
_DAEMONS = "kuntur-daemons"
_POOL_GROUP = re.compile(r"kuntur-(\d+)-[0-9a-f]{12}")
_DYING_SECONDS = 2.0


class NoGroups(Groups):
    name = "process tracking"

    def make(self, limit_mib: int | None, *, required: bool) -> Group | None:
        return None


@contextlib.contextmanager
def pool_groups(home: Home) -> Iterator[Groups]:
    """First kills whatever is still in the groups of this pool's last starter."""
    parents = _Parents(home)
    parents.clear()
    try:
        yield _best(home, parents)
    finally:
        parents.clear()


class _Parents:
    """The pool's folder in each hierarchy."""

    def __init__(self, home: Home) -> None:
        self._record = home.run / "starter.cgroups"
        self._name = f"kuntur-{os.getpid()}-{os.urandom(6).hex()}"
        lines = self._record.read_bytes().splitlines() if self._record.exists() else []
        paths = map(os.fsdecode, lines)
        self._folders = [path for path in paths if _POOL_GROUP.fullmatch(os.path.basename(path))]

    def make(self, inside: str) -> str:
        folder = f"{inside}/{self._name}"
        if folder not in self._folders:  # controllers can share a hierarchy
            self._folders.append(folder)
            self._record.write_bytes(b"\n".join(map(os.fsencode, self._folders)))
            os.mkdir(folder)
            fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_SH)  # held for our lifetime
            _remove_abandoned(inside)
        return folder

    def clear(self) -> None:
        deadline = time.monotonic() + _DYING_SECONDS
        while any(map(base.members, self._folders)) and time.monotonic() < deadline:
            base.kill_members(self._folders)
            time.sleep(0.005)
        base.remove(self._folders)
        self._folders = list(filter(os.path.exists, self._folders))
        if not self._folders:
            self._record.unlink(missing_ok=True)


def _best(home: Home, parents: _Parents) -> Groups:
    if os.environ.get("KUNTUR_CGROUPS", "").lower() in ("off", "no", "false", "0"):
        return NoGroups()
    try:
        own = _own_folders()
        if "memory" in own:
            return _tried(_version_1(own, parents))
        if _UNIFIED in own:
            return _tried(v2.GroupsV2(parents.make(_delegated(own[_UNIFIED], home))))
    except OSError as error:
        logging.info("cgroups cannot be used: %s", error)
        parents.clear()
    return NoGroups()


def _tried(groups: Groups) -> Groups:
    """Some containers and kernels offer the folders without all that a limit needs."""
    group = groups.make(64, required=True)
    assert group is not None
    with contextlib.closing(group):
        group.memory()
        group.shortage()
    return groups


def _version_1(own: dict[str, str], parents: _Parents) -> Groups:
    base.write(f"{own['memory']}/tasks", 0)  # a spawning thread must be able to come back
    usable = [
        controller
        for controller in v1.CONTROLLERS
        if controller in own
        and os.access(own[controller], os.W_OK)
        and base.try_write(f"{own[controller]}/tasks", 0)
    ]
    folders = {kind: parents.make(own[kind]) for kind in dict.fromkeys(["memory", *usable])}
    return v1.GroupsV1(folders)


def _delegated(own: str, home: Home) -> str:
    """The v2 group in which we may make groups that have the memory controller."""
    if os.path.basename(own) == _DAEMONS:
        own = os.path.dirname(own)
    if b"memory" not in base.read(f"{own}/cgroup.controllers").split():
        raise OSError(f"{own} has no memory controller")
    os.close(os.open(f"{own}/cgroup.procs", os.O_WRONLY))  # moving a child needs this right
    # Except at the root, a group that has processes cannot pass a controller on.
    for _ in range(5):
        if base.try_write(f"{own}/cgroup.subtree_control", "+memory"):
            return own
        residents = base.processes_in(own)
        if not _is_marked_delegated(own) and residents - _pool_processes(home):
            raise OSError(f"{own} is not delegated, and has processes that are not the pool's")
        os.makedirs(f"{own}/{_DAEMONS}", exist_ok=True)
        for pid in residents - {0}:
            base.try_write(f"{own}/{_DAEMONS}/cgroup.procs", pid)
    raise OSError(f"the memory controller cannot be enabled in {own}")


def _is_marked_delegated(folder: str) -> bool:
    """As systemd does for a unit with Delegate=yes."""
    return not {"user.delegate", "trusted.delegate"}.isdisjoint(os.listxattr(folder))


def _pool_processes(home: Home) -> set[int]:
    """With the command that is starting them."""
    daemons = {os.getpid(), *filter(None, (home.pid("server"), home.pid("worker")))}
    return daemons | {process.parent for process in map(processes.read, daemons) if process}


def _own_folders() -> dict[str, str]:
    """Our cgroup's folder for each controller that is mounted where we can see it."""
    paths: dict[str, str] = {}
    for line in _lines("/proc/self/cgroup"):
        _, controllers, path = line.split(":", 2)
        paths |= dict.fromkeys(controllers.split(","), path)
    folders = {}
    for line in _lines("/proc/self/mountinfo"):
        mount, _, filesystem = line.partition(" - ")
        kind, *_, options = filesystem.split(" ")
        if kind in ("cgroup", "cgroup2"):
            root, point = map(_unescape, mount.split(" ")[3:5])
            for controller in paths.keys() & (options.split(",") if kind == "cgroup" else [""]):
                inside = os.path.relpath(paths[controller], root)
                if ".." not in f"{paths[controller]}/{inside}".split("/"):
                    folders[controller] = os.path.normpath(f"{point}/{inside}")
    return folders


def _lines(path: str) -> list[str]:
    with open(path, "rb") as file:
        return [os.fsdecode(line.rstrip(b"\n")) for line in file]


def _unescape(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field)


def _remove_abandoned(inside: str) -> None:
    """Remove the empty groups of pools that were killed and never started again."""
    for name in os.listdir(inside):
        match = _POOL_GROUP.fullmatch(name)
        if match and not os.path.exists(f"/proc/{match[1]}"):
            with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
                folder = os.open(f"{inside}/{name}", os.O_RDONLY)
                stack.callback(os.close, folder)
                fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)  # it may be another namespace's
                base.remove([f"{inside}/{name}"])
