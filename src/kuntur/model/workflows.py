"""How to tell a DAG's runner from other jobs."""

from kuntur.classad import ClassAd

RUNNER_ATTRIBUTES = ("Cmd", "JobUniverse", "DAG_NodesTotal")
_SCHEDULER_UNIVERSE = 7


def is_runner(ad: ClassAd) -> bool:
    """True even before it has started."""
    return ad.get("JobUniverse") == _SCHEDULER_UNIVERSE and (
        "DAG_NodesTotal" in ad or str(ad.get("Cmd")).endswith("condor_dagman")
    )
