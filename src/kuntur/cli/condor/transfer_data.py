"""`condor_transfer_data`."""

from kuntur.cli.condor.addressing import ADDRESS, POOL_FLAGS, check_pool
from kuntur.cli.condor.flags import WORD, Flag, Syntax
from kuntur.cli.condor.launch import Failure, complain
from kuntur.cli.condor.selection import CONSTRAINT, Selection
from kuntur.client.fetching import fetch
from kuntur.client.transport import Transport
from kuntur.errors import PoolError

SYNTAX = Syntax(
    "condor_transfer_data",
    "[CLUSTER | CLUSTER.PROC | OWNER]...",
    "Bring home the outputs and event logs of jobs that were submitted with -spool or a token.",
    [CONSTRAINT, Flag("all", 1, "", "all your spooled jobs"), *POOL_FLAGS, ADDRESS],
    missing="debug",
    examples=["12", "12.3", "-constraint 'ExitCode == 0'"],
)

_FAILED = "ERROR: Failed to spool job files."


def main(words: list[str]) -> int:
    arguments = SYNTAX.parse(words)
    selection = Selection.given(arguments)
    if not arguments.each(WORD, "constraint", "all"):
        raise SYNTAX.misuse("You did not specify any jobs")
    if "all" in arguments:
        selection = Selection([], [], [])
    check_pool(arguments)
    print("Fetching data files...", flush=True)
    try:
        fetched = fetch(Transport.find(), selection.jobs or [], constraint=selection.constraint)
    except PoolError as error:
        raise Failure(f"\n{error}\n{_FAILED}") from None
    if fetched.problems:
        raise Failure("\n".join(["", *fetched.problems, _FAILED]))
    # As in HTCondor, neither is a failure.
    for target, why in fetched.absent.items():
        if why != "deleted":
            complain(f"Warning: there is no spooled job {target}")
    if fetched.unfinished:
        complain(f"Warning: {fetched.unfinished} job(s) have not ended; repeat this later")
    return 0
