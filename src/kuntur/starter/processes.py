"""Find, measure and signal a job's processes without a cgroup.

A job is the session that its program leads, whatever else bears its mark, and their descendants.
The mark is a huge value of RLIMIT_LOCKS, which Linux ignores but passes on through fork, exec,
setsid and `env -i`. Anyone can set it, so the mark of an account's job also holds the uid, above
the limit's 64 bits.
"""

import contextlib
import os
import resource
import signal
import threading
import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

TICK = 1 / os.sysconf("SC_CLK_TCK")
PAGE_KIB = os.sysconf("SC_PAGE_SIZE") // 1024
RLIMIT_LOCKS = 10
_OF_AN_ACCOUNT = 1 << 61  # as the highest bit of a limit

_marking = threading.Lock()  # a limit belongs to the whole process, and spawns run on threads


class Cpu(NamedTuple):
    """In seconds."""

    user: float = 0.0
    system: float = 0.0

    def plus(self, other: "Cpu") -> "Cpu":
        return Cpu(self.user + other.user, self.system + other.system)


class Process(NamedTuple):
    pid: int
    is_stopped: bool
    parent: int
    session: int
    born: float  # on the boot clock
    cpu: Cpu  # with that of the children that it has waited for


def mark_of(sandbox: str, uid: int | None = None) -> int:
    name = os.fsencode(sandbox)
    digest = (zlib.crc32(name) << 30) ^ zlib.adler32(name)
    return 1 << 62 | digest if uid is None else uid << 64 | _OF_AN_ACCOUNT | digest % _OF_AN_ACCOUNT


def limit_for(mark: int) -> int:
    return mark % 2**64


def bear(mark: int) -> None:
    """In a child, before its `exec`."""
    with contextlib.suppress(OSError, ValueError):
        resource.setrlimit(RLIMIT_LOCKS, (limit_for(mark), resource.RLIM_INFINITY))


@contextlib.contextmanager
def marking(mark: int | None) -> Iterator[None]:
    """Processes that are spawned meanwhile, and all their descendants, bear this mark or none."""
    with _marking:
        soft, hard = resource.getrlimit(RLIMIT_LOCKS)
        if mark is None or hard != resource.RLIM_INFINITY:
            yield
            return
        resource.setrlimit(RLIMIT_LOCKS, (mark, hard))
        try:
            yield
        finally:
            resource.setrlimit(RLIMIT_LOCKS, (soft, hard))


def families(leaders: Mapping[int, int | None]) -> dict[int, list[Process]]:
    """The living processes of each job, given each job's mark and its leader if that is known."""
    marks = {leader: mark for mark, leader in leaders.items()}
    found: dict[int, list[Process]] = {mark: [] for mark in leaders}
    others: dict[int, list[Process]] = {}
    for process in _processes():
        mark = marks.get(process.session) or mark_on(process.pid)
        (found[mark] if mark in found else others.setdefault(process.parent, [])).append(process)
    for family in found.values():
        for process in family:  # grows as it goes
            family.extend(others.pop(process.pid, ()))
    return found


def signal_family(mark: int, leader: int | None, number: int) -> bool:
    """Returns whether there was any process."""
    reached: set[int] = set()
    # Again and again, since a process may fork between the listing and the signal.
    while found := {process.pid for process in families({mark: leader})[mark]} - reached:
        for pid in found:
            send_signal(pid, number)
        reached |= found
        if number == signal.SIGCONT:
            break  # what is born from now on was never stopped
    return bool(reached)


def orphans_of(mark: int, leader: int) -> Iterator[int]:
    """Cheap. Whatever outlives a program is, or descends from, an orphan that came to us."""
    for pid in sorted(_orphans(), reverse=True):  # the newest is the likeliest to be alive
        with contextlib.suppress(ProcessLookupError):
            if mark_on(pid) == mark or os.getsid(pid) == leader:
                yield pid


def resident_kib(family: Iterable[Process]) -> tuple[int, int]:
    """Memory and swap, with shared pages counted in each process; and mapped files' pages."""
    sizes = [_sizes(process.pid, "status") for process in family]
    held = sum(size.get(name, 0) for size in sizes for name in (b"RssAnon", b"RssShmem", b"VmSwap"))
    return held, max((size.get(b"RssFile", 0) for size in sizes), default=0)


def proportional_kib(family: Iterable[Process]) -> int:
    """Memory and swap, with shared pages counted once. The kernel walks every page for this."""
    total = 0
    for process in family:
        size = _sizes(process.pid, "smaps_rollup")
        if b"Pss_Anon" in size:
            total += size[b"Pss_Anon"] + size[b"Pss_Shmem"] + size[b"SwapPss"]
        elif size:  # before Linux 5.3
            total += min(size[b"Pss"], size[b"Anonymous"]) + size[b"SwapPss"]
        else:  # it has ended, or is not ours to look into
            total += resident_kib([process])[0]
    return total


def _sizes(pid: int, name: str) -> dict[bytes, int]:
    try:
        with open(f"/proc/{pid}/{name}", "rb") as file:
            rows = [line.split() for line in file if line.endswith(b" kB\n")]
    except OSError:
        return {}
    return {row[0][:-1]: int(row[1]) for row in rows if row[1].isdigit()}


def kill_group(leader: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def ask_to_stop(leader: int, number: int) -> None:
    """As in HTCondor, only the program gets the signal. If it is stopped, it must be woken."""
    send_signal(leader, number)
    if number != signal.SIGSTOP and (process := read(leader)) and process.is_stopped:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGCONT)


def send_signal(pid: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)


def _orphans() -> set[int]:
    try:
        # Orphans go to the first thread, and programs to the threads that spawned them.
        with open(f"/proc/self/task/{os.getpid()}/children", "rb", buffering=0) as listing:
            return set(map(int, listing.readall().split()))
    except FileNotFoundError:
        return {process.pid for process in _processes() if process.parent == os.getpid()}


def kill_survivors(mark: int, leader: int | None, spawned_at: float) -> None:
    """Kill what is left of an earlier starter's job, whose `leader` may be another's pid by now."""
    if leader is not None and (present := read(leader)) and present.born > spawned_at:
        leader = None
    signal_family(mark, leader, signal.SIGKILL)


def mark_on(pid: int) -> int:
    try:
        limit = 0 if pid == os.getpid() else _limit_of(pid)
        if limit >> 61 != 1:
            return limit
        return int(_field(pid, "status", b"Uid:")) << 64 | limit
    except (OSError, ValueError):
        return 0


def _limit_of(pid: int) -> int:
    try:
        return resource.prlimit(pid, RLIMIT_LOCKS)[0]
    except PermissionError:
        if os.getuid() != 0:
            raise
        # In a container, root often lacks the capability to ask that of another account.
        return int(_field(pid, "limits", b"Max file locks"))


def _field(pid: int, name: str, label: bytes) -> bytes:
    with open(f"/proc/{pid}/{name}", "rb") as file:
        word, *_ = file.read().partition(b"\n" + label)[2].split(None, 1)
    return word


def _processes() -> Iterator[Process]:
    return filter(None, (read(int(name)) for name in os.listdir("/proc") if name.isdigit()))


def read(pid: int) -> Process | None:
    try:
        with open(f"/proc/{pid}/stat", "rb") as stat:
            # Counted from the state, which follows a name that may hold anything.
            fields = stat.read().rpartition(b")")[2].split()
    except OSError:
        return None
    # A process whose first thread has ended shows as a zombie while its other threads run.
    if not fields or (fields[0] == b"Z" and fields[17] == b"1"):
        return None
    user, system, children_user, children_system = map(int, fields[11:15])
    return Process(
        pid=pid,
        is_stopped=fields[0] == b"T",
        parent=int(fields[1]),
        session=int(fields[3]),
        born=int(fields[19]) * TICK,
        cpu=Cpu((user + children_user) * TICK, (system + children_system) * TICK),
    )
