"""Find, measure and kill a job's processes.

A job is the session that its program leads, and whatever else bears its mark. The mark is a huge
value of RLIMIT_LOCKS, which Linux ignores but passes on through fork, exec, setsid and `env -i`.
"""

import contextlib
import ctypes
import os
import resource
import signal
import threading
import zlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from kuntur.model.tickets import Usage

_TICK = 1 / os.sysconf("SC_CLK_TCK")
_PAGE_KIB = os.sysconf("SC_PAGE_SIZE") // 1024
_PR_SET_CHILD_SUBREAPER = 36
_RLIMIT_LOCKS = 10

_marking = threading.Lock()  # a limit belongs to the whole process, and spawns run on threads


class Process(NamedTuple):
    pid: int
    is_stopped: bool
    parent: int
    session: int
    born: float  # on the boot clock
    user_seconds: float  # these two include the children that it has waited for
    system_seconds: float
    memory_kib: int


def adopt_orphans() -> None:
    """Have a job's orphans become our children and not init's, so that we can find them."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def mark_of(sandbox: str) -> int:
    name = os.fsencode(sandbox)
    return 1 << 62 | (zlib.crc32(name) << 30) ^ zlib.adler32(name)


@contextlib.contextmanager
def marking(mark: int | None) -> Iterator[None]:
    """Processes that are spawned meanwhile, and all their descendants, bear this mark or none."""
    with _marking:
        soft, hard = resource.getrlimit(_RLIMIT_LOCKS)
        if mark is None or hard != resource.RLIM_INFINITY:
            yield
            return
        resource.setrlimit(_RLIMIT_LOCKS, (mark, hard))
        try:
            yield
        finally:
            resource.setrlimit(_RLIMIT_LOCKS, (soft, hard))


def measure(marks: Mapping[int, int]) -> dict[int, Usage]:
    """The present use of each job, given the mark of each job's leader."""
    leaders = {mark: leader for leader, mark in marks.items()}
    members: dict[int, list[Process]] = {}
    for process in _processes():
        leader = process.session if process.session in marks else leaders.get(_mark(process.pid))
        if leader is not None:
            members.setdefault(leader, []).append(process)
    return {
        leader: Usage(
            user_seconds=sum(process.user_seconds for process in family),
            system_seconds=sum(process.system_seconds for process in family),
            peak_memory_kib=sum(process.memory_kib for process in family),
        )
        for leader, family in members.items()
    }


def kill_group(leader: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def ask_to_stop(leader: int, number: int) -> None:
    """As in HTCondor, only the program gets the signal. If it is stopped, it must be woken."""
    send_signal(leader, number)
    if number != signal.SIGSTOP and (process := _read(leader)) and process.is_stopped:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGCONT)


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


def kill_survivors(mark: int, leader: int | None, spawned_at: float | None) -> None:
    """Kill what is left of a job. With `spawned_at`, `leader` may be another's pid by now."""
    if leader is not None and spawned_at is not None:
        present = _read(leader)
        if present is not None and present.born > spawned_at:
            leader = None
    killed: set[int] = set()
    # Again and again, since a process may fork between the listing and its death.
    while (
        found := {p.pid for p in _processes() if p.session == leader or _mark(p.pid) == mark}
        - killed
    ):
        for pid in found:
            send_signal(pid, signal.SIGKILL)
        killed |= found


def _mark(pid: int) -> int:
    try:
        return 0 if pid == os.getpid() else resource.prlimit(pid, _RLIMIT_LOCKS)[0]
    except OSError:
        return 0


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
        is_stopped=fields[0] == b"T",
        parent=int(fields[1]),
        session=int(fields[3]),
        born=int(fields[19]) * _TICK,
        user_seconds=(user + children_user) * _TICK,
        system_seconds=(system + children_system) * _TICK,
        memory_kib=int(fields[21]) * _PAGE_KIB,
    )
