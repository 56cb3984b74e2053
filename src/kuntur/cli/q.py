"""`kuntur q`."""

import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator

import click

from kuntur.classad import ClassAd
from kuntur.cli import dags, jobs, listing, nodes, options, output, problems, progress, words
from kuntur.cli.tables import Column, print_table
from kuntur.client import views
from kuntur.client.machines import absent_machines
from kuntur.client.pool import Jobs, Pool, connect
from kuntur.client.requests import runs_in
from kuntur.formats import node_files
from kuntur.model.ids import JobId
from kuntur.protocol.api import Progress
from kuntur.protocol.views import Batch

_JOB_ATTRIBUTES = (
    *jobs.STATE,
    *jobs.COMMAND,
    *jobs.RUN_TIME,
    *node_files.ATTRIBUTES,
    *dags.NAME,
    *("RequestCpus", "RequestMemory", "HoldReason", "User", "JobDisconnectedDate", "RemoteHosts"),
)
_AWAY, _AWAY_ATTRIBUTES = "JobDisconnectedDate > 0", (*jobs.STATE, "JobDisconnectedDate")
# Those that every table has, and those that appear when a batch has jobs in them.
_COUNTED = ("idle", "starting", "running", "suspended", "held", "succeeded", "failed", "removed")
_ALWAYS_COUNTED = ("idle", "running", "succeeded")


@click.command("q")
@options.ids
@click.option("-j", "--jobs", "each_job", is_flag=True, help="One row for each job.")
@click.option("-w", "--watch", is_flag=True, help="A live bar for each batch, until Ctrl-C.")
@options.all_users
@options.constraint
@options.attributes
@options.limit
@options.as_json
def command(
    ids: list[str],
    each_job: bool,
    watch: bool,
    all_users: bool,
    constraint: str | None,
    attributes: list[str] | None,
    limit: int | None,
    as_json: bool,
) -> None:
    """Show the jobs in the queue, and why any are held.

    There is a row for each batch: a cluster, or the clusters that share a batch_name, or a
    DAG, whose row counts its nodes. With ids (12, 12.3), a constraint or --jobs, there is a row
    for each job. --json prints whole job ads.
    In a shared pool it shows your own jobs, unless you give ids or --all-users.

    \b
    Examples:
      kuntur q
      kuntur q 12
      kuntur q --watch
      kuntur q -c 'JobStatus == 5' -a ClusterId,ProcId,HoldReason
      kuntur q 12.3 --json
    """
    if watch and (each_job or constraint or attributes or limit or as_json):
        raise click.UsageError("--watch shows whole batches, so it takes only ids and --all-users.")
    pool = connect()
    audience = jobs.Audience.of(pool, ids, all_users)
    if watch:
        from kuntur.cli import q_watch

        q_watch.watch(pool, audience, ids)
    elif as_json or attributes:
        ads = pool.query(
            ids or None,
            constraint=constraint,
            attributes=attributes,
            limit=limit,
            mine=audience.mine,
        )
        listing.print_ads(ads, attributes, as_json=as_json)
    elif ids or constraint or each_job:
        _show_jobs(pool, audience, ids, constraint, limit)
    else:
        _show_batches(pool, audience, limit)


class _Tally:
    """Counts the jobs that pass through it, and keeps the held ones."""

    def __init__(self) -> None:
        self.states: Counter[str] = Counter()
        self.held: list[JobId] = []
        self.out_of_contact = 0

    def add(self, ad: ClassAd) -> str:
        state = jobs.state(ad)
        self.states[state] += 1
        if state == "held":
            self.held.append(jobs.job_id(ad))
        self.out_of_contact += _is_out_of_contact(ad, state)
        return state


def _is_out_of_contact(ad: ClassAd, state: str) -> bool:
    is_placed = state in ("starting", "running", "suspended")
    return is_placed and ad.integer("JobDisconnectedDate", 0) > 0


def _show_batches(pool: Pool, audience: jobs.Audience, limit: int | None) -> None:
    found, tally = views.batches(pool._transport, mine=audience.mine, limit=limit), _Tally()
    tally.states.update(found.queued)
    if not (found.batches or found.queued):
        output.say(f"{_nothing(audience)} `kuntur history` shows the jobs that have left it.")
        return
    columns = [
        Column("CLUSTER", elastic=True),
        Column("BATCH", elastic=True),
        Column("SUBMITTED"),
        *(Column(state.upper(), right=True, optional=True) for state in _COUNTED),
        Column("TOTAL", right=True),
        Column("NODES", right=True, optional=True),
    ]
    print_table(audience.columns(columns), (_batch_row(audience, each) for each in found.batches))
    runners = [JobId(each.id, 0) for each in found.batches if each.runner]
    for ad in pool.query(runners, attributes=[*jobs.STATE, *dags.COUNTS]):
        if standing := dags.standing(ad):
            output.say(f"DAG {jobs.job_id(ad).cluster}: {standing}.", "dim")
    if absent_machines(pool._transport):
        away = runs_in(pool, constraint=_AWAY, attributes=_AWAY_ATTRIBUTES, mine=audience.mine)
        tally.out_of_contact = sum(
            ad.length * _is_out_of_contact(ad, jobs.state(ad)) for ad in away
        )
    _show_footer(tally, "in the queue", pool.wait(timeout=0) if tally.states["idle"] else None)
    _explain_holds(pool, tally, None)


def _nothing(audience: jobs.Audience) -> str:
    if audience.mine:
        return "You have no jobs in the queue (--all-users shows everyone's)."
    return "The queue is empty."


def _batch_row(audience: jobs.Audience, batch: Batch) -> list[str]:
    states = Counter(batch.counts)
    total = states.total()
    if batch.runner not in (None, "running"):  # which its owner must get to see
        states[batch.runner] += 1
    clusters, others = (
        ([batch.id], 0) if batch.runner else (batch.clusters, batch.cluster_count - 1)
    )
    return [
        f"{clusters[0]} +{others:,} more" if others > 2 else ",".join(map(str, clusters)),
        *audience.owner(ClassAd({"User": batch.user})),
        batch.name,
        words.moment(batch.submitted),
        *(_number(states[state], state in _ALWAYS_COUNTED) for state in _COUNTED),
        f"{total or states.total():,}",
        _number(batch.nodes, False),
    ]


def _number(number: int, even_zero: bool) -> str:
    return f"{number:,}" if number or even_zero else ""


def _show_jobs(
    pool: Pool, audience: jobs.Audience, ids: list[str], constraint: str | None, limit: int | None
) -> None:
    tally = _Tally()
    ads = pool.query(
        ids or None,
        constraint=constraint,
        attributes=_JOB_ATTRIBUTES,
        limit=limit,
        mine=audience.mine,
    )
    columns = [
        Column("ID"),
        Column("STATE", styles=jobs.STYLES | {"out": "yellow"}),
        Column("TIME", right=True),
        Column("NODES", right=True, optional=True),
        Column("CPUS", right=True),
        Column("MEMORY", right=True),
        Column("MACHINE", elastic=True, optional=True),
        Column("COMMAND", elastic=True),
        Column("HOLD REASON", optional=True),
    ]
    if shown := print_table(audience.columns(columns), _job_rows(ads, audience, tally)):
        # The pool's verdict is on whole ids, so it would not be true of a part of them.
        is_whole = constraint is None and shown != limit
        wanted = is_whole and tally.states["idle"]
        _show_footer(tally, "shown", pool.wait(ids or None, timeout=0) if wanted else None)
        _explain_holds(pool, tally, (ids or None) if is_whole else tally.held)
    elif constraint or not ids:
        unmet = f"No queued job{' of yours' * audience.mine} meets the constraint."
        output.say(unmet if constraint else _nothing(audience))
    output.warn(jobs.why_absent(pool, target) for target in jobs.absent(pool, ids))


def _job_rows(
    ads: Iterable[ClassAd], audience: jobs.Audience, tally: _Tally
) -> Iterator[list[str]]:
    now = time.time()
    # A terminal has no room for the reasons beside the jobs, and shows them only beneath.
    with_reasons = not output.is_terminal(sys.stdout)
    for ad in ads:
        state = tally.add(ad)
        memory = ad.real("RequestMemory", None)
        yield [
            str(jobs.job_id(ad)),
            *audience.owner(ad),
            "out of contact" if _is_out_of_contact(ad, state) else state,
            words.duration(jobs.run_time(ad, now)),
            nodes.cell(ad),
            str(ad.integer("RequestCpus", "")),
            "" if memory is None else words.size(memory),
            nodes.machines(ad),
            dags.title(ad),
            ad.string("HoldReason", "") if with_reasons and state == "held" else "",
        ]


def _show_footer(tally: _Tally, where: str, verdict: Progress | None) -> None:
    counts = progress.listed(tally.states)
    output.say(f"\n{words.count(tally.states.total())} {where}: {counts}.")
    if away := tally.out_of_contact:
        are = words.agree(away, "is", "are")
        output.say(f"{words.count(away)} {are} out of contact: see `kuntur why`.", "yellow")
    if verdict and (stuck := verdict.unmatchable):
        output.say(f"\n{words.count(stuck, 'idle job')} can never start:", "yellow")
        for obstacle in verdict.obstacles:
            output.say(output.wrapped(sys.stdout, obstacle, "  "))
    if verdict and verdict.delays:
        output.say("\nIdle jobs wait because:", "yellow")
        for delay in verdict.delays:
            output.say(output.wrapped(sys.stdout, delay, "  "))


def _explain_holds(pool: Pool, tally: _Tally, chosen: Jobs | None) -> None:
    if tally.states["held"]:
        problems.show(pool.why(chosen, states=["held"]), sys.stdout)
