"""Reap the starter's children: jobs' programs, the orphans that they leave, and our helpers."""

import os
import resource
from collections.abc import Container, Iterator
from typing import NamedTuple

from kuntur.model.tickets import Exit
from kuntur.starter import processes


class Reaped(NamedTuple):
    pid: int
    mark: int  # 0 for a program that is known by its pid
    exit: Exit
    used: resource.struct_rusage


def reap(programs: Container[int]) -> Iterator[Reaped]:
    while True:
        try:
            # Only a look at first, as its mark is gone once it has been reaped.
            child = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        except ChildProcessError:
            return
        if child is None:
            return
        mark = 0 if child.si_pid in programs else processes.mark_on(child.si_pid)
        try:
            pid, status, used = os.wait4(child.si_pid, os.WNOHANG)
        except ChildProcessError:
            continue  # a thread was waiting for it too
        if pid:
            yield Reaped(pid, mark, exit_of(status), used)


def exit_of(status: int) -> Exit:
    if os.WIFSIGNALED(status):
        return Exit(signal=os.WTERMSIG(status), core_dumped=os.WCOREDUMP(status))
    return Exit(code=os.WEXITSTATUS(status))
