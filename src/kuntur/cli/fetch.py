"""`kuntur fetch`."""

import json
from collections.abc import Sequence

import click
import msgspec

from kuntur.cli import interrupts, options, output, words
from kuntur.client.fetching import Fetched
from kuntur.client.pool import connect

_PROBLEMS_SHOWN = 10
_PATHS_SHOWN = 3
_ABSENT = {
    "unknown": "There is no job or cluster {}.",
    "unspooled": "{} was not spooled: its files go straight to their places.",
    "deleted": "The server no longer keeps the files of {}: they were fetched, or they expired.",
}


@click.command("fetch")
@options.ids
@click.option("--into", metavar="DIR", help="Write under DIR, not where the submit file said.")
@options.as_json
def command(ids: list[str], into: str | None, as_json: bool) -> int:
    """Bring home the outputs and event logs of spooled jobs.

    Jobs are spooled if you submit with a token, or with --spool. An ID is a cluster (12) or one
    job (12.3). Without any, it fetches all of yours that have not been fetched. It does not wait:
    repeat it for jobs that have yet to end.

    The status is 1 if a file could not be written, or there is no such job.

    \b
    Examples:
      kuntur fetch
      kuntur wait 12; kuntur fetch 12
      kuntur fetch 12.3 --into /tmp/look
    """
    with interrupts.explained("No file is half written. Fetch again for the rest."):
        fetched = connect().fetch(ids or None, into=into)
    if as_json:
        names = {name: list(map(str, getattr(fetched, name))) for name in ("jobs", "held")}
        print(json.dumps(msgspec.to_builtins(fetched) | names))
    else:
        _show(fetched, ids)
    return int(bool(fetched.problems) or "unknown" in fetched.absent.values())


def show_problems(problems: Sequence[str]) -> None:
    for problem in problems[:_PROBLEMS_SHOWN]:
        output.tell(output.printable(f"ERROR: {problem}"), "red")
    if problems[_PROBLEMS_SHOWN:]:
        output.tell(f"The same goes for {words.count(len(problems) - _PROBLEMS_SHOWN, 'other')}.")
    if problems:
        output.tell("The server keeps those files. Mend that, or use --into, and fetch again.")


def _show(fetched: Fetched, ids: Sequence[str]) -> None:
    if fetched.jobs:
        output.say(f"Fetched {words.count(len(fetched.jobs))}: {words.job_ranges(fetched.jobs)}.")
    if fetched.files:
        names = [output.printable(words.short_path(path)) for path in fetched.files[:_PATHS_SHOWN]]
        more = len(fetched.files) - len(names)
        output.say(f"Output is in {words.series(names + [f'{more:,} more'] * bool(more))}.")
    if held := fetched.held:
        output.say(
            f"{words.count(len(held))} {words.agree(len(held), 'is', 'are')} held: "
            f"{words.job_ranges(held)}. What there is so far was fetched. "
            f"To see why: kuntur why {held[0]}"
        )
    if waiting := fetched.unfinished:
        output.say(
            f"{words.count(waiting)} {words.agree(waiting, 'has', 'have')} not ended yet. "
            f"Fetch again after: {' '.join(['kuntur wait', *ids])}"
        )
    for target, why in fetched.absent.items():
        (output.tell if why == "unknown" else output.say)(_ABSENT[why].format(target))
    show_problems(fetched.problems)
    if fetched == Fetched():
        output.say("There is nothing to fetch.")
