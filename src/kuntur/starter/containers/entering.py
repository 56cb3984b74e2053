"""How a shell gets into a running job's container.

`nsenter` takes it there with no more rights than the job's account has, and runs nothing if it
cannot. Root never goes, on a user's behalf, into namespaces that the user controls.
"""

import errno
import os
from typing import NamedTuple

_NAMESPACES = {
    "user": "--user",
    "mnt": "--mount",
    "pid": "--pid",
    "net": "--net",
    "ipc": "--ipc",
    "uts": "--uts",
}


class WayIn(NamedTuple):
    prefix: list[str]  # before the command
    root: str  # the container's files, seen from outside
    environment: dict[str, str]
    pid: int  # of the job's program, seen from inside


def way_into(pid: int) -> WayIn:
    """With the rights of the job's account. Raises OSError, in words for the job's owner."""
    folders = f"{os.defpath}:{os.environ.get('PATH', '')}".split(":")
    places = (f"{folder}/nsenter" for folder in folders if folder.startswith("/"))
    nsenter = next(filter(os.path.isfile, places), None)
    if nsenter is None:
        raise OSError(errno.ENOENT, "the machine lacks nsenter, of util-linux")
    apart = [
        kind
        for kind in _NAMESPACES
        if os.path.exists(f"/proc/self/ns/{kind}")
        and _namespace(pid, kind) != _namespace(os.getpid(), kind)
    ]
    if "mnt" not in apart or not ("user" in apart or os.geteuid() == 0):
        raise OSError(errno.EPERM, "root made it, and the job's account may not enter it")
    with open(f"/proc/{pid}/environ", "rb") as file:
        pairs = [os.fsdecode(each).partition("=") for each in file.read().split(b"\0")]
    inner = pid
    with open(f"/proc/{pid}/status", "rb") as file:
        for line in file:
            if line.startswith(b"NSpid:"):
                inner = int(line.split()[-1])
    options = ["--preserve-credentials", "--root", "--wd", *(_NAMESPACES[kind] for kind in apart)]
    environment = {name: value for name, sign, value in pairs if name and sign}
    return WayIn(
        [nsenter, f"--target={pid}", *options, "--"], f"/proc/{pid}/root", environment, inner
    )


def _namespace(pid: int, kind: str) -> str:
    return os.readlink(f"/proc/{pid}/ns/{kind}")
