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
from kuntur.model.slots import VITALS, SlotKind
from kuntur.model.tickets import Blame, Cause, Who
from kuntur.protocol import link
from kuntur.scheduler.actions import Actions
from kuntur.scheduler.admission import Admission, Identity
from kuntur.scheduler.attempts import Attempts
from kuntur.scheduler.changes import Changes
from kuntur.scheduler.health import Health
from kuntur.scheduler.jobs import Cluster, Job, Phase
from kuntur.scheduler.lifecycle import Lifecycle
from kuntur.scheduler.matchmaker import Crowded, Match, Matchmaker, Unusable
from kuntur.scheduler.preemption import Preemption
from kuntur.scheduler.progress import Tally
from kuntur.scheduler.queue import Queue
from kuntur.scheduler.records import StoredRecords
from kuntur.scheduler.roster import Roster, Worker
from kuntur.scheduler.shares import Shares
from kuntur.scheduler.slot_listing import list_slot

# With many periodic expressions that read the clock, the interval stretches to keep to this rate.
_PERIODIC_JOBS_PER_SECOND = 5000


class Stored(NamedTuple):
    """What an earlier server left."""

    next_cluster: int
    departures: int
    clusters: Iterable[Cluster]
    jobs: Iterable[Job]
    records: StoredRecords


class Scheduler:
    def __init__(
        self, identity: Identity, stored: Stored, now: float, periodic_interval: float
    ) -> None:
        self.identity = identity
        self.periodic_interval = periodic_interval
        self.queue = Queue(stored.departures, stored.records)
        self.queue.now = now
        self.roster = Roster()
        self.shares = Shares(self.queue, self.roster)
        self.matchmaker = Matchmaker(self.queue.idle, self.roster, self.shares)
        self._lifecycle = Lifecycle(self.queue, self.roster)
        self.health = Health(self.queue, self.roster, self.matchmaker.slots_changed)
        self.attempts = Attempts(
            self.queue, self.roster, self.matchmaker, self._lifecycle, self.health, identity.host
        )
        self.admission = Admission(self.queue, identity, stored.next_cluster, self.attempts.forget)
        self.actions = Actions(self.queue, self._lifecycle, self.admission)
        self.tally = Tally(self.queue, self.admission, self.matchmaker)
        self._preemption = Preemption(self.queue, self.roster, self.matchmaker, self.attempts)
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
        self.shares.tick(steady)
        self.matchmaker.tick(steady)
        self.health.tick()
        self._preemption.review()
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
        return bool(self.matchmaker.has_work() or self.queue.stirred or self._reviews)

    def work(self) -> None:
        """A step of each kind of work, so that none of them can starve the others."""
        matching_waits = bool(self.queue.stirred) and self.admission.step()
        if self.matchmaker.has_work() and not matching_waits:
            match self.matchmaker.step(self.queue.now):
                case Match() as found:
                    self.attempts.offer(found)
                case Crowded(job_class):
                    self._preemption.make_room(job_class)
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
        self.health.connected(worker)
        for attempt in self.attempts.on(worker.name).values():
            worker.booking.take(attempt.slot, attempt.granted)
        self._set_slots(worker, hello.slots)
        pool, epoch, host, *_ = self.identity
        self.queue.changes.messages.append((worker, link.Welcome(pool, epoch, host, wanted)))
        self.attempts.repeat_orders(worker)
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
            case link.Vitals(values=values):
                for slot in worker.slots.values():
                    slot.ad.update((name, values[name]) for name in VITALS if name in values)
            case link.Hello() | link.Reconfigured() | link.Peeked():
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

    def drain(self, machine: str | None, order: link.Drain) -> list[str]:
        """Pass the order to one machine, with or without its domain, or to all. Names them."""
        workers = [
            worker
            for name, worker in self.roster.workers.items()
            if machine is None or machine.lower() in (name.lower(), name.lower().partition(".")[0])
        ]
        self.queue.changes.messages += ((worker, order) for worker in workers)
        return [worker.name for worker in workers]

    def slot_ads(self) -> list[ClassAd]:
        slots = self.roster.slots[SlotKind.PARTITIONABLE]
        return [
            ad
            for slot in slots
            for ad in list_slot(slot, self.attempts, self.health, self.queue.now)
        ]

    def _set_slots(self, worker: Worker, adverts: list[link.SlotAdvert]) -> None:
        self.roster.set_slots(worker, adverts)
        names = [name for slot in worker.slots.values() for name in slot.job_attributes_read()]
        for job in self.queue.idle.also_consider(names):
            self.queue.index(job)
        self.matchmaker.slots_changed()

    def _review(self, job: Job) -> None:
        if job not in self.queue.watched:
            return
        if ruling := self.queue.ruling(job):
            self._lifecycle.obey(job, ruling)
            return
        if job.phase is Phase.HELD_BRIEFLY:
            self.queue.changed(job)  # its policy has changed its mind
        if job.status in (Status.COMPLETED, Status.REMOVED) and self.queue.may_leave(job):
            self.queue.expel(job)
        elif not self.queue.ruling_reads_clock(job):
            del self.queue.watched[job]  # until it changes
