"""Take each claim through its stages, from its acceptance to the deletion of its sandbox.

    AWAITING_DISK -> FETCHING -> DEFERRED -> STAGED -> LAUNCHED <-> CHECKPOINTING
    any of those -> RETURNING -> REPORTED -> CLEANING

Stages that do not apply are skipped. The sandbox stays until the server has acknowledged the
ticket, so every report and upload can be repeated after a broken link or a restart.
"""

import math
from signal import SIGKILL

from msgspec.structs import replace

from kuntur.errors import KunturError
from kuntur.machine import rendezvous
from kuntur.machine.claims import Cancel, Claim, Fetch, Send, Stage, Stillness, Terms
from kuntur.machine.ledger import Ledger
from kuntur.machine.network import Network
from kuntur.machine.outbox import Outbox
from kuntur.machine.peers import Peer
from kuntur.machine.uploads import uploads_of
from kuntur.model.jobs import HoldCode
from kuntur.model.slots import Activity, State
from kuntur.model.tickets import Blame, Cause, Ticket, Usage, Who
from kuntur.model.transfers import Catalog, TransferFailure
from kuntur.protocol import link, starter
from kuntur.protocol.codec import encode
from kuntur.protocol.link import Cargo
from kuntur.scheduler.transfer_causes import (
    hold_code,
    owes_outputs,
    transfer_cause,
)

_TRANSFER_TRIES = 5
_CHANGES_KEPT = 100
_NOTABLE_GROWTH = 1.1
_USAGE_SECONDS = 30.0
_NOT_LAUNCHED = (Stage.AWAITING_DISK, Stage.FETCHING, Stage.DEFERRED, Stage.STAGED)
_MISSED = Cause(
    Who.SETUP, "Job missed deferred execution time", Blame.JOB, HoldCode.MissedDeferredExecutionTime
)
_LEASE_EXPIRED = Cause(Who.LEASE, "The job's lease ran out before it could start", Blame.UNCLEAR)
_ABANDONED = Cause(Who.LEASE, "The server did not come back")
_STOOD_UP = Cause(Who.LEASE, "The job's other nodes were not ready in time", Blame.UNCLEAR)
_WITHDRAWN = Cause(Who.GANG, "The server withdrew the node before it started")


class Custody:
    def __init__(self, ledger: Ledger, network: Network) -> None:
        self.network = network
        self.now = 0.0
        self.boot = 0.0  # the clock that the starter shares
        self.outbox = Outbox()
        self.claims: dict[str, Claim] = {}
        self.has_starter = False  # and so knows what an earlier worker left
        self.max_vacate_seconds = 0.0
        self._ledger = ledger

    def date(self, peer: Peer) -> float:
        return peer.date(self.now, self.boot)

    def begin(self, claim: Claim) -> None:
        """The claim has its disk."""
        if claim.terms.rules is None:
            self._defer_or_launch(claim)
        else:
            self.announce(claim)
            claim.stage = Stage.FETCHING
            self._transfer(claim, [Fetch(claim.key, claim.terms)])

    def announce(self, claim: Claim) -> None:
        """For a job that starts at once this waits for the start, to share its commit."""
        if not claim.announced:
            claim.announced = True
            terms = claim.terms
            room = terms.dynamic_slot, terms.granted, terms.sandbox
            self._tell(claim, link.Accepted(terms.attempt, *room, claim.serial))

    def repeat_reports(self, claim: Claim) -> None:
        """Say on a new link all that the last may have lost."""
        claim.announced, claim.broken_transfers = False, 0
        self.announce(claim)
        if claim.started_at is not None:
            self._tell(claim, link.Started(claim.terms.attempt, self.boot - claim.started_at))
        for change in claim.changes:
            self._tell(claim, replace(change, ago=self.boot - change.stamp))
        if claim.stage is Stage.REPORTED:
            self._report(claim)
        elif claim.stage is Stage.STAGED:
            self._stage(claim)
        self.tick(claim)

    def tick(self, claim: Claim) -> None:
        if self.boot > claim.go_by and claim.stage in _NOT_LAUNCHED and claim.stop is None:
            self.abort(claim, _STOOD_UP, SIGKILL, 0)
        elif claim.stage is Stage.DEFERRED:
            if claim.window and self.date(claim.peer) >= claim.window[0]:
                self._stage_or_launch(claim)
        elif claim.transfers:
            if not claim.transferring and claim.is_heard():
                claim.transferring = True
                self.outbox.transfers.append(claim.transfers[0])
        elif claim.stage is Stage.CHECKPOINTING:
            self._after_transfers(claim)

    def wait_for_server(self, claim: Claim, keep_seconds: float) -> None:
        """The claim's server is away. The starter watches the leases of programs that run.

        A result is kept far longer than its lease, as a server that was down still wants it.
        """
        silence = claim.peer.silence(self.boot)
        is_over = silence > claim.terms.lease
        if claim.stage in (Stage.RETURNING, Stage.REPORTED):
            if is_over and (silence > keep_seconds or not claim.peer.is_served):
                if not claim.is_disowned:
                    notice = f"job {claim.terms.attempt.job}: {_ABANDONED.reason} for its result"
                    self.outbox.notices.append((False, notice))
                self.disown(claim, _ABANDONED)
            else:
                self._ledger.park(claim)
        elif is_over and claim.stage not in (Stage.LAUNCHED, Stage.CLEANING) and not claim.dropping:
            self.abort(claim, _LEASE_EXPIRED, SIGKILL, 0)

    def cancel_transfers(self, peer: Peer) -> None:
        """They would hang as the link did. Each is tried again on the next link."""
        claims = self.claims.values()
        self.outbox.transfers += (
            Cancel(c.key) for c in claims if c.peer is peer and c.transferring
        )

    def stop(self, claim: Claim, cause: Cause, signal: int, grace: float) -> None:
        """End the program, or keep it from starting. One that has ended keeps its result."""
        first = claim.stop.cause if claim.stop else cause
        claim.stop = starter.Stop(claim.key, first, signal, grace)
        claim.is_held, claim.linger_until = False, math.inf
        if claim.stage is Stage.LAUNCHED:
            self.outbox.to_starter.append(claim.stop)
        elif claim.stage in _NOT_LAUNCHED:
            self._drop_transfers(claim)

    def abort(self, claim: Claim, cause: Cause, signal: int, grace: float) -> None:
        """Stop, for a server that has no more use for the result, so waits for no long upload."""
        self.stop(claim, cause, signal, grace)
        if claim.stage is Stage.RETURNING and grace == 0:
            claim.terms.rules = None  # not even stdout, which may be what is stuck
            self._drop_transfers(claim)
        elif claim.stage is Stage.CHECKPOINTING or claim.is_returning_results():
            self._drop_transfers(claim)

    def disown(self, claim: Claim, cause: Cause) -> None:
        """No server wants this attempt, or any of its files."""
        claim.terms.rules = claim.terms.checkpoint_exit = None
        claim.is_disowned = True
        self._ledger.disown(claim)
        if claim.stage is Stage.REPORTED:
            self._report(claim)
        else:
            self.abort(claim, cause, SIGKILL, 0)

    def go(self, claim: Claim, order: link.Go) -> None:
        node = claim.terms.attempt.node
        if claim.stage is not Stage.STAGED or claim.launch is None or node is None:
            return
        if len(order.members) != claim.terms.nodes:
            raise link.Breach(f"job {order.attempt.job} has changed its number of nodes")
        interface = self.network.interface_of(order.members[node].address)
        claim.launch = rendezvous.complete(claim.launch, node, order, interface)
        self._launch(claim)

    def withdraw(self, claim: Claim) -> None:
        """The server counts a node's room as free from now on, unless its program has begun."""
        if claim.stage is not Stage.CLEANING:
            self.disown(claim, _WITHDRAWN)
            if claim.stage in _NOT_LAUNCHED:  # its transfer is being broken off
                self._ledger.vacate(claim)

    def hold(self, claim: Claim, *, held: bool) -> None:
        is_ending = claim.stop is not None or claim.finish is not None
        if claim.is_active() and claim.is_held != held and not (held and is_ending):
            claim.is_held = held
            self.tell_stillness(claim)

    def tell_stillness(self, claim: Claim) -> None:
        """Have the starter stop the job's processes or let them go, and remember why."""
        if claim.stage not in (Stage.LAUNCHED, Stage.CHECKPOINTING):
            return
        self._count_stillness(claim)
        why = Stillness(
            claim.suspension if claim.activity is Activity.SUSPENDED else None,
            claim.paused_by_user,
            claim.is_held,
            claim.still_since,
            claim.suspended_seconds,
            claim.entered_activity,
        )
        self.outbox.to_starter.append(
            starter.Pause(claim.key, claim.is_still(), encode(why).decode())
        )

    def recall_stillness(self, claim: Claim, why: Stillness) -> None:
        """Of a claim that an earlier worker launched."""
        claim.suspension, claim.paused_by_user = why.suspension, why.by_user
        claim.is_held, claim.still_since = why.is_held, why.since
        claim.suspended_seconds, claim.entered_activity = why.earlier_seconds, why.entered_activity
        if why.suspension is not None:
            claim.activity = Activity.SUSPENDED

    def started(self, claim: Claim, at: float) -> None:
        if claim.started_at is None:
            claim.started_at = at
            self.announce(claim)
            self._tell(claim, link.Started(claim.terms.attempt, self.boot - at))

    def measured(self, claim: Claim, message: starter.Measured) -> None:
        """The policy sees each measurement, but the server only those that are worth a commit."""
        usage = message.usage
        if (seconds := self.boot - (claim.measured_at or claim.started_at or self.boot)) > 0:
            claim.cores_in_use = max(usage.cpu_seconds - claim.usage.cpu_seconds, 0) / seconds
        claim.usage, claim.measured_at = usage, self.boot
        if claim.told_usage is None or _is_news(usage, self.boot, *claim.told_usage):
            claim.told_usage = self.boot, usage
            self._tell(claim, link.Measured(claim.terms.attempt, usage))

    def preparing(self, claim: Claim, step: str) -> None:
        self.announce(claim)
        self._tell(claim, link.Preparing(claim.terms.attempt, step))

    def enter(self, claim: Claim, state: State, activity: Activity, cause: Cause) -> None:
        if state is not claim.state:
            claim.entered_state = self.boot
        claim.state, claim.activity, claim.entered_activity = state, activity, self.boot
        self._count_stillness(claim)
        stamp = max(self.boot, claim.changes[-1].stamp + 1e-6 if claim.changes else self.boot)
        change = link.Changed(claim.terms.attempt, state, activity, cause, 0, stamp)
        claim.changes = [*claim.changes[-_CHANGES_KEPT:], change]
        self.announce(claim)
        self._tell(claim, change)
        notice = f"job {claim.terms.attempt.job}: {claim.terms.dynamic_slot} is {state}/{activity}"
        self.outbox.notices.append((False, f"{notice}: {cause.reason}"))

    def ended(self, claim: Claim, ended: starter.Ended) -> None:
        terms = claim.terms
        claim.ended = ended
        if ended.cause is None and ended.exit and _is_checkpoint(terms, ended):
            claim.stage = Stage.CHECKPOINTING
            if terms.rules is None:
                self._tell(claim, link.Checkpointed(terms.attempt, ended.at))
            self._transfer(claim, uploads_of(claim, checkpoint=True))
        else:
            is_killed = terms.nodes and claim.is_still() and ended.exit and ended.exit.signal
            when = " while the job was suspended" if is_killed else ""
            self._return(claim, ended.cause or Cause(Who.JOB, f"The program {ended.exit}{when}"))

    def end_unlaunched(self, claim: Claim, cause: Cause) -> None:
        claim.ended = starter.Ended(claim.key, self.boot)
        self._return(claim, cause)

    def transferred(self, claim: Claim, failure: TransferFailure | None, catalog: Catalog) -> None:
        cargo = self._take_transfer(claim)
        claim.terms.catalog |= catalog
        if claim.dropping:
            self._drop_transfers(claim)
        elif failure is None:
            self._transfer(claim, claim.transfers)
        else:
            self._transfer_failed(
                claim, transfer_cause(cargo, failure, claim.terms.dynamic_slot, claim.peer.host)
            )

    def transfer_broke(self, claim: Claim, reason: str) -> None:
        """The link failed, not a file. It is tried again at the next tick or on the next link."""
        claim.transferring = False
        # A server that has died unnoticed is not the job's fault, so it must have answered since.
        renewed_at = claim.peer.renewed_at
        if claim.is_heard() and (claim.broke_at is None or (renewed_at or 0) > claim.broke_at):
            claim.broken_transfers, claim.broke_at = claim.broken_transfers + 1, self.boot
        if claim.dropping:
            self._drop_transfers(claim)
        elif claim.broken_transfers >= _TRANSFER_TRIES:
            cargo = self._take_transfer(claim)
            reason = f"The transfer of the job's {cargo} kept breaking off: {reason}"
            self._transfer_failed(
                claim, Cause(Who.TRANSFER, reason, Blame.UNCLEAR, hold_code(cargo))
            )

    def acknowledged(self, claim: Claim) -> None:
        if claim.stage in (Stage.REPORTED, Stage.CLEANING):
            claim.stage = Stage.CLEANING
            self.network.release_port(claim.terms.port)
            claim.terms.port = 0
            self.outbox.to_starter.append(starter.Release(claim.key, claim.terms.sandbox))

    def _count_stillness(self, claim: Claim) -> None:
        if claim.is_still():
            claim.still_since = self.boot if claim.still_since is None else claim.still_since
        elif claim.still_since is not None:
            claim.suspended_seconds += self.boot - claim.still_since
            claim.still_since = None

    def _drop_transfers(self, claim: Claim) -> None:
        """One that is under way must first end, since it is using the sandbox."""
        assert claim.stop is not None
        claim.dropping = claim.transferring
        if claim.transferring:
            self.outbox.transfers.append(Cancel(claim.key))
        else:
            claim.ended = claim.ended or starter.Ended(claim.key, self.boot)
            self._return(claim, claim.stop.cause)

    def _take_transfer(self, claim: Claim) -> Cargo:
        claim.transferring, claim.broken_transfers = False, 0
        done = claim.transfers.pop(0)
        return done.cargo if isinstance(done, Send) else Cargo.INPUTS

    def _transfer(self, claim: Claim, transfers: list[Fetch | Send]) -> None:
        claim.transfers = transfers
        if transfers:
            self.tick(claim)
        else:
            self._after_transfers(claim)

    def _transfer_failed(self, claim: Claim, cause: Cause) -> None:
        if claim.stage is Stage.FETCHING:
            self.end_unlaunched(claim, cause)
        elif claim.stage is Stage.CHECKPOINTING:
            self._return(claim, cause)
        else:
            assert claim.cause and claim.ended
            if owes_outputs(claim.cause, claim.ended.exit, is_node=bool(claim.terms.nodes)):
                claim.cause = cause
            self._transfer(claim, claim.transfers)

    def _after_transfers(self, claim: Claim) -> None:
        if claim.stage is Stage.RETURNING:
            self._report(claim)
        elif claim.stop is not None:
            self._return(claim, claim.stop.cause)
        elif claim.stage is Stage.CHECKPOINTING:
            if not self._has_lease(claim):
                return  # it may be running elsewhere; each tick looks again
            claim.stage, claim.ended = Stage.LAUNCHED, None
            self.outbox.to_starter.append(starter.Relaunch(claim.key))
            if claim.is_still():
                self.tell_stillness(claim)
        else:
            self._defer_or_launch(claim)

    def _defer_or_launch(self, claim: Claim) -> None:
        if claim.window and int(self.date(claim.peer)) > claim.window[1]:
            self.end_unlaunched(claim, _MISSED)
        elif claim.window and self.date(claim.peer) < claim.window[0]:
            claim.stage = Stage.DEFERRED
            self.preparing(claim, "waiting for its deferral_time")
        else:
            self._stage_or_launch(claim)

    def _stage_or_launch(self, claim: Claim) -> None:
        if claim.terms.nodes:
            self._stage(claim)
        else:
            self._launch(claim)

    def _stage(self, claim: Claim) -> None:
        terms = claim.terms
        try:
            whereabouts = self.network.whereabouts(claim.peer.key)
            if terms.attempt.node == 0 and not terms.port:
                terms.port = self.network.take_port()
        except KunturError as error:
            reason = f"The job's other nodes could not reach this machine: {error.cause}"
            code, remedy = HoldCode.FailedToCreateProcess, error.remedy or ""
            self.end_unlaunched(claim, Cause(Who.SETUP, reason, Blame.MACHINE, code, remedy=remedy))
            return
        claim.stage = Stage.STAGED
        self.announce(claim)
        self._tell(claim, link.Staged(terms.attempt, whereabouts, terms.port))

    def _launch(self, claim: Claim) -> None:
        launch, claim.launch = claim.launch, None
        assert launch is not None
        if self._has_lease(claim):
            claim.stage, note = Stage.LAUNCHED, encode(claim.terms).decode()
            launch = replace(launch, note=note, lease=claim.terms.lease, lessor=claim.peer.key)
            self.outbox.to_starter.append(launch)
            if claim.is_held:
                self.tell_stillness(claim)
        else:
            self.end_unlaunched(claim, _LEASE_EXPIRED)

    def _has_lease(self, claim: Claim) -> bool:
        since = claim.peer.renewed_at
        return since is not None and self.boot <= since + claim.terms.lease

    def _return(self, claim: Claim, cause: Cause) -> None:
        claim.stage, claim.cause, claim.launch = Stage.RETURNING, cause, None
        self._transfer(claim, uploads_of(claim, checkpoint=False))

    def _report(self, claim: Claim) -> None:
        assert claim.ended and claim.cause
        claim.stage, ended, attempt = Stage.REPORTED, claim.ended, claim.terms.attempt
        ticket = Ticket(claim.cause, ended.exit, ended.usage, ended.stderr_tail)
        if claim.is_heard():
            self._ledger.vacate(claim)
            self.announce(claim)
            self._tell(claim, link.Ended(attempt, ticket, self.boot - ended.at))
        elif claim.is_disowned:
            self._ledger.vacate(claim)
            if claim.peer.pool == claim.terms.pool and claim.cause is not _WITHDRAWN:
                self.outbox.tell(claim.peer.key, link.Belated(attempt, ticket))
            self.acknowledged(claim)
        else:
            self._ledger.park(claim)

    def _tell(self, claim: Claim, report: link.Report) -> None:
        if claim.is_heard():
            self.outbox.tell(claim.peer.key, report)


def _is_news(usage: Usage, now: float, told_at: float, told: Usage) -> bool:
    return (
        usage.peak_memory_kib > told.peak_memory_kib * _NOTABLE_GROWTH
        or usage.disk_kib > told.disk_kib * _NOTABLE_GROWTH
        or now > told_at + _USAGE_SECONDS
    )


def _is_checkpoint(terms: Terms, ended: starter.Ended) -> bool:
    wanted, actual = terms.checkpoint_exit, ended.exit
    return bool(wanted and actual and (wanted.code, wanted.signal) == (actual.code, actual.signal))
