"""`kuntur submit`, and the submitting that `kuntur run` shares with it."""

import contextlib
import json
import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from kuntur.cli import interrupts, options, output, watching, words
from kuntur.client.locating import locate
from kuntur.client.pool import Pool, Submission, connect, submit_description
from kuntur.errors import KunturError, SubmitError
from kuntur.formats.config import load_config
from kuntur.formats.submit import Description, SubmitText, read_submit
from kuntur.formats.text import read_stream

_MACRO_NAME = re.compile(r"\+?[A-Za-z_][\w.]*", re.ASCII)

spool_option = click.option(
    "--spool",
    is_flag=True,
    help="Send the inputs now, and keep the outputs on the server. A token implies it.",
)


@click.command("submit")
@options.submit_arguments
@spool_option
@options.as_json
def command(file: str, definitions: tuple[str, ...], spool: bool, as_json: bool) -> None:
    """Queue the jobs of a submit file, and return at once.

    FILE is an HTCondor submit file, or - for standard input. Each NAME=VALUE is defined before
    its first line is read. A file with a fault queues nothing.

    \b
    Examples:
      kuntur submit sweep.sub
      kuntur submit sweep.sub trials=500       set $(trials)
      kuntur submit --json sweep.sub | jq '.clusters[0].id'
    """
    with submitted(connect(), file, definitions, spool=spool) as submission:
        if as_json:
            clusters = [{"id": key, "jobs": size} for key, size in submission.clusters.items()]
            answer = {"clusters": clusters, "warnings": submission.warnings}
            print(json.dumps(answer | ({"spooled": True} if submission.spooled else {})))
            return
        output.say(describe(submission))
        if submission.spooled:
            output.say(watching.way_to_fetch(list(map(str, submission.clusters))))


def describe(submission: Submission) -> str:
    if not (jobs := sum(submission.clusters.values())):
        return "The file describes no jobs, so none were submitted."
    clusters = [str(cluster) for cluster in submission.clusters]
    noun = words.agree(len(clusters), "cluster", "clusters")
    return f"Submitted {words.count(jobs)} as {noun} {words.series(clusters)}."


@contextlib.contextmanager
def submitted(
    pool: Pool, file: str, definitions: Sequence[str], *, spool: bool
) -> Iterator[Submission]:
    """Submit a file and print its warnings. An interrupt always says whether jobs were queued."""
    submission = None
    sending = False
    try:
        with contextlib.ExitStack() as guard:

            def before_sending() -> None:
                # From here on, only the server's answer tells whether the jobs were queued.
                nonlocal sending
                guard.enter_context(interrupts.deferred())
                sending = True

            description = _read(file, definitions)
            submission = submit_description(
                pool, description, before_sending=before_sending, spool=spool
            )
            output.warn(submission.warnings)
        yield submission
    except KeyboardInterrupt as interrupt:
        if not hasattr(interrupt, "__notes__"):
            interrupt.add_note(_fate(submission, sending))
        raise
    except SubmitError as error:
        if "submitted" not in (error.remedy or ""):
            error.remedy = f"No jobs were submitted. {error.remedy or ''}".rstrip()
        raise


def _fate(submission: Submission | None, sending: bool) -> str:
    if submission is None and sending:
        return "The pool has not said whether it queued the jobs: check with `kuntur q`."
    if submission is None or not submission.clusters:
        return "No jobs were submitted."
    ways_on = watching.ways_on(list(map(str, submission.clusters)), spooled=submission.spooled)
    return f"{describe(submission)} The jobs stay in the queue and keep running.\n{ways_on}"


def _read(file: str, definitions: Sequence[str]) -> Description:
    if file.lower().endswith(".dag"):
        raise SubmitError(
            "this is a DAG, and Kuntur cannot run workflows yet",
            where=file,
            remedy="Run its nodes' submit files one after another with `kuntur run`.",
        )
    macros = dict(map(_definition, definitions))
    cwd = Path.cwd()
    config = load_config(locate().home.path)
    output.warn(config.warnings())
    source = _standard_input() if file == "-" else Path(file)
    return read_submit(source, config, cwd=cwd, environ=os.environ, macros=macros)


def _definition(word: str) -> tuple[str, str]:
    name, equals, value = word.partition("=")
    if not equals or not _MACRO_NAME.fullmatch(name.strip()):
        raise KunturError(
            f"{word!r} is not of the form NAME=VALUE",
            remedy="No jobs were submitted. Give one submit file, then any definitions, "
            "such as trials=500.",
        )
    return name.strip(), value.strip()


def _standard_input() -> SubmitText:
    if sys.stdin.isatty():
        output.tell("Type a submit description, then Ctrl-D.", "dim")
    return SubmitText(read_stream(sys.stdin.buffer, "<stdin>", error=SubmitError), "<stdin>")
