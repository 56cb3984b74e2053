"""What a job's group offers in either version, and the handling of groups' folders."""

import contextlib
import os
import signal
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from enum import Enum, auto
from typing import NamedTuple

from kuntur.starter.processes import Cpu, send_signal

BeforeExec = Callable[[], object] | None


class Shortage(Enum):
    """Whose memory ran out, when the kernel killed one of a job's processes."""

    JOB = auto()
    MACHINE = auto()  # or that of a group around the whole pool


class Memory(NamedTuple):
    """In KiB."""

    held: int  # what cannot be dropped: private and shared memory, and swap
    cache: int = 0  # what can: files' pages, and the kernel's records of files
    mapped: int = 0  # files' pages that are in the processes' resident sets
    major_faults: int = 0  # a count, so far, of waits for a page to be read


class Group(ABC):
    """One job's cgroup. Reading it raises OSError if someone has removed it."""

    folders: list[str]  # one in each hierarchy; the first has the memory controller
    counts_cpu = True
    alarm: int | None = None  # a descriptor that turns readable when `shortage` is worth asking

    @abstractmethod
    def entered(self) -> AbstractContextManager[BeforeExec]:
        """A child that this thread spawns meanwhile, with this `preexec_fn`, is in the group."""

    @abstractmethod
    def cpu(self) -> Cpu: ...

    @abstractmethod
    def memory(self) -> Memory: ...

    @abstractmethod
    def high_water_kib(self) -> int | None:
        """The most that was ever charged to the group, cache included."""

    @abstractmethod
    def shortage(self) -> Shortage | None: ...

    @abstractmethod
    def freeze(self, frozen: bool) -> bool:
        """False if this group cannot."""

    def is_populated(self) -> bool:
        folder = self.folders[0]
        try:
            if not read(f"{folder}/cgroup.procs") and os.stat(folder).st_nlink == 2:
                return False
        except OSError:
            pass
        return bool(members(folder))

    def kill(self) -> None:
        kill_members(self.folders)

    def close(self) -> None:
        remove(self.folders)


class Groups(ABC):
    """Makes jobs' groups, on any thread, inside the pool's own."""

    name: str

    @abstractmethod
    def make(self, limit_mib: int | None, *, required: bool) -> Group | None:
        """None if a job that needs no group is better off without. Raises OSError."""


def read(path: str) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, 16384)
    finally:
        os.close(descriptor)


def read_counters(path: str) -> dict[bytes, bytes]:
    words = read(path).split()
    return dict(zip(words[::2], words[1::2], strict=False))


def write(path: str, value: int | str) -> None:
    descriptor = os.open(path, os.O_WRONLY)
    try:
        os.write(descriptor, str(value).encode())
    except OSError as error:
        error.filename = path
        raise
    finally:
        os.close(descriptor)


def try_write(path: str, value: int | str) -> bool:
    """For a file that only some kernels or hierarchies have."""
    try:
        write(path, value)
    except OSError:
        return False
    return True


def subtree(folder: str) -> list[str]:
    """The group and those that were made inside it, innermost first."""
    try:
        if os.stat(folder).st_nlink == 2:
            return [folder]
    except OSError:
        return []
    return [path for path, _, _ in os.walk(folder, topdown=False)]


def processes_in(folder: str) -> set[int]:
    try:
        with open(f"{folder}/cgroup.procs", "rb", buffering=0) as listing:
            return set(map(int, listing.readall().split()))
    except OSError:
        return set()


def members(folder: str) -> set[int]:
    # We are listed while a thread of ours spawns, and 0 is a process of another namespace.
    return set[int]().union(*map(processes_in, subtree(folder))) - {0, os.getpid()}


def kill_members(folders: list[str]) -> None:
    """On v1, a process that is forking can slip through: repeat until the group is empty."""
    if try_write(f"{folders[0]}/cgroup.kill", 1):
        return
    for pid in members(folders[0]):
        send_signal(pid, signal.SIGKILL)
    for folder in folders:
        for group in subtree(folder):
            try_write(f"{group}/freezer.state", "THAWED")  # the frozen cannot die


def remove(folders: Iterable[str]) -> None:
    """Groups that still have processes stay."""
    for folder in folders:
        for group in subtree(folder):
            with contextlib.suppress(OSError):
                os.rmdir(group)
