"""What a queue costs when it is deep, busy or empty."""

import contextlib
import time
from pathlib import Path

import psutil
import rows
from checks import require
from rows import Samples
from systems import Pool

_LISTINGS = 3
_SETTLING_SECONDS = 2
_EVENTS_SECONDS = 120
_FOR_AN_HOUR = "3600"
_CPUCLOCK_SCHED = 2


def deep_queue(pool: Pool, folder: Path, jobs: int) -> Samples:
    """The jobs stay idle, since they ask for more cores than the machine has."""
    (folder / "job.sub").write_text(
        f"executable = /bin/true\narguments = $(Process)\nrequest_cpus = {pool.slots + 1}\n"
        f"log = job.log\nqueue {jobs}\n"
    )
    before = _daemons_kb(pool)
    submit = pool.timed("condor_submit job.sub", folder)
    _await_events(folder, "000", jobs)
    added = _daemons_kb(pool) - before
    listings = pool.timed("condor_q -af ClusterId ProcId JobStatus > listed", folder, _LISTINGS)
    listed = [line.split()[1:] for line in (folder / "listed").read_text().splitlines()]
    require(
        sorted(listed) == sorted([str(proc), "1"] for proc in range(jobs)),
        f"condor_q did not list each of the {jobs} jobs once, as idle",
    )
    return {rows.SUBMIT: submit, rows.LISTING: listings, rows.QUEUED_MEMORY: [added / jobs]}


def busy_queue(pool: Pool, folder: Path, jobs: int) -> Samples:
    (folder / "job.sub").write_text(
        f"executable = /bin/sleep\narguments = {_FOR_AN_HOUR}\nrequest_disk = 1MB\n"
        f"log = job.log\nqueue {jobs}\n"
    )
    before = _daemons_kb(pool)
    pool.shell("condor_submit job.sub", folder)
    _await_events(folder, "001", jobs)
    added = _daemons_kb(pool) - before
    running = sum(map(_is_job, pool.processes()))
    require(running == jobs, f"{running} of the {jobs} jobs were running")
    return {rows.RUNNING_MEMORY: [added / jobs]}


def empty_queue(pool: Pool, folder: Path, times: int) -> Samples:
    listings = pool.timed("condor_q > listed", folder, times)
    require("0 jobs;" in (folder / "listed").read_text(), "condor_q did not show an empty queue")
    return {rows.EMPTY_LISTING: [1000 * seconds for seconds in listings]}


def idle(pool: Pool, folder: Path, seconds: int) -> Samples:
    time.sleep(_SETTLING_SECONDS)
    daemons = pool.processes()
    began, before = time.monotonic(), _cpu_seconds(daemons)
    time.sleep(seconds)
    require(pool.processes() == daemons, "the pool's processes changed while it was idle")
    return {rows.IDLE: [100 * (_cpu_seconds(daemons) - before) / (time.monotonic() - began)]}


def _await_events(folder: Path, number: str, jobs: int) -> None:
    deadline = time.monotonic() + _EVENTS_SECONDS
    while ("\n" + (folder / "job.log").read_text()).count(f"\n{number} (") < jobs:
        require(time.monotonic() < deadline, f"not all of the {jobs} jobs had event {number}")
        time.sleep(0.2)


def _daemons_kb(pool: Pool) -> float:
    """The sum of their PSS, which counts a page that several share only once."""
    time.sleep(_SETTLING_SECONDS)
    total = 0
    for process in pool.processes():
        with contextlib.suppress(psutil.NoSuchProcess):
            total += 0 if _is_job(process) else process.memory_full_info().pss
    return total / 1000


def _is_job(process: psutil.Process) -> bool:
    try:
        # HTCondor may give the program another name, but not other arguments.
        return process.cmdline()[1:] == [_FOR_AN_HOUR]
    except psutil.NoSuchProcess:
        return False


def _cpu_seconds(processes: set[psutil.Process]) -> float:
    """By the clocks of clock_getcpuclockid(3), since psutil counts in steps of 10 ms."""
    return sum(time.clock_gettime(~process.pid << 3 | _CPUCLOCK_SCHED) for process in processes)
