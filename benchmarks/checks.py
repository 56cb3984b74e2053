"""A run counts only if its work was really done."""

import signal
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from systems import BenchmarkError, System

from kuntur.formats.eventlog import LogReader

_EXECUTING, _TERMINATED = 1, 5


def run_script(main: Callable[[], int | None]) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the pools are stopped
    try:
        sys.exit(main())
    except (BenchmarkError, OSError) as error:
        sys.exit(f"The benchmark failed: {error}")
    except KeyboardInterrupt:
        sys.exit("Interrupted.")


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise BenchmarkError(otherwise)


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


def check_history(system: System, folder: Path, cluster: int, jobs: int) -> None:
    """This also lets the pool finish its bookkeeping before the next run is timed."""
    script = f"""
        while [[ -n $(condor_q {cluster} -af ProcId) ]]; do sleep 0.2; done
        condor_history {cluster} -af JobStatus ExitCode"""
    endings = Counter(system.shell(script, folder).splitlines())
    if endings != {"4 0": jobs}:
        raise BenchmarkError(f"of {jobs} jobs, the history's statuses and codes are {endings}")
