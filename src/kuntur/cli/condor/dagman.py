"""`condor_dagman`: the program of a DAG's own job."""

import os

from kuntur.cli.condor.dag_flags import dagman_options
from kuntur.errors import KunturError
from kuntur.model.ids import JobId, parse_target


def main(words: list[str]) -> int:
    options = dagman_options(words)
    if not (own_id := os.environ.get("CONDOR_ID")):
        raise KunturError(
            "this program works only as a job of the scheduler universe",
            remedy="Queue it with `condor_submit_dag FILE` or `kuntur run FILE.dag`.",
        )
    from kuntur.dag.lifetime import run_dag

    cluster, proc = parse_target(own_id)
    return run_dag(options, JobId(cluster, proc or 0))
