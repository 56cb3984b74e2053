"""Wait for jobs and sum up, as `kuntur run` and `kuntur wait` both do."""

import contextlib
import json
import math
import os
import re
import sys
import time
from collections.abc import Mapping, Sequence

from msgspec import Struct, structs

from kuntur.classad import ClassAd
from kuntur.cli import interrupts, jobs, nodes, output, problems, progress, words
from kuntur.client.pool import Pool
from kuntur.errors import PoolError
from kuntur.formats import job_files
from kuntur.model.jobs import Status
from kuntur.protocol.api import Progress
from kuntur.protocol.why import Advice, Explanation

TIMEOUT_STATUS = 124  # as timeout(1) has it

_REFRESH_SECONDS = 0.25
_LAST_LOOK_SECONDS = 3
_JOBS_SAMPLED = 200
_PATHS_SHOWN = 3


class Summary(Struct, frozen=True):
    progress: Progress
    seconds: float
    problems: list[Explanation]
    completed: list[ClassAd]  # a sample, to tell where output went
    is_unfetched: bool  # the server keeps files of theirs
    unwritten: list[str]  # why each file that was to be fetched is not in its place

    @property
    def status(self) -> int:
        if not self.progress.settled:
            return TIMEOUT_STATUS
        return 0 if self.progress.succeeded == self.progress.total and not self.unwritten else 1


def watch(
    pool: Pool,
    ids: Sequence[str],
    *,
    timeout: float | None,
    as_json: bool,
    fetch: bool = False,
    more: Mapping[str, object] | None = None,
) -> int:
    """Wait, print what happened, and return the command's exit status. `more` joins the JSON."""
    try:
        summary = _wait(pool, ids, math.inf if timeout is None else timeout, fetch)
    except KeyboardInterrupt as interrupt:
        interrupt.add_note(_fate(pool, ids) + f"\n{way_to_fetch(ids)}" * fetch)
        raise
    except PoolError as error:
        ways = ways_on(ids, spooled=fetch)
        error.remedy = f"{error.remedy or ''}\nThe jobs were not removed.\n{ways}".strip()
        raise
    if as_json:
        print(json.dumps({**_as_data(summary), **(more or {})}))
    else:
        _show(summary, ids)
    if summary.unwritten:
        from kuntur.cli.fetch import show_problems

        show_problems(summary.unwritten)
    return summary.status


def ways_on(ids: Sequence[str], *, spooled: bool = False) -> str:
    chosen = " ".join(ids)
    ways = f"  To wait for them:  kuntur wait {chosen}\n  To remove them:    kuntur rm {chosen}"
    return ways + f"\n{way_to_fetch(ids)}" * spooled


def way_to_fetch(ids: Sequence[str]) -> str:
    return f"The files stay on the server until you fetch them:  kuntur fetch {' '.join(ids)}"


def _wait(pool: Pool, ids: Sequence[str], timeout: float, fetch: bool) -> Summary:
    start = time.monotonic()
    vigil = None
    if fetch:
        from kuntur.cli.vigil import Vigil

        vigil = Vigil(pool, ids)
    state = pool.wait(ids, timeout=0)
    told: set[str] = set()
    while not state.settled and time.monotonic() - start < timeout:
        for gist, delay in delays_by_gist(state).items():
            if gist not in told:
                output.tell(f"Waiting: {delay}", "yellow")
                told.add(gist)
        with progress.display() as show:  # which has to make way for the next such line
            while not state.settled and told.issuperset(delays_by_gist(state)):
                if (waited := time.monotonic() - start) >= timeout:
                    break
                show(progress.reading(state), waited)
                if vigil:
                    vigil.keep_up()
                state = pool.wait(ids, timeout=min(_REFRESH_SECONDS, timeout - waited))
    unwritten = vigil.finish() if vigil else []
    seconds = time.monotonic() - start
    completed = _completed(pool, ids) if state.succeeded or state.failed else []
    is_unfetched = not fetch and _is_unfetched(pool, ids, completed)
    found = problems.find(pool, ids, state)
    if fetch:
        found = [
            structs.replace(each, advice=list(filter(_is_news, each.advice))) for each in found
        ]
    return Summary(state, seconds, found, completed, is_unfetched, unwritten)


def _is_news(advice: Advice) -> bool:
    """To one whose jobs' files have just been fetched."""
    return not any(command.startswith("kuntur fetch") for command in advice.commands)


def _is_unfetched(pool: Pool, ids: Sequence[str], completed: list[ClassAd]) -> bool:
    if not any(ad.get("IsSpooled") is True for ad in completed):
        return False
    from kuntur.client.fetching import has_unfetched

    return has_unfetched(pool._transport, ids)


def delays_by_gist(state: Progress) -> dict[str, str]:
    """By their words, so that a count or a clock in one does not make it news."""
    return {re.sub(r"[\d.]+", "", delay): delay for delay in state.delays}


def _completed(pool: Pool, ids: Sequence[str]) -> list[ClassAd]:
    chosen = f"JobStatus == {Status.COMPLETED:d}"
    attributes = (*job_files.ATTRIBUTES, *jobs.STATE, "NumFailedNodes")
    ads = jobs.anywhere(pool, ids, attributes, constraint=chosen, limit=_JOBS_SAMPLED)
    return sorted(ads, key=jobs.job_id)


def _fate(pool: Pool, ids: Sequence[str]) -> str:
    with contextlib.suppress(KeyboardInterrupt, PoolError), interrupts.after(_LAST_LOOK_SECONDS):
        state = pool.wait(ids, timeout=0)
        if state.ended == state.total:
            return f"Every job had already ended: {progress.counts(state)}."
        return _still_queued(state, ids)
    return f"The jobs stay in the queue and keep running.\n{ways_on(ids)}"


def _still_queued(state: Progress, ids: Sequence[str]) -> str:
    going_on = "" if state.settled else " and keep running"
    return (
        f"The jobs stay in the queue{going_on}.\n"
        f"{words.count(state.total)}: {progress.counts(state)}.\n{ways_on(ids)}"
    )


def _as_data(summary: Summary) -> dict[str, object]:
    return structs.asdict(summary.progress) | {
        "total": summary.progress.total,
        "seconds": round(summary.seconds, 3),
        "problems": [problems.as_data(problem) for problem in summary.problems],
    }


def _show(summary: Summary, ids: Sequence[str]) -> None:
    state, seconds = summary.progress, summary.seconds
    took = words.fine_duration(seconds)
    timing = f" ({took})" if seconds >= 0.1 else ""
    if not state.total:
        output.say("There are no jobs to wait for.")
    elif not state.settled:
        output.say(f"Timed out after {took}. {_still_queued(state, ids)}")
    elif state.succeeded == state.total:
        output.say(f"{words.count(state.total)} succeeded{timing}.", "green")
    else:
        output.say(f"{words.count(state.total)}: {progress.counts(state)}{timing}.", "bold")
    _warn_of_failed_nodes(summary.completed)
    if summary.is_unfetched:
        output.say(way_to_fetch(ids))
    elif summary.completed and not summary.unwritten:
        output.say(_where_output_went(summary.completed))
    problems.show(summary.problems, sys.stderr)
    if not (state.settled or summary.problems):
        output.say(f"  To see why:        kuntur why {' '.join(ids)}")


def _warn_of_failed_nodes(completed: Sequence[ClassAd]) -> None:
    """A parallel job's status is node 0's."""
    failures = {
        jobs.job_id(ad).cluster: nodes.failures(ad)
        for ad in completed
        if nodes.failures(ad) and jobs.state(ad) == "succeeded"
    }
    for cluster, text in failures.items():
        news = f"Job {cluster} succeeded as its node 0 did, but {text}"
        output.say(f"{news}:  kuntur why {cluster}", "yellow")


def _where_output_went(completed: Sequence[ClassAd]) -> str:
    completed = [node for ad in completed for node in nodes.each(ad, _JOBS_SAMPLED)]
    paths = list(dict.fromkeys(path for ad in completed for path in job_files.outputs(ad)))
    if not paths:
        folders = _some([_folder(job_files.folder(ad)) for ad in completed])
        advice = " To keep stdout, set `output`." * (job_files.stream(completed[0], "Out") is None)
        return f"Any files that were made are in {folders}.{advice}"
    names = [words.short_path(path) for path in paths]
    if len(paths) <= _PATHS_SHOWN:
        return f"Output is in {_some(names)}."
    folders = _some([_folder(os.path.dirname(path)) for path in paths])
    return f"Output is in {folders}, such as {output.printable(names[0])}."


def _folder(path: str) -> str:
    return "this folder" if (name := words.short_path(path)) == "." else os.path.join(name, "")


def _some(places: Sequence[str]) -> str:
    distinct = list(dict.fromkeys(map(output.printable, places)))
    more = ["others"] if len(distinct) > _PATHS_SHOWN else []
    return words.series([*distinct[:_PATHS_SHOWN], *more])
