"""The server's whole state, and the one door to it.

The caller sets the time, passes in what happened, and calls `work` while `has_work`. What was
decided gathers for `take_changes`. Each `work` is one small step, so the caller can stop whenever
it has been busy for long enough.
"""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from kuntur.classad import ClassAd
from kuntur.model.ids import JobId
from kuntur.model.jobs import HoldCode, Status
from kuntur.model.slots import SlotKind
from kuntur.model.tickets import Blame, Cause, Who
from kuntur.protocol import link
from kuntur.scheduler.actions import Actions
from kuntur.scheduler.admission import Admission, Identity
from kuntur.scheduler.attempts.attempts import Attempts
from kuntur.scheduler.changes import Changes
from kuntur.scheduler.gangs.gangs import Gangs
from kuntur.scheduler.jobs import Cluster, Job, Phase
from kuntur.scheduler.lifecycle import Lifecycle
from kuntur.scheduler.matching.matchmaker import Crowded, Match, Matchmaker, Unusable
from kuntur.scheduler.matching.preemption import Preemption
from kuntur.scheduler.matching.prospects import Prospect
from kuntur.scheduler.policies.reviews import Reviews
from kuntur.scheduler.progress import Tally
from kuntur.scheduler.queue import Queue
from kuntur.scheduler.records import StoredRecords
from kuntur.scheduler.removals import Removals
from kuntur.scheduler.sharing.shares import Shares
from kuntur.scheduler.workers.contacts import Contacts
from kuntur.scheduler.workers.health import Health
from kuntur.scheduler.workers.roster import Origin, Roster, Worker
from kuntur.scheduler.workers.slot_listing import list_slot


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
        self.roster = Roster(identity.epoch)
        self.shares = Shares(self.queue, self.roster)
        self.matchmaker = Matchmaker(self.queue.idle, self.roster, self.shares)
        self.lifecycle = Lifecycle(self.queue, self.roster)
        self.health = Health(self.queue, self.roster, self.matchmaker.slots_changed)
        self.attempts = Attempts(
            self.queue, self.roster, self.matchmaker, self.lifecycle, self.health, identity.host
        )
        self.admission = Admission(self.queue, identity, stored.next_cluster, self._forget)
        self.actions = Actions(self.queue, self.lifecycle, self.admission)
        self._removals = Removals(self.queue, self.lifecycle, self.admission)
        self.tally = Tally(self.queue, self.admission, self.matchmaker)
        self._preemption = Preemption(self.queue, self.roster, self.matchmaker, self.attempts)
        self._reviews = Reviews(self.queue, self.lifecycle)
        self.gangs = Gangs(
            self.queue,
            self.roster,
            self.matchmaker,
            self.lifecycle,
            self.attempts,
            self._reviews.may_start,
        )
        self._contacts = Contacts(
            identity, self.queue, self.roster, self.matchmaker, self.attempts, self.health
        )
        for cluster in stored.clusters:
            self.queue.open(cluster)
        removed = []
        for _, group in groupby(stored.jobs, key=attrgetter("cluster")):
            self.queue.add(jobs := list(group))
            for job in jobs:
                if job.status is Status.REMOVED:
                    removed.append(job)
                if job.attempt is not None and job.cluster.gang is None:
                    self.attempts.resume(job, job.attempt)
        self.gangs.resume()
        self._removals.resume(removed)

    def set_time(self, now: float, steady: float) -> None:
        """`now` is the date. `steady` never jumps, and counts from this server's start."""
        self.queue.now = now
        self.attempts.leases.steady = self.shares.steady = steady

    def take_changes(self) -> Changes:
        self._removals.hurry()
        self.gangs.review()
        changes, self.queue.changes = self.queue.changes, Changes()
        return changes

    def tick(self) -> None:
        """To be called about once a second."""
        steady = self.attempts.steady
        self._contacts.tick()
        self.attempts.brevity.tick(self.queue.now)
        self.gangs.tick()
        self.shares.tick(steady)
        self.matchmaker.tick(steady)
        self.health.tick()
        self._preemption.review()
        self._reviews.tick(steady, self.periodic_interval)

    def has_work(self) -> bool:
        return bool(
            self.matchmaker.has_work()
            or self.queue.stirred
            or self.queue.stirred_gangs
            or self._reviews.has_work()
            or self._removals.has_work()
            or self._contacts.rivals.has_work()
        )

    def work(self) -> None:
        """A step of each kind of work, so that none of them can starve the others."""
        matching_waits = bool(self.queue.stirred) and self.admission.step()
        if self._removals.has_work():
            self._removals.step()
        if self.queue.stirred_gangs:
            self.gangs.review()
        if self.matchmaker.has_work() and not matching_waits:
            self.attempts.brevity.review()
            match self.matchmaker.step(self.queue.now):
                case Match() as found:
                    if self._reviews.may_start(found.job):
                        self.attempts.offer(found)
                case list() as matches:
                    self.gangs.start(matches)
                case Crowded(job_class):
                    self._preemption.make_room(job_class)
                case Unusable(job, reason):
                    cause = Cause(Who.POLICY, reason, Blame.JOB, HoldCode.JobPolicyUndefined)
                    self.lifecycle.hold(job, cause)
        if self._contacts.rivals.has_work() and not self.matchmaker.has_work():
            self._contacts.rivals.step()
        self._reviews.step()

    def is_at_rest(self) -> bool:
        """Will nothing happen until a user does something?"""
        return not self.queue.watched and not any(
            cluster.attempts or cluster.phases[Phase.IDLE]
            for cluster in self.queue.clusters.values()
        )

    def accept(self, address: str | None, transfer_pass: str = "") -> Origin:
        """To be called as a link opens, before the worker can say hello. None: the Unix socket."""
        return self._contacts.accept(address, transfer_pass)

    def connect(self, hello: link.Hello, origin: Origin | None = None) -> Worker:
        """This and `receive` raise `link.Breach` if the link must be dropped."""
        self.gangs.review()
        worker = self._contacts.connect(hello, origin or self.accept(None))
        self.gangs.review()
        return worker

    def disconnect(self, worker: Worker) -> None:
        """Its attempts go on until their leases run out.

        The scheduler also does this by itself. Close a link once `roster.is_linked` is false.
        """
        self._contacts.disconnect(worker)
        self.gangs.review()

    def receive(self, worker: Worker, message: link.FromWorker) -> None:
        self._contacts.receive(worker, message)
        if self.queue.stirred_gangs:
            self.gangs.review()

    def cannot_log(self, job_id: JobId, reason: str) -> None:
        """Scripts wait on the event log, so a job whose log cannot be written should not start."""
        job = self.queue.find(job_id)
        if job is not None and job.phase in (Phase.IDLE, Phase.STARTING):
            self.lifecycle.hold(
                job, Cause(Who.SETUP, reason, Blame.JOB, HoldCode.UnableToInitUserLog)
            )

    def drain(self, machine: str | None, order: link.Drain) -> list[str]:
        """Pass the order to one machine, with or without its domain, or to all. Names them."""
        return self._contacts.drain(machine, order)

    def foresee(self, name: str, prospect: Prospect | None) -> None:
        """Machines like this can be sent for; or with None, no longer."""
        prospects = self.matchmaker.outlook.prospects
        if prospect is None:
            prospects.pop(name, None)
        else:
            prospects[name] = prospect
            self.queue.also_consider(prospect.slot.job_attributes_read())
        self.matchmaker.slots_changed()

    def give_up_on(self, name: str, cause: Cause) -> None:
        """That worker and its jobs are known to be dead, so their leases need not run out."""
        if worker := self.roster.workers.get(name):
            self._contacts.disconnect(worker)
        self.attempts.lose_all(name, cause)
        self.roster.awaited.pop(name, None)
        self.matchmaker.slots_changed()
        self.gangs.review()

    def slot_ads(self) -> Iterator[ClassAd]:
        """It may be read at leisure. Each slot comes with its dynamic ones as they are then."""
        for slot in list(self.roster.slots[SlotKind.PARTITIONABLE]):
            if self.roster.is_linked(slot.worker):
                yield from list_slot(slot, self.attempts, self.health, self.queue.now)

    def _forget(self, cluster: Cluster) -> None:
        self.attempts.offers.forget(cluster)
        if cluster.gang is not None:
            self.gangs.forget(cluster.gang)
