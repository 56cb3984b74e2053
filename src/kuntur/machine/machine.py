"""The worker's whole state, and the one door to it.

The caller sets the time, passes in what the server, the starter or a transfer said, and carries
out `take_outbox`. It connects to the server only while it has a starter.
"""

import signal
from collections.abc import Iterable
from typing import assert_never

from kuntur.classad import ClassAd, EvaluationLimit, Expr
from kuntur.errors import KunturError
from kuntur.machine import launch
from kuntur.machine.claims import Claim, Stage, Terms, claim_key
from kuntur.machine.custody import Custody
from kuntur.machine.ledger import Ledger
from kuntur.machine.outbox import Outbox
from kuntur.machine.settings import Settings, SlotSpec
from kuntur.model.ids import AttemptId
from kuntur.model.jobs import HoldCode
from kuntur.model.slots import SlotKind
from kuntur.model.tickets import Blame, Cause, Evidence, Who
from kuntur.model.transfers import Catalog, TransferFailure
from kuntur.protocol import link, starter
from kuntur.protocol.codec import Decoder
from kuntur.scheduler.fit import Misfit, fit, too_costly

_SHUT_DOWN = Cause(Who.MACHINE, "The worker was shut down")
_UNWANTED = Cause(Who.LEASE, "The server had given up on this attempt")
_FORGOTTEN = Cause(Who.MACHINE, "The starter restarted without the job", Blame.MACHINE)

_decode_terms = Decoder[Terms](Terms)


class Machine:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.shutting_down = self._hurried = False
        self._ledger = Ledger()
        self._custody = Custody(self._ledger)
        self._claims = self._custody.claims
        self._awaiting_disk: list[Claim] = []
        self._clusters: dict[int, ClassAd] = {}
        self._costly: dict[int, tuple[set[Expr], EvaluationLimit]] = {}
        self._asked_at = 0.0  # when the last renewal, or the hello, was sent
        self._slots_cut = 0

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

    def configure(self, settings: Settings) -> None:
        self.settings = settings
        self._advertise()

    def shut_down(self, *, fast: bool) -> None:
        self.shutting_down, self._hurried = True, fast or self._hurried
        self._advertise()
        for claim in list(self._claims.values()):
            grace = 0 if fast else claim.terms.vacate_seconds
            self._custody.stop(claim, _SHUT_DOWN, claim.terms.kill_signal, grace)

    def hello(self) -> link.Hello:
        self._asked_at = self._custody.boot
        held: dict[str, list[AttemptId]] = {}
        for claim in self._claims.values():
            if claim.stage is not Stage.CLEANING:
                held.setdefault(claim.terms.pool, []).append(claim.terms.attempt)
        return link.Hello(
            link.VERSION, self.settings.name, self.settings.address, self._adverts(), held
        )

    def server_lost(self) -> None:
        self._custody.pool = None
        self._clusters.clear()
        self._costly.clear()

    def from_server(self, message: link.ToWorker) -> None:
        match message:
            case link.Welcome():
                self._welcomed(message)
            case link.ShareCluster(cluster=cluster, ad=ad):
                self._clusters[cluster] = ClassAd.from_wire(ad)
            case link.ForgetCluster(cluster=cluster):
                self._clusters.pop(cluster, None)
                self._costly.pop(cluster, None)
            case link.Offer():
                self._consider(message)
            case link.Stop(attempt=attempt, grace=wanted):
                if claim := self._claim(attempt):
                    limit = self.settings.max_vacate_seconds
                    grace = limit if wanted is None else min(wanted, limit)
                    self._custody.abort(claim, message.cause, message.signal, grace)
            case link.Acknowledge(attempt=attempt):
                if claim := self._claim(attempt):
                    self._custody.acknowledged(claim)
            case link.Renewed(sent_at=sent_at):
                self._renew(sent_at)
            case link.Reconfigure() | link.Retire():
                pass  # these are for the process, not for its state
            case _:
                assert_never(message)

    def from_starter(self, message: starter.FromStarter) -> None:
        if isinstance(message, starter.Holdings):
            self._reconcile(message.attempts)
            return
        if (claim := self._claims.get(message.key)) is None:
            return
        match message:
            case starter.Started(at=at):
                self._custody.started(claim, at)
            case starter.Measured():
                self._custody.measured(claim, message)
            case starter.Ended() if claim.stage is Stage.LAUNCHED:
                self._custody.ended(claim, message)
            case starter.Cleaned() if claim.stage is Stage.CLEANING:
                del self._claims[claim.key]
                self._ledger.deleted(claim.terms)
                waiting, self._awaiting_disk = self._awaiting_disk, []
                for waiter in waiting:
                    self._begin(waiter)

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

    def _is_worth_waiting_for(self, claim: Claim) -> bool:
        if self._custody.pool is None:
            return claim.stage is Stage.LAUNCHED
        uploading = claim.stage is Stage.CHECKPOINTING or claim.is_returning_results()
        return claim.stage is not Stage.CLEANING and not (uploading and self._hurried)

    def _claim(self, attempt: AttemptId) -> Claim | None:
        return self._claims.get(claim_key(self._custody.pool or "", attempt))

    def _slot(self, name: str) -> SlotSpec | None:
        return next((slot for slot in self.settings.slots if slot.name == name), None)

    def _adverts(self) -> list[link.SlotAdvert]:
        slots = () if self.shutting_down else self.settings.slots
        return [link.SlotAdvert(s.name, s.kind, s.ad.to_wire(), s.capacity) for s in slots]

    def _advertise(self) -> None:
        self._custody.outbox.to_server.append(link.Advertise(self._adverts()))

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
            if claim.key not in wanted:
                self._custody.disown(claim, _UNWANTED)
        self._renew(self._asked_at)

    def _reconcile(self, holdings: list[starter.Holding]) -> None:
        held = {holding.key: holding for holding in holdings}
        for key, holding in held.items():
            if key not in self._claims:
                self._adopt(key, _decode_terms(holding.note.encode()))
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

    def _adopt(self, key: str, terms: Terms) -> None:
        self._claims[key] = Claim(key, terms, Stage.LAUNCHED)
        self._ledger.take(terms)
        number = terms.dynamic_slot.partition("@")[0].partition("_")[2]
        self._slots_cut = max(self._slots_cut, int(number or 0))

    def _consider(self, offer: link.Offer) -> None:
        custody = self._custody
        assert custody.pool is not None
        job = ClassAd.from_wire(offer.ad, base=self._clusters[offer.attempt.cluster])
        slot = self._slot(offer.slot)
        if slot is None or self.shutting_down:
            self._refuse(offer, Misfit(f"{offer.slot} takes no more jobs", Evidence()))
            return
        free = self._ledger.free(slot)
        try:
            answer = fit(job, slot.ad, slot.kind, free, custody.now)
        except EvaluationLimit as limit:
            answer = too_costly(limit)
        if isinstance(answer, Misfit):
            self._refuse(offer, answer)
            return
        granted = answer.grant(free)
        assert granted is not None
        key = claim_key(custody.pool, offer.attempt)
        terms = Terms(
            pool=custody.pool,
            attempt=offer.attempt,
            slot=slot.name,
            dynamic_slot=self._cut(slot),
            granted=granted,
            sandbox=f"{self.settings.execute}/{key}",
            kill_signal=signal.SIGTERM.value,
            vacate_seconds=self.settings.max_vacate_seconds,
        )
        claim = self._claims[key] = Claim(key, terms, Stage.AWAITING_DISK)
        self._ledger.take(terms)
        if (problem := self._prepare(claim, job, slot)) is None:
            self._begin(claim)
        else:
            reason = f"The job's ad cannot be used to start it: {problem.cause}"
            cause = Cause(Who.SETUP, reason, Blame.JOB, HoldCode.FailedToCreateProcess)
            custody.end_unlaunched(claim, cause)

    def _prepare(self, claim: Claim, job: ClassAd, slot: SlotSpec) -> KunturError | None:
        """A cluster pays for runaway expressions only once."""
        now, cluster = self._custody.now, claim.terms.attempt.cluster
        if (known := self._costly.get(cluster)) and known[0] == _expressions(job):
            return known[1]
        try:
            claim.window = launch.deferral_window(job, now)
            own_view = job.copy()
            claim.launch = launch.prepare(
                claim.key, claim.terms, own_view, slot, self.settings, now
            )
        except EvaluationLimit as limit:
            self._costly[cluster] = _expressions(job), limit
            return limit
        except KunturError as error:
            return error
        return None

    def _begin(self, claim: Claim) -> None:
        if claim.stage is not Stage.AWAITING_DISK:
            return
        slot = self._slot(claim.terms.slot)
        if slot is not None and self._ledger.is_waiting_for_trash(slot):
            self._awaiting_disk.append(claim)
            self._custody.announce(claim)
        else:
            self._custody.begin(claim)

    def _cut(self, slot: SlotSpec) -> str:
        if slot.kind is not SlotKind.PARTITIONABLE:
            return slot.name
        self._slots_cut += 1
        return slot.name.replace("@", f"_{self._slots_cut}@", 1)

    def _refuse(self, offer: link.Offer, misfit: Misfit) -> None:
        cause = Cause(
            Who.REFUSAL, f"The worker refused the job: {misfit.reason}", evidence=misfit.evidence
        )
        self._custody.outbox.to_server.append(link.Refused(offer.attempt, cause))


def _expressions(job: ClassAd) -> set[Expr]:
    return {stored for stored in job.values() if isinstance(stored, Expr)}
