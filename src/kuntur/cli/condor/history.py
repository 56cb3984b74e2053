"""`condor_history`."""

import itertools
from collections.abc import Iterable

from kuntur.classad import ClassAd, Expr, any_of, is_true, parse
from kuntur.cli.condor.ad_files import chosen, read_ads
from kuntur.cli.condor.addressing import POOL_FLAGS, check_pool
from kuntur.cli.condor.flags import Arguments, Flag, Syntax
from kuntur.cli.condor.job_columns import FINISHED, job_table
from kuntur.cli.condor.output import OUTPUT_FLAGS, chosen_printer
from kuntur.cli.condor.selection import CONSTRAINT, Selection, condition_of, expression
from kuntur.client.pool import connect

SYNTAX = Syntax(
    "condor_history",
    "[CLUSTER | CLUSTER.PROC | OWNER]...",
    "List the jobs that have left the queue, the latest first.",
    [
        CONSTRAINT,
        Flag("limit", 3, "N", "at most N jobs", aliases=(("match", 1),)),
        Flag("scanlimit", 4, "N", "look at no more than N jobs"),
        Flag("since", 4, "ID|EXPR", "stop at this job, or at the first for which EXPR is true"),
        Flag("completedsince", 3, "TIME", "stop at the first job that completed by this time"),
        Flag("backwards", 1, "", "the latest first (the default)"),
        Flag("forwards", 4, "", "the earliest first", aliases=(("nobackwards", 3),)),
        Flag("file", 2, "FILE", "read a history file of HTCondor's, or a file of ads"),
        Flag("userlog", 1, "LOG", "list the jobs in an event log"),
        Flag("local", 2, "", "this pool's history (always so)", aliases=(("schedd", 3),)),
        *OUTPUT_FLAGS,
        *POOL_FLAGS,
        Flag("stream-results", 6, "", "print jobs as they come (always so)"),
    ],
    missing="""startd search daemon directory epochs transfer-history type extract print-format
        debug diagnostic inherit""",
    examples=["-limit 10", "12 -af:j ExitCode RemoteWallClockTime", "-since 12.0 -json"],
)


def main(words: list[str]) -> int:
    arguments = SYNTAX.parse(words)
    selection = Selection.given(arguments)
    limit, scan_limit = _count(arguments, "limit"), _count(arguments, "scanlimit")
    stop = _stop(arguments)
    direction = arguments.last("forwards", "backwards")
    forwards = direction is not None and direction.name == "forwards"
    if stop is not None and forwards:
        raise SYNTAX.misuse("-forwards cannot be combined with -since or -completedsince")
    custom = chosen_printer(arguments, empty_json="[\n]\n", xml_gaps=True)
    printer = custom or job_table(FINISHED, arguments)
    check_pool(arguments)

    ads: Iterable[ClassAd]
    if file := arguments.last("file", "userlog"):
        if file.name == "file":
            ads = read_ads(file)[:: 1 if forwards else -1]
        else:
            from kuntur.cli.condor.logged_jobs import jobs_in

            ads = jobs_in(file.value)
    elif stop is None and scan_limit is None:
        ads = connect().history(
            selection.jobs,
            constraint=selection.constraint,
            attributes=printer.attributes,
            limit=None if forwards else limit,
        )
        printer.print(list(ads)[::-1][:limit] if forwards else ads)
        return 0
    else:
        # Jobs that are not chosen also end the scan, or count towards its limit.
        tested = any_of(condition_of(selection), *([] if stop is None else [stop]))
        found = tested.references
        names = None if found.dynamic else printer.attributes
        ads = connect().history(
            constraint=None if scan_limit else str(tested),
            attributes=names and [*names, *found.bare, *found.my],
            limit=None if forwards else scan_limit,
        )
        if forwards:
            ads = list(ads)[::-1]
    ads = itertools.islice(ads, scan_limit)
    if stop is not None:
        ads = itertools.takewhile(lambda ad: not is_true(stop.evaluate(ad)), ads)
    printer.print(itertools.islice(chosen(ads, selection), limit))
    return 0


def _count(arguments: Arguments, name: str) -> int | None:
    return max(arguments.integer(name) or 0, 0) or None  # in HTCondor, 0 and -1 mean all


def _stop(arguments: Arguments) -> Expr | None:
    """What is true of the latest job that is too old."""
    if (given := arguments.last("since", "completedsince")) is None:
        return None
    if given.name == "completedsince":
        return parse(f"CompletionDate <= ({expression(given.value, '-completedsince')})")
    if not given.value.strip("0123456789."):
        return condition_of(Selection.of([given.value]))
    stop = expression(given.value, "-since")
    if not (stop.references.bare or stop.references.my or stop.references.dynamic):
        raise SYNTAX.misuse(f"-since needs a job's id or a test of its ad, not {given.value!r}")
    return stop
