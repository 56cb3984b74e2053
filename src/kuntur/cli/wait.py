"""`kuntur wait`."""

import click

from kuntur.cli import dags, interrupts, jobs, options, watching
from kuntur.client.pool import Pool, connect
from kuntur.errors import KunturError


@click.command("wait")
@options.ids
@click.option(
    "--timeout",
    type=click.FloatRange(min=0),
    metavar="SECONDS",
    help="Stop waiting after this long, with status 124.",
)
@options.as_json
def command(ids: list[str], timeout: float | None, as_json: bool) -> int:
    """Wait for jobs to end, and say how they went.

    An ID is a cluster (12) or one job (12.3), and may have ended already. Without any, it waits
    for your clusters that are in the queue now.

    The status is 0 if every job succeeded, and 1 if any failed, was removed, is held or fits no
    machine. A DAG counts as it ends, or as held if it can only wait for such a node.
    Ctrl-C stops the waiting, not the jobs.

    \b
    Examples:
      kuntur wait
      kuntur wait 12 13.0
      kuntur wait 12 --timeout 600
    """
    pool = connect()
    with interrupts.explained("The jobs were left as they are."):
        _check_that_they_exist(pool, ids)
        ids = ids or _queued_clusters(pool)
        if not (runners := dags.among(pool, ids)):
            return watching.watch(pool, ids, timeout=timeout, as_json=as_json)
        from kuntur.cli import dag_watching

        others = [target for target in ids if target not in runners]
        return dag_watching.watch(pool, runners, others, timeout=timeout, as_json=as_json)


def _check_that_they_exist(pool: Pool, ids: list[str]) -> None:
    if unknown := [target for target in ids if not pool.wait(target, timeout=0).total]:
        raise KunturError(
            f"there is no job or cluster {', '.join(unknown)}",
            remedy="`kuntur q` and `kuntur history` list those that there are.",
        )


def _queued_clusters(pool: Pool) -> list[str]:
    """A DAG stands for its nodes, one of which may fail and yet succeed when it is retried."""
    ads = pool.query(attributes=(*jobs.ID, "DAGManJobId"), mine=True)
    dag_of = {jobs.job_id(ad).cluster: ad.integer("DAGManJobId", 0) for ad in ads}
    return [str(cluster) for cluster, dag in dag_of.items() if dag == cluster or dag not in dag_of]
