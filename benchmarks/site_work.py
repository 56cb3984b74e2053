"""Jobs on PostgreSQL and through pilots, and a standby's takeover."""

import os
import signal
import time
from pathlib import Path

import rows
from checks import require
from rows import Samples
from running_jobs import TRUE, run_cluster
from site_systems import OnPilots, Slurm, WithStandby
from systems import Kuntur

import kuntur

_NOTE_RUN = "echo {} >> runs"


def empty_jobs(pool: Kuntur, folder: Path, jobs: int) -> Samples:
    return {rows.ON_POSTGRESQL: [jobs / run_cluster(pool, folder, TRUE, jobs)]}


def short_jobs_by_pilots(pool: OnPilots, folder: Path, jobs: int) -> Samples:
    description = f"shell = {_NOTE_RUN.format('$(Process)')}\nshould_transfer_files = NO\n"
    return _checked(run_cluster(pool, folder, description, jobs), folder, jobs)


def short_jobs_by_slurm(slurm: Slurm, folder: Path, jobs: int) -> Samples:
    job = _NOTE_RUN.format("$SLURM_ARRAY_TASK_ID")
    submit = f"sbatch --array 0-{jobs - 1} --output /dev/null --wrap '{job}'"
    (seconds,) = slurm.timed(f"{submit}; while [[ $(squeue -h) ]]; do sleep 0.2; done", folder)
    return _checked(seconds, folder, jobs)


def takeover(pair: WithStandby, folder: Path, jobs: int) -> Samples:
    (job := folder / "job.sub").write_text(f"{TRUE}queue {jobs}\n")
    samples = {}
    with pair.server("first") as (first, api), pair.server("second") as (second, standby):
        api.submit(job)
        samples[rows.AFTER_KILL] = [_until_submitted(first.pid, signal.SIGKILL, standby, job)]
        with pair.server("third") as (_, api):
            samples[rows.AFTER_STOP] = [_until_submitted(second.pid, signal.SIGSTOP, api, job)]
            require(len(list(api.query())) == 3 * jobs, "jobs were lost or doubled")
    return samples


def _until_submitted(active: int, number: int, standby: kuntur.Pool, job: Path) -> float:
    began = time.monotonic()
    os.kill(active, number)
    standby.submit(job)
    return time.monotonic() - began


def _checked(seconds: float, folder: Path, jobs: int) -> Samples:
    runs = sorted(map(int, (folder / "runs").read_text().split()))
    require(runs == list(range(jobs)), "not every job ran once")
    return {rows.THROUGH_PILOTS: [seconds]}
