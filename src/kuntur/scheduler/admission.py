"""Bring submitted jobs into the queue, a few at a time.

A submit is committed whole, as a cluster with a backlog. Admitting its jobs afterwards keeps a
million of them from stalling the server, survives a restart, and is all that `max_materialize`
and `max_idle` need: they only make admission wait. A gang's few are admitted together.
"""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from kuntur.classad import ClassAd
from kuntur.classad.shortcuts import own_among
from kuntur.errors import PoolError
from kuntur.model import events
from kuntur.model.jobs import MAX_NODES, Status
from kuntur.model.kinds import is_factory, is_parallel
from kuntur.protocol.api import WireAd
from kuntur.scheduler import accounting
from kuntur.scheduler.changes import Batch
from kuntur.scheduler.jobs import Cluster, Job, JobState, Phase
from kuntur.scheduler.likeness import alike
from kuntur.scheduler.protection import OWNED_ATTRIBUTES
from kuntur.scheduler.queue import LOG_ATTRIBUTES, Queue

_OWNED = frozenset(name.lower() for name in OWNED_ATTRIBUTES)
_JOBS_PER_STEP = 250
_OF_HOLDS = {"jobstatus", "holdreasoncode"}
_NOTES = ("SubmitEventNotes", "SubmitEventUserNotes")
_OF_EVENT = (*LOG_ATTRIBUTES, *_NOTES, "JobAdInformationAttrs")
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


class JobLimits(NamedTuple):
    """As in HTCondor, they refuse a plain cluster whole, and make a factory's admission wait."""

    per_owner: int = 2**63
    total: int = 2**63
    per_submission: int = 2**63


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
        self.limits = JobLimits()
        self._backlogged: dict[str, set[Cluster]] = {}  # by user: those with jobs to admit
        self._promised: dict[Cluster, None] = {}  # those of them that are no factories
        self._starved: dict[Cluster, None] = {}

    def reserve(self) -> int:
        self._next_cluster += 1
        self._queue.changes.next_cluster = self._next_cluster
        return self._next_cluster - 1

    def submit(
        self,
        submission: str,
        owner: str,
        clusters: list[NewCluster],
        domain: str = "",
        *,
        is_spooled: bool = False,
    ) -> list[Cluster]:
        """The caller has checked that no stored cluster has one of these ids."""
        ids = Counter(new.id for new in clusters)
        for new in clusters:
            if (
                not 0 < new.id < self._next_cluster
                or new.id in self._queue.clusters
                or ids[new.id] > 1
            ):
                raise PoolError(f"cluster {new.id} was not reserved for this submission")
            if new.size > MAX_NODES and is_parallel(new.ad):
                raise PoolError(
                    f"a parallel job may have {MAX_NODES:,} nodes, not {new.size:,}",
                    remedy="All the jobs of its cluster run as one. Submit fewer at a time.",
                )
        user = f"{owner}@{domain or self._identity.uid_domain}"
        self.check_room(user, clusters)
        return [self._open(submission, owner, user, new, is_spooled) for new in clusters]

    def check_room(self, user: str, clusters: list[NewCluster]) -> None:
        """Raises a PoolError that begins with HTCondor's words, which scripts look for."""
        jobs = sum(1 if is_factory(new.ad) else new.size for new in clusters)
        self.check_count(user, jobs)

    def check_count(self, user: str, jobs: int) -> None:
        per_owner, total, per_submission = self.limits
        if jobs > per_submission:
            raise _too_many("MAX_JOBS_PER_SUBMISSION", per_submission, "Submit them in parts")
        if (queued := self._all_jobs()) + jobs > total:
            remedy = f"The queue has {queued:,}. Submit when some have ended"
            raise _too_many("MAX_JOBS_SUBMITTED", total, remedy)
        # A factory that waits for its first place takes one, or there could be no end of them.
        waiting = sum(not c.jobs for c in self._backlogged.get(user, ()) if c not in self._promised)
        if (queued := self._jobs_of(user) + waiting) + jobs > per_owner:
            remedy = (
                f"{user} has {queued:,} in the queue. Wait for some to end, add `max_materialize` "
                "so that jobs are made as there is room"
            )
            raise _too_many("MAX_JOBS_PER_OWNER", per_owner, remedy)

    def backlog_bytes(self, user: str) -> int:
        return sum(len(batch) for c in self._backlogged.get(user, ()) for batch in c.backlog)

    def is_starved(self, cluster: Cluster) -> bool:
        """Does a limit of the pool's keep this factory from admitting its next job?"""
        per_owner, total, per_submission = self.limits
        return (
            cluster.admitted < cluster.size
            and cluster.is_factory()
            and (
                len(cluster.jobs) >= per_submission
                or self._all_jobs() >= total
                or self._jobs_of(cluster.user) >= per_owner
            )
        )

    def retry_starved(self) -> None:
        """To be called now and then: room may have come from any other cluster."""
        self._queue.stirred.update((c, None) for c in self._starved if not c.closed)
        self._starved.clear()

    def can_admit(self, cluster: Cluster) -> bool:
        if cluster.admitted >= cluster.size:
            return False
        if cluster.gang is not None:
            return True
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
        if not self.can_admit(cluster):
            if not cluster.jobs:
                self._close(cluster)
            return False
        if self.is_starved(cluster):
            self._starved[cluster] = None
            return False
        mixed = cluster.has_mixed_priorities()
        count = cluster.size - cluster.admitted
        if cluster.gang is None:
            count = 1 if cluster.is_factory() else min(count, _JOBS_PER_STEP)
        self._admit(cluster, count)
        return mixed and self.can_admit(cluster)

    def cancel(self, cluster: Cluster) -> None:
        """Drop the jobs that have not been admitted."""
        cluster.size, cluster.cancelled = cluster.admitted, True
        cluster.backlog.clear()
        cluster.decoded.clear()
        self.changed(cluster)

    def changed(self, cluster: Cluster) -> None:
        self._queue.changes.clusters[cluster.id] = cluster
        self._queue.stirred[cluster] = None
        self._queue.batches.stale.setdefault(cluster, None)
        self.track(cluster)

    def track(self, cluster: Cluster) -> None:
        """Note whether it has jobs to admit. Call it for each cluster that was stored."""
        if cluster.admitted < cluster.size:
            self._backlogged.setdefault(cluster.user, set()).add(cluster)
            if not cluster.is_factory():
                self._promised[cluster] = None
        else:
            self._backlogged.get(cluster.user, set()).discard(cluster)
            self._promised.pop(cluster, None)

    def _all_jobs(self) -> int:
        return self._queue.size + sum(c.size - c.admitted for c in self._promised)

    def _jobs_of(self, user: str) -> int:
        promised = sum(c.size - c.admitted for c in self._promised if c.user == user)
        return self._queue.owned[user] + promised

    def _open(
        self, submission: str, owner: str, user: str, new: NewCluster, is_spooled: bool
    ) -> Cluster:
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
        if is_parallel(ad):  # machines' policies tell such jobs by this
            ad["Scheduler"] = f"DedicatedScheduler@{self._identity.host}"
        if ad.get("JobStatus") == Status.HELD:  # once, for all the jobs that do not differ in that
            _count_hold(ad)
        if is_spooled:
            ad.update(IsSpooled=True, StageInFinish=int(now))
        self._queue.open(cluster := Cluster(new.id, submission, ad, new.size))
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

    def _admit(self, cluster: Cluster, count: int) -> None:
        queue, first = self._queue, cluster.admitted
        cluster.admitted += count
        if cluster.admitted == cluster.size:
            self.track(cluster)
        jobs = self._make_jobs(cluster, first, [cluster.next_ad() for _ in range(count)])
        queue.add(jobs)
        queue.changes.jobs.update({job.id: job for job in jobs})
        queue.changes.clusters[cluster.id] = cluster
        self._announce(jobs)

    def _make_jobs(self, cluster: Cluster, first: int, wires: list[WireAd]) -> list[Job]:
        base, edits = cluster.ad, cluster.edits.copy()
        edits.base = None
        if cluster.is_factory():
            edits["JobMaterializeDate"] = edits["EnteredCurrentStatus"] = int(self._queue.now)
        names = {name.lower() for name in set(edits).union(*wires)}
        if not names.isdisjoint(_OWNED):
            wires = [{n: v for n, v in wire.items() if n.lower() not in _OWNED} for wire in wires]
        states = {status: JobState(status) for status in (Status.IDLE, Status.HELD)}
        usual = next((each for each in states if each == base.get("JobStatus")), None)
        common = usual if names.isdisjoint(_OF_HOLDS) else None
        has_edits, prefix, suffix = (
            bool(edits),
            f"{self._identity.host}#{cluster.id}.",
            base["QDate"],
        )
        jobs = []
        for proc, wire in enumerate(wires, first):
            ad = ClassAd.from_wire(wire, base=base)
            if has_edits:
                ad.update(edits)
            ad["ProcId"] = proc
            ad["GlobalJobId"] = f"{prefix}{proc}#{suffix}"
            jobs.append(Job(cluster, proc, ad, states[common or _settle_status(ad, usual)]))
        return jobs

    def _announce(self, jobs: list[Job]) -> None:
        queue, address = self._queue, self._identity.address
        now, plain = queue.now, {}
        for group in alike(jobs, _OF_EVENT):
            model = group[0]
            if model.cluster.gang is None and "JobAdInformationAttrs" not in model.ad:
                plain.update(dict.fromkeys(group, (self._notes(model), queue.logs(model))))
        for job in jobs:
            if known := plain.get(job):
                event = events.Submitted(job.id, now, address, *known[0])
                queue.changes.events.append((event, known[1]))
            else:
                queue.record(job, events.Submitted(job.id, now, address, *self._notes(job)))

    def _close(self, cluster: Cluster) -> None:
        self._queue.close(cluster)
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
        notes, user_notes = (job.text(name, self._queue.now) for name in _NOTES)
        return notes, user_notes


def _settle_status(ad: ClassAd, of_cluster: Status | None) -> Status:
    """A new job is idle or held. The cluster's ad counts only a hold that is the cluster's."""
    status = Status.HELD if ad.get("JobStatus") == Status.HELD else Status.IDLE
    if ad.get("JobStatus") != status:
        ad["JobStatus"] = status.value
    if of_cluster is Status.HELD:
        if not own_among(ad, _OF_HOLDS):
            return status
        accounting.unset(ad, "NumHolds")
        accounting.unset(ad, "NumHoldsByReason")
    if status is Status.HELD:
        _count_hold(ad)
    return status


def _count_hold(ad: ClassAd) -> None:
    code = ad.get("HoldReasonCode")
    accounting.count_hold(ad, code if isinstance(code, int) else 0)


def _too_many(knob: str, limit: int, remedy: str) -> PoolError:
    return PoolError(
        f"Number of submitted jobs would exceed {knob}",
        remedy=f"The limit is {limit:,}. {remedy}, or ask an administrator to raise it.",
    )


def _stand_in(cluster: Cluster) -> Job:
    """The cluster as HTCondor's logs show it: a job with proc -1."""
    return Job(cluster, -1, cluster.ad, JobState(Status.IDLE))
