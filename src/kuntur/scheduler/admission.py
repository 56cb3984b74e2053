"""Bring submitted jobs into the queue, one at a time.

A submit is committed whole, as a cluster with a backlog. Admitting its jobs afterwards keeps a
million of them from stalling the server, survives a restart, and is all that `max_materialize`
and `max_idle` need: they only make admission wait.
"""

from collections.abc import Callable
from typing import NamedTuple

from kuntur.classad import ClassAd
from kuntur.errors import PoolError
from kuntur.model import events
from kuntur.model.jobs import Status
from kuntur.scheduler import accounting
from kuntur.scheduler.changes import Batch
from kuntur.scheduler.jobs import Cluster, Job, JobState, Phase
from kuntur.scheduler.protection import OWNED_ATTRIBUTES
from kuntur.scheduler.queue import Queue

_OWNED = frozenset(name.lower() for name in OWNED_ATTRIBUTES)
_NOT_RUNNING = (Phase.IDLE, Phase.HELD, Phase.HELD_BRIEFLY)


class Identity(NamedTuple):
    """How the server calls itself in ads and events."""

    pool: str
    epoch: int
    host: str
    address: str
    uid_domain: str


class NewCluster(NamedTuple):
    id: int
    ad: ClassAd
    batches: list[Batch]
    size: int


class Admission:
    def __init__(
        self,
        queue: Queue,
        identity: Identity,
        next_cluster: int,
        on_close: Callable[[Cluster], None],
    ) -> None:
        self._queue = queue
        self._identity = identity
        self._next_cluster = next_cluster
        self._on_close = on_close

    def reserve(self) -> int:
        self._next_cluster += 1
        self._queue.changes.next_cluster = self._next_cluster
        return self._next_cluster - 1

    def submit(
        self, submission: str, owner: str, clusters: list[NewCluster], domain: str = ""
    ) -> list[Cluster]:
        """The caller has checked that no stored cluster has one of these ids."""
        ids = [new.id for new in clusters]
        for new in clusters:
            if (
                not 0 < new.id < self._next_cluster
                or new.id in self._queue.clusters
                or ids.count(new.id) > 1
            ):
                raise PoolError(f"cluster {new.id} was not reserved for this submission")
        user = f"{owner}@{domain or self._identity.uid_domain}"
        return [self._open(submission, owner, user, new) for new in clusters]

    def can_admit(self, cluster: Cluster) -> bool:
        if cluster.admitted >= cluster.size:
            return False
        limit, max_idle = (
            cluster.edits.get(name) for name in ("JobMaterializeLimit", "JobMaterializeMaxIdle")
        )
        if isinstance(limit, int) and 0 < limit <= len(cluster.jobs):
            return False
        waiting = sum(cluster.phases[phase] for phase in _NOT_RUNNING)
        return not (isinstance(max_idle, int) and 0 < max_idle <= waiting)

    def step(self) -> bool:
        """Attend to one stirred cluster, which then goes to the back of the line.

        Returns whether matching should wait, as a job of higher priority may be yet to come.
        """
        cluster = next(iter(self._queue.stirred))
        del self._queue.stirred[cluster]
        if self.can_admit(cluster):
            mixed = cluster.has_mixed_priorities()
            self._admit(cluster)
            return mixed and self.can_admit(cluster)
        if not cluster.jobs:
            self._close(cluster)
        return False

    def cancel(self, cluster: Cluster) -> None:
        """Drop the jobs that have not been admitted."""
        cluster.size, cluster.cancelled = cluster.admitted, True
        cluster.backlog.clear()
        cluster.decoded.clear()
        self.changed(cluster)

    def changed(self, cluster: Cluster) -> None:
        self._queue.changes.clusters[cluster.id] = cluster
        self._queue.stirred[cluster] = None

    def _open(self, submission: str, owner: str, user: str, new: NewCluster) -> Cluster:
        ad, now = new.ad, self._queue.now
        for name in OWNED_ATTRIBUTES:
            ad.pop(name, None)
        ad.update(
            Owner=owner,
            User=user,
            ClusterId=new.id,
            TotalSubmitProcs=new.size,
            QDate=int(now),
            EnteredCurrentStatus=int(now),
        )
        cluster = self._queue.clusters[new.id] = Cluster(new.id, submission, ad, new.size)
        cluster.backlog.extend(batch.data for batch in new.batches)
        self._queue.changes.new_clusters.append(cluster)
        self._queue.changes.batches += new.batches
        self.changed(cluster)
        if cluster.is_factory():
            notes = self._notes(stand_in := _stand_in(cluster))
            self._queue.record(
                stand_in, events.ClusterSubmitted(stand_in.id, now, self._identity.address, *notes)
            )
        return cluster

    def _admit(self, cluster: Cluster) -> None:
        proc, now = cluster.admitted, self._queue.now
        cluster.admitted += 1
        own = {
            name: value for name, value in cluster.next_ad().items() if name.lower() not in _OWNED
        }
        ad = ClassAd.from_wire(own, base=cluster.ad)
        ad.update(cluster.edits.own_items())
        ad["ProcId"] = proc
        ad["GlobalJobId"] = f"{self._identity.host}#{cluster.id}.{proc}#{cluster.ad['QDate']}"
        status = Status.HELD if ad.get("JobStatus") == Status.HELD else Status.IDLE
        if ad.get("JobStatus") != status:
            ad["JobStatus"] = status.value
        if cluster.is_factory():
            ad["JobMaterializeDate"] = ad["EnteredCurrentStatus"] = int(now)
        job = Job(cluster, proc, ad, JobState(status))
        if status is Status.HELD:
            accounting.count_hold(ad, job.integer("HoldReasonCode", 0, now))
        self._queue.add(job)
        self._queue.changes.jobs[job.id] = job
        self._queue.changes.clusters[cluster.id] = cluster
        self._queue.record(
            job, events.Submitted(job.id, now, self._identity.address, *self._notes(job))
        )

    def _close(self, cluster: Cluster) -> None:
        del self._queue.clusters[cluster.id]
        self._queue.changes.clusters[cluster.id] = cluster
        cluster.closed = True
        self._queue.idle.forget(cluster)
        self._on_close(cluster)
        if cluster.is_factory():
            stand_in = _stand_in(cluster)
            completion = (
                events.Completion.INCOMPLETE if cluster.cancelled else events.Completion.COMPLETE
            )
            removed = events.ClusterRemoved(
                stand_in.id, self._queue.now, cluster.admitted, completion=completion
            )
            self._queue.record(stand_in, removed)

    def _notes(self, job: Job) -> tuple[str, str]:
        now = self._queue.now
        return job.text("SubmitEventNotes", now), job.text("SubmitEventUserNotes", now)


def _stand_in(cluster: Cluster) -> Job:
    """The cluster as HTCondor's logs show it: a job with proc -1."""
    return Job(cluster, -1, cluster.ad, JobState(Status.IDLE))
