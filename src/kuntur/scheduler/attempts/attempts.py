"""Each attempt, from its offer to its ticket, as workers report on it or go quiet.

    offered -> accepted -> started -> ended -> (outputs renamed) -> concluded

Any step but the first may be missed or reported twice, so each handler can be repeated, and a
report on anything but a job's present attempt changes nothing. An offer that is known never to have
begun, as one that lost a race, is withdrawn: it leaves no ticket, and the job's next attempt has
its number.

A gang's nodes go through the same steps. But it is `Gangs` that confirms their offers, tells them
to go, and makes one attempt of them.
"""

import contextlib
from collections.abc import Iterator

from msgspec.structs import replace

from kuntur.classad import EvaluationLimit
from kuntur.errors import KunturError
from kuntur.model.events import TransferStage
from kuntur.model.ids import AttemptId
from kuntur.model.kinds import is_parallel
from kuntur.model.tickets import Blame, Cause, Moment, Ticket, Who
from kuntur.model.transfers import Rename, TransferFailure
from kuntur.protocol import link
from kuntur.protocol.api import WireAd
from kuntur.scheduler import accounting
from kuntur.scheduler.attempts import leases, match_log
from kuntur.scheduler.attempts.brevity import Brevity
from kuntur.scheduler.attempts.milestones import Milestones
from kuntur.scheduler.attempts.offers import Offers
from kuntur.scheduler.attempts.outcomes import Outcomes
from kuntur.scheduler.gangs import checks
from kuntur.scheduler.gangs.nodes import Node
from kuntur.scheduler.jobs import Attempt, Job
from kuntur.scheduler.lifecycle import Lifecycle
from kuntur.scheduler.matching.matchmaker import Match, Matchmaker
from kuntur.scheduler.queue import Queue
from kuntur.scheduler.slot_ads import slot_id, with_room
from kuntur.scheduler.transfer_causes import owes_outputs, transfer_cause
from kuntur.scheduler.workers import vetting
from kuntur.scheduler.workers.health import Health
from kuntur.scheduler.workers.roster import Roster, Worker

_SURE_SECONDS = 1.0  # a worker that has been quiet for longer may have vanished
_MOST_REPEATS = 10  # in case it is this job that brings the worker down

_UNDELIVERED = Cause(Who.REFUSAL, "The offer did not reach the worker")
_OUTBID = Cause(Who.REFUSAL, "Another server has the room")
_TOO_EARLY = Cause(Who.REFUSAL, "The room that it was to follow into is still in use")
_FORGOTTEN = Cause(Who.MACHINE, "The worker restarted without the job", Blame.UNCLEAR)
_WITHDRAWALS = {
    _OUTBID.reason: "outbid",
    _UNDELIVERED.reason: "unanswered",
    _TOO_EARLY.reason: "unanswered",
}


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
        self.leases = leases.Leases(queue)
        self.match_log = match_log.Unwritten(queue)
        self.offers = Offers(queue, roster, self.match_log)
        self._queue = queue
        self._roster = roster
        self._matchmaker = matchmaker
        self._lifecycle = lifecycle
        self.outcomes = Outcomes(queue, lifecycle, health)
        self._milestones = Milestones(queue, lifecycle)
        self._health = health
        self.brevity = Brevity(roster, queue.idle, matchmaker.shares)
        self._placed: dict[str, dict[Job, Attempt]] = {}  # by worker, until the ticket is in
        lifecycle.on_forced = self._give_up_if_away

    @property
    def steady(self) -> float:
        return self.leases.steady

    def hosts(self) -> Iterator[str]:
        """The workers that have attempts, whether connected or not."""
        return (name for name, placed in self._placed.items() if placed)

    def forget_worker(self, name: str) -> None:
        self._placed.pop(name, None)
        self.leases.forget(name)

    def on(self, worker_name: str) -> dict[Job, Attempt]:
        return self._placed.setdefault(worker_name, {})

    def current(self, attempt_id: AttemptId) -> Job | None:
        """The job, if this is its present attempt and the worker has not finished reporting."""
        job = self._find(attempt_id)
        if job and job.attempt and job.attempt.number == attempt_id.number:
            return job if job.attempt.ticket is None else None
        return None

    def resume(self, job: Job, attempt: Attempt) -> None:
        """Take up an attempt that an earlier server left."""
        job.cluster.attempts += job.node is None
        if attempt.ticket is None:
            self.on(attempt.worker)[job] = attempt
            self._matchmaker.shares.charge(job, attempt)
            self._out_of_contact(job, attempt, leases.SERVER_RESTARTED)
        else:
            self._queue.changes.publish.append((job.attempt_id(), attempt.outputs))

    def offer(self, match: Match) -> None:
        job, slot, now = match.job, match.slot, self._queue.now
        if "IsNoopJob" in job.ad and job.integer("IsNoopJob", 0, now):
            self.outcomes.skip(job)
            return
        if is_parallel(job.ad):
            self._lifecycle.hold(job, checks.MIXED)
            return
        try:
            expanded = self.offers.expand_macros(match)
        except KunturError as error:
            self._lifecycle.hold(job, Cause(Who.SETUP, error.cause, Blame.JOB))
            return
        job.cluster.attempts += 1
        self.offers.send(slot.worker, job, self.place(match, expanded))
        if "Cpus" in match.granted:
            job.ad["RemoteHost"] = slot.name
        self._queue.changed(job)

    def place(self, match: Match, expanded: WireAd) -> Attempt:
        """Give the job its next attempt, with the room for it."""
        job, slot, worker, now = match.job, match.slot, match.slot.worker, self._queue.now
        is_unsure = not worker.is_local and self.leases.silence(worker.name) > _SURE_SECONDS
        job.attempts += 1
        job.attempt = self.on(worker.name)[job] = Attempt(
            number=job.attempts,
            worker=worker.name,
            address=worker.address,
            slot=slot.name,
            requested=match.requested,
            granted=match.granted,
            lease=leases.lease_of(job, now),
            offered_at=now,
            expanded=expanded,
            charge=match.charge,
            is_tentative=is_unsure or job.node is not None,
            boot=worker.boot,
            is_remote=not worker.is_local,
        )
        must_wait = self.brevity.placed(job, job.attempt, slot)
        self._take_slot(job, job.attempt, must_wait=must_wait)
        return job.attempt

    def withdraw_node(self, node: Node) -> None:
        """Take back one that was never told to go."""
        if (attempt := node.attempt) is None:
            return
        order = link.Withdraw(node.attempt_id(), self._roster.next_serial())
        self._lifecycle.tell_worker(node, order)
        self.match_log.note("withdrawn", node, node.slot, "Not all of the job's nodes could start")
        self._unplace(node, attempt)
        self._queue.changes.discard += attempt.outputs
        node.attempt = None

    def reconcile(self, worker: Worker, held: list[AttemptId], lapsed: list[AttemptId]) -> set[Job]:
        """Settle what a worker that has just connected holds. Returns what to offer it again.

        Those are the attempts that it never launched: its starter's journal would have them.
        """
        held_ids, lapsed_ids, missing = set(held), set(lapsed), set()
        for job, attempt in list(self.on(worker.name).items()):
            if job.attempt_id() not in held_ids:
                is_unbegun = attempt.started_at is None and attempt.boot == worker.boot != ""
                if not is_unbegun or attempt.stop or attempt.times_repeated >= _MOST_REPEATS:
                    self._lose(job, attempt, _FORGOTTEN if attempt.dynamic_slot else _UNDELIVERED)
                    continue
                missing.add(job)
            attempt.address = worker.address
            if job.attempt_id() not in lapsed_ids:
                self.leases.regained(job, attempt)
        for attempt_id in held:  # a queue from a backup has not counted that far
            idle = self._queue.find(attempt_id.job)
            if idle and idle.attempt is None and 0 < attempt_id.number - idle.attempts < 10_000:
                idle.attempts = attempt_id.number
        return missing

    def link_lost(self, worker_name: str) -> None:
        for job, attempt in list(self.on(worker_name).items()):
            self._out_of_contact(job, attempt, leases.LINK_BROKE)

    def lose_all(self, worker_name: str, cause: Cause) -> None:
        for job, attempt in list(self.on(worker_name).items()):
            if job.attempt is attempt:  # a gang's nodes end together
                self._lose(job, attempt, cause if attempt.dynamic_slot else _UNDELIVERED)

    def has_expired(self, worker_name: str) -> bool:
        return any(self.leases.expired(worker_name, self.on(worker_name)))

    def expire_leases(self) -> None:
        self.leases.tick()
        for name, placed in self._placed.items():
            for job, attempt in list(self.leases.expired(name, placed)):
                self._lose(job, attempt, leases.expiry(attempt))

    def report(self, worker: Worker, message: link.Report) -> None:
        """Raises `link.Breach`, with nothing changed, for what no sound worker says."""
        job = self.current(message.attempt)
        attempt = job.attempt if job else None
        is_ours = attempt is not None and attempt.worker == worker.name
        if job is None or attempt is None or not is_ours or isinstance(message, link.Belated):
            self._stray(worker, message)
            return
        match message:
            case link.Refused() | link.Outbid() | link.HandedBack():
                if message.serial == attempt.serial != 0:
                    self._declined(worker, job, attempt, message)
            case _ if job.node is not None and _is_stale(attempt, message):
                pass
            case link.Accepted():
                if attempt.serial or attempt.dynamic_slot is None:
                    self._accepted(worker, job, attempt, message)
            case _ if attempt.dynamic_slot is None:
                raise link.Breach(f"it reported on job {job.id} before it accepted that")
            case link.Preparing(step=step) if attempt.started_at is None:
                attempt.step = vetting.sound_text(step)
            case link.Staged() if isinstance(job, Node) and not attempt.is_tentative:
                self._staged(worker, job, message)
            case _ if isinstance(job, Node) and _is_early(job, message):
                raise link.Breach(f"it ran a node of job {job.id} before it was told to")
            case link.Started(ago=ago) if attempt.started_at is None:
                self._health.started(worker.name)
                self._milestones.started(job, attempt, self._when(attempt, ago))
            case link.Changed(ago=ago) if _is_later(message.stamp, attempt.last_change):
                change = replace(message, cause=vetting.sound_cause(message.cause))
                self._milestones.changed(job, attempt, change, self._when(attempt, ago))
            case link.Measured(usage=usage):
                if vetting.sound_usage(usage).peak_memory_kib >= attempt.usage.peak_memory_kib:
                    self._milestones.measured(job, attempt, usage)
            case link.Checkpointed() if _is_later(message.stamp, attempt.last_checkpoint):
                attempt.last_checkpoint = message.stamp
                self.note_checkpoint(message.attempt)
            case link.Ended(ticket=ticket, ago=ago):
                ticket = replace(vetting.sound_ticket(ticket), when=self._when(attempt, ago))
                if ticket.cause.who is Who.LEASE:  # however it was noticed first, it reads the same
                    ticket = replace(ticket, cause=leases.expiry(attempt))
                self._send(worker, link.Acknowledge(message.attempt))
                self._ended(job, attempt, ticket)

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

    def note_outputs(
        self, attempt_id: AttemptId, outputs: list[Rename], failure: TransferFailure | None = None
    ) -> None:
        """These wait beside their targets, for the attempt's ticket."""
        if (job := self.current(attempt_id)) and job.attempt:
            self._queue.changes.discard += job.attempt.outputs  # of an upload whose answer was lost
            job.attempt.outputs, job.attempt.upload_failure = outputs, failure
            self._queue.changed(job)
        else:
            self._queue.changes.discard += outputs

    def published(self, attempt_id: AttemptId, failure: TransferFailure | None) -> None:
        job = self._find(attempt_id)
        assert job and job.attempt and job.attempt.ticket
        self.outcomes.conclude(job, self._unless_failed(job, job.attempt.ticket, failure))

    def _find(self, attempt_id: AttemptId) -> Job | None:
        cluster, number = self._queue.clusters.get(attempt_id.cluster), attempt_id.node
        job = cluster.jobs.get(attempt_id.proc) if cluster else None
        if job is None or (gang := job.cluster.gang) is None:
            return job if number is None else None
        node = gang.nodes[number] if number is not None and 0 <= number < len(gang.nodes) else None
        return node if node and node.proc is job else None

    def _unless_failed(self, job: Job, ticket: Ticket, failure: TransferFailure | None) -> Ticket:
        attempt = job.attempt
        if failure is None or attempt is None:
            return ticket
        if not owes_outputs(ticket.cause, ticket.exit, is_node=job.node is not None):
            return ticket
        slot = attempt.slot_name
        return replace(ticket, cause=transfer_cause(link.Cargo.OUTPUTS, failure, slot, self._host))

    def _staged(self, worker: Worker, node: Node, message: link.Staged) -> None:
        if node.gang.go is None:
            node.staged = message
            self._queue.changed(node)
        elif node.last.stop is None:
            self._send(worker, replace(node.gang.go, attempt=message.attempt))
            self.offers.repeat_hold(worker, node)

    def _accepted(self, worker: Worker, job: Job, attempt: Attempt, message: link.Accepted) -> None:
        vetting.check_acceptance(message, attempt.slot)
        slot = worker.slots.get(attempt.slot)
        # Since an offer on an earlier link, the slot may have changed past checking.
        if message.granted != attempt.granted and slot and attempt.serial > worker.first_serial:
            vetting.check_grant(message.granted, slot.kind, slot.capacity)
            self._free_slot(job, attempt)
            attempt.granted = message.granted
            self._take_slot(job, attempt)
        name, is_first = f"{slot_id(message.slot)}@{worker.name}", attempt.dynamic_slot is None
        attempt.dynamic_slot, attempt.sandbox, attempt.serial = name, message.sandbox, 0
        if attempt.is_tentative and job.node is None:
            attempt.is_tentative = False
            self._send(worker, link.Confirm(message.attempt))
        job.refusals = 0
        if is_first:
            accounting.note_claim(job.ad, name, worker.address, attempt.granted, attempt.offered_at)
            if "Cpus" in attempt.granted and slot:
                dynamic = with_room(slot.ad, attempt.granted)
                dynamic["Name"] = name
                with contextlib.suppress(EvaluationLimit):
                    accounting.note_machine(job.ad, dynamic, self._queue.now)
        else:
            accounting.note_slot(job.ad, name, attempt.granted)
        self.match_log.note("accepted", job, name, attempt.granted)
        self._queue.changed(job)

    def _declined(
        self,
        worker: Worker,
        job: Job,
        attempt: Attempt,
        message: link.Refused | link.Outbid | link.HandedBack,
    ) -> None:
        if isinstance(message, link.HandedBack):
            if not attempt.is_early:  # or a worker could make us spin
                raise link.Breach(f"it handed back job {job.id}, whose offer was not early")
            self.match_log.note("withdrawn", job, attempt.slot, _TOO_EARLY.reason)
            self.brevity.doubt(worker)
            self._withdraw(job, attempt, _TOO_EARLY)
            return
        if isinstance(message, link.Outbid):
            self.match_log.note("outbid", job, attempt.slot, _OUTBID.reason)
            self._roster.lost_race(worker, attempt.serial)
            self._withdraw(job, attempt, _OUTBID)
            return
        said = vetting.sound_cause(message.cause)
        self.match_log.note("refused", job, attempt.slot, said.reason)
        cause = Cause(Who.REFUSAL, said.reason, evidence=said.evidence)
        if isinstance(job, Node):
            self._withdraw(job, attempt, cause)
            return
        self._lose(job, attempt, cause)
        job.refusals += 1
        self._matchmaker.back_off(job, self.steady)

    def _stray(self, worker: Worker, message: link.Report) -> None:
        if isinstance(message, link.Ended | link.Belated):
            vetting.check_attempt(message.attempt)
            ticket = replace(vetting.sound_ticket(message.ticket), worker=worker.name)
            ticket = replace(ticket, node=message.attempt.node)
            self._queue.changes.late_reports[message.attempt] = ticket
            if isinstance(message, link.Ended):
                self._send(worker, link.Acknowledge(message.attempt))

    def _out_of_contact(self, job: Job, attempt: Attempt, reason: str) -> None:
        if isinstance(job, Node):
            job.staged = None  # a new worker would have to stage it again
        if attempt.is_tentative:
            self.match_log.note("withdrawn", job, attempt.slot, "The worker went away first")
            self._withdraw(job, attempt, _UNDELIVERED)
        elif attempt.is_forced:
            self._give_up_if_away(job)
        else:
            self.leases.lost(job, attempt, reason)

    def _give_up_if_away(self, job: Job) -> None:
        """The job runs nowhere else after this. Its lease, or the worker's return, ends it."""
        attempt = job.attempt
        is_away = attempt is not None and attempt.worker not in self._roster.workers
        if is_away and attempt and attempt.stop and not attempt.ticket:
            self._lose(job, attempt, attempt.stop.cause)

    def _withdraw(self, job: Job, attempt: Attempt, cause: Cause) -> None:
        if isinstance(job, Node) and attempt.is_tentative:
            what = _WITHDRAWALS.get(cause.reason)
            why = Moment(self._queue.now, what or "refused", cause, job.node, attempt.slot)
            job.gang.withdrawal = job.gang.withdrawal or why
            self._unplace(job, attempt)
            job.attempt = None
            self._queue.changed(job)
            return
        if job.node is not None:
            again = "Its worker lost the node before the start, and did not take it again"
            cause = replace(cause, reason=f"{again}. {cause.reason}")
        if attempt.dynamic_slot or attempt.stop:
            self._lose(job, attempt, cause)  # something is on record already
            return
        self._unplace(job, attempt)
        job.attempt = None
        job.attempts -= 1
        job.cluster.attempts -= 1
        job.ad.pop("RemoteHost", None)
        self._queue.changed(job)

    def _ended(self, job: Job, attempt: Attempt, ticket: Ticket) -> None:
        self._unplace(job, attempt)
        if isinstance(job, Node):
            job.last_seen = leases.last_seen(job, attempt)
        moments = attempt.moments
        if attempt.absences:
            moments = sorted(
                [*moments, *leases.absences(attempt, ticket)], key=lambda moment: moment.when
            )
        ticket = replace(
            self._unless_failed(job, ticket, attempt.upload_failure),
            worker=attempt.worker,
            attempt=attempt.number,
            slot=attempt.slot_name,
            granted=attempt.granted,
            offered_at=attempt.offered_at,
            started_at=attempt.started_at,
            moments=moments,
        )
        self._health.ended(job, ticket)
        self.brevity.ended(job, attempt, ticket)
        self._milestones.log_growth(job, attempt, ticket.usage)
        self.leases.ended(job, attempt, ticket)
        if attempt.outputs:
            attempt.ticket = ticket
            self._queue.changes.publish.append((job.attempt_id(), attempt.outputs))
            self._queue.changed(job)
        else:
            self.outcomes.conclude(job, ticket)

    def _lose(self, job: Job, attempt: Attempt, cause: Cause) -> None:
        self._queue.changes.discard += attempt.outputs
        attempt.outputs = []
        self._ended(job, attempt, Ticket(cause, usage=attempt.usage, when=self._when(attempt, 0)))

    def _unplace(self, job: Job, attempt: Attempt) -> None:
        del self._placed[attempt.worker][job]
        self._free_slot(job, attempt)

    def _take_slot(self, job: Job, attempt: Attempt, *, must_wait: bool = False) -> None:
        self._roster.take(attempt.worker, attempt.slot, attempt.granted)
        self._matchmaker.shares.charge(job, attempt, must_wait=must_wait)

    def _free_slot(self, job: Job, attempt: Attempt) -> None:
        self._matchmaker.shares.discharge(job, attempt)
        self.brevity.unplaced(job, attempt)
        self._roster.give_back(attempt.worker, attempt.slot, attempt.granted)
        worker = self._roster.workers.get(attempt.worker)
        self.brevity.room_was_freed(worker, attempt.slot)
        self._matchmaker.room_was_freed(worker)

    def _when(self, attempt: Attempt, ago: float) -> float:
        """A worker's time on our clock, and never before what led to it."""
        latest = attempt.moments[-1].when if attempt.moments else 0
        return max(self._queue.now - max(ago, 0), attempt.started_at or attempt.offered_at, latest)

    def _send(self, worker: Worker, message: link.ToWorker) -> None:
        self._queue.changes.messages.append((worker, message))


def _is_stale(attempt: Attempt, message: link.Report) -> bool:
    """Is it about an offer that was withdrawn, and whose number is now this attempt's?"""
    is_answer = isinstance(message, link.Accepted) and message.serial == attempt.serial
    return attempt.is_tentative and attempt.serial != 0 and not is_answer


def _is_early(node: Node, message: link.Report) -> bool:
    ran = isinstance(message, link.Started | link.Changed | link.Measured)
    return ran and not node.gang.state.has_launched


def _is_later(stamp: float, last: float | None) -> bool:
    return last is None or stamp > last
