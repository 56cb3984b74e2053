"""How to tell a DAG's runner from other jobs."""

from kuntur.classad import ClassAd
from kuntur.model.jobs import Universe

RUNNER_ATTRIBUTES = ("Cmd", "JobUniverse", "DAG_NodesTotal")


def is_runner(ad: ClassAd) -> bool:
    """True even before it has started."""
    return ad.get("JobUniverse") == Universe.SCHEDULER and (
        "DAG_NodesTotal" in ad or str(ad.get("Cmd")).endswith("condor_dagman")
    )
