"""How fast jobs get through: many at once, one at a time, and as a DAG."""

import contextlib
import os
import shlex
import sys
import time
from pathlib import Path

import rows
from checks import check_history, check_log, require
from rows import Samples
from systems import HyperQueue, Kuntur, Pool, System, Xargs

from kuntur.formats.eventlog import LogReader

TRUE = "executable = /bin/true\n"
_COPY = """executable = /bin/cp
transfer_executable = false
arguments = input output.$(Process)
should_transfer_files = YES
transfer_input_files = input
transfer_output_files = output.$(Process)
"""
_INPUT_BYTES = 1024
_WAIT = "condor_wait -wait 600"


def warm_up(pool: System, folder: Path) -> None:
    """Jobs that are not counted, so that what a pool loads with its first is loaded."""
    (folder / "warm-up").mkdir()
    (folder / "warm-up").chmod(0o1777)
    _copies(pool, folder / "warm-up", 2)


def empty_jobs(pool: Pool, folder: Path, jobs: int) -> Samples:
    return {rows.EMPTY_JOBS: [jobs / run_cluster(pool, folder, TRUE, jobs)]}


def empty_jobs_by_xargs(xargs: Xargs, folder: Path, jobs: int) -> Samples:
    (seconds,) = xargs.timed(f"seq {jobs} | xargs -P {xargs.slots} -n 1 /bin/true", folder)
    return {rows.EMPTY_JOBS: [jobs / seconds]}


def empty_jobs_by_hyperqueue(peer: HyperQueue, folder: Path, jobs: int) -> Samples:
    program = Path(__file__).with_name("hyperqueue_jobs.py")
    command = shlex.join([sys.executable, str(program), str(peer.slots), str(jobs)])
    seconds = float(peer.shell(f"{peer.CONFINED} {command}", folder).split()[-1])
    return {rows.EMPTY_JOBS: [jobs / seconds]}


def transfer_jobs(pool: Pool, folder: Path, jobs: int) -> Samples:
    return {rows.TRANSFER_JOBS: [jobs / _copies(pool, folder, jobs)]}


def one_job(pool: Pool, folder: Path, times: int) -> Samples:
    """The API is held against the peers' commands."""
    (folder / "job.sub").write_text(f"{TRUE}log = $(name).log\nqueue\n")
    script = f"condor_submit name=$i job.sub; {_WAIT} $i.log"
    # The first is not counted, as it follows no other job.
    milliseconds = [1000 * seconds for seconds in pool.timed(script, folder, 1 + times)[1:]]
    for number in range(1 + times):
        check_history(pool, folder, check_log(folder / f"{number}.log", 1), 1)
    by_api = _one_job_by_api(pool, folder, times) if isinstance(pool, Kuntur) else milliseconds
    return {rows.ONE_JOB: milliseconds, rows.ONE_JOB_BY_API: by_api}


def chain(pool: Pool, folder: Path, nodes: int) -> Samples:
    (folder / "node.sub").write_text(f"{TRUE}log = node.log\nqueue\n")
    lines = [f"JOB n{node} node.sub\n" for node in range(nodes)]
    lines += [f"PARENT n{node - 1} CHILD n{node}\n" for node in range(1, nodes)]
    (folder / "chain.dag").write_text("".join(lines))
    seconds = pool.timed(f"condor_submit_dag chain.dag; {_WAIT} chain.dag.dagman.log", folder)
    check_log(folder / "chain.dag.dagman.log", 1)
    entries = LogReader().feed((folder / "node.log").read_bytes())
    steps = [(e.number, e.attributes.get("ReturnValue")) for e in entries if e.number in (0, 1, 5)]
    submitted_run_and_succeeded = [(0, None), (1, None), (5, 0)]
    require(steps == submitted_run_and_succeeded * nodes, "the nodes did not run once, in order")
    return {rows.CHAIN: seconds}


def _one_job_by_api(pool: Kuntur, folder: Path, times: int) -> list[float]:
    api, milliseconds = pool.connect(), []
    with contextlib.chdir(folder):
        for number in range(1 + times):
            began = time.perf_counter()
            api.wait(api.submit("job.sub", macros={"name": f"api{number}"}), timeout=60)
            milliseconds.append(1000 * (time.perf_counter() - began))
    for number in range(1 + times):
        check_history(pool, folder, check_log(folder / f"api{number}.log", 1), 1)
    return milliseconds[1:]


def _copies(pool: System, folder: Path, jobs: int) -> float:
    data = os.urandom(_INPUT_BYTES)
    (folder / "input").write_bytes(data)
    seconds = run_cluster(pool, folder, _COPY, jobs)
    copies = [file.read_bytes() for file in folder.glob("output.*")]
    require(copies == [data] * jobs, "not every job sent back a copy of its input")
    return seconds


def run_cluster(pool: System, folder: Path, description: str, jobs: int) -> float:
    (folder / "job.sub").write_text(f"{description}log = job.log\nqueue {jobs}\n")
    (seconds,) = pool.timed(f"condor_submit job.sub; {_WAIT} job.log", folder)
    check_history(pool, folder, check_log(folder / "job.log", jobs), jobs)
    return seconds
