"""Notice that a process was killed while its job was paused.

Nobody else would before the job goes on: its parent is stopped too, and under cgroup v1's freezer
it does not even die until then.
"""

import os
import signal
from collections.abc import Iterable
from typing import NamedTuple

# A process may die of others, such as SIGPIPE, in the course of its work just as the pause begins.
FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM)


class Casualty(NamedTuple):
    pid: int
    name: str
    signal: int


def find(pids: Iterable[int]) -> Casualty | None:
    for pid in pids:
        try:
            if casualty := _examine(pid):
                return casualty
        except (OSError, LookupError, ValueError):
            continue  # it is gone
    return None


def _examine(pid: int) -> Casualty | None:
    with open(f"/proc/{pid}/status", "rb") as file:
        status = dict(line.split(b":\t", 1) for line in file if b":\t" in line)
    name = status[b"Name"].rstrip(b"\n").decode(errors="replace")
    shared = int(status[b"ShdPnd"], 16)
    # Whatever signal is fatal, the kernel makes SIGKILL pending in each thread. It does that too
    # when one of them calls `exit` or `exec`, but then no signal was sent to the process.
    if shared and _has(shared | int(status[b"SigPnd"], 16), signal.SIGKILL):
        sent = (number for number in (*FROM_OUTSIDE, *range(1, 32)) if _has(shared, number))
        return Casualty(pid, name, int(next(sent, signal.SIGKILL)))
    if status[b"State"].startswith(b"Z"):
        with open(f"/proc/{pid}/stat", "rb") as file:
            ending = int(file.read().rpartition(b")")[2].split()[49])
        if os.WIFSIGNALED(ending) and os.WTERMSIG(ending) in FROM_OUTSIDE:
            return Casualty(pid, name, os.WTERMSIG(ending))
    return None


def _has(mask: int, number: int) -> bool:
    return bool(mask >> (number - 1) & 1)
