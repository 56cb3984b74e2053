"""Pages of jobs. Each begins at its cursor, and examines a bounded number."""

import contextlib
from collections.abc import Iterable, Iterator

from kuntur.classad import ClassAd, EvaluationLimit, Expr, is_true
from kuntur.formats import job_facts
from kuntur.model.ids import JobId
from kuntur.protocol.views import BrowseJobs, JobList, JobRow
from kuntur.scheduler.accounting import mebibytes
from kuntur.scheduler.batch_index import Batch, count_states
from kuntur.scheduler.jobs import Cluster, Job, state_of
from kuntur.scheduler.privacy import Viewer
from kuntur.scheduler.slices import Sliced
from kuntur.scheduler.views.literals import literals

_MOST_QUEUED, _MOST_ENDED = 20_000, 2_000  # that one request examines
_TEXTS = ("JobBatchName", "DAGNodeName", "User", "RemoteHost", "HoldReason")
_SEARCHED = (*_TEXTS, "Cmd", "Args", "Arguments")
_STATE = ("ClusterId", "ProcId", "JobStatus", "ExitBySignal", "ExitCode", "JobSuccessExitCode")
_SHOWN = (
    *(*_SEARCHED, *_STATE, "QDate", "LastRemoteHost", "ResidentSetSize"),
    *("RemoteWallClockTime", "JobCurrentStartDate"),
)


def queued_after(
    clusters: Iterable[Cluster], after: JobId, state: str | None
) -> Iterator[Job | None]:
    """It may be read at leisure. None stands for a cluster that is passed over."""
    for cluster in clusters:
        if cluster.id < after.cluster or (state and not count_states(cluster)[state]):
            yield None
            continue
        first = next(iter(cluster.jobs), cluster.admitted)
        if cluster.id == after.cluster:
            first = max(first, after.proc + 1)
        yield from filter(None, map(cluster.jobs.get, range(first, cluster.admitted)))


def page_of_queue(
    jobs: Iterable[Job | None],
    browse: BrowseJobs,
    constraint: Expr | None,
    viewer: Viewer,
    now: float,
) -> Sliced[JobList]:
    found = (
        (job.id, job.ad, state_of(job.phase)) if job and job.departure is None else None
        for job in jobs
    )
    return _page(found, _MOST_QUEUED, browse, constraint, viewer, now)


def page_of_history(
    ads: Iterable[ClassAd],
    batch: Batch | None,
    browse: BrowseJobs,
    constraint: Expr | None,
    viewer: Viewer,
    now: float,
) -> Sliced[JobList]:
    """With a `batch`, other jobs are examined and left out."""

    def found(ad: ClassAd) -> tuple[JobId, ClassAd | None, str]:
        facts = literals(ad, _STATE)
        is_wanted = batch is None or batch.holds(ad)
        return job_facts.job_id(facts), ad if is_wanted else None, job_facts.state(facts)

    return _page(map(found, ads), _MOST_ENDED, browse, constraint, viewer, now)


def row_of(whole: ClassAd, state: str, now: float) -> JobRow:
    ad, cpus, memory = literals(whole, _SHOWN), None, None
    with contextlib.suppress(EvaluationLimit):
        cpus, memory = whole.integer("RequestCpus", None), whole.integer("RequestMemory", None)
    return JobRow(
        id=str(job_facts.job_id(ad)),
        state=state,
        user=ad.string("User", ""),
        batch=ad.string("JobBatchName", ""),
        node=ad.string("DAGNodeName", ""),
        command=job_facts.command_line(ad),
        submitted=ad.integer("QDate", 0),
        seconds=round(job_facts.run_time(ad, now), 1),
        cpus=cpus,
        memory=memory,
        memory_used=mebibytes(ad.integer("ResidentSetSize", 0)) or None,
        machine=ad.string("RemoteHost", "") or ad.string("LastRemoteHost", ""),
        hold_reason=ad.string("HoldReason", "") if state == "held" else "",
    )


def _page(
    jobs: Iterable[tuple[JobId, ClassAd | None, str] | None],
    most: int,
    browse: BrowseJobs,
    constraint: Expr | None,
    viewer: Viewer,
    now: float,
) -> Sliced[JobList]:
    rows: list[JobRow] = []
    text, examined, last = browse.text.casefold(), 0, None
    for found in jobs:
        yield
        if found is None:
            continue
        job, whole, state = found
        if len(rows) == browse.limit or examined == most:
            return JobList(rows, str(last), examined)
        examined, last = examined + 1, job
        if whole is None or browse.state not in (None, state):
            continue
        if viewer.owns(whole) or not browse.mine:
            ad = viewer.see(whole)
            is_met = constraint is None or is_true(constraint.evaluate(ad, now=now))
            if is_met and (not text or text in _searched(job, ad)):
                rows.append(row_of(ad, state, now))
    return JobList(rows, None, examined)


def _searched(job: JobId, whole: ClassAd) -> str:
    ad = literals(whole, _SEARCHED)
    texts = [str(job), job_facts.command_line(ad), *(ad.string(name, "") for name in _TEXTS)]
    return "\n".join(texts).casefold()
