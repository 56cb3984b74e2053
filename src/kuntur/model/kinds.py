"""Tell from its ad what kind of job this is."""

from kuntur.classad import ClassAd
from kuntur.model.jobs import MAX_NODES, Universe

RUNNER_ATTRIBUTES = ("Cmd", "JobUniverse", "DAG_NodesTotal")


def is_runner(ad: ClassAd) -> bool:
    """Does it run a DAG? True even before it has started."""
    return ad.get("JobUniverse") == Universe.SCHEDULER and (
        "DAG_NodesTotal" in ad or str(ad.get("Cmd")).endswith("condor_dagman")
    )


def is_factory(ad: ClassAd) -> bool:
    """Does the cluster admit its jobs only as there is need? A gang needs them all at once."""
    return ("JobMaterializeLimit" in ad or "JobMaterializeMaxIdle" in ad) and not is_parallel(ad)


def is_parallel(ad: ClassAd) -> bool:
    universe = ad.get("JobUniverse", Universe.VANILLA)
    return universe == Universe.PARALLEL or (
        ad.get("WantParallelScheduling") is True and universe == Universe.VANILLA
    )


def node_count(ad: ClassAd) -> int:
    """0 if the ad does not give a usable one."""
    count = ad.get("MaxHosts", 1)
    return count if type(count) is int and 0 < count <= MAX_NODES else 0
