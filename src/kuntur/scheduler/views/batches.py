"""The queue's clusters as batches, counted from their running totals."""

from collections import Counter
from collections.abc import Hashable

from kuntur.classad import ClassAd
from kuntur.formats import job_facts
from kuntur.model.workflows import RUNNER_ATTRIBUTES, is_runner
from kuntur.protocol.views import MOST_CLUSTERS, Batch, BatchList, BrowseBatches
from kuntur.scheduler.actions import Sliced
from kuntur.scheduler.jobs import Cluster, Phase
from kuntur.scheduler.privacy import Viewer
from kuntur.scheduler.queue import Queue
from kuntur.scheduler.views.literals import literals

_ENDED = ("succeeded", "failed", "removed")
_NODES = tuple(f"DAG_Nodes{what}" for what in ("Total", "Done", "Failed", "Futile"))
_GROUPING = (*RUNNER_ATTRIBUTES, "DAGManJobId", "JobBatchName")
_SHOWN = (*_GROUPING, *_NODES, "Args", "Arguments", "QDate")


def grouped(queue: Queue, user: str | None) -> Sliced[list[list[Cluster]]]:
    """In order of id. A DAG's runner is the first of its batch."""
    batches: dict[Hashable, list[Cluster]] = {}
    dag_of: dict[tuple[str, int], list[Cluster]] = {}  # by user and runner, sub-DAGs' too
    for number in sorted(queue.clusters):
        cluster = queue.clusters.get(number)
        if cluster is not None and user in (None, cluster.user):
            ad = literals(_first_ad(cluster), _GROUPING)
            batch = dag_of.get((cluster.user, ad.integer("DAGManJobId", 0))) if dag_of else None
            if batch is None:
                name = "" if is_runner(ad) else ad.string("JobBatchName", "")
                batch = batches.setdefault((cluster.user, name or number), [])
            if is_runner(ad):
                dag_of[cluster.user, number] = batch
            batch.append(cluster)
        yield
    return list(batches.values())


def batch_of(queue: Queue, number: int) -> Sliced[list[Cluster]]:
    """Empty if that cluster has left the queue."""
    if (cluster := queue.clusters.get(number)) is None:
        return []
    batches = yield from grouped(queue, cluster.user)
    return next((batch for batch in batches if cluster in batch), [])


def list_batches(
    queue: Queue, browse: BrowseBatches, after: int, viewer: Viewer
) -> Sliced[BatchList]:
    if browse.batch is None:
        batches = yield from grouped(queue, viewer.user if browse.mine else None)
    else:
        batches = list(filter(None, [(yield from batch_of(queue, browse.batch))]))
    found: list[Batch] = []
    for clusters in batches:
        if (first := clusters[0]).id <= after:
            continue
        ad = literals(viewer.see(_first_ad(first)), _SHOWN)
        name = ad.string("JobBatchName", "") or job_facts.command_line(ad)
        if browse.text.casefold() in f"{first.id}\n{name}\n{first.user}".casefold():
            if len(found) == browse.limit:
                return BatchList(found, str(found[-1].id))
            found.append((yield from _described(clusters, name, ad)))
        yield
    return BatchList(found, None)


def count_states(cluster: Cluster) -> Counter[str]:
    """Those in the history too, and those that are yet to be admitted."""
    counts = Counter(idle=0 if cluster.cancelled else cluster.size - cluster.admitted)
    for phase, count in cluster.phases.items():
        counts[state_of(phase)] += count
    return counts


def state_of(phase: Phase | None) -> str:
    return "held" if phase is Phase.HELD_BRIEFLY else (phase or Phase.IDLE).value


def _described(clusters: list[Cluster], name: str, first: ClassAd) -> Sliced[Batch]:
    is_dag, counts = is_runner(first), Counter[str]()
    for cluster in clusters[is_dag:]:
        if not is_dag:
            counts += count_states(cluster)
        elif cluster.size:
            states = +count_states(cluster)
            is_under_way = (each for each in ("held", "running", *states) if each in states)
            counts.update([each for each in is_under_way if each not in _ENDED][:1])
        yield
    if is_dag:
        counts = _with_other_nodes(counts, first)
    return Batch(
        id=clusters[0].id,
        name=name,
        user=clusters[0].user,
        submitted=first.integer("QDate", 0),
        counts=dict(+counts),
        clusters=[cluster.id for cluster in clusters[:MOST_CLUSTERS]],
        cluster_count=len(clusters),
        is_dag=is_dag,
        runner=next(iter(+count_states(clusters[0])), "") if is_dag else "",
    )


def _with_other_nodes(queued: Counter[str], runner: ClassAd) -> Counter[str]:
    total, done, failed, futile = (runner.integer(name, 0) for name in _NODES)
    counts = queued + Counter(succeeded=done, failed=failed, futile=futile)
    return counts + Counter(waiting=total - counts.total())


def _first_ad(cluster: Cluster) -> ClassAd:
    return next((job.ad for job in cluster.jobs.values()), cluster.edits)
