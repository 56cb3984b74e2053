"""All the processes that come of one spawn, reached through their cgroup if they have one."""

import contextlib
import signal
import time
from dataclasses import dataclass, field

from kuntur.starter import casualties, processes
from kuntur.starter.cgroups.base import Group, Shortage, members

_DYING_SECONDS = 5.0  # a killed process that is stuck on a hung mount must not hold up its ticket


@dataclass(slots=True, eq=False)
class Family:
    leader: int
    mark: int
    group: Group | None
    is_paused: bool = False
    watched: list[int] = field(default_factory=list)  # while it is paused

    def pause(self, paused: bool, *, watch_all: bool = False) -> None:
        if paused != self.is_paused:
            self.is_paused = paused
            if not (self.group and self.group.freeze(paused)):
                number = signal.SIGSTOP if paused else signal.SIGCONT
                processes.signal_family(self.mark, self.leader, number)
            self.watched = [self.leader, *(self._members() if watch_all else ())] if paused else []

    def casualty(self) -> casualties.Casualty | None:
        return casualties.find(self.watched)

    def _members(self) -> set[int]:
        if self.group is not None:
            return members(self.group.folders[0])
        return {each.pid for each in processes.families({self.mark: self.leader})[self.mark]}

    def ask_to_stop(self, number: int) -> None:
        if number == signal.SIGKILL:
            self.kill()
        else:
            processes.ask_to_stop(self.leader, number)
            self.pause(False)

    def kill(self) -> None:
        """Quick, and sure to end the program. `end_survivors` sees to what this misses."""
        self.watched = []
        processes.kill_group(self.leader)
        if self.group is not None:
            self.group.kill()

    def has_survivors(self) -> bool:
        """Once the program has been reaped."""
        if self.group is not None and self.group.is_populated():
            return True
        return any(processes.orphans_of(self.mark, self.leader))

    def end_survivors(self) -> None:
        """Kill them all and wait until they are gone, on a thread."""
        deadline, pause = time.monotonic() + _DYING_SECONDS, 0.001
        while time.monotonic() < deadline:
            if self.group is not None:
                self.group.kill()
            # A process that keeps forking and exiting outruns a search of /proc, but not this.
            for pid in processes.orphans_of(self.mark, self.leader):
                processes.kill_group(pid)
                processes.send_signal(pid, signal.SIGKILL)
            found = processes.signal_family(self.mark, self.leader, signal.SIGKILL)
            if not found and not self.has_survivors():
                return
            time.sleep(pause)
            pause = min(pause * 2, 0.1)

    def shortage(self) -> Shortage | None:
        with contextlib.suppress(OSError):
            return self.group.shortage() if self.group else None
        return None
