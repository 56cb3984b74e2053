"""Go through the queue, a few jobs at a time, and do what periodic policy asks for."""

from collections import deque

from kuntur.model.jobs import Status
from kuntur.scheduler.damage import UNREADABLE
from kuntur.scheduler.jobs import Job, Phase
from kuntur.scheduler.lifecycle import Lifecycle
from kuntur.scheduler.likeness import alike
from kuntur.scheduler.policies import policy
from kuntur.scheduler.queue import Queue

# With many periodic expressions that read the clock, the interval stretches to keep to this rate.
_JOBS_PER_SECOND = 5000
_JOBS_PER_STEP = 100
_WAITING = (Phase.IDLE, Phase.HELD)
_READ = (
    *policy.ATTRIBUTES,
    "JobStatus",
    "HoldReasonCode",
    "DeferralWindow",
    "LeaveJobInQueue",
    UNREADABLE,
)


class _Round:
    def __init__(self) -> None:
        self.left: deque[Job] = deque()
        self._begun_at = 0.0

    def begin_if_due(self, jobs: dict[Job, None], steady: float, interval: float) -> None:
        interval = max(interval, len(jobs) / _JOBS_PER_SECOND)
        # Ticks are not exact, and an interval of 1 should mean each of them.
        if not self.left and steady > self._begun_at + interval - 0.5:
            self._begun_at = steady
            self.left.extend(jobs)


class Reviews:
    """Jobs on machines have a round of their own, so that a deep queue cannot delay theirs."""

    def __init__(self, queue: Queue, lifecycle: Lifecycle) -> None:
        self._queue = queue
        self._lifecycle = lifecycle
        self._placed, self._all = _Round(), _Round()
        self._unseen: deque[Job] = deque()  # by the site's present policy
        self._site = queue.site

    def tick(self, steady: float, interval: float) -> None:
        queue = self._queue
        if not interval:
            return
        if self._site is not queue.site:
            self._site = queue.site
            self._unseen = deque(queue.select([]) if queue.site.is_set else ())
        self._placed.begin_if_due(queue.watched_on_machines, steady, interval)
        self._all.begin_if_due(queue.watched, steady, interval)

    def has_work(self) -> bool:
        return bool(self._all.left or self._placed.left or self._unseen)

    def step(self) -> None:
        queue = self._queue
        if self._unseen:
            for job in (jobs := _take_some(self._unseen)):
                queue.watch(job)
            self._review_all(jobs)
        if self._placed.left:
            self._review(self._placed.left.popleft())
        if self._all.left:
            jobs = _take_some(self._all.left)
            self._review_all([job for job in jobs if job not in queue.watched_on_machines])

    def may_start(self, job: Job) -> bool:
        """If the site's policy objects it is obeyed now, or a job could run between two rounds."""
        if self._queue.site.is_set and (ruling := self._queue.site_objection(job)):
            self._lifecycle.obey(job, ruling)
            return False
        return True

    def _review_all(self, jobs: list[Job]) -> None:
        """Of one cluster. If policy leaves a waiting job alone, it so leaves all that are alike."""
        queue, waiting = self._queue, []
        for job in jobs:
            if job.attempt is None and job.phase in _WAITING and job in queue.watched:
                waiting.append(job)
            else:
                self._review(job)
        for model, *rest in alike(waiting, _READ, [rule.condition for rule in queue.site.rules]):
            self._review(model)
            if model.id in queue.changes.jobs:
                for job in rest:
                    self._review(job)
            elif model not in queue.watched:
                for job in rest:
                    queue.unwatch(job)

    def _review(self, job: Job) -> None:
        queue = self._queue
        if job not in queue.watched:
            return
        if ruling := queue.ruling(job):
            self._lifecycle.obey(job, ruling)
            return
        reads_clock = queue.ruling_reads_clock(job) or policy.reads_run_time(job, queue.site)
        if job.phase is Phase.HELD_BRIEFLY:
            queue.changed(job)  # its policy has changed its mind
        if job.status in (Status.COMPLETED, Status.REMOVED) and queue.may_leave(job):
            queue.expel(job)
        elif not reads_clock:
            queue.unwatch(job)  # until it changes


def _take_some(jobs: deque[Job]) -> list[Job]:
    """The first few, as far as they are of one cluster."""
    taken = [jobs.popleft()]
    while jobs and jobs[0].cluster is taken[0].cluster and len(taken) < _JOBS_PER_STEP:
        taken.append(jobs.popleft())
    return taken
