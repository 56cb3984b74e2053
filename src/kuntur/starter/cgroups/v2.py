"""Jobs' groups on cgroup v2.

Only a whole process can join a group, so the child does that itself, between a real fork and
`exec`. That costs several times what vfork does, and so a job that needs no group gets none.
"""

import contextlib
import functools
import itertools
import os
from collections.abc import Iterator

from kuntur.starter.cgroups.base import (
    BeforeExec,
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
from kuntur.starter.processes import Cpu


class GroupsV2(Groups):
    name = "cgroup v2"

    def __init__(self, parent: str) -> None:
        self._parent = parent
        self._numbers = itertools.count(1)
        write(f"{parent}/cgroup.subtree_control", "+memory")

    def make(self, limit_mib: int | None, *, required: bool) -> Group | None:
        if limit_mib is None and not required:
            return None
        return GroupV2(f"{self._parent}/job-{next(self._numbers)}", limit_mib)


class GroupV2(Group):
    def __init__(self, folder: str, limit_mib: int | None) -> None:
        self._folder = folder
        self.folders = [folder]
        os.mkdir(folder)
        try:
            try_write(f"{folder}/memory.oom.group", 1)  # kill all of the job or none
            if limit_mib is not None:
                write(f"{folder}/memory.max", limit_mib * 2**20)
                try_write(f"{folder}/memory.swap.max", 0)
        except OSError:
            remove(self.folders)
            raise

    @contextlib.contextmanager
    def entered(self) -> Iterator[BeforeExec]:
        with open(f"{self._folder}/cgroup.procs", "wb", buffering=0) as procs:
            # One system call, which needs no lock that another thread may have held at the fork.
            yield functools.partial(os.write, procs.fileno(), b"0")

    def cpu(self) -> Cpu:
        counters = read_counters(f"{self._folder}/cpu.stat")
        return Cpu(int(counters[b"user_usec"]) / 1e6, int(counters[b"system_usec"]) / 1e6)

    def memory(self) -> Memory:
        counters = read_counters(f"{self._folder}/memory.stat")
        private, shared, files, records, mapped = (
            int(counters.get(name, 0)) // 1024
            for name in (b"anon", b"shmem", b"file", b"slab_reclaimable", b"file_mapped")
        )
        held = private + shared + (self._kib("memory.swap.current") or 0)
        faults = int(counters.get(b"pgmajfault", 0))
        return Memory(held, files - shared + records, max(mapped - shared, 0), faults)

    def high_water_kib(self) -> int | None:
        return self._kib("memory.peak")  # since Linux 5.19

    def shortage(self) -> Shortage | None:
        events = read_counters(f"{self._folder}/memory.events")
        if not int(events[b"oom_kill"]):
            return None
        return Shortage.JOB if int(events[b"oom"]) else Shortage.MACHINE

    def freeze(self, frozen: bool) -> bool:
        return try_write(f"{self._folder}/cgroup.freeze", int(frozen))

    def _kib(self, name: str) -> int | None:
        try:
            return int(read(f"{self._folder}/{name}")) // 1024
        except FileNotFoundError:
            return None
