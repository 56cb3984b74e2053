"""Queries of the queue and the history. The ads are followed by one whose `Owner` is 0."""

import contextlib
import time
from collections.abc import Callable, Iterator
from itertools import islice, takewhile

from kuntur.cedar import vetting
from kuntur.cedar.ads import (
    constraint_in,
    names_in,
    narrowed,
    one_line,
    packed,
    projection_in,
    read_ad,
)
from kuntur.cedar.visit import Visit
from kuntur.classad import ClassAd, Expr, is_true, parse
from kuntur.client import job_totals
from kuntur.client.job_totals import JobTotals
from kuntur.client.requests import runs_in
from kuntur.errors import KunturError


def queue(visit: Visit) -> None:
    with _closing_ad(visit) as closing:
        request = read_ad(visit.channel.receive())
        if request.boolean("QueryDefaultAutocluster", False) or request.boolean(
            "ProjectionIsGroupBy", False
        ):
            raise vetting.unsupported("grouping a query's jobs", "Query the jobs, and group them.")
        mine = request.get("MyJobs", False) not in (False, 0) and not visit.identity.lists_all
        counted = JobTotals()
        for ad in _queued(visit, request, counted, mine=mine):
            visit.channel.send(packed(ad))
        everyone, own = JobTotals.of_queue(visit.pool)
        closing.update(counted.summary(), **everyone.attributes("Allusers"))
        if mine:
            closing.update(own.attributes("My"), MyName=visit.identity.user)


def history(visit: Visit) -> None:
    channel, count = visit.channel, 0
    with _closing_ad(visit) as closing:
        request = read_ad(channel.receive())
        for ad in _ended(visit, request):
            channel.write(packed(ad))  # all in one message
            count += 1
        closing.update(NumJobMatches=count, MalformedAds=False)


@contextlib.contextmanager
def _closing_ad(visit: Visit) -> Iterator[ClassAd]:
    closing = ClassAd({"Owner": 0, "ErrorCode": 0, "ServerTime": int(time.time())})
    try:
        yield closing
    except KunturError as error:
        closing.update(ErrorCode=1, ErrorString=one_line(error))
    visit.channel.send(packed(closing))


def _queued(visit: Visit, request: ClassAd, counted: JobTotals, *, mine: bool) -> Iterator[ClassAd]:
    pool, constraint, names = visit.pool, constraint_in(request), projection_in(request)
    limit = _limit_in(request, "LimitResults")
    if request.boolean("SummaryOnly", False):
        runs = runs_in(pool, constraint=constraint, attributes=job_totals.READS, mine=mine)
        counted.add(runs)
        return
    if request.boolean("IncludeClusterAd", False):
        yield from (narrowed(ad, names) for ad in _clusters(visit, constraint, mine=mine))
    if request.boolean("NoProcAds", False):
        return
    if names is not None and request.boolean("SendServerTime", True):
        names.append("ServerTime")
    asked = names and [*names, *job_totals.READS]
    ads = pool.query(constraint=constraint, attributes=asked, limit=limit, mine=mine)
    yield from map(_without(job_totals.READS, names), counted.counting(ads))


def _clusters(visit: Visit, constraint: str | None, *, mine: bool) -> Iterator[ClassAd]:
    runs = runs_in(visit.pool, attributes=["ClusterId"], mine=mine)
    test = parse(constraint or "true")
    for cluster in dict.fromkeys(run.integer("ClusterId", 0) for run in runs):
        for job in visit.pool.query(cluster, limit=1):
            if job.base is not None and is_true(test.evaluate(job.base)):
                yield job.base


def _ended(visit: Visit, request: ClassAd) -> Iterator[ClassAd]:
    if source := request.string("HistoryRecordSource", ""):
        raise vetting.unsupported(
            f"the {source} history", "`kuntur why JOB` shows each attempt of a job."
        )
    if request.boolean("HistoryReadForwards", False) or request.integer("ScanLimit", -1) > 0:
        raise vetting.unsupported(
            "reading the history forwards or with a scan limit", "Use Kuntur's condor_history."
        )
    constraint, names = constraint_in(request), projection_in(request)
    limit = _limit_in(request, "NumJobMatches") or None
    if (since := _since_in(request)) is None:
        return visit.pool.history(constraint=constraint, attributes=names, limit=limit)
    # The record to stop at need not meet the constraint.
    either = constraint and f"({since}) =?= true || ({constraint})"
    extra = names_in(since)
    ads = visit.pool.history(constraint=either, attributes=names and [*names, *extra])
    newer = takewhile(lambda ad: since.evaluate(ad) is not True, ads)
    return map(_without(extra, names), islice(newer, limit))


def _since_in(request: ClassAd) -> Expr | None:
    match request.get("Since"):
        case None | False:
            return None
        case Expr() as condition:
            return condition
        case True:
            return parse("true")
        case int(cluster):
            return parse(f"ClusterId == {cluster}")
        case other:
            cluster_text, _, proc = str(other).partition(".")
            return parse(f"ClusterId == {cluster_text} && ProcId == {proc or 0}")


def _limit_in(request: ClassAd, name: str) -> int | None:
    return limit if (limit := request.integer(name, -1)) >= 0 else None


def _without(extra: list[str], names: list[str] | None) -> Callable[[ClassAd], ClassAd]:
    """Takes out again what only the gateway asked for."""
    asked = {name.lower() for name in names or ()}
    if names is None or all(name.lower() in asked for name in extra):
        return lambda ad: ad
    return lambda ad: narrowed(ad, asked)
