"""Measure running jobs, on threads, and say whether one has passed a limit, then and at its end.

Work that turns out costly is done less often, so measuring takes a small share of one core
however many jobs, pages or files there are.
"""

import contextlib
import functools
import math
import os
import time
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

from kuntur.host.daemon import boot_clock
from kuntur.model.jobs import OUT_OF_DISK, HoldCode
from kuntur.model.tickets import Cause, Exit, Who
from kuntur.protocol.starter import FromStarter, Measured
from kuntur.starter import causes, disk, processes
from kuntur.starter.cgroups.base import Memory, Shortage
from kuntur.starter.family import Family
from kuntur.starter.loop import Loop
from kuntur.starter.processes import Cpu, Process
from kuntur.starter.runs import Run

_SECONDS = 1.0
_REST = 20  # times the CPU time that a measurement took
_HURRIED_REST = 3


class _Subject(NamedTuple):
    """What a thread may know of a run."""

    family: Family
    reaped: Cpu
    peak_kib: int


@dataclass(slots=True)
class _Walk:
    """The latest walk through a sandbox."""

    at: float = -math.inf
    cost: float = 0.0
    used_kib: int = 0
    free_kib: int = 0


class Monitor:
    def __init__(
        self, loop: Loop, tell: Callable[[FromStarter], None], kill: Callable[[Run, Cause], None]
    ) -> None:
        self._loop = loop
        self._tell = tell
        self._kill = kill
        self._threads = ThreadPoolExecutor(2)
        self._sample_at = self._walk_at = -math.inf
        self._sampling = self._walking = False
        self._walks: dict[Family, _Walk] = {}

    def tick(self, running: Collection[Run], now: float) -> None:
        sample = not self._sampling and now >= self._sample_at
        walk = not self._walking and now >= self._walk_at
        if running and (sample or walk):
            runs = {run.family: run for run in running if run.family}
            if walk:
                self._start_walks(runs, now)
            if sample:
                self._start_samples(runs)

    def check_shortage(self, run: Run) -> None:
        if run.family and (cause := _shortage_cause(run, run.family.shortage())):
            self._kill(run, cause)

    def _start_samples(self, runs: dict[Family, Run]) -> None:
        subjects = [_Subject(f, run.meter.reaped, run.meter.peak_kib) for f, run in runs.items()]
        self._sampling = True
        self._loop.in_background(
            self._threads, lambda: _sample(subjects), lambda result: self._sampled(runs, *result)
        )

    def _sampled(
        self, runs: dict[Family, Run], samples: dict[Family, tuple[Cpu, Memory]], cost: float
    ) -> None:
        self._sampling, self._sample_at = False, boot_clock() + max(_SECONDS, cost * _REST)
        for family, (cpu, memory) in samples.items():
            run = runs[family]
            if run.family is family:
                run.meter.note_sample(cpu, memory)
                self._tell(Measured(run.key, run.meter.usage()))
                self.check_shortage(run)
                if (limit := run.limits.memory_mib) is None:
                    continue
                passed = family.group is None and memory.held > limit * 1024
                if passed or run.meter.is_starved(limit * 1024):
                    run.meter.peak_kib = max(run.meter.peak_kib, limit * 1024)
                    self._kill(run, causes.over_memory(Who.MACHINE, limit, run.meter.peak_kib))

    def _start_walks(self, runs: dict[Family, Run], now: float) -> None:
        self._walks = {family: self._walks.get(family) or _Walk() for family in runs}
        sandboxes = [(family, run, self._walks[family]) for family, run in runs.items()]
        costly = sum(walk.cost * _REST > _SECONDS for walk in self._walks.values())

        def walk_those_due() -> list[tuple[Family, Run, int]]:
            return [
                (family, run, _walk(run.record.sandbox, walk))
                for family, run, walk in sandboxes
                if _is_due(run, walk, (now - walk.at) / max(costly, 1))
            ]

        self._walking = True
        self._loop.in_background(self._threads, walk_those_due, self._walked)

    def _walked(self, sizes: list[tuple[Family, Run, int]]) -> None:
        self._walking, self._walk_at = False, boot_clock() + _SECONDS
        for family, run, kib in sizes:
            if run.family is family:
                run.meter.note_disk(kib)
                run.met_full_disk |= _works_on_full_disk(run)
                if run.limits.disk_kib is not None and kib > run.limits.disk_kib:
                    self._kill(run, causes.over_disk(run.limits.disk_kib, kib))


def settle(run: Run, family: Family, ordered: Cause | None) -> Cause | None:
    """Take the last readings of a family that is gone, and say why it ended.

    The cause for which it was ordered to stop stands, but with the final peak if that is memory.
    """
    meter, limit = run.meter, run.limits.memory_mib
    passed = family.group is None and limit is not None and meter.surely_passed(limit * 1024)
    meter.close_spawn(family.group)
    found = _shortage_cause(run, family.shortage())
    if family.group is None and limit is not None and (passed or _is_memory(ordered)):
        found = causes.over_memory(Who.MACHINE, limit, meter.peak_kib)
    return found if ordered is None or (found and _is_memory(ordered)) else ordered


def full_disk_cause(run: Run, ending: Exit | None, used_kib: int) -> Cause | None:
    """A program whose writes may have failed has not spoken for the job, even with exit code 0."""
    failed = ending is None or ending.code != 0
    if not (_works_on_full_disk(run) or (run.met_full_disk and failed)):
        return None
    if run.limits.disk_kib is not None and used_kib > run.limits.disk_kib:
        return causes.over_disk(run.limits.disk_kib, used_kib)
    return causes.full_disk(os.path.dirname(run.record.sandbox), ending, used_kib)


def _works_on_full_disk(run: Run) -> bool:
    launch = run.launch
    if launch is None or launch.program.folder != launch.sandbox:
        return False
    return disk.is_full(launch.sandbox, for_root=launch.account is None and os.geteuid() == 0)


def _is_memory(cause: Cause | None) -> bool:
    if cause is None or cause.hold_code != HoldCode.JobOutOfResources:
        return False
    return cause.hold_subcode != OUT_OF_DISK


def _shortage_cause(run: Run, shortage: Shortage | None) -> Cause | None:
    """A job that ran out had reached its limit, whatever the samples say, so this sets its peak."""
    limit, meter = run.limits.memory_mib, run.meter
    if shortage is Shortage.JOB and limit is not None:
        meter.peak_kib = max(meter.peak_kib, limit * 1024)
        return causes.over_memory(Who.KERNEL, limit, meter.peak_kib)
    return causes.machine_out_of_memory(limit, meter.peak_kib) if shortage else None


def _sample(subjects: list[_Subject]) -> tuple[dict[Family, tuple[Cpu, Memory]], float]:
    began = time.thread_time()
    samples = {}
    tracked = {}
    for subject in subjects:
        if (group := subject.family.group) is not None:
            with contextlib.suppress(OSError):
                samples[subject.family] = group.cpu(), group.memory()
        if group is None or not group.counts_cpu:
            tracked[subject.family.mark] = subject
    if tracked:
        found = processes.families({mark: s.family.leader for mark, s in tracked.items()})
        for mark, (family, reaped, peak_kib) in tracked.items():
            cpu = functools.reduce(Cpu.plus, (process.cpu for process in found[mark]), reaped)
            memory = samples[family][1] if family in samples else _memory(found[mark], peak_kib)
            samples[family] = cpu, memory
    return samples, time.thread_time() - began


def _memory(members: list[Process], peak_kib: int) -> Memory:
    held, mapped = processes.resident_kib(members)
    if len(members) > 1 and held > peak_kib:
        held = processes.proportional_kib(members)
        if held > peak_kib:
            # Shares shift when a process ends or execs in mid-count, so a record needs two counts.
            held = min(held, processes.proportional_kib(members))
    return Memory(held, mapped=mapped)


def _is_due(run: Run, walk: _Walk, rested: float) -> bool:
    if walk.cost * _REST <= max(rested, _SECONDS):
        return True
    if run.limits.disk_kib is None or rested < walk.cost * _HURRIED_REST:
        return False
    # A huge tree is walked early if its file system has lost more than the job had left.
    lost = walk.free_kib - disk.free_kib(run.record.sandbox)
    return walk.used_kib + lost > run.limits.disk_kib


def _walk(sandbox: str, walk: _Walk) -> int:
    began = time.thread_time()
    walk.free_kib = disk.free_kib(sandbox)
    walk.used_kib = disk.measure(sandbox)
    walk.at, walk.cost = boot_clock(), time.thread_time() - began
    return walk.used_kib
