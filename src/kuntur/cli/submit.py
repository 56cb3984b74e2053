"""`kuntur submit`, and the submitting that `kuntur run` shares with it."""

import contextlib
import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import click

from kuntur.cli import dags, interrupts, options, output, watching, words
from kuntur.cli.submit_input import DEFINITION, given_environment, standard_input
from kuntur.client.locating import locate
from kuntur.client.pool import Pool, Submission, connect, submit_description
from kuntur.errors import KunturError, SubmitError
from kuntur.formats.config import load_config
from kuntur.formats.submit import Description, read_submit

spool_option = click.option(
    "--spool",
    is_flag=True,
    help="Send the inputs now, and keep the outputs on the server. A token implies it.",
)


def dag_options(command: options.F) -> options.F:
    for name, what in (("--maxidle", "idle jobs"), ("--maxjobs", "nodes in the queue")):
        text = f"For a DAG: at most N {what}."
        command = click.option(name, type=click.IntRange(min=0), metavar="N", help=text)(command)
    text = "For a DAG: run every node, whatever a rescue file says."
    return click.option("--force", is_flag=True, help=text)(command)


class Wishes(NamedTuple):
    spool: bool
    force: bool
    maxjobs: int | None
    maxidle: int | None


class Submitted(NamedTuple):
    submission: Submission
    news: str


@click.command("submit")
@options.submit_arguments
@spool_option
@dag_options
@options.as_json
def command(
    file: str,
    definitions: tuple[str, ...],
    spool: bool,
    force: bool,
    maxjobs: int | None,
    maxidle: int | None,
    as_json: bool,
) -> None:
    """Queue the jobs of a submit file, or a DAG, and return at once.

    FILE is an HTCondor submit file, or - for standard input. Each NAME=VALUE is defined before
    its first line is read. A file with a fault queues nothing. A FILE that ends in .dag is a
    workflow, which resumes where it last failed.

    \b
    Examples:
      kuntur submit sweep.sub
      kuntur submit sweep.sub trials=500       set $(trials)
      kuntur submit pipeline.dag
      kuntur submit --json sweep.sub | jq '.clusters[0].id'
    """
    wishes = Wishes(spool, force, maxjobs, maxidle)
    with submitted(connect(), file, definitions, wishes) as (submission, news):
        if as_json:
            clusters = [{"id": key, "jobs": size} for key, size in submission.clusters.items()]
            answer = {"clusters": clusters, "warnings": submission.warnings}
            print(json.dumps(answer | ({"spooled": True} if submission.spooled else {})))
            return
        output.say(news)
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
    pool: Pool, file: str, definitions: Sequence[str], wishes: Wishes
) -> Iterator[Submitted]:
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

            send = _send_dag if dags.is_dag_file(file) else _send_jobs
            submission, news = send(pool, file, definitions, wishes, before_sending)
            output.warn(submission.warnings)
        yield Submitted(submission, news)
    except KeyboardInterrupt as interrupt:
        if not hasattr(interrupt, "__notes__"):
            interrupt.add_note(_fate(submission, sending))
        raise
    except SubmitError as error:
        if "submitted" not in (error.remedy or ""):
            error.remedy = f"No jobs were submitted. {error.remedy or ''}".rstrip()
        raise


def _send_jobs(
    pool: Pool, file: str, definitions: Sequence[str], wishes: Wishes, before: Callable[[], None]
) -> Submitted:
    if wishes.force or wishes.maxjobs is not None or wishes.maxidle is not None:
        raise SubmitError(
            "--force, --maxjobs and --maxidle are for a DAG, whose name ends in .dag",
            where=file,
            remedy="In a submit file, `max_materialize` and `max_idle` limit the jobs.",
        )
    description = _read(file, definitions)
    submission = submit_description(pool, description, before_sending=before, spool=wishes.spool)
    return Submitted(submission, describe(submission))


def _send_dag(
    pool: Pool, file: str, definitions: Sequence[str], wishes: Wishes, before: Callable[[], None]
) -> Submitted:
    if definitions:
        remedy = "Give its nodes their values in the file, with VARS."
        raise SubmitError("a DAG takes no NAME=VALUE", where=file, remedy=remedy)
    if wishes.spool:
        cause = "a DAG cannot be spooled: its runner reads each node's files when its turn comes"
        raise SubmitError(cause, where=file, remedy="Leave out --spool.")
    from kuntur.cli import dag_submit

    return Submitted(
        *dag_submit.submit(
            pool,
            file,
            force=wishes.force,
            max_jobs=wishes.maxjobs,
            max_idle=wishes.maxidle,
            before_sending=before,
        )
    )


def _fate(submission: Submission | None, sending: bool) -> str:
    if submission is None and sending:
        return "The pool has not said whether it queued the jobs: check with `kuntur q`."
    if submission is None or not submission.clusters:
        return "No jobs were submitted."
    ways_on = watching.ways_on(list(map(str, submission.clusters)), spooled=submission.spooled)
    return f"{describe(submission)} The jobs stay in the queue and keep running.\n{ways_on}"


def _read(file: str, definitions: Sequence[str]) -> Description:
    macros = dict(map(_definition, definitions))
    cwd = Path.cwd()
    config = load_config(locate().home.path)
    output.warn(config.warnings())
    source = standard_input() if file == "-" else Path(file)
    return read_submit(source, config, cwd=cwd, environ=given_environment(), macros=macros)


def _definition(word: str) -> tuple[str, str]:
    if not (found := DEFINITION.fullmatch(word)):
        raise KunturError(
            f"{word!r} is not of the form NAME=VALUE",
            remedy="No jobs were submitted. Give one submit file, then any definitions, "
            "such as trials=500.",
        )
    return found[1], found[2].strip()
