"""How the jobs of a DAG hang together in `condor_q`. A runner's id is lower than its nodes'."""

from collections.abc import Iterable, Iterator

from kuntur.classad import ClassAd
from kuntur.client.pool import Pool
from kuntur.model.jobs import Universe
from kuntur.model.kinds import RUNNER_ATTRIBUTES, is_runner

READS = ["ClusterId", "Owner", "DAGManJobId", *RUNNER_ATTRIBUTES]
DEPTH = "DAGDepth"  # set by `as_tree`

_RUNNERS = f"JobUniverse == {Universe.SCHEDULER:d}"


def key_of(ad: ClassAd) -> tuple[str, int]:
    return ad.string("Owner", ""), ad.integer("ClusterId", 0)


def runner_key_of(ad: ClassAd) -> tuple[str, int]:
    """With the owner, since anybody may write any DAGManJobId."""
    return ad.string("Owner", ""), ad.integer("DAGManJobId", 0)


def runners_among(pool: Pool, jobs: list[str], *, nested: bool) -> list[int]:
    """The clusters of these that may have nodes; if `nested`, also those of their sub-DAGs."""
    named = pool.query(jobs, constraint=_RUNNERS, attributes=["ClusterId"])
    found = {ad.integer("ClusterId", 0) for ad in named}
    for ad in pool.query(constraint=_RUNNERS, attributes=READS) if found and nested else ():
        if ad.integer("DAGManJobId", 0) in found:
            found.add(ad.integer("ClusterId", 0))
    return sorted(found)


def as_tree(ads: Iterable[ClassAd]) -> Iterator[ClassAd]:
    """Each runner followed by its nodes."""
    roots: list[ClassAd] = []
    nodes: dict[tuple[str, int], list[ClassAd]] = {}
    for ad in ads:
        nodes.get(runner_key_of(ad), roots).append(ad)
        if is_runner(ad):
            nodes.setdefault(key_of(ad), [])
    waiting = [(0, ad) for ad in reversed(roots)]
    while waiting:
        depth, ad = waiting.pop()
        ad[DEPTH] = depth
        yield ad
        waiting += [(depth + 1, node) for node in reversed(nodes.pop(key_of(ad), []))]
