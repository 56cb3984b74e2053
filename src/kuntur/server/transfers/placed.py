"""The jobs and nodes that are on machines."""

from collections.abc import Iterator

from kuntur.scheduler.jobs import Job
from kuntur.scheduler.queue import Queue


def placed(queue: Queue) -> Iterator[Job]:
    """A parallel job's nodes stand in for it, since they have the files."""
    for cluster in queue.clusters.values():
        if cluster.gang is not None:
            yield from (node for node in cluster.gang.nodes if node.attempt)
        elif cluster.attempts:
            yield from (job for job in cluster.jobs.values() if job.attempt)
