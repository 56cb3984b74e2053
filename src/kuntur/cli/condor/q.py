"""`condor_q`. It shows the user's own jobs, unless they name others or administer the pool."""

import itertools
import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator

from kuntur.classad import ClassAd, any_of, parse
from kuntur.cli.condor import job_columns
from kuntur.cli.condor.batches import batch_table
from kuntur.cli.condor.flags import WORD, Arguments, Flag, Syntax
from kuntur.cli.condor.output import OUTPUT_FLAGS, Printer, chosen_printer
from kuntur.cli.condor.selection import CONSTRAINT, Selection
from kuntur.cli.condor.user import User
from kuntur.client.pool import Pool, connect
from kuntur.model.jobs import Status

SYNTAX = Syntax(
    "condor_q",
    "[CLUSTER | CLUSTER.PROC | OWNER]...",
    "List the jobs in the queue.",
    [
        CONSTRAINT,
        Flag("allusers", 2, "", "everyone's jobs", aliases=(("all-users", 2),)),
        Flag("hold", 2, "", "only held jobs, and why", aliases=(("held", 3),)),
        Flag("run", 1, "", "only running and suspended jobs, and where"),
        Flag("idle", 3, "", "only idle jobs"),
        Flag("limit", 3, "N", "at most N jobs"),
        Flag("batch", 2, "", "a line for each batch of jobs (the default)"),
        Flag("nobatch", 3, "", "a line for each job"),
        Flag("totals", 3, "", "only the totals"),
        Flag("jobads", 4, "FILE", "list the ads in FILE, or -, and not the queue"),
        *OUTPUT_FLAGS,
        Flag("stream-results", 2, "", "print jobs as they come (always so)"),
    ],
    missing="""name pool address analyze analyse better-analyze better-analyse reverse-analyze
        global submitter schedd-constraint userlog factory jobset autocluster group-by
        unmatchable cputime currentrun cumulative-time debug dag direct dry-run expert grid goodput
        hold-codes holdcodes io version aaf print-format progress profile xml machine mconstraint
        slotconstraint slotads userprios nouserprios verbose capture-raw-results""",
    examples=["-nobatch", "12 -af:j JobStatus RemoteHost", "-constraint 'NumJobStarts > 1' -long"],
)

_BY_STATUS = {
    "hold": ([Status.HELD], job_columns.HELD),
    "run": (job_columns.ON_A_MACHINE, job_columns.RUNNING),
    "idle": ([Status.IDLE], job_columns.IDLE),
}
_TOTALLED = {4: "completed", 3: "removed", 1: "idle", 2: "running", 5: "held", 7: "suspended"}


def main(words: list[str]) -> int:
    arguments = SYNTAX.parse(words)
    selection = Selection.given(arguments)
    if statuses := [s for given in arguments.each(*_BY_STATUS) for s in _BY_STATUS[given.name][0]]:
        selection.constraints.append(any_of(*(parse(f"JobStatus == {s:d}") for s in statuses)))
    limit = arguments.integer("limit")
    if limit is not None and limit < 1:
        raise SYNTAX.misuse("-limit must be 1 or more")
    custom = chosen_printer(arguments)
    if custom and "totals" in arguments:
        raise SYNTAX.misuse("-totals cannot be used with -af, -format, -long or -json")
    filtered = bool(selection.constraints or limit)
    printer = custom or _table(arguments, selection, filtered)
    attributes = printer.attributes and [*printer.attributes, *([] if custom else ["JobStatus"])]

    if file := arguments.last("jobads"):
        from kuntur.cli.condor.ad_files import chosen as chosen_of
        from kuntur.cli.condor.ad_files import read_ads

        chosen = list(chosen_of(read_ads(file.value), selection))[:limit]
        printer.print(chosen)
        if not custom:
            tally = Counter(ad.integer("JobStatus", 0) for ad in chosen)
            print(f"\nTotal for query: {_totals(tally)}\n")
        return 0

    pool = connect()
    user = User(pool)
    is_unchosen = not arguments.last("allusers", WORD)
    known = user.known
    mine = is_unchosen and known is not None and not known.lists_all
    ads = pool.query(
        selection.jobs,
        constraint=selection.constraint,
        attributes=attributes,
        limit=limit,
        mine=mine,
    )
    # The pool is asked before anything is printed, so that a failure leaves stdout empty.
    ads = itertools.chain(list(itertools.islice(ads, 1)), ads)
    if custom:
        custom.print(_with_server_time(ads))
        return 0

    server = f"{known.host} : {known.address}" if known else f"{os.uname().nodename} : <local>"
    print(f"\n\n-- Schedd: {server} @ {time.strftime('%m/%d/%y %H:%M:%S')}")
    listed: Counter[int] = Counter()
    printer.print(_counted(ads, listed))
    if "totals" not in arguments:
        if arguments.last("run", "idle"):
            return 0
        print()
    everything = _count_queue(pool) if filtered or mine or WORD in arguments else listed
    print(f"Total for query: {_totals(listed)} ")
    if is_unchosen:
        own = _count_queue(pool, mine=True) if known else everything
        print(f"Total for {user.name}: {_totals(own)} ")
    print(f"Total for all users: {_totals(everything)}\n")
    return 0


def _table(arguments: Arguments, selection: Selection, filtered: bool) -> Printer:
    if "totals" in arguments:
        return Printer(["JobStatus"], _discard)
    view = arguments.last("batch", "nobatch")
    by_status = arguments.last(*_BY_STATUS)
    if view.name == "batch" if view else not by_status:
        whole = not filtered and all(target.proc is None for target in selection.targets)
        return batch_table(arguments, whole_clusters=whole)
    layout = _BY_STATUS[by_status.name][1] if by_status else job_columns.QUEUED
    return job_columns.job_table(layout, arguments)


def _discard(ads: Iterable[ClassAd]) -> None:
    for _ in ads:
        pass


def _with_server_time(ads: Iterable[ClassAd]) -> Iterator[ClassAd]:
    now = int(time.time())
    for ad in ads:
        ad["ServerTime"] = now
        yield ad


def _counted(ads: Iterable[ClassAd], statuses: Counter[int]) -> Iterator[ClassAd]:
    for ad in ads:
        statuses[ad.integer("JobStatus", 0)] += 1
        yield ad


def _count_queue(pool: Pool, *, mine: bool = False) -> Counter[int]:
    ads = pool.query(attributes=["JobStatus"], mine=mine)
    return Counter(ad.integer("JobStatus", 0) for ad in ads)


def _totals(statuses: Counter[int]) -> str:
    counts = ", ".join(f"{statuses[status]} {word}" for status, word in _TOTALLED.items())
    return f"{statuses.total()} jobs; {counts}"
