"""`kuntur wait`."""

import click

from kuntur.cli import interrupts, jobs, options, watching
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
    machine. Ctrl-C stops the waiting, not the jobs.

    \b
    Examples:
      kuntur wait
      kuntur wait 12 13.0
      kuntur wait 12 --timeout 600
    """
    pool = connect()
    with interrupts.explained("The jobs were left as they are."):
        _check_that_they_exist(pool, ids)
        return watching.watch(pool, ids or _queued_clusters(pool), timeout=timeout, as_json=as_json)


def _check_that_they_exist(pool: Pool, ids: list[str]) -> None:
    if unknown := [target for target in ids if not pool.wait(target, timeout=0).total]:
        raise KunturError(
            f"there is no job or cluster {', '.join(unknown)}",
            remedy="`kuntur q` and `kuntur history` list those that there are.",
        )


def _queued_clusters(pool: Pool) -> list[str]:
    ads = pool.query(attributes=jobs.ID, mine=True)
    return list(map(str, dict.fromkeys(jobs.job_id(ad).cluster for ad in ads)))
