"""Count the queue's jobs by JobStatus, from the clusters' running totals."""

from kuntur.model.jobs import Status, Universe
from kuntur.protocol.api import Headcount, Totals
from kuntur.scheduler.jobs import Cluster, Phase
from kuntur.scheduler.queue import Queue
from kuntur.scheduler.slices import Sliced

_STATUS_OF = {
    Phase.IDLE: Status.IDLE,
    Phase.STARTING: Status.IDLE,
    Phase.RUNNING: Status.RUNNING,
    Phase.SUSPENDED: Status.SUSPENDED,
    Phase.HELD: Status.HELD,
    Phase.HELD_BRIEFLY: Status.HELD,
}


def count_queue(queue: Queue, user: str) -> Sliced[Totals]:
    totals = Totals(Headcount({}, {}), Headcount({}, {}))
    for cluster in list(queue.clusters.values()):
        is_runner = cluster.ad.get("JobUniverse") == Universe.SCHEDULER
        found = _by_status(cluster)
        for each in (totals.everyone, totals.mine) if cluster.user == user else (totals.everyone,):
            counts = each.runners if is_runner else each.jobs
            for status, count in found:
                counts[status.value] = counts.get(status.value, 0) + count
        yield
    return totals


def _by_status(cluster: Cluster) -> list[tuple[Status, int]]:
    found = [(_STATUS_OF[phase], n) for phase, n in cluster.phases.items() if phase in _STATUS_OF]
    # The phases of jobs that have ended also count those in the history.
    if ended := len(cluster.jobs) - sum(count for _, count in found):
        if cluster.phases[Phase.REMOVED] and cluster.phases.keys() & {
            Phase.SUCCEEDED,
            Phase.FAILED,
        }:
            removed = sum(job.status is Status.REMOVED for job in cluster.jobs.values())
        else:
            removed = ended if cluster.phases[Phase.REMOVED] else 0
        found += [(Status.REMOVED, removed), (Status.COMPLETED, ended - removed)]
    return found
