"""`kuntur history`."""

import sys
from functools import partial

import click

from kuntur.classad import ClassAd
from kuntur.cli import dags, jobs, listing, nodes, options, output, words
from kuntur.cli.tables import Column, print_table
from kuntur.client.pool import connect
from kuntur.formats import node_files

_SCREENFUL = 20
_ATTRIBUTES = (
    *jobs.ENDING,
    *jobs.COMMAND,
    *jobs.RUN_TIME,
    *node_files.ATTRIBUTES,
    *dags.NAME,
    *dags.COUNTS,
    "NumFailedNodes",
    "EnteredCurrentStatus",
    "RemoveReason",
    "User",
)
_COLUMNS = (
    Column("ID"),
    Column("RESULT", styles=jobs.STYLES),
    Column("ENDED"),
    Column("TIME", right=True),
    Column("NODES", right=True, optional=True),
    Column("COMMAND", elastic=True),
    Column("CAUSE", elastic=True, optional=True),
)


@click.command("history")
@options.ids
@options.all_users
@options.constraint
@options.attributes
@options.limit
@options.as_json
def command(
    ids: list[str],
    all_users: bool,
    constraint: str | None,
    attributes: list[str] | None,
    limit: int | None,
    as_json: bool,
) -> None:
    """Show the jobs that have left the queue, the latest first.

    An ID is a cluster (12) or one job (12.3). If nothing is chosen, a terminal shows the latest
    20 jobs and a pipe gets them all. --json prints whole job ads. In a shared pool it shows your
    own jobs, unless you give ids or --all-users.

    \b
    Examples:
      kuntur history
      kuntur history 12 -c 'ExitCode != 0'
      kuntur history 12 -a ProcId,RemoteWallClockTime,MemoryUsage
      kuntur history --limit 1 --json
    """
    pool = connect()
    audience = jobs.Audience.of(pool, ids, all_users)
    search = partial(pool.history, ids or None, constraint=constraint, mine=audience.mine)
    if as_json or attributes:
        ads = search(attributes=attributes, limit=limit)
        listing.print_ads(ads, attributes, as_json=as_json)
        return
    is_glance = not (ids or constraint or limit) and output.is_terminal(sys.stdout)
    limit = _SCREENFUL if is_glance else limit
    ads = search(attributes=_ATTRIBUTES, limit=limit)
    shown = print_table(audience.columns(_COLUMNS), (_row(ad, audience) for ad in ads))
    if not shown:
        which = "such job" if ids or constraint else "job"
        which += " of yours" * audience.mine
        output.say(f"No {which} has left the queue. `kuntur q` shows those that are in it.")
    elif is_glance and shown == limit:
        output.say(f"\nThese are the latest {limit}. For more, give --limit or a cluster.", "dim")


def _row(ad: ClassAd, audience: jobs.Audience) -> list[str]:
    state = jobs.state(ad)
    cause = ad.string("RemoveReason", "") if state == "removed" else ""
    if state == "failed":
        cause = jobs.fatal_signal(ad) or f"exit code {ad.integer('ExitCode', 0)}"
    elif state == "succeeded":
        cause = nodes.failures(ad)
    if state != "removed":
        cause = dags.standing(ad) or cause
    return [
        str(jobs.job_id(ad)),
        *audience.owner(ad),
        state,
        words.moment(ad.integer("EnteredCurrentStatus", None)),
        words.duration(ad.real("RemoteWallClockTime", 0.0)),
        nodes.cell(ad),
        dags.title(ad),
        cause,
    ]
