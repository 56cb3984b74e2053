"""`kuntur tail`."""

import sys

import click

from kuntur.classad import ClassAd
from kuntur.cli import interrupts, jobs, nodes, options, output, words
from kuntur.client.pool import Pool, connect
from kuntur.client.tailing import Rewritten, Run, Tap
from kuntur.errors import KunturError
from kuntur.formats import job_files, node_files, transfer_plan
from kuntur.model.ids import JobId, Target, parse_target

_ATTRIBUTES = (*jobs.ENDING, *job_files.ATTRIBUTES, "NumJobStarts", "HoldReason")
_SOURCES = {"stdout": ("Out", "output", "out"), "stderr": ("Err", "error", "err")}
_WAITING = ("idle", "starting")


class _NotKept(KunturError):
    """The node's stream could be read only while it ran."""


def _lines(_context: click.Context, _option: click.Parameter, given: str) -> int | None:
    if given.lower() == "all":
        return None
    if not (given.isascii() and given.isdigit() and len(given) < 19):
        raise click.BadParameter("give a number of lines, or `all`.")
    return int(given)


@click.command("tail")
@click.argument("job", shell_complete=options.complete_id)
@click.option("-f", "--follow", is_flag=True, help="Go on until the job ends or is held.")
@click.option("--stderr", is_flag=True, help="Show its stderr instead.")
@click.option(
    "-n",
    "--lines",
    metavar="N",
    default="10",
    callback=_lines,
    help="Begin with the last N lines (default: 10), or with `all`.",
)
@click.option(
    "--node",
    metavar="N",
    type=click.IntRange(0, 2**31),
    help="Of a parallel job, show this node's (default: the first).",
)
def command(job: str, follow: bool, stderr: bool, lines: int | None, node: int | None) -> None:
    """Show the end of a job's output, even while it runs.

    With -f it waits for a job that has not started, and then shows all that it writes. Many
    programs hold their output back when it goes to a file: for Python, use `python -u`.

    \b
    Examples:
      kuntur tail 12.3
      kuntur tail -f 12.3
      kuntur tail --stderr -n 50 12.3
      kuntur tail --node 2 14
    """
    with interrupts.explained("The job was left as it is."):
        job_id, node = _choose(connect(), parse_target(job), node)
        tap = Tap(job_id, "stderr" if stderr else "stdout", node)
        (_follow if follow else _show_end)(tap, lines)


def _choose(pool: Pool, target: Target, node: int | None) -> tuple[JobId, int | None]:
    total = pool.wait(str(target), timeout=0).total
    if not total:
        raise KunturError(jobs.why_absent(pool, str(target)))
    sample = next(jobs.anywhere(pool, [str(target)], node_files.ATTRIBUTES, limit=1), None)
    if sample is not None and nodes.count(sample):
        return _choose_node(pool, target, node)
    if node is not None:
        raise KunturError(f"job {target} is not a parallel job", remedy="Leave out --node.")
    if total > 1:
        raise KunturError(
            f"cluster {target} has {words.count(total)}", remedy=f"Name one, such as {target}.0."
        )
    return JobId(target.cluster, target.proc or 0), None


def _choose_node(pool: Pool, target: Target, node: int | None) -> tuple[JobId, int]:
    """Nodes are numbered across the cluster, whichever of its jobs is named."""
    owners = [jobs.job_id(ad) for ad in _job_of_each_node(pool, target.cluster)]
    if node is None:
        node = next((n for n, job in enumerate(owners) if job.proc == target.proc), 0)
    if node >= len(owners):
        raise KunturError(
            f"job {target} has no node {node}",
            remedy=f"It has {words.count(len(owners), 'node')}, numbered from 0.",
        )
    return owners[node], node


def _job_of_each_node(pool: Pool, cluster: int) -> list[ClassAd]:
    ads = sorted(jobs.anywhere(pool, [str(cluster)], _ATTRIBUTES), key=jobs.job_id)
    return [ad for ad in ads for _ in range(nodes.count(ad))]


def _show_end(tap: Tap, lines: int | None) -> None:
    ad = _look(tap)
    if not _starts(ad):
        raise KunturError(
            f"job {tap.job} has not started, so it has no output",
            remedy=f"`kuntur why {tap.job}` says why."
            + (" With -f, this command waits for it." if jobs.state(ad) in _WAITING else ""),
        )
    if jobs.state(ad) in _WAITING:
        _note(f"Job {tap.job} is waiting to run again. This is from its last run.")
    _copy(tap, _starts(ad), lines, follow=False)


def _follow(tap: Tap, lines: int | None) -> None:
    ad = _look(tap)
    tap.check_allowed()
    done = max(_starts(ad) - 1, 0)  # the last run that needs no more showing
    if jobs.state(ad) in _WAITING:
        done, lines = _starts(ad), None
        _note(f"Waiting for job {tap.job} to start. `kuntur why {tap.job}` says what it waits for.")
    has_shown = False
    while True:
        if _starts(ad) > done:
            if has_shown:
                _note(f"Job {tap.job} has started again, with a new {tap.stream}.")
            done = _starts(ad)
            try:
                _copy(tap, done, lines, follow=True)
            except _NotKept as error:
                _note(f"No more can be shown: {error.cause}. {error.remedy}")
            has_shown, lines = True, None
        elif _has_settled(tap, ad):
            break
        else:
            tap.pause()
        ad = _look(tap)
    if jobs.state(ad) == "held":
        _note(f"Job {tap.job} is held: {ad.string('HoldReason', '')}")
    elif jobs.state(ad) != "succeeded":
        ended = "was removed" if jobs.state(ad) == "removed" else "failed"
        _note(f"Job {tap.job} {ended}. `kuntur why {tap.job}` says more.")


def _has_settled(tap: Tap, ad: ClassAd) -> bool:
    if jobs.state(ad) != "held":
        return jobs.state(ad) in ("succeeded", "failed", "removed")
    progress = tap.pool.wait(tap.job, timeout=0)  # its own policy may be about to release it
    return progress.settled and bool(progress.held)


def _copy(tap: Tap, number: int, lines: int | None, *, follow: bool) -> None:
    def find_file() -> tuple[str, bool]:
        ad = _look(tap)
        _check_kept(tap)
        return _file(tap, ad), ad.boolean("IsSpooled", False)

    run = Run(tap, number, find_file, follow)
    offset = 0 if lines is None else run.start_of_last(lines)
    while True:
        try:
            for chunk in run.chunks(offset):
                sys.stdout.buffer.write(chunk)
                sys.stdout.buffer.flush()
            return
        except Rewritten:
            if run.is_over:
                _note(f"The end of this run's {tap.stream} was lost or overwritten.")
                return
            _note(f"Job {tap.job} has rewritten its {tap.stream}. This is it from the start.")
            offset = 0


def _look(tap: Tap) -> ClassAd:
    """Empty for a job that `max_materialize` or `max_idle` has yet to let into the queue."""
    ad = next(jobs.anywhere(tap.pool, [str(tap.job)], _ATTRIBUTES), None)
    if ad is not None:
        _file(tap, ad)  # refuse at once to wait for what will never come
    elif not tap.pool.wait(tap.job, timeout=0).idle:
        ad = next(jobs.anywhere(tap.pool, [str(tap.job)], _ATTRIBUTES), None)
        if ad is None:
            raise KunturError(f"job {tap.job} was removed before it started")
    return ad or ClassAd({"JobStatus": 1})


def _file(tap: Tap, ad: ClassAd) -> str:
    attribute, setting, suffix = _SOURCES[tap.stream]
    own = ad if tap.node is None else node_files.as_node(ad, tap.node)
    if (path := job_files.stream(own, attribute)) is None:
        name = f"$(Cluster).$({'Process' if tap.node is None else 'Node'}).{suffix}"
        raise KunturError(
            f"job {tap.job} does not keep its {tap.stream}",
            remedy=f"Add `{setting} = {name}` to the submit file, and submit again.",
        )
    return path


def _check_kept(tap: Tap) -> None:
    if not tap.node:
        return
    attribute, setting, suffix = _SOURCES[tap.stream]
    owners = _job_of_each_node(tap.pool, tap.job.cluster)[: tap.node + 1]
    ads = [node_files.as_node(ad, number) for number, ad in enumerate(owners)]
    node_files.share_out(ads)
    if ads and transfer_plan.is_shared(ads[-1], attribute):
        raise _NotKept(
            f"{tap.subject} has ended, and its `{setting}` is the file of an earlier node",
            remedy=f"To keep every node's, write `{setting} = $(Cluster).$(Node).{suffix}`.",
        )


def _starts(ad: ClassAd) -> int:
    return ad.integer("NumJobStarts", 0)


def _note(text: str) -> None:
    output.tell(output.printable(text), "dim")
