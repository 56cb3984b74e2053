"""The life of each job's processes: launch, pause, stop, lease, exit and clean-up.

Each launch ends in one `Ended`, once all its processes are gone. That is journalled before it is
told, and kept until the worker releases the attempt.
"""

import functools
import logging
import os
import signal
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor

from msgspec.structs import replace

from kuntur.host.daemon import boot_clock
from kuntur.host.logs import job_of
from kuntur.model.jobs import HoldCode
from kuntur.model.tickets import Blame, Cause, Usage, Who
from kuntur.protocol import starter as messages
from kuntur.protocol.starter import Ended, FromStarter, Launch
from kuntur.starter import casualties, causes, children, cleanup, disk, processes
from kuntur.starter.cgroups.base import Groups
from kuntur.starter.children import Reaped
from kuntur.starter.containers.handle import Keeper
from kuntur.starter.family import Family
from kuntur.starter.furnishing import furnish, remove_secrets
from kuntur.starter.journal import Journal, Launched, Released, Spawned
from kuntur.starter.loop import Loop
from kuntur.starter.monitor import Monitor, full_disk_cause, settle
from kuntur.starter.runs import Run, records, recover
from kuntur.starter.shells import Shells, see_off
from kuntur.starter.spares import Spares, stamp_of
from kuntur.starter.spawn import spawn
from kuntur.starter.spawn_failures import SpawnFailed
from kuntur.starter.user_paths import stderr_tail

_KEEPER_SECONDS = 15.0  # for a keeper to remove its container, once the job is to be killed
_SPAWN_SECONDS = 2.0  # for a spawn to return, once the job is to stop
_CASUALTY_SECONDS = 1.0  # between looks at paused jobs
# How much of a sandbox is measured at exit, on the loop and on a thread.
_FEW_ENTRIES, _MANY_ENTRIES = 16, 5000


class Supervisor:
    def __init__(
        self, loop: Loop, journal: Journal, groups: Groups, tell: Callable[[FromStarter], None]
    ) -> None:
        self._loop = loop
        self._journal = journal
        self._groups = groups
        self._tell = tell
        self._runs = recover(journal.read())
        self._running: dict[int, Run] = {}  # by the program's pid
        self._marked: dict[int, Run] = {}  # by mark, until the last process is gone
        self._spawning = 0
        # A program can be reaped before the thread that spawned it has told us its pid.
        self._early_exits: dict[int, Reaped] = {}
        self._spares = Spares()
        self._spawners = loop.threads
        self._cleaners = ThreadPoolExecutor(4)
        self._monitor = Monitor(loop, tell, self._kill)
        self.shells = Shells(loop, self._spawners, self._runs.get)
        self._leases_since: dict[str, float] = {}
        self._casualties_at = 0.0
        self.needs_accounts = False
        journal.rewrite(records(self._runs.values()))

    def holdings(self) -> messages.Holdings:
        attempts = [
            messages.Holding(
                key, run.record.note, run.started_at, run.ended, run.paused, run.pause_note
            )
            for key, run in self._runs.items()
        ]
        return messages.Holdings(messages.VERSION, attempts, self._groups.name)

    def is_busy(self) -> bool:
        return any(run.ended is None for run in self._runs.values())

    def needs_ticks(self) -> bool:
        return bool(self._spares) or self.is_busy()

    def launch(self, launch: Launch) -> None:
        if launch.key not in self._runs:
            uid = launch.account.uid if launch.account else None
            record = Launched(launch.key, launch.sandbox, launch.note, uid)
            self._journal.append(record)
            # The files can be large, and only their names are needed later.
            kept = replace(launch, files=dict.fromkeys(launch.files, ""))
            run = self._runs[launch.key] = Run(record, kept)
            if self.needs_accounts and launch.account is None:
                self._failed(run, causes.NO_ACCOUNT)
            else:
                self._spawn(run, launch, again=False)

    def relaunch(self, key: str) -> None:
        run = self._runs[key]
        if run.launch is None or (self.needs_accounts and run.launch.account is None):
            usage = run.ended.usage if run.ended else Usage()
            self._end(run, Ended(key, boot_clock(), causes.STARTER_DIED, usage=usage))
        else:
            run.ended, run.met_full_disk = None, False
            self._journal.append(run.record)
            self._spawn(run, run.launch, again=True)

    def pause(self, key: str, paused: bool, note: str) -> None:
        """If the program is not running just now, this takes effect when it starts."""
        run = self._runs.get(key)
        if run is not None and run.stop is None:
            if not paused:
                self._look_for_casualty(run)
            run.paused, run.pause_note = paused, note
            if run.family is not None:
                run.family.pause(paused, watch_all=run.needs_all_processes)

    def stop(self, order: messages.Stop) -> None:
        """The first cause stands. A later order can only bring the kill forward."""
        run = self._runs.get(order.key)
        if run is None or run.ended is not None:
            return
        run.kill_at = min(run.kill_at, boot_clock() + order.grace)
        if run.stop is None:
            logging.info("%s: stopping it: %s", job_of(run.key), order.cause.reason)
            run.stop, run.paused = order, False
            run.give_up_at = boot_clock() + _SPAWN_SECONDS
            if run.family is not None:
                run.family.ask_to_stop(order.signal)
            elif run.keeper is not None:
                self._cancel(run, run.keeper)
        elif run.family is not None and order.signal == signal.SIGKILL:
            run.family.kill()

    def kill_all(self, cause: Cause) -> None:
        for run in self._runs.values():
            self._kill(run, cause)

    def renew(self, lessor: str, since: float) -> None:
        self._leases_since[lessor] = since

    def release(self, key: str, sandbox: str) -> None:
        furnished: Collection[str] = ()
        if run := self._runs.pop(key, None):
            self._journal.append(Released(key))
            furnished = run.launch.files.keys() if run.launch else ()
        else:
            self._spares.forget(sandbox)  # which a new worker takes for litter
        if run and self._spares.keep(sandbox, furnished, run.stamp):
            self._tell(messages.Cleaned(key))
        else:
            self._delete(key, sandbox, furnished, lambda: self._tell(messages.Cleaned(key)))
        if self._journal.is_long():
            self._journal.rewrite(records(self._runs.values()))

    def delete_spares(self, due: float) -> None:
        for path, names, _ in self._spares.expire(due):
            self._delete(os.path.basename(path), path, names, lambda: None)

    def reap(self) -> None:
        for child in children.reap(self._running):
            self.shells.reaped(child)
            if run := self._running.get(child.pid):
                if run.keeper is None:  # or else its container broke, and the keeper will say so
                    self._exited(child)
            elif child.mark in self._marked:
                self._orphan_ended(self._marked[child.mark], child)
            elif self._spawning:
                self._early_exits[child.pid] = child

    def tick(self) -> None:
        """Enforce leases and kill times, and measure."""
        now = boot_clock()
        for run in self._runs.values():
            if run.launch and run.ended is None and now > self._lease_end(run.launch):
                self._kill(run, causes.LEASE_EXPIRED)
            if run.family is not None and now >= run.kill_at:
                run.family.kill()
            if run.keeper is not None and now >= run.kill_at + _KEEPER_SECONDS:
                run.keeper.kill()
            if run.is_spawning and run.stop is not None and now >= run.give_up_at:
                run.is_spawning = False
                self._end(run, Ended(run.key, now, run.stop.cause, usage=run.meter.usage()))
        if now >= self._casualties_at:
            self._casualties_at = now + _CASUALTY_SECONDS
            for run in self._running.values():
                self._look_for_casualty(run)
        self.shells.tick()
        self._monitor.tick(self._running.values(), now)
        self.delete_spares(now)
        self._mend_journal()

    def _delete(
        self, key: str, sandbox: str, furnished: Collection[str], then: Callable[[], None]
    ) -> None:
        holder = cleanup.holder_of(sandbox) if self.needs_accounts else None
        if cleanup.remove_if_untouched(sandbox, furnished, holder):
            then()
        else:
            self._loop.in_background(
                # Users can stop an `rm` that runs as them, so that one must keep nobody waiting.
                self._cleaners if holder is None else self._spawners,
                lambda: cleanup.remove_tree(key, sandbox, holder),
                lambda _: then(),
            )

    def _look_for_casualty(self, run: Run) -> None:
        if run.stop is None and run.family is not None and (found := run.family.casualty()):
            if found.pid == run.family.leader:
                run.family.kill()  # which lets it die of the signal that it has
            else:
                self._kill(run, causes.killed_while_paused(*found))

    def _orphan_ended(self, run: Run, child: Reaped) -> None:
        run.meter.note_reaped(child.used)
        number = child.exit.signal
        is_watched = run.family is not None and child.pid in run.family.watched
        if is_watched and number is not None and number in casualties.FROM_OUTSIDE:
            self._kill(run, causes.killed_while_paused(child.pid, "", number))

    def _mend_journal(self) -> None:
        if self._journal.has_gap:
            self._journal.rewrite(records(self._runs.values()))

    def _lease_end(self, launch: Launch) -> float:
        return self._leases_since.setdefault(launch.lessor, boot_clock()) + launch.lease

    def _kill(self, run: Run, cause: Cause) -> None:
        self.stop(messages.Stop(run.key, cause, signal.SIGKILL, 0))

    def _spawn(self, run: Run, launch: Launch, *, again: bool) -> None:
        # Another account's user can stop the child before its `exec`, and so hold up the spawn.
        is_plain = launch.account is None and launch.container is None
        may_share = is_plain and not again and not launch.secrets
        is_spare = may_share and self._spares.take(launch.sandbox, launch.files.keys())

        def attempt() -> Family | Keeper | Cause:
            try:
                furnish(launch, again=again, is_spare=is_spare)
                run.stamp = stamp_of(launch.sandbox) if may_share else None
                return spawn(launch, self._groups, again=again)
            except SpawnFailed as failure:
                return failure.cause
            except ValueError as error:  # such as a NUL byte in an argument
                reason = f"Failed to execute {launch.program.executable!r}: {error}"
                return Cause(Who.SETUP, reason, Blame.JOB, HoldCode.FailedToCreateProcess)

        self._spawning += 1
        run.is_spawning = True
        then = functools.partial(self._spawned, run)
        if is_plain:
            self._loop.soon(attempt, then)
        else:
            self._loop.in_background(self._spawners, attempt, then)

    def _spawned(self, run: Run, result: Family | Keeper | Cause) -> None:
        is_wanted, run.is_spawning = run.is_spawning, False
        if not is_wanted:
            self._discard(result)
        elif isinstance(result, Family):
            self._started(run, result)
        elif isinstance(result, Cause):
            self._failed(run, result)
        else:
            self._follow(run, result)
        self._spawning -= 1
        if not self._spawning:
            self._early_exits.clear()

    def _discard(self, late: Family | Keeper | Cause) -> None:
        """A mount has come back to life, after the job's end was told."""

        def close(family: Family) -> None:
            if family.group is not None:
                family.group.close()

        if isinstance(late, Family):
            late.kill()
            self._loop.in_background(self._spawners, late.end_survivors, lambda _: close(late))
        elif isinstance(late, Keeper):
            late.discard()

    def _follow(self, run: Run, keeper: Keeper) -> None:
        def failed(cause: Cause) -> None:
            run.keeper = None
            self._failed(run, run.stop.cause if run.stop else cause)

        def exited(program: Reaped, cause: Cause | None) -> None:
            run.keeper = None
            self._exited(program, cause)

        run.keeper = keeper
        keeper.follow(
            self._loop,
            on_step=lambda step: self._tell(messages.Preparing(run.key, step)),
            on_failure=failed,
            on_start=lambda family: self._started(run, family),
            on_exit=exited,
        )
        if run.stop is not None:
            self._cancel(run, keeper)

    def _cancel(self, run: Run, keeper: Keeper) -> None:
        """No program has started yet, so there is none to be patient with."""
        run.kill_at = min(run.kill_at, boot_clock())
        keeper.cancel()

    def _failed(self, run: Run, cause: Cause) -> None:
        logging.info("%s: %s", job_of(run.key), cause.reason)
        self._end(run, Ended(run.key, boot_clock(), cause, usage=run.meter.usage()))

    def _started(self, run: Run, family: Family) -> None:
        now = boot_clock()
        run.family, run.spawned = family, Spawned(run.key, family.leader, now)
        self._running[family.leader] = self._marked[family.mark] = run
        self._journal.append(run.spawned)
        if run.started_at is None:
            run.started_at = now
            self._tell(messages.Started(run.key, now))
        if family.group and family.group.alarm is not None:
            self._loop.watch(family.group.alarm, lambda: self._monitor.check_shortage(run))
        if run.keeper is None and family.leader in self._early_exits:
            self._exited(self._early_exits.pop(family.leader))
        elif run.stop is not None:
            family.ask_to_stop(run.stop.signal)
        elif run.paused:
            family.pause(True, watch_all=run.needs_all_processes)

    def _exited(self, program: Reaped, cause: Cause | None = None) -> None:
        run = self._running.pop(program.pid)
        family, run.family = run.family, None
        assert family is not None
        assert run.launch is not None
        if family.group and family.group.alarm is not None:
            self._loop.forget(family.group.alarm)
        run.meter.note_reaped(program.used)
        ended = Ended(run.key, boot_clock(), run.stop.cause if run.stop else cause, program.exit)
        sandbox, launch = run.record.sandbox, run.launch
        disk.reopen(sandbox)
        shells = self.shells.part_from(family)
        has_survivors = bool(shells) or family.has_survivors()
        has_tail = launch.program.stderr != os.devnull
        if not (has_survivors or launch.secrets or (has_tail and launch.account)):
            size = disk.measure_flat(sandbox, _FEW_ENTRIES)
            if size is not None:
                gone = functools.partial(self._gone, run, family, ended, size)
                if has_tail:
                    self._loop.soon(lambda: stderr_tail(launch), gone)
                else:
                    gone("")
                return

        def wind_up() -> tuple[int, str]:
            if has_survivors:
                see_off(shells)
                family.end_survivors()
            remove_secrets(launch)
            return disk.measure(sandbox, _MANY_ENTRIES), stderr_tail(launch)

        def wound_up(result: tuple[int, str]) -> None:
            if has_survivors:
                self.reap()  # for their CPU time
            self._gone(run, family, ended, *result)

        if has_survivors:
            processes.kill_group(family.leader)
        self._loop.in_background(self._spawners, wind_up, wound_up)

    def _gone(self, run: Run, family: Family, ended: Ended, disk_kib: int, tail: str) -> None:
        del self._marked[family.mark]
        run.meter.note_disk(disk_kib)
        cause = settle(run, family, ended.cause) or full_disk_cause(run, ended.exit, disk_kib)
        if family.group is not None:
            family.group.close()
        if cause and not ended.cause:
            logging.info("%s: %s", job_of(run.key), cause.reason)
        self._end(run, replace(ended, cause=cause, usage=run.meter.usage(), stderr_tail=tail))

    def _end(self, run: Run, ended: Ended) -> None:
        run.ended = ended
        self._journal.append(ended)
        self._mend_journal()
        self._tell(ended)
