"""`condor_history`."""

from kuntur.cli.condor.flags import Flag, Syntax
from kuntur.cli.condor.job_columns import FINISHED, job_table
from kuntur.cli.condor.output import OUTPUT_FLAGS, chosen_printer
from kuntur.cli.condor.selection import CONSTRAINT, Selection
from kuntur.client.pool import connect

SYNTAX = Syntax(
    "condor_history",
    "[CLUSTER | CLUSTER.PROC | OWNER]...",
    "List the jobs that have left the queue, the latest first.",
    [
        CONSTRAINT,
        Flag("limit", 3, "N", "at most N jobs", aliases=(("match", 1),)),
        Flag("backwards", 1, "", "the latest first (always so)"),
        *OUTPUT_FLAGS,
        Flag("stream-results", 6, "", "print jobs as they come (always so)"),
    ],
    missing="""name pool file forwards nobackwards since scanlimit completedsince userlog local
        startd schedd search daemon directory epochs transfer-history type extract xml
        print-format debug diagnostic inherit""",
    examples=["-limit 10", "12 -af:j ExitCode RemoteWallClockTime", "12.0 -json"],
)


def main(words: list[str]) -> int:
    arguments = SYNTAX.parse(words)
    selection = Selection.given(arguments)
    limit = max(arguments.integer("limit") or 0, 0) or None  # in HTCondor, 0 and -1 mean all
    printer = chosen_printer(arguments, empty_json="[\n]\n") or job_table(FINISHED, arguments)
    ads = connect().history(
        selection.jobs, constraint=selection.constraint, attributes=printer.attributes, limit=limit
    )
    printer.print(ads)
    return 0
