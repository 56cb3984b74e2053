"""Wait for DAGs and sum up by their nodes, as `kuntur run` and `kuntur wait` both do."""

import json
import math
import sys
import time
from collections import Counter
from collections.abc import Sequence

import msgspec

from kuntur.classad import ClassAd
from kuntur.cli import dags, jobs, output, problems, progress, watching, why_layout, words
from kuntur.client.pool import Pool
from kuntur.client.transport import Unreachable
from kuntur.errors import PoolError
from kuntur.protocol.api import Progress
from kuntur.protocol.why import Explanation, NodeCause

_REFRESH_SECONDS = 0.25
_FIRST_LOOK_SECONDS = 1.0
_LONGEST_GAP_SECONDS = 8.0
_REST_PER_SECOND_OF_WORK = 10
_WORTH_TELLING = ("unmatchable", "over_limit", "no_worker", "pilot", "closed", "halt")
_ENDINGS = {"succeeded": "succeeded", "failed": "failed", "removed": "was removed"}


def watch(
    pool: Pool, ids: Sequence[str], others: Sequence[str], *, timeout: float | None, as_json: bool
) -> int:
    """`ids` are DAGs, and `others` any jobs. Returns the command's exit status."""
    start = time.monotonic()
    deadline = start + (math.inf if timeout is None else timeout)
    try:
        outcomes = [_Follower(pool, dag, start).follow(deadline) for dag in ids]
    except KeyboardInterrupt as interrupt:
        interrupt.add_note(_fate([*ids, *others]))
        raise
    except PoolError as error:
        error.remedy = f"{error.remedy or ''}\n{_fate([*ids, *others])}".strip()
        raise
    seconds = time.monotonic() - start
    statuses = [_status(answer, is_over) for answer, is_over in outcomes]
    data = {"dags": [_as_data(*each) for each in outcomes], "seconds": round(seconds, 3)}
    for answer, is_over in () if as_json else outcomes:
        _show(answer, is_over, seconds)
    if others:
        left = None if timeout is None else max(deadline - time.monotonic(), 0)
        statuses.append(watching.watch(pool, others, timeout=left, as_json=as_json, more=data))
    elif as_json:
        print(json.dumps(data))
    return max(statuses)


class _Follower:
    def __init__(self, pool: Pool, dag: str, start: float) -> None:
        self._pool = pool
        self._dag = dag
        self._start = start
        self._told: set[str] = set()
        self._gap = _FIRST_LOOK_SECONDS
        self._due = time.monotonic() + self._gap
        self._rested = 0.0  # a look at a large DAG costs the server something
        self._reading: progress.Reading | None = None
        self._stuck_at: progress.Reading | None = None
        self._is_stuck = False

    def follow(self, deadline: float) -> tuple[Explanation, bool]:
        """Also says whether it came to an end or a standstill, rather than to the deadline."""
        state = self._pool.wait(self._dag, timeout=0)

        def goes_on() -> bool:
            return not (state.settled or self._is_stuck) and time.monotonic() < deadline

        while goes_on():
            news: list[str] = []
            with progress.display() as show:  # which has to make way for the news
                while goes_on() and not news:
                    try:
                        show(self._read(), time.monotonic() - self._start)
                        news = self._untold(self._look()) + self._new_delays(state)
                    except Unreachable:  # the wait rides out a shared server's restart
                        news = self._new_delays(state)
                    seconds = min(_REFRESH_SECONDS, max(deadline - time.monotonic(), 0))
                    state = self._pool.wait(self._dag, timeout=seconds)
            for line in news if goes_on() else ():
                output.tell(output.printable(line), "yellow")
        return self._pool.why(self._dag)[0], state.settled or self._is_stuck

    def _read(self) -> progress.Reading:
        attributes = (*jobs.STATE, *dags.COUNTS)
        for ad in self._pool.query(self._dag, attributes=attributes):
            if (reading := _reading(ad)) != self._reading:
                self._reading, self._gap = reading, _FIRST_LOOK_SECONDS
                self._due = min(self._due, max(time.monotonic() + self._gap, self._rested))
        return self._reading or progress.Reading(0, 1, False, "starting")

    def _look(self) -> list[str]:
        """Ask about the nodes now and then. One look may fall between two of them."""
        if (began := time.monotonic()) < self._due:
            return []
        report = self._pool.why(self._dag)[0].dag
        is_stuck = report is not None and report.is_stuck
        self._is_stuck = is_stuck and self._stuck_at == self._reading
        self._stuck_at = self._reading if is_stuck else None
        self._gap = _FIRST_LOOK_SECONDS if is_stuck else min(self._gap * 2, _LONGEST_GAP_SECONDS)
        now = time.monotonic()
        self._rested = now + (now - began) * _REST_PER_SECOND_OF_WORK
        self._due = max(now + self._gap, self._rested)
        if report is None or is_stuck:
            return []
        return [each.cause for each in report.causes if self._is_news(each)]

    def _is_news(self, cause: NodeCause) -> bool:
        is_trouble = cause.state in ("failed", "held") or cause.waits_for in _WORTH_TELLING
        key = f"{cause.state} {cause.waits_for or cause.nodes[0]}"
        return is_trouble and bool(self._untold([key]))

    def _new_delays(self, state: Progress) -> list[str]:
        delays = watching.delays_by_gist(state)
        return [f"Waiting: {delays[gist]}" for gist in self._untold(list(delays))]

    def _untold(self, lines: list[str]) -> list[str]:
        fresh = [line for line in lines if line not in self._told]
        self._told.update(fresh)
        return fresh


def _reading(ad: ClassAd) -> progress.Reading:
    nodes = dags.nodes(ad)
    states = ("held", "running", "idle")
    queued = Counter({state: ad.integer(f"DAG_Jobs{state.title()}", 0) for state in states})
    text = dags.listed(nodes) or "starting"
    if queued.total():
        text += f" (jobs: {dags.listed(queued)})"
    ended = nodes["done"] + nodes["failed"] + nodes["cannot run"]
    return progress.Reading(ended, nodes.total(), bool(nodes["failed"] or queued["held"]), text)


def _status(answer: Explanation, is_over: bool) -> int:
    return int(answer.state != "succeeded") if is_over else watching.TIMEOUT_STATUS


def _fate(ids: Sequence[str]) -> str:
    return f"The DAG was not removed, and goes on by itself.\n{_ways_on(ids)}"


def _ways_on(ids: Sequence[str]) -> str:
    chosen = " ".join(ids)
    return f"  To wait for it:  kuntur wait {chosen}\n  To remove it:    kuntur rm {chosen}"


def _as_data(answer: Explanation, is_over: bool) -> dict[str, object]:
    return {
        "job": answer.job,
        "state": answer.state,
        "settled": is_over,
        "cause": answer.cause,
        **(msgspec.to_builtins(answer.dag) or {}),
        "stderr": problems.stderr_data(answer),
    }


def _show(answer: Explanation, is_over: bool, seconds: float) -> None:
    cluster, report = answer.job.partition(".")[0], answer.dag
    name = f"DAG {output.printable(report.file) if report and report.file else cluster}"
    took = words.fine_duration(seconds)
    timing = f" ({took})" if seconds >= 0.1 else ""
    done = ""
    if report and report.total:
        done = f": {report.done:,} of {words.count(report.total, 'node')} done"
    if not is_over:
        output.say(f"Timed out after {took}. The {name} goes on{done}.")
        output.say(f"  To see why:  kuntur why {cluster}")
        return
    ending = _ENDINGS.get(answer.state, "cannot go on until someone acts")
    is_good = answer.state == "succeeded"
    output.say(f"The {name} {ending}{done}{timing}.", "green" if is_good else "bold")
    if not is_good or (report and report.failed):
        why_layout.show_cause(sys.stderr, answer)
    if answer.state not in _ENDINGS:
        output.write(sys.stderr, f"\nThe DAG stays in the queue.\n{_ways_on([cluster])}")
