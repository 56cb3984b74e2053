"""Find, measure and kill a job's processes. A job is the session that its program leads."""

import contextlib
import ctypes
import os
import signal
from collections.abc import Collection, Iterator
from typing import NamedTuple

from kuntur.model.tickets import Usage

_TICK = 1 / os.sysconf("SC_CLK_TCK")
_PAGE_KIB = os.sysconf("SC_PAGE_SIZE") // 1024
_PR_SET_CHILD_SUBREAPER = 36


class Process(NamedTuple):
    pid: int
    parent: int
    session: int
    born: float  # on the boot clock
    user_seconds: float  # these two include the children that it has waited for
    system_seconds: float
    memory_kib: int


def adopt_orphans() -> None:
    """Have a job's orphans become our children and not init's, so that we can find them."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def measure(sessions: Collection[int]) -> dict[int, Usage]:
    """The present use of each of these sessions."""
    members: dict[int, list[Process]] = {}
    for process in _processes():
        if process.session in sessions:
            members.setdefault(process.session, []).append(process)
    return {
        session: Usage(
            user_seconds=sum(process.user_seconds for process in family),
            system_seconds=sum(process.system_seconds for process in family),
            peak_memory_kib=sum(process.memory_kib for process in family),
        )
        for session, family in members.items()
    }


def kill_group(leader: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def send_signal(pid: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)


def children() -> set[int]:
    """Our children, or at least all the orphans among them."""
    try:
        # Orphans go to the first thread, and programs to the threads that spawned them.
        with open(f"/proc/self/task/{os.getpid()}/children", "rb") as listing:
            return set(map(int, listing.read().split()))
    except FileNotFoundError:
        return {process.pid for process in _processes() if process.parent == os.getpid()}


def kill_survivors(sandbox: str, leader: int | None, spawned_at: float | None) -> None:
    """Kill what is left of a job. With `spawned_at`, `leader` may be another's pid by now."""
    if leader is not None and spawned_at is not None:
        present = _read(leader)
        if present is not None and present.born > spawned_at:
            leader = None
    for process in _processes():
        if process.session == leader or _has_sandbox(process.pid, sandbox):
            send_signal(process.pid, signal.SIGKILL)


def _has_sandbox(pid: int, sandbox: str) -> bool:
    """A process that left the session, as daemons do, usually keeps the job's environment."""
    try:
        with open(f"/proc/{pid}/environ", "rb") as environment:
            return os.fsencode(f"_CONDOR_SCRATCH_DIR={sandbox}") in environment.read().split(b"\0")
    except OSError:
        return False


def _processes() -> Iterator[Process]:
    return filter(None, (_read(int(name)) for name in os.listdir("/proc") if name.isdigit()))


def _read(pid: int) -> Process | None:
    try:
        with open(f"/proc/{pid}/stat", "rb") as stat:
            # Counted from the state, which follows a name that may hold anything.
            fields = stat.read().rpartition(b")")[2].split()
    except OSError:
        return None
    if not fields or fields[0] == b"Z":
        return None
    user, system, children_user, children_system = map(int, fields[11:15])
    return Process(
        pid=pid,
        parent=int(fields[1]),
        session=int(fields[3]),
        born=int(fields[19]) * _TICK,
        user_seconds=(user + children_user) * _TICK,
        system_seconds=(system + children_system) * _TICK,
        memory_kib=int(fields[21]) * _PAGE_KIB,
    )
