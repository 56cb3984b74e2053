"""Job ads as `condor_submit -dry-run` prints them."""

from collections.abc import Iterable
from typing import TextIO

from kuntur.classad import ClassAd, unparse
from kuntur.classad.ad import Stored
from kuntur.formats.submit.description import ClusterPlan


def write_dry_run(
    plans: Iterable[ClusterPlan], out: TextIO, *, full: bool = False
) -> dict[int, int]:
    """Print the jobs, with a blank line between them, and count them by cluster id.

    With `full`, each job's whole ad is printed. Otherwise a cluster's first job comes with the
    cluster's ad, and the others show only what differs from it.
    """
    counts: dict[int, int] = {}
    for plan in plans:
        for number, job in enumerate(plan.procs):
            if counts:
                out.write("\n")
            out.write(_whole(job) if full else _differences(job, with_cluster=number == 0))
            counts[plan.id] = number + 1
    return counts


def _whole(job: ClassAd) -> str:
    return _lines(sorted(job.items(), key=lambda item: item[0].lower()), " = ")


def _differences(job: ClassAd, *, with_cluster: bool) -> str:
    shown: dict[str, Stored] = {}
    if with_cluster and job.base is not None:
        shown = {"ClusterId": job["ClusterId"], **job.base}
        del shown["JobStatus"]
    shown |= {"ProcId": job["ProcId"], "JobStatus": job["JobStatus"], **dict(job.own_items())}
    return _lines(shown.items(), "=")


def _lines(attributes: Iterable[tuple[str, Stored]], equals: str) -> str:
    return "".join(f"{name}{equals}{_printed(stored)}\n" for name, stored in attributes)


def _printed(stored: Stored) -> str:
    # HTCondor prints control characters as they are, and the transforms in an ad have some.
    if isinstance(stored, str) and "\n" not in stored:
        return '"' + stored.replace('"', '\\"') + '"'
    return unparse(stored, old=True)
