"""`condor_q`. It shows the user's own jobs, unless they name others or administer the pool."""

import itertools
import os
import time
from collections.abc import Iterable, Iterator

from kuntur.classad import ClassAd, Expr, any_of, is_true, parse, unparse
from kuntur.cli.condor import job_columns, workflow_jobs
from kuntur.cli.condor.ad_files import read_ads
from kuntur.cli.condor.addressing import ADDRESS, POOL_FLAGS, check_pool
from kuntur.cli.condor.batches import batch_table
from kuntur.cli.condor.flags import WORD, Arguments, Flag, Given, Syntax
from kuntur.cli.condor.launch import Failure
from kuntur.cli.condor.output import OUTPUT_FLAGS, Printer, chosen_printer, plain_id
from kuntur.cli.condor.selection import CONSTRAINT, Selection, condition_of, is_owner
from kuntur.cli.condor.user import User
from kuntur.client import job_totals
from kuntur.client.job_totals import JobTotals
from kuntur.client.pool import Pool, connect
from kuntur.client.requests import runs_in
from kuntur.model.jobs import Status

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
        Flag("totals", 3, "", "only the totals; with -af, -long or -json, as an ad"),
        Flag("cputime", 2, "", "CPU time in place of run time"),
        Flag("currentrun", 3, "", "the run time of the latest attempt (the default)"),
        Flag("cumulative-time", 3, "", "the run time of all attempts"),
        Flag("analyze", 2, "", "say why, as `kuntur why` does", "summary", (("analyse", 2),)),
        Flag("better-analyze", 2, "", "the same", "summary", (("better-analyse", 2),)),
        Flag("jobads", 4, "FILE", "list the ads in FILE, or -, and not the queue", "FORM"),
        Flag("userlog", 1, "LOG", "list the jobs in an event log, and not the queue"),
        *OUTPUT_FLAGS,
        *POOL_FLAGS,
        ADDRESS,
        Flag("global", 1, "", "all the pool's queues (it has one)"),
        Flag("stream-results", 2, "", "print jobs as they come (always so)"),
    ],
    missing="""reverse-analyze schedd-constraint factory jobset autocluster group-by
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
_ANALYSES = ("analyze", "better-analyze")


def main(words: list[str]) -> int:
    arguments = SYNTAX.parse(words)
    _check_analysis(arguments)
    selection = Selection.given(arguments)
    if len({given.name for given in arguments.each(*_BY_STATUS)}) > 1:
        raise SYNTAX.misuse("-run and -hold/held or -idle are incompatible")
    if by_status := arguments.last(*_BY_STATUS):
        statuses = _BY_STATUS[by_status.name][0]
        selection.constraints.append(any_of(*(parse(f"JobStatus == {s:d}") for s in statuses)))
    if "io" in arguments:
        selection.constraints.append(parse(_IS_TRANSFERRING))
    limit = arguments.integer("limit")
    if limit is not None and limit < 1:
        raise SYNTAX.misuse("-limit must be 1 or more")
    is_summary = "totals" in arguments
    custom = chosen_printer(arguments, of_jobs=not is_summary)
    file = arguments.last("jobads", "userlog")
    if arguments.last(*_ANALYSES) and (custom or file):
        raise SYNTAX.misuse("-analyze explains the queue's jobs, and in a layout of its own")
    filtered = bool(selection.constraints or limit)
    is_folded = not (custom or arguments.last("totals", *_ANALYSES)) and _is_batched(arguments)
    whole_clusters = not filtered and all(target.proc is None for target in selection.targets)
    if is_folded:
        printer = batch_table(arguments, whole_clusters=whole_clusters)
    else:
        printer = custom or _table(arguments)
    attributes = printer.attributes and [*printer.attributes, *([] if custom else job_totals.READS)]
    if is_summary:
        attributes = job_totals.READS
    others = list(map(_is_submitter, arguments.values("submitter")))

    if file:
        if "dag" in arguments:
            others += _nodes_of(target.cluster for target in selection.targets)
        found = _in_file(file, condition_of(selection, others))[:limit]
        if custom:
            custom.print([JobTotals(found).summary()] if is_summary else found)
        else:
            _print_banner(f"{file.name.title()}: {file.value}")
            printer.print(sorted(found, key=lambda ad: ad.integer("ClusterId", 0)))
            print("\n" * (not is_summary) + f"Total for query: {JobTotals(found)}\n")
        return 0

    check_pool(arguments)
    pool = connect()
    user = User(pool)
    is_unchosen = not arguments.last("allusers", "submitter", WORD)
    known = user.known
    mine = is_unchosen and known is not None and not known.lists_all
    if selection.targets and (is_folded or "dag" in arguments):
        named = list(map(str, selection.targets))
        others += _nodes_of(workflow_jobs.runners_among(pool, named, nested=not custom))
    for submitter in arguments.values("submitter"):
        _check_submitter(pool, submitter, user)
    chosen = None if others else selection.jobs
    constraint = str(condition_of(selection, others)) if others else selection.constraint
    if arguments.last(*_ANALYSES):
        attributes = ["ClusterId", "ProcId"]
    ads: Iterator[ClassAd]
    if attributes and (is_folded or is_summary) and not arguments.last(*_ANALYSES):
        ads = runs_in(
            pool, chosen, constraint=constraint, attributes=attributes, limit=limit, mine=mine
        )
    else:
        ads = pool.query(
            chosen, constraint=constraint, attributes=attributes, limit=limit, mine=mine
        )
    # The pool is asked before anything is printed, so that a failure leaves stdout empty.
    ads = itertools.chain(list(itertools.islice(ads, 1)), ads)
    if custom:
        custom.print(_with_server_time([_summary(pool, ads, is_unchosen)] if is_summary else ads))
        return 0

    host, address = (known.host, known.address) if known else (os.uname().nodename, "<local>")
    if of_one := arguments.last("submitter"):
        _print_banner(f"Submitter: {of_one.value} : {address} : {host}")
    else:
        _print_banner(f"Schedd: {host} : {address}")
    if analysis := arguments.last(*_ANALYSES):
        _analyze(pool, ads, selection, analysis, whole_clusters=whole_clusters)
        return 0
    listed = JobTotals()
    printer.print(listed.counting(ads))
    if not is_summary:
        if arguments.last("run", "idle") and not (is_folded or "dag" in arguments):
            return 0
        print()
    is_whole = not (filtered or mine or others or WORD in arguments)
    everything = own = listed
    if known or not is_whole:
        counted = JobTotals.of_queue(pool)
        everything = listed if is_whole else counted[0]
        own = counted[1] if known else everything
    print(f"Total for query: {listed} ")
    if is_unchosen:
        print(f"Total for {user.name}: {own} ")
    print(f"Total for all users: {everything}\n")
    return 0


def _print_banner(source: str) -> None:
    print(f"\n\n-- {source} @ {time.strftime('%m/%d/%y %H:%M:%S')}")


def _summary(pool: Pool, ads: Iterable[ClassAd], with_own: bool) -> ClassAd:
    summary = JobTotals(ads).summary()
    everyone, own = JobTotals.of_queue(pool)
    summary.update(everyone.attributes("Allusers"))
    if with_own:
        summary.update(own.attributes("My"))
    return summary


def _in_file(file: Given, condition: Expr) -> list[ClassAd]:
    if file.name == "jobads":
        ads = read_ads(file)
    else:
        from kuntur.cli.condor.logged_jobs import jobs_in

        ads = jobs_in(file.value)
    return [ad for ad in ads if is_true(condition.evaluate(ad))]


def _check_analysis(arguments: Arguments) -> None:
    """`:priority` is accepted and changes nothing, since priorities always count."""
    for flag in arguments.each(*_ANALYSES):
        for word in filter(None, flag.modifiers.split(",")):
            if not ("summary".startswith(word) or "priority".startswith(word)):
                raise SYNTAX.misuse(f"-{flag.name}:{word} is not supported")


def _analyze(
    pool: Pool, ads: Iterable[ClassAd], selection: Selection, flag: Given, *, whole_clusters: bool
) -> None:
    from kuntur.cli.condor.analysis import print_analysis

    jobs = [str(ad["ClusterId"]) if whole_clusters else plain_id(ad) for ad in ads]
    if not jobs and not selection.constraints:
        # A job that has just left the queue is what somebody most wants explained.
        named = map(str, selection.targets)
        jobs = [job for job in named if list(pool.history(job, attributes=["ProcId"], limit=1))]
    in_brief = any(word.startswith("s") for word in flag.modifiers.split(","))
    print_analysis(pool, list(dict.fromkeys(jobs)), in_brief=in_brief)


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


def _is_batched(arguments: Arguments) -> bool:
    if view := arguments.last("batch", "nobatch"):
        return view.name == "batch"
    if arguments.last(*_BY_STATUS, "io", "cputime", "currentrun", "cumulative-time"):
        return False
    from kuntur.client.locating import locate
    from kuntur.formats.config import knobs, load_config

    return load_config(locate().home.path)[knobs.CONDOR_Q_DASH_BATCH_IS_DEFAULT]


def _table(arguments: Arguments) -> Printer:
    if "totals" in arguments:
        return Printer(job_totals.READS, _discard)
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
