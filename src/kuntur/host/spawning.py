"""Start one of a pool's processes, detached from whoever asked for it."""

import contextlib
import fcntl
import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from kuntur.errors import PoolError
from kuntur.host.home import Home, Role

if TYPE_CHECKING:
    from subprocess import Popen


@contextlib.contextmanager
def start_lock(home: Home, *, wait: bool = True) -> Iterator[int | None]:
    """Whoever starts or stops a process of the pool holds this. None if it was not free."""
    with home.start_lock.open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            descriptor = None
        else:
            descriptor = lock.fileno()
        yield descriptor


def daemon_command(home: Home, role: Role, *arguments: str) -> list[str]:
    """See `run_daemon` for the arguments."""
    return [sys.executable, "-P", "-m", f"kuntur.{role}", str(home.path), *arguments]


def daemon_environment(home: Home) -> dict[str, str]:
    environment = os.environ | {"KUNTUR_HOME": str(home.path)}
    environment.pop("KUNTUR_TOKEN", None)  # jobs may inherit the rest
    if config := environment.get("KUNTUR_CONFIG"):
        environment["KUNTUR_CONFIG"] = os.path.abspath(config)
    return environment


def spawn(home: Home, role: Role, lock: int, *options: str) -> "Popen[bytes]":
    """The process shares the start lock until it has its pid file, even if the caller dies."""
    import subprocess
    import threading

    if role != "starter" and home.is_shared():  # it became so while the caller waited for the lock
        raise PoolError(
            f"the server of the shared pool in {home.path} is starting", remedy="Try again."
        )
    with home.stderr_file(role).open("wb") as stderr:
        process = subprocess.Popen(
            daemon_command(home, role, str(lock), *options),
            stdin=subprocess.DEVNULL,
            stdout=stderr,
            stderr=stderr,
            cwd="/",
            env=daemon_environment(home),
            start_new_session=True,
            pass_fds=[lock],
        )
    # Or a long-lived caller would collect zombies.
    threading.Thread(target=process.wait, daemon=True).start()
    return process
