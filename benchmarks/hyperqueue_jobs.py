"""`hyperqueue_jobs.py SLOTS JOBS` prints the seconds that HyperQueue takes for `/bin/true` jobs."""

import sys
import time
from pathlib import Path

from hyperqueue import Client, Job
from hyperqueue.cluster import LocalCluster, WorkerConfig


def seconds_for(client: Client, jobs: int) -> float:
    """Its client looks only once a second, so a last task notes when the others have ended."""
    job = Job(default_workdir=Path.cwd())
    tasks = [job.program(["/bin/true"], stdout=None, stderr=None) for _ in range(jobs)]
    job.program(["date", "+%s.%N"], stdout="ended", stderr=None, deps=tasks)
    began = time.time()
    client.wait_for_jobs([client.submit(job)])  # raises if a task failed
    return float(Path("ended").read_text()) - began


if __name__ == "__main__":
    slots, jobs = map(int, sys.argv[1:])
    with LocalCluster(str(Path.cwd()), WorkerConfig(cores=slots)) as cluster:
        client = cluster.client()
        seconds_for(client, slots)
        seconds = seconds_for(client, jobs)
    print(seconds)
