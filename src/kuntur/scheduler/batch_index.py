"""Which clusters make which batch, and running totals for each batch and user.

A job's change only marks its cluster as stale. Whoever reads the totals calls `refresh` first, and
pays for the clusters that changed and not for the queue.
"""

from bisect import bisect_left, bisect_right, insort
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from kuntur.classad import ClassAd
from kuntur.model.kinds import RUNNER_ATTRIBUTES, is_runner, node_count
from kuntur.scheduler.jobs import Cluster, Job, state_of
from kuntur.scheduler.slices import Sliced
from kuntur.scheduler.views.literals import literals

NODE_COUNTS = tuple(f"DAG_Nodes{what}" for what in ("Total", "Done", "Failed", "Futile"))
SHOWN = (*RUNNER_ATTRIBUTES, *NODE_COUNTS, "JobBatchName", "Args", "Arguments", "QDate", "User")
FEW_CLUSTERS = 10
_UNDER_WAY = ("held", "running", "starting", "suspended", "idle")  # the first names a DAG's node
_ENDED_KEPT = 1000


class Ids:
    """In order. They may come and go while `after` is being read."""

    def __init__(self) -> None:
        self.all: list[int] = []

    def add(self, number: int) -> None:
        insort(self.all, number)

    def remove(self, number: int) -> None:
        del self.all[bisect_left(self.all, number)]

    def after(self, number: int) -> Iterator[int]:
        while (place := bisect_right(self.all, number)) < len(self.all):
            yield (number := self.all[place])


@dataclass(slots=True)
class Share:
    """One user's part of the queue, or the whole."""

    clusters: Ids = field(default_factory=Ids)
    batches: Ids = field(default_factory=Ids)
    jobs: Counter[str] = field(default_factory=Counter)  # by state; `ended` if they stay after that
    unadmitted: int = 0


@dataclass(slots=True, eq=False)
class Batch:
    id: int  # of the cluster that began it, which may have left since
    user: str
    name: str  # that its clusters share; a DAG has none
    is_dag: bool
    ad: ClassAd  # of a job of that cluster
    runner: str = ""  # the state of a DAG's own job
    clusters: Ids = field(default_factory=Ids)
    last: int = 0  # its highest cluster so far
    left: tuple[int, ...] | None = ()  # the clusters that have left the queue, unless they are many
    counts: Counter[str] = field(default_factory=Counter)  # of a DAG, only its nodes under way
    nodes: int = 0  # of its parallel jobs

    def holds(self, job: ClassAd) -> bool:
        """For a job whose cluster may have left the queue."""
        cluster, name = job.get("ClusterId"), job.get("JobBatchName")
        if job.get("User") != self.user or not isinstance(cluster, int):
            return False
        is_node = self.is_dag and job.get("DAGManJobId") == self.id
        is_namesake = bool(name) and name == self.ad.get("JobBatchName")
        return cluster == self.id or is_node or (is_namesake and self.id < cluster <= self.last)


class _Ties(NamedTuple):
    is_dag: bool
    runner: int  # of the DAG whose node it is
    name: str


@dataclass(slots=True)
class _Member:
    """What a cluster last added to the totals."""

    batch: Batch
    ties: _Ties
    ad: ClassAd
    counts: dict[str, int] = field(default_factory=dict)
    jobs: dict[str, int] = field(default_factory=dict)
    unadmitted: int = 0
    nodes: int = 0


class BatchIndex:
    def __init__(self) -> None:
        self.stale: dict[Cluster, Job | None] = {}  # with the job that changed last
        self.everyone = Share()
        self.users: defaultdict[str, Share] = defaultdict(Share)
        self._members: dict[int, _Member] = {}
        self._batches: dict[int, Batch] = {}
        self._named: dict[tuple[str, str], Batch] = {}
        self._ended: dict[int, Batch] = {}  # so that whoever watches one sees how it ended

    def share(self, user: str | None) -> Share:
        return self.everyone if user is None else self.users.get(user) or Share()

    def find(self, number: int) -> Batch | None:
        """By its id, or one of its clusters in the queue."""
        if member := self._members.get(number):
            return member.batch
        return self._batches.get(number) or self._ended.get(number)

    def holding(self, job: Job) -> Batch | None:
        """Also for a job in the history, if its batch is in the queue or ended lately."""
        if batch := self.find(job.id.cluster):
            return batch
        ties = _ties(job.ad)
        likely = self.find(ties.runner), self._named.get((job.cluster.user, ties.name))
        return next(
            (each for each in (*likely, *self.ended()) if each and each.holds(job.ad)), None
        )

    def ended(self) -> list[Batch]:
        """The latest first."""
        return list(reversed(self._ended.values()))

    def open(self, cluster: Cluster) -> None:
        ties = _ties(cluster.edits)
        self._members[cluster.id] = _Member(
            self._join(cluster, cluster.edits, ties), ties, cluster.edits
        )
        for share in self._shares(cluster.user):
            share.clusters.add(cluster.id)
        self.stale[cluster] = None

    def close(self, cluster: Cluster) -> None:
        """Its jobs stay in the counts of its batch."""
        self._recount(cluster, self.stale.pop(cluster, None))
        member = self._members.pop(cluster.id)
        batch, member.counts = member.batch, {}
        self._apply(member, -1)
        if batch.left is not None:
            batch.left = (*batch.left, cluster.id) if len(batch.left) < FEW_CLUSTERS else None
        self._leave(batch, cluster)
        for share in self._shares(cluster.user):
            share.clusters.remove(cluster.id)
        if not self.users[cluster.user].clusters.all:
            del self.users[cluster.user]
        if not batch.clusters.all:
            batch.ad = ClassAd(base=literals(batch.ad, SHOWN))
            self._ended[batch.id] = batch
            if len(self._ended) > _ENDED_KEPT:
                del self._ended[next(iter(self._ended))]

    def refresh(self) -> Sliced[None]:
        """A step for each cluster."""
        for cluster in list(self.stale):
            if cluster in self.stale:
                self._recount(cluster, self.stale.pop(cluster))
                yield

    def _recount(self, cluster: Cluster, changed: Job | None) -> None:
        if (member := self._members.get(cluster.id)) is None:
            return
        self._apply(member, -1)
        if job := next(iter(cluster.jobs.values()), changed):
            member.ad = job.ad
            if (ties := _ties(job.ad)) != member.ties:  # as after an edit
                self._move(member, cluster, job.ad, ties)
            if member.batch.id == cluster.id:
                member.batch.ad = job.ad
        states = count_states(cluster)
        member.unadmitted = cluster.size - cluster.admitted
        member.jobs = {state: states[state] for state in _UNDER_WAY if states[state]}
        member.jobs["idle"] = states["idle"] - member.unadmitted
        member.jobs["ended"] = len(cluster.jobs) - sum(member.jobs.values())
        if not member.batch.is_dag:
            member.counts = dict(states)
        elif member.batch.id == cluster.id:
            member.counts, member.batch.runner = {}, next(iter(states), "")
        else:  # the nodes of a sub-DAG count as the one that runs it
            busy = [state for state in _UNDER_WAY if states[state]]
            member.counts = dict.fromkeys(busy[:1] * (member.ties.runner == member.batch.id), 1)
        if cluster.gang is not None:
            member.nodes = sum(node_count(job.ad) for job in cluster.jobs.values())
        self._apply(member, 1)

    def _apply(self, member: _Member, sign: int) -> None:
        member.batch.nodes += sign * member.nodes
        for state, count in member.counts.items():
            member.batch.counts[state] += sign * count
        for share in self._shares(member.batch.user):
            share.unadmitted += sign * member.unadmitted
            for state, count in member.jobs.items():
                share.jobs[state] += sign * count

    def _move(self, member: _Member, cluster: Cluster, ad: ClassAd, ties: _Ties) -> None:
        old, member.ties = member.batch, ties
        if old.is_dag and old.id == cluster.id and ties.is_dag:
            return  # its nodes are still its own
        self._leave(old, cluster)
        if old.clusters.all and old.id == cluster.id:
            self._unlist(old)
            old.id = old.clusters.all[0]
            old.ad = self._members[old.id].ad
            self._list(old)
        member.batch = self._join(cluster, ad, ties)

    def _join(self, cluster: Cluster, ad: ClassAd, ties: _Ties) -> Batch:
        is_dag, runner, name = ties
        parent = self._members.get(runner) if runner != cluster.id else None
        if parent and parent.batch.is_dag and parent.batch.user == cluster.user:
            batch = parent.batch
        elif (cluster.user, name) in self._named:
            batch = self._named[cluster.user, name]
        else:
            self._list(batch := Batch(cluster.id, cluster.user, name, is_dag, ad))
        batch.clusters.add(cluster.id)
        batch.last = max(batch.last, cluster.id)
        return batch

    def _leave(self, batch: Batch, cluster: Cluster) -> None:
        batch.clusters.remove(cluster.id)
        if not batch.clusters.all:
            self._unlist(batch)

    def _list(self, batch: Batch) -> None:
        self._batches[batch.id] = batch
        if batch.name:
            self._named[batch.user, batch.name] = batch
        for share in self._shares(batch.user):
            share.batches.add(batch.id)

    def _unlist(self, batch: Batch) -> None:
        del self._batches[batch.id]
        self._named.pop((batch.user, batch.name), None)
        for share in self._shares(batch.user):
            share.batches.remove(batch.id)

    def _shares(self, user: str) -> tuple[Share, Share]:
        return self.everyone, self.users[user]


def count_states(cluster: Cluster) -> Counter[str]:
    """Those in the history too, and those that are yet to be admitted."""
    counts = Counter[str](idle=cluster.size - cluster.admitted)
    for phase, count in cluster.phases.items():
        counts[state_of(phase)] += count
    return +counts


def _ties(ad: ClassAd) -> _Ties:
    runner, name, is_dag = ad.get("DAGManJobId"), ad.get("JobBatchName"), is_runner(ad)
    return _Ties(
        is_dag,
        runner if isinstance(runner, int) else 0,
        name if isinstance(name, str) and not is_dag else "",
    )
