"""Read the queue back for a new server, whatever state its records are in.

This writes nothing. What it finds damaged it replaces in memory and lists, and the server's first
commit then holds those jobs and keeps the damaged bytes, all at once.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec import Struct
from sqlalchemy import Connection, func, literal, select

from kuntur.classad import ClassAd
from kuntur.formats.config import knobs
from kuntur.model.jobs import Status
from kuntur.scheduler.attempts.leases import lease_seconds
from kuntur.scheduler.damage import UNREADABLE, is_set_aside
from kuntur.scheduler.jobs import ENDED, Attempt, Cluster, Job, JobState, Phase
from kuntur.server.store import salvage, schema
from kuntur.server.store.salvage import LARGEST, Damage, Unreadable, as_bytes, is_count

_MOST_JOBS = int(knobs.MAX_JOBS_PER_SUBMISSION.default)
_QUEUED = [each.value for each in Phase if each not in ENDED]

IS_MISPLACED = schema.jobs.c.phase.in_(_QUEUED) | (schema.jobs.c.departure > LARGEST)
"""Of a job with a place in the history: that place is damage, and the job is in the queue."""


class Suspicion(Struct):
    """How often a server has failed on one job or cluster. Each time, less of it is trusted."""

    faults: int
    fault: str
    is_new: bool = True


class Loaded(NamedTuple):
    clusters: list[Cluster]
    jobs: list[Job]
    damage: list[Damage]


def load_queue(connection: Connection, suspects: dict[str, Suspicion]) -> Loaded:
    """`suspects` are by job id, with proc -1 for a cluster."""
    loader, closed = _Loader(connection, suspects), schema.clusters.c.closed
    # In this form the index serves, and a value that is neither true nor false counts as false.
    query = select(schema.clusters).where((closed < literal(True)) | (closed > literal(True)))
    rows = [row for row in connection.execute(query).all() if is_count(row.id)]
    clusters = [loader.cluster(row) for row in sorted(rows, key=lambda row: row.id)]
    jobs = [job for cluster in clusters for job in loader.jobs(cluster)]
    return Loaded(clusters, jobs, loader.damage)


class _Loader:
    def __init__(self, connection: Connection, suspects: dict[str, Suspicion]) -> None:
        self.damage: list[Damage] = []
        self._connection = connection
        self._suspects = suspects

    def cluster(self, row: Any) -> Cluster:
        try:
            self._check_suspicion(row.id, -1, faults=2, lasting=True)
            ad = salvage.read_cluster_ad(row.id, row.ad)
        except Unreadable as error:
            problem = self._note(row.id, -1, "ad", "its cluster's ad", error, row.ad)
            salvable = b"" if f"{row.id}.-1" in self._suspects else row.ad
            ad = salvage.cluster_stand_in(row.id, salvable, row.essentials, problem)
        cluster = Cluster(row.id, str(row.submission), ad, 0)
        self._count(cluster, row)
        edits = cluster.edits
        try:
            edits.update(salvage.read_ad(row.edits))
        except Unreadable as error:
            edits[UNREADABLE] = self._note(
                row.id, -1, "edits", "its cluster's edits", error, row.edits
            )
        if UNREADABLE in edits:
            edits.update(salvage.held_on_admission(str(edits[UNREADABLE])))
        elif is_set_aside(str(edits.get("HoldReason"))):  # and its ad has been mended since
            for name in salvage.held_on_admission(""):
                edits.pop(name, None)
        if cluster.admitted < cluster.size:
            self._fill_backlog(cluster)
        return cluster

    def jobs(self, cluster: Cluster) -> Iterator[Job]:
        table = schema.jobs
        query = (
            select(table.c.proc, table.c.state, table.c.ad, table.c.worker)
            .where(table.c.cluster == cluster.id, table.c.proc.between(0, LARGEST))
            .where(table.c.departure.is_(None) | IS_MISPLACED)
            .order_by(table.c.proc)
        )
        for proc, state, ad, worker in self._connection.execute(query):
            try:
                if self._suspects:
                    self._check_suspicion(cluster.id, proc, faults=1)
                own = salvage.read_job_ad(proc, ad, cluster.ad)
                yield Job(cluster, proc, own, salvage.read_state(state, worker))
            except Unreadable:
                yield self._damaged_job(cluster, int(proc), state, ad, worker)

    def _damaged_job(self, cluster: Cluster, proc: int, state: Any, ad: Any, worker: Any) -> Job:
        try:
            self._check_suspicion(cluster.id, proc, faults=2)
            own = salvage.read_job_ad(proc, ad, cluster.ad)
        except Unreadable as error:
            problem = self._note(cluster.id, proc, "ad", "its ad", error, ad)
            salvable = b"" if f"{cluster.id}.{proc}" in self._suspects else ad
            own = salvage.job_stand_in(proc, salvable, cluster.ad, problem)
        try:
            self._check_suspicion(cluster.id, proc, faults=1)
            known = salvage.read_state(state, worker)
        except Unreadable as error:
            self._note(cluster.id, proc, "state", "its state", error, state)
            known = self._likely_state(cluster.id, proc, own, worker)
        own["JobStatus"] = known.status.value
        return Job(cluster, proc, own, known)

    def _likely_state(self, cluster: int, proc: int, ad: ClassAd, worker: Any) -> JobState:
        """With its attempt, so that the job starts nowhere else until that one has ended."""
        table = schema.tickets
        query = select(func.max(table.c.attempt)).where(
            table.c.cluster == cluster, table.c.proc == proc, table.c.attempt < LARGEST
        )
        ended = int(self._connection.scalar(query) or 0)
        status = next((each for each in Status if each == ad.get("JobStatus")), Status.IDLE)
        is_running = status in (Status.RUNNING, Status.SUSPENDED)
        if not isinstance(worker, str) or status is Status.COMPLETED:
            return JobState(Status.IDLE if is_running else status, ended)
        began, slot = ad.get("JobCurrentStartDate"), str(ad.get("RemoteHost", ""))
        since = float(began) if isinstance(began, int) and 0 < began < 2**40 else 0.0
        attempt = Attempt(ended + 1, worker, "", slot, {}, {}, lease_seconds(ad), since)
        if is_running:
            attempt.dynamic_slot, attempt.started_at = slot, since
        return JobState(status, attempt.number, attempt=attempt)

    def _count(self, cluster: Cluster, row: Any) -> None:
        """The jobs' rows and the ad tell what the counts should be."""
        table = schema.jobs
        query = select(func.max(table.c.proc)).where(table.c.cluster == cluster.id)
        last = self._connection.scalar(query.where(table.c.proc < LARGEST))
        submitted = cluster.ad.get("TotalSubmitProcs")
        most = submitted if isinstance(submitted, int) and submitted >= 0 else _MOST_JOBS
        cluster.admitted = 0 if last is None else int(last) + 1
        is_whole = is_count(row.size) and cluster.admitted <= row.size <= most
        cluster.cancelled = row.cancelled and not (is_whole and row.size > cluster.admitted)
        if cluster.cancelled:
            cluster.size = cluster.admitted
        else:
            known = most if submitted == most else row.size if is_whole else 0
            cluster.size = max(int(known), cluster.admitted)
        if (row.size, row.admitted) != (cluster.size, cluster.admitted):
            counts = f"size {row.size!r}, admitted {row.admitted!r}"
            self._note(cluster.id, -1, "counts", "its counts", Unreadable(counts), counts)

    def _fill_backlog(self, cluster: Cluster) -> None:
        table = schema.batches
        query = select(table.c.first_proc, table.c.data, table.c.checksum).where(
            table.c.cluster == cluster.id, table.c.first_proc.between(0, cluster.size - 1)
        )
        rows: list[Any] = [*self._connection.execute(query.order_by(table.c.first_proc))]
        if not rows or rows[0].first_proc > cluster.admitted:
            rows.insert(0, (cluster.admitted, b"", None))
        ends = [*(int(row[0]) for row in rows[1:]), cluster.size]
        skip = 0
        for (first, data, checksum), end in zip(rows, ends, strict=True):
            if end <= cluster.admitted:
                continue
            first = int(first)
            skip = skip or max(cluster.admitted - first, 0)
            batch = as_bytes(data)
            if checksum != salvage.checksum(batch, end - first):
                batch, problem = salvage.mend_batch(data, end - first)
                if problem:
                    self.damage.append(Damage(cluster.id, first, "batch", problem, as_bytes(data)))
            cluster.backlog.append(batch)
        for _ in range(skip):
            cluster.next_ad()

    def _check_suspicion(
        self, cluster: int, proc: int, *, faults: int, lasting: bool = False
    ) -> None:
        found = self._suspects.get(f"{cluster}.{proc}")
        if found and found.faults >= faults and (found.is_new or lasting):
            raise Unreadable(f"the server failed on it with {found.fault}")

    def _note(
        self, cluster: int, proc: int, part: str, noun: str, error: Unreadable, data: object
    ) -> str:
        problem = f"{noun} cannot be used ({error})"
        self.damage.append(Damage(cluster, proc, part, problem, as_bytes(data)))
        return problem
