"""Pages of batches, from the running totals of `batch_index`."""

from collections import Counter
from collections.abc import Iterable, Iterator

from kuntur.classad import ClassAd
from kuntur.formats import job_facts
from kuntur.formats.dag_files import dag_files
from kuntur.protocol import views
from kuntur.scheduler.batch_index import NODE_COUNTS, SHOWN, Batch, BatchIndex
from kuntur.scheduler.privacy import Viewer
from kuntur.scheduler.slices import Sliced
from kuntur.scheduler.views.literals import literals


def list_batches(
    index: BatchIndex, browse: views.BrowseBatches, after: int, viewer: Viewer
) -> Sliced[views.BatchList]:
    yield from index.refresh()
    share = index.share(viewer.user if browse.mine else None)
    chosen: Iterable[Batch | None] = map(index.find, share.batches.after(after))
    if browse.batch is not None:
        chosen = [index.find(browse.batch)]
    elif browse.ended:
        chosen = (each for each in index.ended() if each.user == viewer.user or not browse.mine)
    found: list[views.Batch] = []
    for batch in filter(None, chosen):
        ad = literals(viewer.see(batch.ad), SHOWN)
        name = ad.string("JobBatchName", "") or " ".join(dag_files(ad) if batch.is_dag else [])
        name = name or job_facts.command_line(ad)
        if browse.text.casefold() in f"{batch.id}\n{name}\n{batch.user}".casefold():
            if len(found) == browse.limit:
                cursor = None if browse.ended else str(found[-1].id)
                return views.BatchList(found, cursor, dict(+share.jobs))
            found.append(_described(batch, name, ad))
        yield
    return views.BatchList(found, None, dict(+share.jobs))


def clusters_from(
    index: BatchIndex, browse: views.BrowseBatches, first: int, user: str
) -> Iterator[int]:
    """Those in the queue that `browse` chooses."""
    if browse.batch is None:
        return index.share(user if browse.mine else None).clusters.after(first - 1)
    batch = index.find(browse.batch)
    return batch.clusters.after(first - 1) if batch else iter(())


def _described(batch: Batch, name: str, ad: ClassAd) -> views.Batch:
    return views.Batch(
        id=batch.id,
        name=name,
        user=batch.user,
        submitted=ad.integer("QDate", 0),
        counts=dict(_nodes_of(batch, ad) if batch.is_dag else +batch.counts),
        clusters=batch.clusters.all[: views.MOST_CLUSTERS],
        cluster_count=len(batch.clusters.all),
        nodes=batch.nodes,
        runner=batch.runner or None,
    )


def _nodes_of(dag: Batch, runner: ClassAd) -> Counter[str]:
    total, done, failed, futile = (runner.integer(name, 0) for name in NODE_COUNTS)
    counts = dag.counts + Counter(succeeded=done, failed=failed, futile=futile)
    return counts + Counter({"waiting" if dag.clusters.all else "futile": total - counts.total()})
