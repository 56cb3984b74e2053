"""`condor_q`. It shows the user's own jobs, unless they name others or administer the pool."""

import itertools
import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator

from kuntur.classad import ClassAd, Expr, any_of, is_true, parse, unparse
from kuntur.cli.condor import job_columns, workflow_jobs
from kuntur.cli.condor.ad_files import condition_of, read_ads
from kuntur.cli.condor.addressing import POOL_FLAGS, check_pool
from kuntur.cli.condor.batches import batch_table
from kuntur.cli.condor.flags import WORD, Arguments, Flag, Given, Syntax
from kuntur.cli.condor.launch import Failure
from kuntur.cli.condor.output import OUTPUT_FLAGS, VERSION, Printer, chosen_printer, plain_id
from kuntur.cli.condor.selection import CONSTRAINT, Selection, is_owner
from kuntur.cli.condor.user import User
from kuntur.client.pool import Pool, connect
from kuntur.model.jobs import Status, Universe

SYNTAX = Syntax(
    "condor_q",
    "[CLUSTER | CLUSTER.PROC | OWNER]...",
    "List the jobs in the queue.",
    [
        CONSTRAINT,
        Flag("allusers", 2, "", "everyone's jobs", aliases=(("all-users", 2),)),
        Flag("submitter", 1, "NAME", "the jobs of this user or accounting group"),
        Flag("hold", 2, "", "only held jobs, and why", aliases=(("held", 3),)),
        Flag("run", 1, "", "only running and suspended jobs, and where"),
        Flag("idle", 3, "", "only idle jobs"),
        Flag("io", 2, "", "only jobs whose files are being transferred"),
        Flag("limit", 3, "N", "at most N jobs"),
        Flag("batch", 2, "", "a line for each batch (the default)", aliases=(("progress", 3),)),
        Flag("nobatch", 3, "", "a line for each job"),
        Flag("dag", 2, "", "a DAG's id also means its nodes; with -nobatch, show them under it"),
        Flag("totals", 3, "", "only the totals"),
        Flag("cputime", 2, "", "CPU time in place of run time"),
        Flag("currentrun", 3, "", "the run time of the present attempt alone"),
        Flag("cumulative-time", 3, "", "the run time of all attempts (the default)"),
        Flag("analyze", 2, "", "say why, as `kuntur why` does", aliases=(("analyse", 2),)),
        Flag("better-analyze", 2, "", "the same", aliases=(("better-analyse", 2),)),
        Flag("jobads", 4, "FILE", "list the ads in FILE, or -, and not the queue"),
        Flag("userlog", 1, "LOG", "list the jobs in an event log, and not the queue"),
        *OUTPUT_FLAGS,
        *POOL_FLAGS,
        Flag("global", 1, "", "all the pool's queues (it has one)"),
        Flag("stream-results", 2, "", "print jobs as they come (always so)"),
        VERSION,
    ],
    missing="""address reverse-analyze schedd-constraint factory jobset autocluster group-by
        unmatchable debug direct dry-run expert grid goodput hold-codes holdcodes aaf
        print-format profile machine mconstraint slotconstraint slotads userprios nouserprios
        verbose capture-raw-results""",
    examples=["-nobatch", "12 -af:j JobStatus RemoteHost", "-constraint 'NumJobStarts > 1' -long"],
)

_BY_STATUS = {
    "hold": ([Status.HELD], job_columns.HELD),
    "run": (job_columns.ON_A_MACHINE, job_columns.RUNNING),
    "idle": ([Status.IDLE], job_columns.IDLE),
}
_IS_TRANSFERRING = "TransferringInput =?= true || TransferringOutput =?= true"
_TOTALLED = {4: "completed", 3: "removed", 1: "idle", 2: "running", 5: "held", 7: "suspended"}
_TOTALS_READ = ["JobStatus", "JobUniverse"]
_ANALYSES = ("analyze", "better-analyze")


def main(words: list[str]) -> int:
    arguments = SYNTAX.parse(words)
    if "version" in arguments:
        from kuntur.cli.condor import version

        return version.main([])
    selection = Selection.given(arguments)
    if statuses := [s for given in arguments.each(*_BY_STATUS) for s in _BY_STATUS[given.name][0]]:
        selection.constraints.append(any_of(*(parse(f"JobStatus == {s:d}") for s in statuses)))
    if "io" in arguments:
        selection.constraints.append(parse(_IS_TRANSFERRING))
    limit = arguments.integer("limit")
    if limit is not None and limit < 1:
        raise SYNTAX.misuse("-limit must be 1 or more")
    custom = chosen_printer(arguments)
    file = arguments.last("jobads", "userlog")
    if custom and "totals" in arguments:
        raise SYNTAX.misuse("-totals cannot be used with -af, -format, -long or -json")
    if arguments.last(*_ANALYSES) and (custom or file):
        raise SYNTAX.misuse("-analyze explains the queue's jobs, and in a layout of its own")
    filtered = bool(selection.constraints or limit)
    printer = custom or _table(arguments, selection, filtered)
    attributes = printer.attributes and [*printer.attributes, *([] if custom else _TOTALS_READ)]
    others = list(map(_is_submitter, arguments.values("submitter")))

    if file:
        if "dag" in arguments:
            others += _nodes_of(target.cluster for target in selection.targets)
        _list_file(file, condition_of(selection, others), limit, printer, is_table=not custom)
        return 0

    check_pool(arguments)
    pool = connect()
    user = User(pool)
    is_unchosen = not arguments.last("allusers", "submitter", WORD)
    known = user.known
    mine = is_unchosen and known is not None and not known.lists_all
    is_folded = not custom and _is_batched(arguments) and not arguments.last("totals", *_ANALYSES)
    if selection.targets and (is_folded or "dag" in arguments):
        named = list(map(str, selection.targets))
        others += _nodes_of(workflow_jobs.runners_among(pool, named, nested=not custom))
    for submitter in arguments.values("submitter"):
        _check_submitter(pool, submitter, user)
    ads = pool.query(
        None if others else selection.jobs,
        constraint=str(condition_of(selection, others)) if others else selection.constraint,
        attributes=["ClusterId", "ProcId"] if arguments.last(*_ANALYSES) else attributes,
        limit=limit,
        mine=mine,
    )
    # The pool is asked before anything is printed, so that a failure leaves stdout empty.
    ads = itertools.chain(list(itertools.islice(ads, 1)), ads)
    if custom:
        custom.print(_with_server_time(ads))
        return 0

    server = f"{known.host} : {known.address}" if known else f"{os.uname().nodename} : <local>"
    of_one = arguments.last("submitter")
    _print_banner(f"Submitter: {of_one.value} : {server}" if of_one else f"Schedd: {server}")
    if arguments.last(*_ANALYSES):
        _analyze(pool, ads, selection, whole_clusters=not filtered and _has_no_procs(selection))
        return 0
    listed: Counter[int] = Counter()
    printer.print(_counted(ads, listed))
    if "totals" not in arguments:
        if arguments.last("run", "idle") and "dag" not in arguments:
            return 0
        print()
    is_whole = not (filtered or mine or others or WORD in arguments)
    everything = listed if is_whole else _count_queue(pool)
    print(f"Total for query: {_totals(listed)} ")
    if is_unchosen:
        own = _count_queue(pool, mine=True) if known else everything
        print(f"Total for {user.name}: {_totals(own)} ")
    print(f"Total for all users: {_totals(everything)}\n")
    return 0


def _print_banner(source: str) -> None:
    print(f"\n\n-- {source} @ {time.strftime('%m/%d/%y %H:%M:%S')}")


def _list_file(
    file: Given, condition: Expr, limit: int | None, printer: Printer, *, is_table: bool
) -> None:
    if file.name == "jobads":
        ads = read_ads(file.value)
    else:
        from kuntur.cli.condor.logged_jobs import jobs_in

        ads = jobs_in(file.value)
    ads = [ad for ad in ads if is_true(condition.evaluate(ad))][:limit]
    if not is_table:
        printer.print(ads)
        return
    _print_banner(f"{file.name.title()}: {file.value}")
    listed: Counter[int] = Counter()
    printer.print(_counted(sorted(ads, key=lambda ad: ad.integer("ClusterId", 0)), listed))
    print(f"\nTotal for query: {_totals(listed)}\n")


def _analyze(
    pool: Pool, ads: Iterable[ClassAd], selection: Selection, *, whole_clusters: bool
) -> None:
    from kuntur.cli.condor.analysis import print_analysis

    jobs = [str(ad["ClusterId"]) if whole_clusters else plain_id(ad) for ad in ads]
    if not jobs and not selection.constraints:
        # A job that has just left the queue is what somebody most wants explained.
        named = map(str, selection.targets)
        jobs = [job for job in named if list(pool.history(job, attributes=["ProcId"], limit=1))]
    print_analysis(pool, list(dict.fromkeys(jobs)))


def _is_submitter(name: str) -> Expr:
    return any_of(is_owner(name), parse(f"AccountingGroup =?= {unparse(name.partition('@')[0])}"))


def _check_submitter(pool: Pool, name: str, user: User) -> None:
    """Whoever asks is always known, also before their first job."""
    from kuntur.client.users import shares

    if name.partition("@")[0] == user.name:
        return
    if list(pool.query(constraint=str(_is_submitter(name)), attributes=["ProcId"], limit=1)):
        return
    remembered = (each.name for each in shares(pool._transport).users)
    if not any(name in (each, each.rpartition("@")[0]) for each in remembered):
        raise Failure("Error: Collector has no record of schedd/submitter")


def _nodes_of(clusters: Iterable[int]) -> list[Expr]:
    return [parse(f"DAGManJobId =?= {cluster}") for cluster in clusters]


def _has_no_procs(selection: Selection) -> bool:
    return all(target.proc is None for target in selection.targets)


def _is_batched(arguments: Arguments) -> bool:
    if view := arguments.last("batch", "nobatch"):
        return view.name == "batch"
    return not arguments.last(*_BY_STATUS, "io", "cputime", "currentrun")


def _table(arguments: Arguments, selection: Selection, filtered: bool) -> Printer:
    if "totals" in arguments:
        return Printer(_TOTALS_READ, _discard)
    if _is_batched(arguments):
        return batch_table(arguments, whole_clusters=not filtered and _has_no_procs(selection))
    if "io" in arguments:
        return job_columns.job_table(job_columns.TRANSFERRING, arguments)
    by_status = arguments.last(*_BY_STATUS)
    if "dag" not in arguments:
        layout = _BY_STATUS[by_status.name][1] if by_status else job_columns.QUEUED
        return job_columns.job_table(layout, arguments)
    is_held = by_status is not None and by_status.name == "hold"
    table = job_columns.job_table(job_columns.HELD if is_held else job_columns.QUEUED, arguments)
    return Printer(table.attributes, lambda ads: table.print(workflow_jobs.as_tree(ads)))


def _discard(ads: Iterable[ClassAd]) -> None:
    for _ in ads:
        pass


def _with_server_time(ads: Iterable[ClassAd]) -> Iterator[ClassAd]:
    now = int(time.time())
    for ad in ads:
        ad["ServerTime"] = now
        yield ad


def _counted(ads: Iterable[ClassAd], statuses: Counter[int]) -> Iterator[ClassAd]:
    """As in HTCondor, the totals leave out the scheduler universe, and so the runners of DAGs."""
    for ad in ads:
        if ad.get("JobUniverse") != Universe.SCHEDULER:
            statuses[ad.integer("JobStatus", 0)] += 1
        yield ad


def _count_queue(pool: Pool, *, mine: bool = False) -> Counter[int]:
    statuses: Counter[int] = Counter()
    _discard(_counted(pool.query(attributes=_TOTALS_READ, mine=mine), statuses))
    return statuses


def _totals(statuses: Counter[int]) -> str:
    counts = ", ".join(f"{statuses[status]} {word}" for status, word in _TOTALLED.items())
    return f"{statuses.total()} jobs; {counts}"
