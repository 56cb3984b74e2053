"""Each attempt, from its offer to its ticket, as workers report on it or go quiet.

    offered -> accepted -> started -> ended -> (outputs renamed) -> concluded

Any step but the first may be missed or reported twice, so each handler can be repeated, and a
report on anything but a job's present attempt changes nothing.
"""

from msgspec.structs import replace

from kuntur.classad import ClassAd
from kuntur.errors import KunturError
from kuntur.formats.match_macros import expand_match_macros, has_match_macros
from kuntur.model.events import TransferStage
from kuntur.model.ids import AttemptId
from kuntur.model.tickets import Blame, Cause, Ticket, Who
from kuntur.model.transfers import Rename, TransferFailure
from kuntur.protocol import link
from kuntur.protocol.api import WireAd
from kuntur.scheduler import accounting
from kuntur.scheduler.health import Health
from kuntur.scheduler.jobs import Attempt, Cluster, Job
from kuntur.scheduler.lifecycle import Lifecycle
from kuntur.scheduler.matchmaker import Match, Matchmaker
from kuntur.scheduler.milestones import Milestones
from kuntur.scheduler.outcomes import Outcomes
from kuntur.scheduler.queue import Queue
from kuntur.scheduler.roster import Roster, Worker
from kuntur.scheduler.slot_ads import with_room
from kuntur.scheduler.transfer_causes import transfer_cause

_DEFAULT_LEASE_SECONDS = 2400
_SHORTEST_LEASE_SECONDS = 20
# The starter kills first: its clock may run slow, and killing takes a moment.
_LEASE_MARGIN, _LEASE_GRACE_SECONDS = 1.05, 5.0


class Attempts:
    def __init__(
        self,
        queue: Queue,
        roster: Roster,
        matchmaker: Matchmaker,
        lifecycle: Lifecycle,
        health: Health,
        host: str,
    ) -> None:
        self._host = host
        self.steady = 0.0  # a clock that never jumps, and reads 0 when the server starts
        self._queue = queue
        self._roster = roster
        self._matchmaker = matchmaker
        self._lifecycle = lifecycle
        self._outcomes = Outcomes(queue, lifecycle, health)
        self._milestones = Milestones(queue, lifecycle)
        self._health = health
        self._placed: dict[str, dict[Job, Attempt]] = {}  # by worker, until the ticket is in
        self._heard: dict[str, float] = {}
        self._plain_clusters: dict[Cluster, bool] = {}  # has its ad no $$() macro?

    def on(self, worker_name: str) -> dict[Job, Attempt]:
        return self._placed.setdefault(worker_name, {})

    def current(self, attempt_id: AttemptId) -> Job | None:
        """The job, if this is its present attempt and the worker has not finished reporting."""
        job = self._queue.find(attempt_id.job)
        if job and job.attempt and job.attempt.number == attempt_id.number:
            return job if job.attempt.ticket is None else None
        return None

    def resume(self, job: Job, attempt: Attempt) -> None:
        """Take up an attempt that an earlier server left."""
        job.cluster.attempts += 1
        if attempt.ticket is None:
            self.on(attempt.worker)[job] = attempt
            self._matchmaker.shares.charge(job, attempt)
        else:
            self._queue.changes.publish.append((job.attempt_id(), attempt.outputs))

    def forget(self, cluster: Cluster) -> None:
        self._plain_clusters.pop(cluster, None)
        for worker in self._roster.workers.values():
            if cluster.id in worker.shared_clusters:
                worker.shared_clusters.remove(cluster.id)
                self._send(worker, link.ForgetCluster(cluster.id))

    def offer(self, match: Match) -> None:
        job, slot, now = match.job, match.slot, self._queue.now
        if "IsNoopJob" in job.ad and job.integer("IsNoopJob", 0, now):
            self._outcomes.skip(job)
            return
        try:
            expanded = self._expand_macros(match)
        except KunturError as error:
            self._lifecycle.hold(job, Cause(Who.SETUP, error.cause, Blame.JOB))
            return
        worker = slot.worker
        job.attempts += 1
        job.attempt = self.on(worker.name)[job] = Attempt(
            number=job.attempts,
            worker=worker.name,
            address=worker.address,
            slot=slot.name,
            requested=match.requested,
            granted=match.granted,
            lease=lease_seconds(job.ad),
            offered_at=now,
            expanded=expanded,
        )
        job.cluster.attempts += 1
        self._take_slot(job, job.attempt)
        self._share(worker, job.cluster)
        self._send(worker, link.Offer(job.attempt_id(), slot.name, describe(job).ad))
        if "Cpus" in match.granted:
            job.ad["RemoteHost"] = slot.name
        self._queue.changed(job)

    def reconcile(self, worker: Worker, held: list[AttemptId]) -> list[AttemptId]:
        """Settle what a worker that has just connected holds. Returns what it should keep."""
        self.heard_from(worker)
        held_ids = set(held)
        for job, attempt in list(self.on(worker.name).items()):
            if job.attempt_id() in held_ids:
                continue
            if attempt.dynamic_slot is None:
                cause = Cause(Who.REFUSAL, "The offer did not reach the worker")
            else:
                cause = Cause(Who.MACHINE, "The worker restarted without the job", Blame.UNCLEAR)
            self._lose(job, attempt, cause)
        return [job.attempt_id() for job in self.on(worker.name)]

    def repeat_orders(self, worker: Worker) -> None:
        """Say on a new link all that the last may have lost, or a new worker cannot know."""
        for job, attempt in self.on(worker.name).items():
            self._share(worker, job.cluster)
            for order in (describe(job), attempt.pause, attempt.stop):
                if order is not None:
                    self._send(worker, order)

    def heard_from(self, worker: Worker) -> None:
        self._heard[worker.name] = self.steady

    def expire_leases(self) -> None:
        for name, placed in self._placed.items():
            silence = self.steady - self._heard.get(name, 0.0) - _LEASE_GRACE_SECONDS
            if silence < _SHORTEST_LEASE_SECONDS:
                continue
            for job, attempt in list(placed.items()):
                if silence > attempt.lease * _LEASE_MARGIN:
                    reason = f"{name} was out of contact for longer than the job's lease"
                    self._lose(job, attempt, Cause(Who.LEASE, reason, Blame.UNCLEAR))

    def report(self, worker: Worker, message: link.Report) -> None:
        job = self.current(message.attempt)
        if job is None or job.attempt is None or job.attempt.worker != worker.name:
            if isinstance(message, link.Ended):
                self._queue.changes.late_reports[message.attempt] = message.ticket
                self._send(worker, link.Acknowledge(message.attempt))
            return
        attempt = job.attempt
        match message:
            case link.Refused(cause=cause):
                self._lose(job, attempt, cause)
                job.refusals += 1
                self._matchmaker.back_off(job, self.steady)
            case link.Accepted() if attempt.dynamic_slot is None:
                self._accepted(worker, job, attempt, message)
            case link.Preparing(step=step):
                attempt.step = step
            case link.Started(ago=ago) if attempt.started_at is None:
                self._health.started(worker.name)
                self._milestones.started(job, attempt, self._when(attempt, ago))
            case link.Changed(ago=ago) if message.stamp > attempt.last_change:
                self._milestones.changed(job, attempt, message, self._when(attempt, ago))
            case link.Measured(usage=usage):
                self._milestones.measured(job, attempt, usage)
            case link.Checkpointed():
                self.note_checkpoint(message.attempt)
            case link.Ended(ticket=ticket, ago=ago):
                self._send(worker, link.Acknowledge(message.attempt))
                self._ended(job, attempt, replace(ticket, when=self._when(attempt, ago)))

    def note_transfer(self, attempt_id: AttemptId, stage: TransferStage, size: int = 0) -> None:
        if (job := self.current(attempt_id)) and job.attempt:
            self._milestones.transfer(job, job.attempt, stage, size)

    def note_progress(self, attempt_id: AttemptId, bytes_in: int) -> None:
        """Only for showing, so it waits for some other change to be stored."""
        if (job := self.current(attempt_id)) and job.attempt:
            job.attempt.bytes_in = bytes_in

    def note_checkpoint(self, attempt_id: AttemptId) -> None:
        if (job := self.current(attempt_id)) and job.attempt:
            self._milestones.checkpoint(job, job.attempt)

    def note_outputs(self, attempt_id: AttemptId, outputs: list[Rename]) -> None:
        """These wait beside their targets, for the attempt's ticket."""
        if (job := self.current(attempt_id)) and job.attempt:
            self._queue.changes.discard += job.attempt.outputs  # of an upload whose answer was lost
            job.attempt.outputs = outputs
            self._queue.changed(job)
        else:
            self._queue.changes.discard += outputs

    def published(self, attempt_id: AttemptId, failure: TransferFailure | None) -> None:
        job = self._queue.find(attempt_id.job)
        assert job and job.attempt and job.attempt.ticket
        ticket = job.attempt.ticket
        if failure is not None and ticket.cause.who is Who.JOB:
            slot = job.attempt.dynamic_slot or job.attempt.slot
            ticket = replace(
                ticket, cause=transfer_cause(link.Cargo.OUTPUTS, failure, slot, self._host)
            )
        self._outcomes.conclude(job, ticket)

    def _expand_macros(self, match: Match) -> WireAd:
        ad, cluster = match.job.ad, match.job.cluster
        if cluster not in self._plain_clusters:
            self._plain_clusters[cluster] = not has_match_macros(cluster.ad.items())
        if self._plain_clusters[cluster] and not has_match_macros(ad.own_items()):
            return {}
        slot = with_room(match.slot.ad, dict.fromkeys(match.slot.capacity, 0) | match.granted)
        expanded, records = expand_match_macros(ad, slot, now=self._queue.now)
        ad.update(records)
        return ClassAd(expanded).to_wire()

    def _accepted(self, worker: Worker, job: Job, attempt: Attempt, message: link.Accepted) -> None:
        attempt.dynamic_slot, attempt.sandbox = message.slot, message.sandbox
        if message.granted != attempt.granted:
            self._free_slot(job, attempt)
            attempt.granted = message.granted
            self._take_slot(job, attempt)
        job.refusals = 0
        accounting.note_claim(
            job.ad, message.slot, attempt.address, attempt.granted, attempt.offered_at
        )
        if "Cpus" in attempt.granted and (slot := worker.slots.get(attempt.slot)):
            dynamic = with_room(slot.ad, attempt.granted)
            dynamic["Name"] = message.slot
            accounting.note_machine(job.ad, dynamic, self._queue.now)
        self._queue.changed(job)

    def _ended(self, job: Job, attempt: Attempt, ticket: Ticket) -> None:
        self._unplace(job, attempt)
        ticket = replace(
            ticket,
            worker=attempt.worker,
            attempt=attempt.number,
            slot=attempt.dynamic_slot or attempt.slot,
            granted=attempt.granted,
            offered_at=attempt.offered_at,
            started_at=attempt.started_at,
            moments=attempt.moments,
        )
        self._health.ended(job, ticket)
        self._milestones.log_growth(job, attempt, ticket.usage)
        if attempt.outputs:
            attempt.ticket = ticket
            self._queue.changes.publish.append((job.attempt_id(), attempt.outputs))
            self._queue.changed(job)
        else:
            self._outcomes.conclude(job, ticket)

    def _lose(self, job: Job, attempt: Attempt, cause: Cause) -> None:
        self._queue.changes.discard += attempt.outputs
        attempt.outputs = []
        self._ended(job, attempt, Ticket(cause, usage=attempt.usage, when=self._when(attempt, 0)))

    def _unplace(self, job: Job, attempt: Attempt) -> None:
        del self._placed[attempt.worker][job]
        self._free_slot(job, attempt)

    def _take_slot(self, job: Job, attempt: Attempt) -> None:
        self._roster.take(attempt.worker, attempt.slot, attempt.granted)
        self._matchmaker.shares.charge(job, attempt)

    def _free_slot(self, job: Job, attempt: Attempt) -> None:
        self._matchmaker.shares.discharge(job, attempt)
        self._roster.give_back(attempt.worker, attempt.slot, attempt.granted)
        self._matchmaker.room_was_freed()

    def _when(self, attempt: Attempt, ago: float) -> float:
        """A worker's time on our clock, and never before what led to it."""
        latest = attempt.moments[-1].when if attempt.moments else 0
        return max(self._queue.now - max(ago, 0), attempt.started_at or attempt.offered_at, latest)

    def _share(self, worker: Worker, cluster: Cluster) -> None:
        if cluster.id not in worker.shared_clusters:
            worker.shared_clusters.add(cluster.id)
            self._send(worker, link.ShareCluster(cluster.id, cluster.ad.to_wire()))

    def _send(self, worker: Worker, message: link.ToWorker) -> None:
        self._queue.changes.messages.append((worker, message))


def describe(job: Job) -> link.Describe:
    assert job.attempt is not None
    ad = job.ad.to_wire(own=True) | job.attempt.expanded
    return link.Describe(job.attempt_id(), ad, job.attempt.activity)


def lease_seconds(ad: ClassAd) -> float:
    """Read without evaluating, so that the server and the worker cannot disagree."""
    stored = ad.get("JobLeaseDuration")
    if isinstance(stored, int | float) and 0 < stored < 2**31:
        return max(stored, _SHORTEST_LEASE_SECONDS)
    return _DEFAULT_LEASE_SECONDS
