"""Computes on two Dask workers and scales down. It reports each step, and waits for a line."""

import json
import os
import shlex
import sys

from dask_jobqueue import HTCondorCluster
from distributed import Client

cluster = HTCondorCluster(
    cores=1,
    memory="512MiB",
    disk="10MiB",
    nanny=False,
    log_directory="logs",
    job_script_prologue=[f"export PYTHONPATH={shlex.quote(os.environ['PYTHONPATH'])}"],
    worker_extra_args=["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"],
    scheduler_options={"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"},
)
with cluster, Client(cluster) as client:
    cluster.scale(jobs=2)
    client.wait_for_workers(2, timeout=120)
    total = client.submit(sum, client.map(lambda number: number**2, range(20))).result()
    sandboxes = list(client.run(lambda: os.environ["_CONDOR_SCRATCH_DIR"]).values())
    print(json.dumps({"total": total, "sandboxes": sandboxes}), flush=True)
    sys.stdin.readline()
    cluster.scale(0)
    sys.stdin.readline()
