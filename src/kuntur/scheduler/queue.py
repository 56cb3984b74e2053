"""The jobs in the queue, and the indexes over them that keep each event's cost small."""

import posixpath
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from kuntur.classad import UNDEFINED, Expr, is_true
from kuntur.classad.shortcuts import has_own, keys
from kuntur.formats.eventlog import job_ad_information
from kuntur.model.events import JobEvent
from kuntur.model.ids import JobId, Target
from kuntur.model.jobs import Status
from kuntur.scheduler.batch_index import BatchIndex
from kuntur.scheduler.changes import Changes, EventLog
from kuntur.scheduler.gangs.gang import Gang
from kuntur.scheduler.gangs.nodes import Node
from kuntur.scheduler.jobs import Cluster, Job, Phase
from kuntur.scheduler.likeness import alike
from kuntur.scheduler.matching.classes import IdleJobs
from kuntur.scheduler.notification import letter_for
from kuntur.scheduler.policies import policy
from kuntur.scheduler.policies.rulings import Ruling
from kuntur.scheduler.policies.site_policy import SitePolicy
from kuntur.scheduler.records import Records, StoredRecords
from kuntur.scheduler.workflow_index import DAG_ID, WorkflowIndex

T = TypeVar("T")

# Past this, a job that its policy keeps releasing counts as held, so that no wait is endless.
_BRIEF_HOLDS = 5
# All that `index` reads of a waiting job, but for its class.
_INDEXED = ("JobStatus", "JobPrio", DAG_ID, *policy.ATTRIBUTES)
LOG_ATTRIBUTES = ("UserLog", "DAGManNodesLog", "Iwd", "UserLogUseXML")  # what `logs` reads
_OF_LOGS = keys(*LOG_ATTRIBUTES)


class Queue:
    def __init__(self, departures: int, records: StoredRecords) -> None:
        self.now = 0.0
        self.changes = Changes()
        self.clusters: dict[int, Cluster] = {}
        self.idle = IdleJobs()
        self.size = 0
        self.owned: Counter[str] = Counter()  # queued jobs by user
        self.watched: dict[Job, None] = {}  # jobs whose periodic policy may have something to say
        self.watched_on_machines: dict[Job, None] = {}  # those of them that have an attempt
        self.site = SitePolicy()
        self.stirred: dict[Cluster, None] = {}  # may have a job to admit, or none left
        self.stirred_gangs: dict[Gang, None] = {}  # are to be reviewed
        self.workflows = WorkflowIndex()
        self.batches = BatchIndex()
        self.removing_others: Counter[Job] = Counter()  # these stay until that is done
        self.awaits_fetch: Callable[[JobId], bool] = lambda _: False  # the spool's keeper knows
        self.departures = departures
        self._stored_records = records

    def records(self, kind: str, shape: type[T]) -> Records[T]:
        """To be called once for each kind."""
        return Records(kind, shape, self._stored_records.pop(kind, {}), lambda: self.changes)

    def ruling(self, job: Job) -> Ruling | None:
        """What periodic policy asks for now."""
        return policy.periodic(job, self.site, self.now)

    def ruling_reads_clock(self, job: Job) -> bool:
        """To be asked right after `ruling`."""
        return self.site.has_read_clock() or (policy.is_set(job) and policy.reads_clock(job))

    def site_objection(self, job: Job) -> Ruling | None:
        return policy.before_start(job, self.site, self.now)

    def watch(self, job: Job) -> None:
        if job.departure is None and (self.site.is_set or policy.is_set(job)):
            self.watched[job] = None
            if job.attempt is None:
                self.watched_on_machines.pop(job, None)
            else:
                self.watched_on_machines[job] = None
        elif self.watched:
            self.unwatch(job)

    def unwatch(self, job: Job) -> None:
        self.watched.pop(job, None)
        self.watched_on_machines.pop(job, None)

    def find(self, job_id: JobId) -> Job | None:
        cluster = self.clusters.get(job_id.cluster)
        return cluster.jobs.get(job_id.proc) if cluster else None

    def select(self, targets: Sequence[Target]) -> list[Job]:
        """The queued jobs among `targets`, or all if there are none, in order of id."""
        procs: dict[int, set[int | None]] = {}
        for cluster_id, proc in targets:
            procs.setdefault(cluster_id, set()).add(proc)
        jobs: list[Job] = []
        for cluster in filter(None, map(self.clusters.get, sorted(procs or self.clusters))):
            if not procs or None in procs[cluster.id]:
                jobs += cluster.jobs.values()
            else:
                jobs += (cluster.jobs[n] for n in sorted(cluster.jobs.keys() & procs[cluster.id]))
        return jobs

    def open(self, cluster: Cluster) -> None:
        self.clusters[cluster.id] = cluster
        self.stirred[cluster] = None
        self.batches.open(cluster)

    def close(self, cluster: Cluster) -> None:
        del self.clusters[cluster.id]
        self.changes.clusters[cluster.id] = cluster
        cluster.closed = True
        self.idle.forget(cluster)
        self.batches.close(cluster)

    def add(self, jobs: Sequence[Job]) -> None:
        """Jobs of one cluster, in order."""
        cluster = jobs[0].cluster
        cluster.jobs.update({job.id.proc: job for job in jobs})
        self.size += len(jobs)
        self.owned[cluster.user] += len(jobs)
        self._index_all(jobs)

    def also_consider(self, names: Iterable[str]) -> None:
        """Machines read these attributes of jobs, which may split classes."""
        if is_affected := self.idle.also_consider(names):
            for cluster in filter(is_affected, self.clusters.values()):
                idle = [job for job in cluster.jobs.values() if job.job_class is not None]
                for job in idle:
                    self.idle.remove(job)
                self._index_all(idle)

    def _index_all(self, jobs: Sequence[Job]) -> None:
        names = (*_INDEXED, *self.idle.names_read())
        for model, *rest in alike(jobs, names):
            self.index(model)
            if rest:
                self._index_like(model, rest)

    def _index_like(self, model: Job, jobs: list[Job]) -> None:
        is_watched = model in self.watched
        is_plain = model.phase is Phase.IDLE or (model.phase is Phase.HELD and not is_watched)
        is_plain = is_plain and model.cluster.gang is None and DAG_ID not in model.ad
        followers = []
        for job in jobs:
            if is_plain and job.attempt is None and job.status is model.status:
                if job.phase is not None:
                    model.cluster.phases[job.phase] -= 1
                job.phase = model.phase
                followers.append(job)
            else:
                self.index(job)
        assert model.phase is not None
        model.cluster.phases[model.phase] += len(followers)
        if followers and model.job_class is not None:
            self.idle.add_behind(model, followers)
        if is_watched:
            self.watched.update(dict.fromkeys(followers))

    def changed(self, job: Job) -> None:
        if isinstance(job, Node):
            self.changes.nodes[job] = job.gang.news[job] = self.stirred_gangs[job.gang] = None
        else:
            self.changes.jobs[job.id] = job
            self.index(job)

    def index(self, job: Job) -> None:
        cluster = job.cluster
        self.idle.remove(job)
        if job.phase is not None:
            cluster.phases[job.phase] -= 1
        job.phase = self._phase(job)
        cluster.phases[job.phase] += 1
        self.batches.stale[cluster] = job
        if cluster.gang is not None:
            self.stirred_gangs[cluster.gang] = None
        elif job.phase is Phase.IDLE:
            self.idle.add(job, job.integer("JobPrio", 0, self.now))
        self.watch(job)
        if DAG_ID in job.ad:
            self.workflows.note(job, self.now)
        if cluster.admitted < cluster.size or not cluster.jobs:
            self.stirred[cluster] = None

    def retire(self, job: Job) -> None:
        """Move an ended job to the history, unless it asks to stay. It is the same stored row."""
        if self.may_leave(job):
            self.expel(job)
        else:
            self.changed(job)

    def may_leave(self, job: Job) -> bool:
        if job.attempt is not None or job in self.removing_others:
            return False
        return not is_true(job.value("LeaveJobInQueue", self.now))

    def expel(self, job: Job) -> None:
        self.departures += 1
        job.departure = self.departures
        del job.cluster.jobs[job.id.proc]
        self.size -= 1
        self.owned[job.cluster.user] -= 1
        if "CheckpointNumber" in job.ad or job.ad.get("WhenToTransferOutput") == "ON_EXIT_OR_EVICT":
            self.changes.stale_checkpoints.append(job.id)
        self.changed(job)

    def record(self, job: Job, event: JobEvent) -> None:
        """Store the event, and have it written to the job's event logs, and mailed if it asks.

        As in HTCondor, a gang is one job to its logs, where it has the id of its first proc.
        """
        if isinstance(job, Node):
            job.events.append(event)
            job.gang.news[job] = self.stirred_gangs[job.gang] = None
            return
        if job.cluster.gang is not None and job.id.proc:
            self.changes.events.append((event, ()))
            return
        logs = self.logs(job)
        self.changes.events.append((event, logs))
        if job.ad.get("JobNotification") and (letter := letter_for(job, event, self.now)):
            self.changes.letters.append(letter)
        if logs and (wanted := job.text("JobAdInformationAttrs", self.now)):
            values = {name: job.value(name, self.now) for name in wanted.replace(",", " ").split()}
            known = {name: value for name, value in values.items() if value is not UNDEFINED}
            self.changes.events.append((job_ad_information(event, known), logs))

    def logs(self, job: Job) -> tuple[EventLog, ...]:
        cluster = job.cluster
        if job.ad.base is not cluster.ad or has_own(job.ad, _OF_LOGS):
            return self._read_logs(job)
        if cluster.logs is not None:
            return cluster.logs
        logs = self._read_logs(job)
        if not any(isinstance(cluster.ad.get(name), Expr) for name in LOG_ATTRIBUTES):
            cluster.logs = logs
        return logs

    def _read_logs(self, job: Job) -> tuple[EventLog, ...]:
        logs: tuple[EventLog, ...] = ()
        for attribute in ("UserLog", "DAGManNodesLog"):
            if attribute in job.ad and (path := job.text(attribute, self.now)):
                if not path.startswith("/"):
                    path = posixpath.join(job.text("Iwd", self.now), path)
                style = job.integer("UserLogUseXML", 0, self.now) if attribute == "UserLog" else 0
                if not logs or logs[0].path != path:
                    style = style if style in (1, 2) else 0
                    logs += (EventLog(path, style, job.cluster.file_owner),)
        return logs

    def _phase(self, job: Job) -> Phase:
        match job.status:
            case Status.IDLE:
                return Phase.IDLE if job.attempt is None else Phase.STARTING
            case Status.RUNNING:
                return Phase.RUNNING
            case Status.SUSPENDED:
                return Phase.SUSPENDED
            case Status.HELD:
                patient = job.integer("NumHolds", 0, self.now) <= _BRIEF_HOLDS
                brief = patient and self.ruling(job) is not None
                return Phase.HELD_BRIEFLY if brief else Phase.HELD
            case Status.COMPLETED:
                return Phase.FAILED if job.has_failed(self.now) else Phase.SUCCEEDED
            case Status.REMOVED:
                return Phase.REMOVED
