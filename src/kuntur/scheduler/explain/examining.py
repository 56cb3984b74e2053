"""Explain one job in full: gather its records, and hand it to the module for its state."""

import contextlib
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

from kuntur.classad import EvaluationLimit
from kuntur.errors import PoolError
from kuntur.model.ids import AttemptId, JobId, Target
from kuntur.model.slots import SlotKind
from kuntur.model.tickets import Ticket, Who
from kuntur.protocol.why import Happening, JobState, NodeReport
from kuntur.scheduler.explain import active, endings, holds, waiting
from kuntur.scheduler.explain.diagnosis import Diagnosis, Remedy
from kuntur.scheduler.explain.gangs.story import GangStory
from kuntur.scheduler.explain.standing import Standing, standing_of
from kuntur.scheduler.explain.timeline import timeline
from kuntur.scheduler.explain.workflows import membership
from kuntur.scheduler.jobs import Job, Phase
from kuntur.scheduler.matching.classes import JobClass
from kuntur.scheduler.scheduler import Scheduler
from kuntur.scheduler.slices import Sliced


class Records(Protocol):
    """What only the store has."""

    def tickets_of(self, job: JobId) -> list[Ticket]: ...

    def jobs_of(self, target: Target) -> Iterator[tuple[int, Phase, Callable[[], Job]]]: ...


class Examination(NamedTuple):
    found: Diagnosis
    timeline: list[Happening]
    nodes: list[NodeReport] | None  # of a parallel job


class Examiner:
    """For one answer, during which it keeps how each class of idle jobs stands."""

    def __init__(self, scheduler: Scheduler, records: Records) -> None:
        self._scheduler = scheduler
        self._queue = scheduler.queue
        self._records = records
        self._standings: dict[JobClass, Standing] = {}

    def examine(self, job: Job, state: JobState) -> Sliced[Examination]:
        procs = self._procs(job)
        now, tickets = self._queue.now, self.tickets(procs[0])
        lines = timeline(procs[0], tickets, now)
        gang = None if job.cluster.gang is None else GangStory(procs, tickets, now)
        try:
            if gang is None:
                found = yield from self._diagnose(job, state, tickets)
            else:
                found = yield from self._diagnose_gang(gang, state, tickets)
        except EvaluationLimit as limit:
            found = Diagnosis(f"Its expressions cannot be evaluated: {limit.cause}.")
        if job.ad.get("IsSpooled") is True and state in ("failed", "succeeded", "held"):
            found = found._replace(remedies=[*found.remedies, *self._fetching(job)])
        found = found._replace(evidence=[*found.evidence, *membership(job, now)])
        return Examination(found, lines, None if gang is None else gang.reports)

    def standing(self, job: Job) -> Standing:
        assert job.job_class is not None
        if job.job_class not in self._standings:
            if len(self._standings) > 1000:
                self._standings.clear()
            self._standings[job.job_class] = standing_of(self._scheduler, job.job_class)
        return self._standings[job.job_class]

    def find(self, target: Target) -> Job | None:
        """One of a cluster's jobs will do."""
        if job := self._queue.find(job_id := JobId(target.cluster, target.proc or 0)):
            return job
        if job := self._queue.changes.jobs.get(job_id):
            return job
        return next((load() for _, _, load in self._records.jobs_of(target)), None)

    def tickets(self, job: Job) -> list[Ticket]:
        """With those that the next commit will store."""
        stored = self._records.tickets_of(job.id) if job.attempts else []
        first = stored[-1].attempt + 1 if stored else 1
        later = (AttemptId(*job.id, number) for number in range(first, job.attempts + 1))
        return [*stored, *filter(None, map(self._queue.changes.tickets.get, later))]

    def _procs(self, job: Job) -> list[Job]:
        """All the jobs that share this one's fate, wherever they are by now."""
        if job.cluster.gang is None:
            return [job]
        procs = {job.id.proc: job, **job.cluster.jobs}
        if job.departure is not None or len(job.cluster.jobs) < job.cluster.admitted:
            for each in self._queue.changes.jobs.values():
                if each.id.cluster == job.id.cluster:
                    procs.setdefault(each.id.proc, each)
            with contextlib.suppress(PoolError):  # the history has lost them
                for proc, _, load in self._records.jobs_of(Target(job.id.cluster, None)):
                    procs[proc] = procs.get(proc) or load()
        return [procs[proc] for proc in sorted(procs)]

    def _diagnose_gang(
        self, gang: GangStory, state: JobState, tickets: list[Ticket]
    ) -> Sliced[Diagnosis]:
        leader = gang.leader
        match state:
            case "idle" if leader.job_class is None:
                return Diagnosis("It waits until all the jobs of its cluster are ready.")
            case "idle":
                refusals = [each for each in tickets if each.cause.who is Who.REFUSAL]
                standing = self.standing(leader)
                return gang.waiting(
                    (yield from waiting.idle(self._scheduler, leader, standing, refusals))
                )
            case "held":
                return gang.held(self._scheduler.roster.slots[SlotKind.PARTITIONABLE])
            case "removed":
                return gang.removed()
            case "failed":
                return gang.failed()
            case "succeeded":
                return gang.succeeded()
        return gang.present()

    def _diagnose(self, job: Job, state: JobState, tickets: list[Ticket]) -> Sliced[Diagnosis]:
        now, attempt = self._queue.now, job.attempt
        match state:
            case "idle":
                return (yield from waiting.idle(self._scheduler, job, self.standing(job), tickets))
            case "held":
                slots = self._scheduler.roster.slots[SlotKind.PARTITIONABLE]
                return holds.held(job, tickets, slots, now)
            case "removed":
                return endings.removed(job, tickets, now)
            case "failed":
                return endings.failed(job, tickets, now)
            case "succeeded":
                return endings.succeeded(job, tickets, now)
        assert attempt is not None
        if state == "suspended":
            found = active.suspended(attempt)
        else:
            found = (active.starting if state == "starting" else active.running)(job, attempt, now)
        return active.out_of_contact(found, attempt, now)

    def _fetching(self, job: Job) -> list[Remedy]:
        if not job.attempts or not self._queue.awaits_fetch(job.id):
            return []
        text = "Its files wait on the server until they are fetched:"
        return [Remedy(text, [f"kuntur fetch {job.id.cluster}"])]
