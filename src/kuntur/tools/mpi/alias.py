"""Give a process a host name of its own. Open MPI 5 takes daemons of one name for one node."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable

_NEW_UTS, _NEW_USER = 0x04000000, 0x10000000


def renaming(name: str) -> Callable[[], None]:
    """To be called between fork and exec. It raises OSError where namespaces are not allowed."""
    libc, encoded = ctypes.CDLL(None), name.encode()
    user, group = os.geteuid(), os.getegid()
    maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}

    def rename() -> None:
        if libc.unshare(_NEW_UTS):
            if libc.unshare(_NEW_USER | _NEW_UTS):
                raise OSError
            for file, text in maps.items():
                os.write(os.open(f"/proc/self/{file}", os.O_WRONLY), text.encode())
        if libc.sethostname(encoded, len(encoded)):
            raise OSError

    return rename
