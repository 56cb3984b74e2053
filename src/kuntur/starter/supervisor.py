"""The life of each job's processes: launch, stop, lease, exit and clean-up.

Each launch ends in one `Ended`, which is journalled before it is told and kept until the worker
releases the attempt.
"""

import logging
import math
import os
import resource
import signal
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from msgspec.structs import replace

from kuntur.host.daemon import boot_clock
from kuntur.model.jobs import HoldCode
from kuntur.model.tickets import Blame, Cause, Exit, Usage, Who
from kuntur.protocol import starter as messages
from kuntur.protocol.starter import Ended, FromStarter, Launch
from kuntur.starter import cleanup, processes
from kuntur.starter.journal import Journal, Launched, Record, Released, Spawned
from kuntur.starter.loop import Loop
from kuntur.starter.processes import mark_of
from kuntur.starter.spawn import SpawnFailed, spawn, stderr_tail

_SPAWN_THREADS = 64  # made on demand; there are this many only while users' mounts hang
_MEASURE_SECONDS = 2.0
_REPORT_SECONDS = 60.0
_NOTABLE_GROWTH = 1.1

_LEASE_EXPIRED = Cause(
    Who.LEASE, "The job's lease ran out while its machine could not reach the server", Blame.MACHINE
)
_STARTER_DIED = Cause(
    Who.MACHINE, "The starter died, and the job's processes were killed", Blame.MACHINE
)


@dataclass(slots=True)
class _Run:
    record: Launched
    launch: Launch | None  # None if it was read back from the journal
    spawned: Spawned | None = None  # the latest spawn
    started_at: float | None = None  # of the first
    pid: int | None = None  # while the program lives
    stop: messages.Stop | None = None
    kill_at: float = math.inf
    usage: Usage = Usage()  # noqa: RUF009  # frozen; CPU of ended spawns, and the peak so far
    reported_at: float = 0.0
    reported_memory: int = 0
    ended: Ended | None = None


class Supervisor:
    def __init__(self, loop: Loop, journal: Journal, tell: Callable[[FromStarter], None]) -> None:
        self._loop = loop
        self._journal = journal
        self._tell = tell
        self._runs: dict[str, _Run] = {}
        self._running: dict[int, _Run] = {}
        self._spawning = 0
        # A program can be reaped before the thread that spawned it has told us its pid.
        self._early_exits: dict[int, tuple[int, resource.struct_rusage]] = {}
        self._spawners = ThreadPoolExecutor(_SPAWN_THREADS)
        self._cleaners = ThreadPoolExecutor(4)
        self._leases_since = boot_clock()
        self._measure_at = 0.0
        self._recover()

    def holdings(self) -> messages.Holdings:
        attempts = [
            messages.Holding(key, run.record.note, run.started_at, run.ended)
            for key, run in self._runs.items()
        ]
        return messages.Holdings(messages.VERSION, attempts)

    def is_busy(self) -> bool:
        return any(run.ended is None for run in self._runs.values())

    def launch(self, launch: Launch) -> None:
        if launch.key not in self._runs:
            record = Launched(launch.key, launch.sandbox, launch.note)
            self._journal.append(record)
            # The files can be large, and only their names are needed later.
            kept = replace(launch, files=dict.fromkeys(launch.files, ""))
            run = self._runs[launch.key] = _Run(record, kept)
            self._spawn(run, launch, again=False)

    def relaunch(self, key: str) -> None:
        run = self._runs[key]
        if run.launch is None:
            self._end(run, Ended(key, boot_clock(), _STARTER_DIED, usage=run.usage))
        else:
            run.ended = None
            self._journal.append(run.record)
            self._spawn(run, run.launch, again=True)

    def stop(self, order: messages.Stop) -> None:
        """The first cause stands. A later order can only bring the kill forward."""
        run = self._runs.get(order.key)
        if run is None or run.ended is not None:
            return
        run.kill_at = min(run.kill_at, boot_clock() + order.grace)
        if run.stop is None:
            run.stop = order
            if run.pid is not None:
                processes.ask_to_stop(run.pid, order.signal)

    def kill_all(self, cause: Cause) -> None:
        for key in self._runs:
            self.stop(messages.Stop(key, cause, signal.SIGKILL, 0))

    def renew(self, since: float) -> None:
        self._leases_since = since

    def release(self, key: str, sandbox: str) -> None:
        furnished: dict[str, str] = {}
        if run := self._runs.pop(key, None):
            self._journal.append(Released(key))
            furnished = run.launch.files if run.launch else {}
        if cleanup.remove_if_untouched(sandbox, furnished):
            self._tell(messages.Cleaned(key))
        else:
            self._loop.in_background(
                self._cleaners,
                lambda: cleanup.remove_tree(sandbox),
                lambda _: self._tell(messages.Cleaned(key)),
            )
        if self._journal.is_long():
            self._compact_journal()

    def reap(self) -> None:
        while True:
            try:
                pid, status, usage = os.wait4(-1, os.WNOHANG)
            except ChildProcessError:
                return
            if pid == 0:
                return
            if pid in self._running:
                self._exited(pid, status, usage)
            elif self._spawning:
                self._early_exits[pid] = status, usage

    def tick(self) -> None:
        """Enforce leases and kill times, and measure."""
        now = boot_clock()
        for key, run in self._runs.items():
            if run.launch and run.ended is None and now > self._leases_since + run.launch.lease:
                self.stop(messages.Stop(key, _LEASE_EXPIRED, signal.SIGKILL, 0))
            if run.pid is not None and now >= run.kill_at:
                processes.kill_group(run.pid)
        if self._running and now >= self._measure_at:
            self._measure_at = now + _MEASURE_SECONDS
            self._measure(now)

    def _spawn(self, run: _Run, launch: Launch, *, again: bool) -> None:
        def attempt() -> int | Cause:
            try:
                return spawn(launch, again=again)
            except SpawnFailed as failure:
                return failure.cause
            except ValueError as error:  # such as a NUL byte in an argument
                reason = f"Failed to execute {launch.program.executable!r}: {error}"
                return Cause(Who.SETUP, reason, Blame.JOB, HoldCode.FailedToCreateProcess)

        self._spawning += 1
        self._loop.in_background(self._spawners, attempt, lambda result: self._spawned(run, result))

    def _spawned(self, run: _Run, result: int | Cause) -> None:
        key, now = run.record.key, boot_clock()
        if isinstance(result, Cause):
            self._end(run, Ended(key, now, result, usage=run.usage))
        else:
            run.pid, run.spawned = result, Spawned(key, result, now)
            self._running[result] = run
            self._journal.append(run.spawned)
            if run.started_at is None:
                run.started_at = run.reported_at = now
                self._tell(messages.Started(key, now))
            if result in self._early_exits:
                self._exited(result, *self._early_exits.pop(result))
            elif run.stop is not None:
                processes.ask_to_stop(result, run.stop.signal)
        self._spawning -= 1
        if not self._spawning:
            self._early_exits.clear()

    def _exited(self, pid: int, status: int, used: resource.struct_rusage) -> None:
        run = self._running.pop(pid)
        run.pid = None
        processes.kill_group(pid)
        self._kill_strays(run, pid)
        run.usage = Usage(
            run.usage.user_seconds + used.ru_utime,
            run.usage.system_seconds + used.ru_stime,
            max(run.usage.peak_memory_kib, _own_peak(used)),
        )
        cause = run.stop.cause if run.stop else None
        ended = Ended(run.record.key, boot_clock(), cause, _exit(status), run.usage)
        if run.launch is None or run.launch.program.stderr == os.devnull:
            self._end(run, ended)
        else:
            program = run.launch.program
            self._loop.in_background(
                self._spawners,
                lambda: stderr_tail(program),
                lambda tail: self._end(run, replace(ended, stderr_tail=tail)),
            )

    def _kill_strays(self, run: _Run, leader: int) -> None:
        """Kill what left the program's process group, as `timeout` and daemons do."""
        if processes.children() - self._running.keys():
            processes.kill_survivors(mark_of(run.record.sandbox), leader, None)

    def _end(self, run: _Run, ended: Ended) -> None:
        run.ended = ended
        self._journal.append(ended)
        self._tell(ended)

    def _measure(self, now: float) -> None:
        marks = {pid: mark_of(run.record.sandbox) for pid, run in self._running.items()}
        for pid, present in processes.measure(marks).items():
            run = self._running[pid]
            peak = max(run.usage.peak_memory_kib, present.peak_memory_kib)
            run.usage = replace(run.usage, peak_memory_kib=peak)
            grown = peak > run.reported_memory * _NOTABLE_GROWTH
            if grown or now > run.reported_at + _REPORT_SECONDS:
                run.reported_at, run.reported_memory = now, peak
                user = run.usage.user_seconds + present.user_seconds
                system = run.usage.system_seconds + present.system_seconds
                self._tell(messages.Measured(run.record.key, Usage(user, system, peak)))

    def _recover(self) -> None:
        """Take over from a starter that was killed. We cannot wait for its children."""
        for record in self._journal.read():
            match record, self._runs.get(record.key):
                case Launched(), None:
                    self._runs[record.key] = _Run(record, None)
                case Launched(), _Run() as run:
                    run.ended = None
                case Spawned(), _Run() as run:
                    run.spawned, run.started_at = record, run.started_at or record.at
                case Ended(), _Run() as run:
                    run.ended, run.usage = record, record.usage
                case Released(), _Run():
                    del self._runs[record.key]
        for key, run in self._runs.items():
            if run.ended is None:
                logging.info("attempt %s: killing it, as its starter died", key)
                pid, at = (run.spawned.pid, run.spawned.at) if run.spawned else (None, None)
                processes.kill_survivors(mark_of(run.record.sandbox), pid, at)
                run.ended = Ended(key, boot_clock(), _STARTER_DIED)
        self._journal.rewrite(self._records())

    def _compact_journal(self) -> None:
        try:
            self._journal.rewrite(self._records())
        except OSError as error:
            logging.warning("cannot rewrite the journal: %s", error)

    def _records(self) -> Iterator[Record]:
        for run in self._runs.values():
            yield from filter(None, (run.record, run.spawned, run.ended))


def _exit(status: int) -> Exit:
    if os.WIFSIGNALED(status):
        return Exit(signal=os.WTERMSIG(status), core_dumped=os.WCOREDUMP(status))
    return Exit(code=os.WEXITSTATUS(status))


def _own_peak(used: resource.struct_rusage) -> int:
    """The kernel starts a child's peak at ours, so a figure that is no larger says nothing."""
    ours = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return used.ru_maxrss if used.ru_maxrss > ours else 0
