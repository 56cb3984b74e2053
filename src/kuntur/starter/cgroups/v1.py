"""Jobs' groups on cgroup v1: memory, and cpuacct and freezer where we may use those too.

Here a single thread can join a group, so the spawning thread steps in, spawns with vfork, and
steps out. The starter is not at risk meanwhile: its pages are charged to its first thread's
group, and that is also the only thread by which the kernel picks a victim.
"""

import contextlib
import itertools
import os
import threading
from collections.abc import Iterator, Mapping

from kuntur.starter.cgroups.base import (
    Group,
    Groups,
    Memory,
    Shortage,
    read,
    read_counters,
    remove,
    try_write,
    write,
)
from kuntur.starter.processes import TICK, Cpu

CONTROLLERS = ("memory", "cpuacct", "freezer")
_SLIGHT_KIB = 4096


class _Alarm:
    """Counts the times that a group, or any group around it, has run out of memory."""

    def __init__(self, folder: str) -> None:
        self._count = 0
        self._counting = threading.Lock()
        self.descriptor = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        try:
            with open(f"{folder}/memory.oom_control", "rb", buffering=0) as control:
                write(f"{folder}/cgroup.event_control", f"{self.descriptor} {control.fileno()}")
        except OSError:
            os.close(self.descriptor)
            raise

    def count(self) -> int:
        with self._counting:
            with contextlib.suppress(BlockingIOError):
                self._count += os.eventfd_read(self.descriptor)
            return self._count


class GroupsV1(Groups):
    name = "cgroup v1"

    def __init__(self, parents: Mapping[str, str]) -> None:
        """`parents` has the pool's folder for each controller, memory first."""
        self.parents = parents
        self.spares: list[GroupV1] = []
        self._numbers = itertools.count(1)
        try_write(f"{parents['memory']}/memory.use_hierarchy", 1)
        self.outer_alarm = _Alarm(parents["memory"])
        self.ways_back = [
            os.open(f"{os.path.dirname(parent)}/tasks", os.O_WRONLY)
            for parent in dict.fromkeys(parents.values())
        ]

    def make(self, limit_mib: int | None, *, required: bool) -> Group:
        if limit_mib is None:
            with contextlib.suppress(IndexError):
                return self.spares.pop()
        return GroupV1(self, f"job-{next(self._numbers)}", limit_mib)


class GroupV1(Group):
    def __init__(self, pool: GroupsV1, name: str, limit_mib: int | None) -> None:
        self._pool = pool
        self._folder = {kind: f"{parent}/{name}" for kind, parent in pool.parents.items()}
        self.folders = list(dict.fromkeys(self._folder.values()))
        self._memory = f"{self.folders[0]}/memory"
        self.counts_cpu = "cpuacct" in self._folder
        self._alarm: _Alarm | None = None
        self._cpu_before = self._cpu_latest = Cpu()
        self._is_reusable = False
        self._is_spoilt = limit_mib is not None
        try:
            for folder in self.folders:
                os.makedirs(folder)
            if limit_mib is not None:
                self._limit(limit_mib * 2**20)
        except OSError:
            remove(self.folders)
            raise

    def _limit(self, size: int) -> None:
        write(f"{self._memory}.limit_in_bytes", size)
        if not try_write(f"{self._memory}.memsw.limit_in_bytes", size):
            write(f"{self._memory}.swappiness", 0)  # swap is not counted, so allow none
        try_write(f"{self._memory}.oom_control", 0)  # a parent's choice not to kill is inherited
        self._outer_before = self._pool.outer_alarm.count()
        self._alarm = _Alarm(self.folders[0])
        self.alarm = self._alarm.descriptor

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        try:
            for folder in self.folders:
                write(f"{folder}/tasks", 0)
            yield
        finally:
            for tasks in self._pool.ways_back:
                os.write(tasks, b"0")

    def cpu(self) -> Cpu:
        if not self.counts_cpu:
            return Cpu()
        ticks = read_counters(f"{self._folder['cpuacct']}/cpuacct.stat")
        total = self._cpu_latest = Cpu(int(ticks[b"user"]) * TICK, int(ticks[b"system"]) * TICK)
        return Cpu(total.user - self._cpu_before.user, total.system - self._cpu_before.system)

    def memory(self) -> Memory:
        counters = read_counters(f"{self._memory}.stat")
        private, shared, swap, cache, mapped = (
            int(counters.get(b"total_" + name, 0)) // 1024
            for name in (b"rss", b"shmem", b"swap", b"cache", b"mapped_file")
        )
        with contextlib.suppress(FileNotFoundError):
            cache += int(read(f"{self._memory}.kmem.max_usage_in_bytes")) // 1024
        faults = int(counters.get(b"total_pgmajfault", 0))
        return Memory(private + shared + swap, cache - shared, max(mapped - shared, 0), faults)

    def high_water_kib(self) -> int:
        most = int(read(f"{self._memory}.max_usage_in_bytes")) // 1024
        # What a job leaves charged, such as files in /dev/shm, must not be put down to the next.
        self._is_reusable = most < _SLIGHT_KIB
        return most

    def shortage(self) -> Shortage | None:
        # Read in the reverse of the kernel's order: the outer alarm, then ours, then the kill.
        kills = int(read_counters(f"{self._memory}.oom_control").get(b"oom_kill", 0))
        alarms = self._alarm.count() if self._alarm else 0
        if alarms and alarms > self._pool.outer_alarm.count() - self._outer_before:
            return Shortage.JOB
        self._is_spoilt |= kills > 0
        return Shortage.MACHINE if kills else None

    def freeze(self, frozen: bool) -> bool:
        self._is_spoilt = True
        state = "FROZEN" if frozen else "THAWED"
        folder = self._folder.get("freezer")
        return folder is not None and try_write(f"{folder}/freezer.state", state)

    def kill(self) -> None:
        self._is_spoilt = True
        super().kill()

    def close(self) -> None:
        """Making and removing a group costs more than a small job does, so those share one."""
        reusable, self._is_reusable = self._is_reusable and not self._is_spoilt, False
        if reusable and try_write(f"{self._memory}.max_usage_in_bytes", 0):
            self._cpu_before = self._cpu_latest
            self._pool.spares.append(self)
            return
        if self._alarm is not None:
            os.close(self._alarm.descriptor)
        super().close()
