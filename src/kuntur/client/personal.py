"""Start and stop a personal pool's three processes, and check what they will read."""

import contextlib
import os
import signal
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from kuntur.errors import PoolError
from kuntur.host.home import ROLES, Home, Role
from kuntur.host.spawning import spawn, start_lock

if TYPE_CHECKING:
    from subprocess import Popen

_START_SECONDS = 600  # loading a deep queue takes a while; a process that dies is seen at once
_VACATE_SECONDS = 10
_EXIT_SECONDS = 10
_POLL_SECONDS = 0.01


def is_running(home: Home) -> bool:
    return all(home.pid(role) is not None for role in ROLES)


def start(home: Home, is_ready: Callable[[], bool], unless_down_since: float | None) -> list[Role]:
    """Start the processes that are not running, wait until `is_ready`, and name them."""
    home.create()
    with start_lock(home) as lock:
        assert lock is not None
        if unless_down_since is not None and _down_time(home) > unless_down_since:
            raise PoolError(
                "the pool was stopped with `kuntur down`",
                remedy="Its jobs are still queued, and go on after `kuntur up`.",
            )
        home.down_marker.unlink(missing_ok=True)
        missing = [role for role in ROLES if _local_pid(home, role) is None]
        if missing:
            check_configuration(home)
        processes = {role: spawn(home, role, lock) for role in missing}
        deadline = time.monotonic() + _START_SECONDS
        while not (is_running(home) and is_ready()):
            for role in ROLES:
                if role in processes and processes[role].poll() is not None:
                    _stop_started(processes)
                    raise _failed_to_start(home, role)
                if role not in processes and home.pid(role) is None:
                    processes[role] = spawn(home, role, lock)  # it was on its way out
            if time.monotonic() > deadline:
                raise PoolError(
                    f"the pool in {home.path} is running but does not answer",
                    remedy="Read its logs, or restart it with `kuntur down` and `kuntur up`.",
                )
            time.sleep(_POLL_SECONDS)
        return list(processes)


def stop(home: Home) -> list[Role]:
    """Stop the running processes and name them. Running jobs go back to the queue."""
    if not home.run.exists():
        return []
    home.create()  # to check that it is ours
    with start_lock(home) as lock:
        assert lock is not None
        home.stay_marker.unlink(missing_ok=True)
        with contextlib.suppress(OSError):  # a full disk must not keep the pool up
            home.down_marker.write_text(repr(time.time()))
        if home.pid_file("starter").exists() and home.pid("starter") is None:
            _end_orphaned_jobs(home, lock)
        running = [role for role in ROLES if home.pid(role) is not None]
        # The worker goes first, so that the server can still record its jobs' evictions.
        if not _signal_and_wait(home, "worker", signal.SIGTERM, _VACATE_SECONDS):
            _signal_and_wait(home, "worker", signal.SIGQUIT, _EXIT_SECONDS)
        order: tuple[Role, ...] = ("worker", "starter", "server")
        for role in order:
            stop_role(home, role)
        return running


def stop_role(home: Home, role: Role) -> None:
    if not (
        _signal_and_wait(home, role, signal.SIGTERM, _EXIT_SECONDS)
        or _signal_and_wait(home, role, signal.SIGKILL, _EXIT_SECONDS)
    ):
        raise PoolError(
            f"the {role} (process {home.pid(role)}) does not stop",
            remedy="It may be waiting for a file system that hangs. Try again later.",
        )


def _end_orphaned_jobs(home: Home, lock: int) -> None:
    """A starter that was killed left its jobs running. A new one kills them before it listens."""
    starter = spawn(home, "starter", lock)
    while starter.poll() is None:
        with contextlib.suppress(OSError), home.dial("starter"):
            return
        time.sleep(_POLL_SECONDS)


def _down_time(home: Home) -> float:
    try:
        return float(home.down_marker.read_text())
    except (OSError, ValueError):
        return 0.0


def _local_pid(home: Home, role: Role) -> int | None:
    pid = home.pid(role)
    if pid is not None and pid <= 0:
        raise PoolError(
            f"the pool in {home.path} runs on another host or in another container",
            remedy="Use it there, or set KUNTUR_HOME to another folder.",
        )
    return pid


def check_configuration(home: Home) -> None:
    from kuntur.formats.config import load_config

    load_config(home.path).check()
    load_config(home.path, subsystem=("STARTER", "STARTD")).check()  # only this reads the slots


def save_and_check(home: Home, settings: Sequence[str]) -> list[str]:
    """Save `KNOB=VALUE` settings, check the whole configuration, and return its warnings."""
    from kuntur.formats.config import load_config
    from kuntur.formats.config.saving import save_settings

    save_settings(home.path, settings)
    check_configuration(home)
    return load_config(home.path).warnings()


def _stop_started(processes: "dict[Role, Popen[bytes]]") -> None:
    for process in processes.values():
        process.kill()  # not SIGTERM, with which a worker would evict the jobs that it adopted
        process.wait()


def _failed_to_start(home: Home, role: Role) -> PoolError:
    said = home.stderr_file(role).read_text(errors="replace").strip()
    return PoolError(f"the pool's {role} did not start: {said or 'it ended without a word'}")


def _signal_and_wait(home: Home, role: Role, number: int, seconds: float) -> bool:
    """Is the process gone within `seconds` of the signal?"""
    if (pid := _local_pid(home, role)) is None:
        return True
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, number)
    deadline = time.monotonic() + seconds
    while _is_alive(pid) or home.pid(role) == pid:  # its threads end later, and hold its lock
        if time.monotonic() > deadline:
            return False
        time.sleep(_POLL_SECONDS)
    return True


def _is_alive(pid: int) -> bool:
    try:
        with open(f"/proc/{pid}/stat", "rb") as stat:
            return stat.read().rpartition(b")")[2].split()[0] != b"Z"
    except OSError:
        return False
