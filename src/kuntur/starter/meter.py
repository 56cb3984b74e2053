"""Add up what one attempt has used, from samples, from reaped processes and from its cgroup.

The peak memory is the largest of several figures, since each misses something: samples miss a
short burst, `ru_maxrss` knows single processes only, and a cgroup's own peak includes cache.
"""

import contextlib
import itertools
import resource
from dataclasses import dataclass, field

from kuntur.model.tickets import Usage
from kuntur.starter.cgroups.base import Group, Memory
from kuntur.starter.processes import PAGE_KIB, Cpu

_SLIGHT_KIB = 4096  # not worth the cost of telling cache from memory
_ROUNDING_SECONDS = 0.05  # a group may count CPU in whole ticks
_BRIM_KIB = 2048
_STARVED_FAULTS = 10  # between two samples
_STARVED_SAMPLES = 4


@dataclass(slots=True)
class _Spawn:
    reaped: Cpu = Cpu()  # noqa: RUF009  # immutable
    largest_kib: int = 0  # the peak resident set of any one process, with its mapped files
    touched_kib: int = 0  # by page faults
    file_traffic_kib: int = 0
    mapped_kib: int = 0
    cache_kib: int = 0
    recent: tuple[Memory, ...] = ()


@dataclass(slots=True)
class Meter:
    peak_kib: int = 0
    disk_kib: int = 0
    _earlier: Cpu = Cpu()  # noqa: RUF009  # of the spawns before a checkpoint
    _cpu: Cpu = Cpu()  # noqa: RUF009
    _spawn: _Spawn = field(default_factory=_Spawn)

    @property
    def reaped(self) -> Cpu:
        return self._spawn.reaped

    def usage(self) -> Usage:
        return Usage(*self._earlier.plus(self._cpu), self.peak_kib, self.disk_kib)

    def note_sample(self, cpu: Cpu, memory: Memory) -> None:
        self._cpu = max(self._cpu, cpu, key=sum)
        self.peak_kib = max(self.peak_kib, memory.held)
        self._spawn.mapped_kib = max(self._spawn.mapped_kib, memory.mapped)
        self._spawn.cache_kib = max(self._spawn.cache_kib, memory.cache)
        self._spawn.recent = (*self._spawn.recent, memory)[-_STARVED_SAMPLES:]

    def note_disk(self, kib: int) -> None:
        self.disk_kib = max(self.disk_kib, kib)

    def note_reaped(self, used: resource.struct_rusage) -> None:
        spawn = self._spawn
        spawn.reaped = spawn.reaped.plus(Cpu(used.ru_utime, used.ru_stime))
        spawn.touched_kib += used.ru_minflt * PAGE_KIB
        spawn.file_traffic_kib += (used.ru_inblock + used.ru_oublock) // 2
        spawn.largest_kib = max(spawn.largest_kib, used.ru_maxrss)

    def surely_passed(self, limit_kib: int) -> bool:
        """Did a process do so between samples, with memory and not with a mapped file?

        Memory takes a fault for each page and a file far fewer, but only the job's total is known.
        """
        largest = self._largest_process()
        return largest > limit_kib and 0.8 < self._spawn.touched_kib / largest < 2

    def is_starved(self, limit_kib: int) -> bool:
        """Is the job stuck at its limit, with no room left even for its program's own pages?

        The kernel drops those and reads them again, for ever, as it kills only when nothing can
        be dropped. A job that grows slowly ends up so, above all from a compressed image.
        """
        recent = self._spawn.recent
        brim = limit_kib - _BRIM_KIB - limit_kib // 256  # page tables count too
        return len(recent) == _STARVED_SAMPLES and all(
            earlier.held >= brim
            and later.held >= brim
            and later.major_faults - earlier.major_faults >= _STARVED_FAULTS
            for earlier, later in itertools.pairwise(recent)
        )

    def close_spawn(self, group: Group | None) -> None:
        """Once all its processes have ended."""
        cpu, peak = self.reaped, None
        if group is not None:
            with contextlib.suppress(OSError):
                # It also knows of processes that nobody waited for.
                if sum(counted := group.cpu()) > sum(cpu) + _ROUNDING_SECONDS:
                    cpu = counted
                peak = self._group_peak(group)
        self.peak_kib = max(self.peak_kib, self._largest_process() if peak is None else peak)
        self._earlier = self._earlier.plus(max(cpu, self._cpu, key=sum))
        self._cpu, self._spawn = Cpu(), _Spawn()

    def _largest_process(self) -> int:
        # The kernel starts a child's peak at ours, so a figure that is no larger says nothing.
        if self._spawn.largest_kib <= resource.getrusage(resource.RUSAGE_SELF).ru_maxrss:
            return 0
        return self._spawn.largest_kib - self._spawn.mapped_kib

    def _group_peak(self, group: Group) -> int | None:
        most = group.high_water_kib()
        if most is None or most < _SLIGHT_KIB:
            return most or None
        # Files that were deleted have left the cache, but not the count of what was written.
        cache = max(group.memory().cache, self._spawn.cache_kib) + self._spawn.file_traffic_kib
        return max(most - cache, min(most, self._largest_process()))
