"""Start one of a pool's processes, detached from whoever asked for it."""

import contextlib
import fcntl
import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from kuntur.host.home import Home, Role

if TYPE_CHECKING:
    from subprocess import Popen


@contextlib.contextmanager
def start_lock(home: Home, *, wait: bool = True) -> Iterator[bool]:
    """Whoever starts or stops a process of the pool holds this. Gives whether it was free."""
    with home.start_lock.open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            held = False
        else:
            held = True
        yield held


def spawn(home: Home, role: Role) -> "Popen[bytes]":
    import subprocess
    import threading

    environment = os.environ | {"KUNTUR_HOME": str(home.path)}
    if config := environment.get("KUNTUR_CONFIG"):
        environment["KUNTUR_CONFIG"] = os.path.abspath(config)
    with home.stderr_file(role).open("wb") as stderr:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"kuntur.{role}", home.path],
            stdin=subprocess.DEVNULL,
            stdout=stderr,
            stderr=stderr,
            cwd="/",
            env=environment,
            start_new_session=True,
        )
    # Or a long-lived caller would collect zombies.
    threading.Thread(target=process.wait, daemon=True).start()
    return process
