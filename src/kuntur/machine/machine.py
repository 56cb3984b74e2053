"""The worker's whole state, and the one door to it.

The caller sets the time, passes in what the server, the starter or a transfer said, and carries
out `take_outbox`. It connects to the server only while it has a starter.
"""

from collections.abc import Iterable
from typing import assert_never

from kuntur.machine.claims import Claim, Stage, Terms, claim_key
from kuntur.machine.custody import Custody
from kuntur.machine.intake import Intake
from kuntur.machine.ledger import Ledger
from kuntur.machine.outbox import Outbox
from kuntur.machine.policy import Policy
from kuntur.machine.settings import Settings
from kuntur.machine.slots import Slots
from kuntur.model.ids import AttemptId
from kuntur.model.jobs import VacateCode
from kuntur.model.slots import Activity
from kuntur.model.tickets import Blame, Cause, Who
from kuntur.model.transfers import Catalog, TransferFailure
from kuntur.protocol import link, starter
from kuntur.protocol.codec import Decoder
from kuntur.protocol.link import DrainPace

_Order = link.Stop | link.Pause | link.Displace | link.Describe | link.Acknowledge

_SHUT_DOWN = Cause(Who.MACHINE, "The worker was shut down", hold_code=VacateCode.StartdShutdown)
_UNWANTED = Cause(Who.LEASE, "The server had given up on this attempt")
_FORGOTTEN = Cause(Who.MACHINE, "The starter restarted without the job", Blame.UNCLEAR)
_DISPLACED = VacateCode.StartdPreemptingClaimRank

_decode_terms = Decoder[Terms](Terms)


class Machine:
    def __init__(self, settings: Settings) -> None:
        self.shutting_down = self._hurried = False
        self._ledger = Ledger()
        self._slots = Slots()
        self._custody = Custody(self._ledger)
        self._claims = self._custody.claims
        self._intake = Intake(self._custody, self._ledger, self._slots)
        self._policy = Policy(self._custody, self._slots.get)
        self._asked_at = 0.0  # when the last renewal, or the hello, was sent
        self._polled_at = 0.0
        self._resumes_after_drain = False
        self._apply(settings)

    def set_time(self, now: float, boot: float) -> None:
        self._custody.now, self._custody.boot = now, boot

    def take_outbox(self) -> Outbox:
        outbox, self._custody.outbox = self._custody.outbox, Outbox()
        return outbox

    def is_empty(self) -> bool:
        return not self._claims

    def is_done(self) -> bool:
        """Has a shutdown gone as far as it can? The starter keeps the rest for the next worker."""
        return self.shutting_down and not any(
            map(self._is_worth_waiting_for, self._claims.values())
        )

    def tick(self) -> None:
        """To be called at each whole second."""
        custody = self._custody
        if custody.pool is not None and custody.boot >= self._asked_at + link.RENEWAL_SECONDS:
            self._asked_at = custody.boot
            custody.outbox.to_server.append(link.Renew(custody.boot))
        for claim in list(self._claims.values()):
            custody.tick(claim)
            self._policy.tick(claim)

    def is_poll_due(self) -> bool:
        # Ticks are not exact, and an interval of 1 should mean each of them.
        waited = self._custody.boot - self._polled_at
        return self._is_newly_configured or waited > self.settings.polling_seconds - 0.5

    def poll(self, vitals: dict[str, int | float]) -> None:
        """Take in the machine's load and so on, and evaluate its policy."""
        boot = self._custody.boot
        cores = sum(claim.cores_in_use for claim in self._claims.values() if claim.is_active())
        self._slots.observe(vitals, cores, boot - self._polled_at)
        self._polled_at, self._is_newly_configured = boot, False
        self._custody.outbox.to_server.append(link.Vitals(self._slots.vitals))
        self._review_slots()
        for claim in list(self._claims.values()):
            self._policy.review(claim)

    def configure(self, settings: Settings) -> None:
        self._apply(settings)
        if not self._review_slots():
            self._advertise()

    def shut_down(self, *, fast: bool) -> None:
        self.shutting_down, self._hurried = True, fast or self._hurried
        self._slots.drain, self._resumes_after_drain = _SHUT_DOWN, False
        self._review_slots()
        for claim in list(self._claims.values()):
            if fast:
                self._policy.evict(claim, _SHUT_DOWN, fast=True)
            else:
                self._policy.retire(claim, _SHUT_DOWN)

    def hello(self) -> link.Hello:
        self._asked_at = self._custody.boot
        self._slots.review(self._custody.now, has_jobs=self._has_jobs())
        held: dict[str, list[AttemptId]] = {}
        for claim in self._claims.values():
            if claim.stage is not Stage.CLEANING:
                held.setdefault(claim.terms.pool, []).append(claim.terms.attempt)
        return link.Hello(
            link.VERSION, self.settings.name, self.settings.address, self._slots.adverts(), held
        )

    def server_lost(self) -> None:
        self._custody.pool = None
        self._intake.forget_clusters()

    def from_server(self, message: link.ToWorker) -> None:
        if isinstance(message, _Order):
            if claim := self._claim(message.attempt):
                self._obey(claim, message)
            return
        match message:
            case link.Offer() if self.shutting_down:
                self._intake.refuse(message, "it is shutting down")
            case link.Offer():
                self._intake.consider(message, self.settings)
            case link.Welcome():
                self._welcomed(message)
            case link.ShareCluster(cluster=cluster, ad=ad):
                self._intake.learn_cluster(cluster, ad)
            case link.ForgetCluster(cluster=cluster):
                self._intake.forget_cluster(cluster)
            case link.Drain():
                if not self.shutting_down:
                    self._drain(message)
            case link.Renewed(sent_at=sent_at):
                self._renew(sent_at)
            case link.Reconfigure() | link.Retire() | link.Peek():
                pass  # these are for the process, not for its state
            case _:
                assert_never(message)

    def from_starter(self, message: starter.FromStarter) -> None:
        if isinstance(message, starter.Holdings):
            self._slots.limits = message.limits
            self._reconcile(message.attempts)
            return
        if (claim := self._claims.get(message.key)) is None:
            return
        match message:
            case starter.Preparing(step=step):
                self._custody.preparing(claim, step)
            case starter.Started(at=at):
                self._custody.started(claim, at)
            case starter.Measured():
                self._custody.measured(claim, message)
            case starter.Ended() if claim.stage is Stage.LAUNCHED:
                self._policy.tick(claim)
                self._custody.ended(claim, message)
            case starter.Cleaned() if claim.stage is Stage.CLEANING:
                del self._claims[claim.key]
                self._intake.sandbox_deleted(claim)

    def transferred(self, key: str, failure: TransferFailure | None, catalog: Catalog) -> None:
        self._custody.transferred(self._claims[key], failure, catalog)

    def transfer_broke(self, key: str, reason: str) -> None:
        self._custody.transfer_broke(self._claims[key], reason)

    def sweep(self, names: Iterable[str]) -> None:
        """Delete those of these sandboxes that are ours but no claim's, as a crash leaves them."""
        for name in names:
            if (
                name.startswith("job-")
                and name.endswith(f"-{self._custody.pool}")
                and name not in self._claims
            ):
                self._custody.outbox.to_starter.append(
                    starter.Release(name, f"{self.settings.execute}/{name}")
                )

    def terms_of(self, attempt: AttemptId) -> Terms | None:
        claim = self._claim(attempt)
        return claim.terms if claim else None

    def _apply(self, settings: Settings) -> None:
        self.settings = settings
        self._custody.max_vacate_seconds = settings.max_vacate_seconds
        self._slots.configure(settings.slots)
        self._ledger.configure(settings.slots)
        self._is_newly_configured = True

    def _obey(self, claim: Claim, order: _Order) -> None:
        match order:
            case link.Acknowledge():
                self._custody.acknowledged(claim)
                if self._slots.drain is not None:
                    self._review_slots()
            case link.Stop():
                self._policy.obey(claim, order.cause, order.signal, order.grace)
            case link.Pause():
                self._policy.pause(claim, order.cause, paused=order.paused)
            case link.Displace(cause=Cause() as cause):
                self._policy.retire(claim, cause)
            case link.Displace():
                self._policy.reprieve(claim, _DISPLACED, "No job of higher RANK needs its room now")
            case link.Describe():
                if claim.job is None:
                    self._policy.take_over(claim, order.activity)
                claim.job = self._intake.job_ad(order)

    def _drain(self, order: link.Drain) -> None:
        code, remedy = VacateCode.StartdDraining, "`kuntur drain --cancel` ends the drain."
        reason = f"{self.settings.name} is being drained" + (order.reason and f": {order.reason}")
        cause = Cause(Who.MACHINE, reason, hold_code=code, remedy=remedy)
        self._slots.drain = None if order.pace is None else cause
        self._resumes_after_drain = order.resume
        self._policy.is_peaceful_drain = order.pace is DrainPace.PEACEFUL
        for claim in list(self._claims.values()):
            if "Cpus" not in claim.terms.granted:
                continue  # local and scheduler jobs are not in a slot
            if order.pace is None:
                self._policy.reprieve(claim, code, "The drain was cancelled")
            elif order.pace in (DrainPace.QUICK, DrainPace.FAST):
                self._policy.evict(claim, cause, fast=order.pace is DrainPace.FAST)
            else:
                self._policy.retire(claim, cause)
        self._review_slots()

    def _has_jobs(self) -> bool:
        claims = self._claims.values()
        return any(c.stage is not Stage.CLEANING and "Cpus" in c.terms.granted for c in claims)

    def _review_slots(self) -> bool:
        """Tells the server of any change, and returns whether there was one."""
        has_jobs = self._slots.drain is not None and self._has_jobs()
        if self._resumes_after_drain and not has_jobs:
            self._slots.drain = None
        if changes := self._slots.review(self._custody.now, has_jobs=has_jobs):
            self._custody.outbox.notices += ((False, change) for change in changes)
            self._advertise()
        return bool(changes)

    def _is_worth_waiting_for(self, claim: Claim) -> bool:
        if self._custody.pool is None:
            return claim.stage is Stage.LAUNCHED
        uploading = claim.stage is Stage.CHECKPOINTING or claim.is_returning_results()
        return claim.stage is not Stage.CLEANING and not (uploading and self._hurried)

    def _claim(self, attempt: AttemptId) -> Claim | None:
        return self._claims.get(claim_key(self._custody.pool or "", attempt))

    def _advertise(self) -> None:
        self._custody.outbox.to_server.append(link.Advertise(self._slots.adverts()))

    def _renew(self, since: float) -> None:
        self._custody.renewed_at = since
        self._custody.outbox.to_starter.append(starter.Renew(since))

    def _welcomed(self, welcome: link.Welcome) -> None:
        self._custody.pool, self._custody.access_point = welcome.pool, welcome.host
        wanted = {claim_key(welcome.pool, attempt) for attempt in welcome.wanted}
        for claim in list(self._claims.values()):
            if claim.stage is Stage.CLEANING:
                continue
            self._custody.repeat_reports(claim)
            self._policy.reprieve(claim, _DISPLACED, "The link to the server is new")
            if claim.key not in wanted:
                self._custody.disown(claim, _UNWANTED)
        self._renew(self._asked_at)

    def _reconcile(self, holdings: list[starter.Holding]) -> None:
        held = {holding.key: holding for holding in holdings}
        for key, holding in held.items():
            if key not in self._claims:
                self._intake.adopt(key, _decode_terms(holding.note.encode()))
                if holding.paused:
                    self._claims[key].activity = Activity.SUSPENDED
                    self._claims[key].entered_activity = self._custody.boot
        for claim in list(self._claims.values()):
            if claim.stage is Stage.CLEANING:
                self._custody.acknowledged(claim)
            if claim.stage is not Stage.LAUNCHED:
                continue
            if (found := held.get(claim.key)) is None:
                self._custody.end_unlaunched(claim, _FORGOTTEN)
                continue
            if found.started_at is not None:
                self._custody.started(claim, found.started_at)
            if found.ended is not None:
                self._custody.ended(claim, found.ended)
            elif claim.stop is not None:
                self._custody.outbox.to_starter.append(claim.stop)
            elif found.paused != (paused := claim.activity is Activity.SUSPENDED):
                self._custody.outbox.to_starter.append(starter.Pause(claim.key, paused))
