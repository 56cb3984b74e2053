"""Give a guest a name, for the programs that ask who they are, with no change to the machine.

The guest's job gets a mount namespace of its own, in which /etc/passwd and /etc/group are copies
with one more line. Where root may not mount, as in most containers, the job goes without.
"""

import contextlib
import ctypes
import os
from collections.abc import Iterator, Mapping

from kuntur.model.accounts import Account
from kuntur.starter.rights import check

_libc = ctypes.CDLL(None, use_errno=True)
_unshare, _mount = _libc.unshare, _libc.mount
_CLONE_NEWNS, _MS_BIND, _MS_REC, _MS_SLAVE = 0x20000, 0x1000, 0x4000, 0x80000


@contextlib.contextmanager
def lists_with(account: Account, sandbox: str) -> Iterator[Mapping[str, str]]:
    """Each list's copy. They lie beside the sandbox, and a mount outlasts their deletion."""
    home = "/" if {":", "\n"} & set(sandbox) else sandbox
    lines = {
        "/etc/passwd": f"{account.name}:*:{account.uid}:{account.gid}:Guest:{home}:/bin/sh\n",
        "/etc/group": f"{account.name}:*:{account.gid}:\n",
    }
    copies: dict[str, str] = {}
    with contextlib.ExitStack() as made:
        for path, line in lines.items() if not account.is_listed else ():
            copy = f"{os.path.dirname(sandbox)}/.{os.urandom(12).hex()}"
            with contextlib.suppress(OSError), open(path, "rb") as original:
                with open(copy, "xb") as file:
                    made.callback(os.unlink, copy)
                    os.fchmod(file.fileno(), 0o644)
                    file.write(original.read().rstrip(b"\n") + b"\n" + os.fsencode(line))
                copies[path] = copy
        yield copies


def mount_privately(copies: Mapping[str, str]) -> None:
    """As root, in a process with one thread. The machine's later mounts still reach it."""
    if copies:
        with contextlib.suppress(OSError):
            check(_unshare(_CLONE_NEWNS))
            check(_mount(None, b"/", None, ctypes.c_ulong(_MS_REC | _MS_SLAVE), None))
            for path, copy in copies.items():
                bind = ctypes.c_ulong(_MS_BIND)
                check(_mount(os.fsencode(copy), os.fsencode(path), None, bind, None))
