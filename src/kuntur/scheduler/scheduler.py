"""The server's whole state, and the one door to it.

The caller sets the time, passes in what happened, and calls `work` while `has_work`. What was
decided gathers in `take_changes`. Each `work` is one small step, so the caller can stop whenever
it has been busy for long enough.
"""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from kuntur.classad import ClassAd
from kuntur.model.ids import JobId
from kuntur.model.jobs import HoldCode, Status
from kuntur.model.slots import SlotKind
from kuntur.model.tickets import Blame, Cause, Who
from kuntur.protocol import link
from kuntur.scheduler import policy
from kuntur.scheduler.actions import Actions
from kuntur.scheduler.admission import Admission, Identity
from kuntur.scheduler.attempts import Attempts
from kuntur.scheduler.changes import Changes
from kuntur.scheduler.dynamic_slots import dynamic_slot_ad
from kuntur.scheduler.jobs import Cluster, Job, Phase
from kuntur.scheduler.lifecycle import Lifecycle
from kuntur.scheduler.matchmaker import Match, Matchmaker, Unusable
from kuntur.scheduler.progress import Tally
from kuntur.scheduler.queue import Queue
from kuntur.scheduler.roster import Roster, Worker

# With many periodic expressions that read the clock, the interval stretches to keep to this rate.
_PERIODIC_JOBS_PER_SECOND = 5000


class Stored(NamedTuple):
    """What an earlier server left."""

    next_cluster: int
    departures: int
    clusters: Iterable[Cluster]
    jobs: Iterable[Job]


class Scheduler:
    def __init__(
        self, identity: Identity, stored: Stored, now: float, periodic_interval: float
    ) -> None:
        self.identity = identity
        self.periodic_interval = periodic_interval
        self.queue = Queue(stored.departures)
        self.queue.now = now
        self.roster = Roster()
        self._matchmaker = Matchmaker(self.queue.idle, self.roster)
        self._lifecycle = Lifecycle(self.queue, self.roster)
        self.attempts = Attempts(
            self.queue, self.roster, self._matchmaker, self._lifecycle, identity.host
        )
        self.admission = Admission(self.queue, identity, stored.next_cluster, self.attempts.forget)
        self.actions = Actions(self.queue, self._lifecycle, self.admission)
        self.tally = Tally(self.queue, self.admission, self._matchmaker)
        self._reviews: deque[Job] = deque()
        self._reviewed_at = 0.0
        for cluster in stored.clusters:
            self.queue.clusters[cluster.id] = cluster
            self.queue.stirred[cluster] = None
        for job in stored.jobs:
            self.queue.add(job)
            if job.attempt is not None:
                self.attempts.resume(job, job.attempt)

    def set_time(self, now: float, steady: float) -> None:
        """`now` is the date. `steady` never jumps, and counts from this server's start."""
        self.queue.now = now
        self.attempts.steady = steady

    def take_changes(self) -> Changes:
        changes, self.queue.changes = self.queue.changes, Changes()
        return changes

    def tick(self) -> None:
        """To be called about once a second."""
        steady = self.attempts.steady
        self.attempts.expire_leases()
        self._matchmaker.tick(steady)
        interval = max(self.periodic_interval, len(self.queue.watched) / _PERIODIC_JOBS_PER_SECOND)
        # Ticks are not exact, and an interval of 1 should mean each of them.
        if (
            not self._reviews
            and self.periodic_interval
            and steady > self._reviewed_at + interval - 0.5
        ):
            self._reviewed_at = steady
            self._reviews.extend(self.queue.watched)

    def has_work(self) -> bool:
        return bool(self._matchmaker.has_work() or self.queue.stirred or self._reviews)

    def work(self) -> None:
        """A step of each kind of work, so that none of them can starve the others."""
        matching_waits = bool(self.queue.stirred) and self.admission.step()
        if self._matchmaker.has_work() and not matching_waits:
            match self._matchmaker.step(self.queue.now):
                case Match() as found:
                    self.attempts.offer(found)
                case Unusable(job, reason):
                    cause = Cause(Who.POLICY, reason, Blame.JOB, HoldCode.JobPolicyUndefined)
                    self._lifecycle.hold(job, cause)
        if self._reviews:
            self._review(self._reviews.popleft())

    def is_at_rest(self) -> bool:
        """Will nothing happen until a user does something?"""
        return not self.queue.watched and not any(
            cluster.attempts or cluster.phases[Phase.IDLE]
            for cluster in self.queue.clusters.values()
        )

    def connect(self, hello: link.Hello) -> Worker:
        if earlier := self.roster.workers.get(hello.name):
            self.disconnect(earlier)
        worker = Worker(hello.name, hello.address)
        wanted = self.attempts.reconcile(worker, hello.attempts.get(self.identity.pool, []))
        self.roster.workers[worker.name] = worker
        self._set_slots(worker, hello.slots)
        messages = self.queue.changes.messages
        pool, epoch, host, *_ = self.identity
        messages.append((worker, link.Welcome(pool, epoch, host, wanted)))
        messages += ((worker, a.stop) for a in self.attempts.on(worker.name).values() if a.stop)
        return worker

    def disconnect(self, worker: Worker) -> None:
        """Its attempts go on until their leases run out."""
        if self.roster.workers.get(worker.name) is worker:
            self._set_slots(worker, [])
            del self.roster.workers[worker.name]

    def receive(self, worker: Worker, message: link.FromWorker) -> None:
        if self.roster.workers.get(worker.name) is not worker:
            return
        self.attempts.heard_from(worker)
        match message:
            case link.Renew(sent_at=sent_at):
                self.queue.changes.messages.append((worker, link.Renewed(sent_at)))
            case link.Advertise(slots=slots):
                self._set_slots(worker, slots)
            case link.Hello() | link.Reconfigured():
                pass
            case _:
                self.attempts.report(worker, message)

    def cannot_log(self, job_id: JobId, reason: str) -> None:
        """Scripts wait on the event log, so a job whose log cannot be written should not start."""
        job = self.queue.find(job_id)
        if job is not None and job.phase is Phase.IDLE:
            self._lifecycle.hold(
                job, Cause(Who.SETUP, reason, Blame.JOB, HoldCode.UnableToInitUserLog)
            )

    def slot_ads(self) -> list[ClassAd]:
        ads = []
        for slot in self.roster.slots[SlotKind.PARTITIONABLE]:
            placed = self.attempts.on(slot.worker.name).items()
            dynamic = [
                dynamic_slot_ad(
                    slot.ad, attempt.dynamic_slot, attempt.granted, job.ad, attempt.started_at
                )
                for job, attempt in placed
                if attempt.slot == slot.name and attempt.dynamic_slot is not None
            ]
            free = {name: max(amount, 0) for name, amount in slot.free.items()}
            ads += [ClassAd({**free, "NumDynamicSlots": len(dynamic)}, base=slot.ad), *dynamic]
        return ads

    def _set_slots(self, worker: Worker, adverts: list[link.SlotAdvert]) -> None:
        self.roster.set_slots(worker, adverts)
        for attempt in self.attempts.on(worker.name).values():
            self.roster.take(worker.name, attempt.slot, attempt.granted)
        names = [name for slot in worker.slots.values() for name in slot.job_attributes_read()]
        for job in self.queue.idle.also_consider(names):
            self.queue.index(job)
        self._matchmaker.slots_changed()

    def _review(self, job: Job) -> None:
        if job not in self.queue.watched:
            return
        if ruling := policy.periodic(job, self.queue.now):
            self._lifecycle.obey(job, ruling)
            return
        if job.phase is Phase.HELD_BRIEFLY:
            self.queue.changed(job)  # its policy has changed its mind
        if job.status in (Status.COMPLETED, Status.REMOVED) and self.queue.may_leave(job):
            self.queue.expel(job)
        elif not policy.reads_clock(job):
            del self.queue.watched[job]  # until it changes
