"""`kuntur q`."""

import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import click

from kuntur.classad import ClassAd
from kuntur.cli import dags, jobs, listing, nodes, options, output, problems, progress, words
from kuntur.cli.tables import Column, print_table
from kuntur.client.pool import Jobs, Pool, connect, runs_in
from kuntur.model.ids import JobId
from kuntur.model.workflows import is_runner
from kuntur.protocol.api import Progress

_BATCH_ATTRIBUTES = (
    *jobs.STATE,
    *nodes.ATTRIBUTES,
    *dags.COUNTS,
    *("JobUniverse", "DAGManJobId"),
    *("JobBatchName", "Cmd", "QDate", "User", "JobDisconnectedDate"),
)
_JOB_ATTRIBUTES = (
    *jobs.STATE,
    *jobs.COMMAND,
    *jobs.RUN_TIME,
    *nodes.ATTRIBUTES,
    *dags.NAME,
    *("RequestCpus", "RequestMemory", "HoldReason", "User", "JobDisconnectedDate", "RemoteHosts"),
)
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

    def add(self, ad: ClassAd, count: int = 1) -> str:
        """Of a run of jobs, only the first is kept."""
        state = jobs.state(ad)
        self.states[state] += count
        if state == "held":
            self.held.append(jobs.job_id(ad))
        self.out_of_contact += count * _is_out_of_contact(ad, state)
        return state


def _is_out_of_contact(ad: ClassAd, state: str) -> bool:
    is_placed = state in ("starting", "running", "suspended")
    return is_placed and ad.integer("JobDisconnectedDate", 0) > 0


@dataclass
class _Batch:
    first: ClassAd
    sizes: dict[int, int] = field(default_factory=dict)  # of its clusters, as submitted
    states: Counter[str] = field(default_factory=Counter)
    nodes: int = 0  # of its parallel jobs
    is_dag: bool = False  # `first` is its runner, and `states` counts its nodes' queued jobs


def _show_batches(pool: Pool, audience: jobs.Audience, limit: int | None) -> None:
    tally = _Tally()
    batches: dict[tuple[str, str | int], _Batch] = {}
    dag_of: dict[tuple[str, int], _Batch] = {}  # by user and runner, sub-DAGs' too
    for ad in runs_in(pool, attributes=_BATCH_ATTRIBUTES, mine=audience.mine):
        cluster = ad.integer("ClusterId", 0)
        user = ad.string("User", "")
        dag = dag_of.get((user, ad.integer("DAGManJobId", 0))) if dag_of else None
        if is_runner(ad):
            if dag is None:
                dag = batches[user, cluster] = _Batch(ad, {cluster: 1}, is_dag=True)
            dag_of[user, cluster] = dag
            if (state := tally.add(ad, ad.length)) != "running":
                dag.states[state] += ad.length
            continue
        if dag is not None:
            dag.states[tally.add(ad, ad.length)] += ad.length
            continue
        key = user, ad.string("JobBatchName", "") or cluster
        batch = batches.get(key) or batches.setdefault(key, _Batch(ad))
        if cluster not in batch.sizes:
            batch.sizes[cluster] = ad.integer("TotalSubmitProcs", 0)
        batch.states[tally.add(ad, ad.length)] += ad.length
        batch.nodes += ad.length * nodes.count(ad)
    if not batches:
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
    rows = (_batch_row(pool, audience, batch) for batch in list(batches.values())[:limit])
    print_table(audience.columns(columns), rows)
    for batch in list(batches.values())[:limit]:
        if batch.is_dag and (standing := dags.standing(batch.first)):
            output.say(f"DAG {jobs.job_id(batch.first).cluster}: {standing}.", "dim")
    _show_footer(tally, "in the queue", pool.wait(timeout=0) if tally.states["idle"] else None)
    _explain_holds(pool, tally, None)


def _nothing(audience: jobs.Audience) -> str:
    if audience.mine:
        return "You have no jobs in the queue (--all-users shows everyone's)."
    return "The queue is empty."


def _batch_row(pool: Pool, audience: jobs.Audience, batch: _Batch) -> list[str]:
    states = batch.states
    total = None
    if batch.is_dag:
        of_dag = dags.nodes(batch.first)
        states = states + Counter(succeeded=of_dag["done"], failed=of_dag["failed"])
        total = of_dag.total()
    elif states.total() != sum(batch.sizes.values()):  # some have left, or are yet to be made
        states = progress.by_state(pool.wait(list(batch.sizes), timeout=0))
    first, *others = batch.sizes
    return [
        f"{first}"
        + (f" +{len(others):,} more" if len(others) > 2 else "".join(f",{c}" for c in others)),
        *audience.owner(batch.first),
        batch.first.string("JobBatchName", "") or jobs.command_line(batch.first),
        words.moment(batch.first.integer("QDate", None)),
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
    if tally.held:
        problems.show(pool.why(chosen, states=["held"]), sys.stdout)
