"""The work that is timed. To add some, write a function and list it in `WORK`."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from systems import BenchmarkError, System

from kuntur.formats.eventlog import LogReader

_EXECUTING, _TERMINATED = 1, 5


class Work(NamedTuple):
    """`measure` does the work in an empty folder, checks the result, and returns the seconds."""

    title: str
    jobs: int
    measure: Callable[[System, Path, int], float]


def _empty_jobs(system: System, folder: Path, jobs: int) -> float:
    (folder / "job.sub").write_text(f"executable = /bin/true\nlog = job.log\nqueue {jobs}\n")
    seconds = _timed(system, folder, "condor_submit job.sub; condor_wait -wait 1800 job.log")
    cluster = check_log(folder / "job.log", jobs)
    _check_history(system, folder, cluster, jobs)
    return seconds


WORK = {"empty-jobs": Work("/bin/true, from submit to the last event", 2000, _empty_jobs)}


def _timed(system: System, folder: Path, script: str) -> float:
    """Timed by the shell that runs it, so that entering a peer's chroot costs the peer nothing."""
    clock = "echo $EPOCHREALTIME"
    start, end = system.shell(f"{clock}; {{ {script}; }} >&2; {clock}", folder).split()
    return float(end) - float(start)


def check_log(log: Path, jobs: int) -> int:
    """Each job must have started once and exited once, with status 0. Returns their cluster."""
    entries = LogReader().feed(log.read_bytes())
    started = Counter(entry.job.proc for entry in entries if entry.number == _EXECUTING)
    exits = [entry for entry in entries if entry.number == _TERMINATED]
    succeeded = Counter(e.job.proc for e in exits if e.attributes.get("ReturnValue") == 0)
    if not (started == succeeded == Counter(range(jobs)) and len(exits) == jobs):
        raise BenchmarkError(
            f"of {jobs} jobs, the log shows {started.total()} starts, {len(exits)} exits "
            f"and {succeeded.total()} successes"
        )
    return exits[0].job.cluster


def _check_history(system: System, folder: Path, cluster: int, jobs: int) -> None:
    """This also lets the pool finish its bookkeeping before the next run is timed."""
    script = f"""
        while [[ -n $(condor_q {cluster} -af ProcId) ]]; do sleep 0.2; done
        condor_history {cluster} -af JobStatus ExitCode"""
    endings = Counter(system.shell(script, folder).splitlines())
    if endings != {"4 0": jobs}:
        raise BenchmarkError(f"of {jobs} jobs, the history's statuses and codes are {endings}")
