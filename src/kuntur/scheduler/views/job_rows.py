"""Pages of jobs. Each begins at its cursor, and examines a bounded number."""

import itertools
from collections.abc import Iterable, Iterator

from kuntur.classad import ClassAd, Expr, is_true
from kuntur.formats import job_facts
from kuntur.model.ids import JobId
from kuntur.protocol.views import BrowseJobs, JobList, JobRow
from kuntur.scheduler.actions import Sliced
from kuntur.scheduler.jobs import Cluster, Job
from kuntur.scheduler.privacy import Viewer
from kuntur.scheduler.views.batches import count_states, state_of

MOST_EXAMINED = 20_000


def queued_after(clusters: Iterable[Cluster], after: JobId, state: str | None) -> Iterator[Job]:
    """It may be read at leisure."""
    for cluster in clusters:
        if cluster.id < after.cluster or (state and not count_states(cluster)[state]):
            continue
        first = next(iter(cluster.jobs), cluster.admitted)
        if cluster.id == after.cluster:
            first = max(first, after.proc + 1)
        yield from filter(None, map(cluster.jobs.get, range(first, cluster.admitted)))


def page_of_queue(
    jobs: Iterable[Job], browse: BrowseJobs, constraint: Expr | None, viewer: Viewer, now: float
) -> Sliced[JobList]:
    found = ((job.id, job.ad, state_of(job.phase)) for job in jobs if job.departure is None)
    return _page(found, browse, constraint, viewer, now)


def page_of_history(
    ads: Iterable[ClassAd], browse: BrowseJobs, constraint: Expr | None, viewer: Viewer, now: float
) -> Sliced[JobList]:
    found = ((job_facts.job_id(ad), ad, job_facts.state(ad)) for ad in ads)
    return _page(found, browse, constraint, viewer, now)


def row_of(ad: ClassAd, state: str, now: float) -> JobRow:
    has_used = ad.integer("ResidentSetSize", 0) > 0
    return JobRow(
        id=str(job_facts.job_id(ad)),
        state=state,
        user=ad.string("User", ""),
        batch=ad.string("JobBatchName", ""),
        node=ad.string("DAGNodeName", ""),
        command=job_facts.command_line(ad),
        submitted=ad.integer("QDate", 0),
        seconds=round(job_facts.run_time(ad, now), 1),
        cpus=ad.integer("RequestCpus", None),
        memory=ad.integer("RequestMemory", None),
        memory_used=ad.integer("MemoryUsage", None) if has_used else None,
        machine=ad.string("RemoteHost", "") or ad.string("LastRemoteHost", ""),
        hold_reason=ad.string("HoldReason", "") if state == "held" else "",
    )


def _page(
    jobs: Iterable[tuple[JobId, ClassAd, str]],
    browse: BrowseJobs,
    constraint: Expr | None,
    viewer: Viewer,
    now: float,
) -> Sliced[JobList]:
    rows: list[JobRow] = []
    text, examined, last = browse.text.casefold(), 0, None
    for job, whole, state in itertools.islice(jobs, MOST_EXAMINED + 1):
        if len(rows) == browse.limit or examined == MOST_EXAMINED:
            return JobList(rows, str(last), examined)
        examined, last = examined + 1, job
        if browse.state in (None, state) and (viewer.owns(whole) or not browse.mine):
            ad = viewer.see(whole)
            is_met = constraint is None or is_true(constraint.evaluate(ad, now=now))
            if is_met and (not text or text in _searched(job, ad)):
                rows.append(row_of(ad, state, now))
        yield
    return JobList(rows, None, examined)


def _searched(job: JobId, ad: ClassAd) -> str:
    names = ("JobBatchName", "DAGNodeName", "User", "RemoteHost", "HoldReason")
    texts = [str(job), job_facts.command_line(ad), *(ad.string(name, "") for name in names)]
    return "\n".join(texts).casefold()
