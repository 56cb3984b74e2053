"""Weigh the server's offers against the machine as it is now, and claim room for those that fit."""

import signal

from kuntur.classad import ClassAd, EvaluationLimit, Expr
from kuntur.errors import KunturError
from kuntur.machine import launch
from kuntur.machine.claims import Claim, Stage, Terms, claim_key
from kuntur.machine.custody import Custody
from kuntur.machine.ledger import Ledger
from kuntur.machine.settings import Settings, SlotSpec
from kuntur.machine.slots import Slots
from kuntur.model.jobs import HoldCode
from kuntur.model.slots import Resources, SlotKind
from kuntur.model.tickets import Blame, Cause, Evidence, Who
from kuntur.protocol import link
from kuntur.protocol.api import WireAd
from kuntur.scheduler.explain.culprits import narrowed
from kuntur.scheduler.fit import Misfit, fit, too_costly
from kuntur.scheduler.slot_ads import with_room


class Intake:
    def __init__(self, custody: Custody, ledger: Ledger, slots: Slots) -> None:
        self._custody = custody
        self._ledger = ledger
        self._slots = slots
        self._awaiting_disk: list[Claim] = []
        self._clusters: dict[int, ClassAd] = {}
        self._costly: dict[int, tuple[set[Expr], EvaluationLimit]] = {}
        self._slots_cut = 0

    def learn_cluster(self, cluster: int, ad: WireAd) -> None:
        self._clusters[cluster] = ClassAd.from_wire(ad)

    def forget_cluster(self, cluster: int) -> None:
        self._clusters.pop(cluster, None)
        self._costly.pop(cluster, None)

    def forget_clusters(self) -> None:
        self._clusters.clear()
        self._costly.clear()

    def job_ad(self, message: link.Offer | link.Describe) -> ClassAd:
        return ClassAd.from_wire(message.ad, base=self._clusters[message.attempt.cluster])

    def adopt(self, key: str, terms: Terms) -> None:
        """Take over what an earlier worker launched."""
        self._custody.claims[key] = Claim(key, terms, Stage.LAUNCHED)
        self._ledger.take(terms)
        number = terms.dynamic_slot.partition("@")[0].partition("_")[2]
        self._slots_cut = max(self._slots_cut, int(number or 0))

    def consider(self, offer: link.Offer, settings: Settings) -> None:
        custody, slot = self._custody, self._slots.get(offer.slot)
        assert custody.pool is not None
        if slot is None:
            self.refuse(offer, f"it has no slot {offer.slot} any more")
            return
        job = self.job_ad(offer)
        granted = self._grant(job, slot)
        if isinstance(granted, Misfit):
            self.refuse(offer, granted.reason, granted.evidence)
            return
        key = claim_key(custody.pool, offer.attempt)
        terms = Terms(
            pool=custody.pool,
            attempt=offer.attempt,
            slot=slot.name,
            dynamic_slot=self._cut(slot),
            granted=granted,
            sandbox=f"{settings.execute}/{key}",
            kill_signal=signal.SIGTERM.value,
        )
        claim = custody.claims[key] = Claim(key, terms, Stage.AWAITING_DISK, job=job)
        self._ledger.take(terms)
        if (problem := self._prepare(claim, job, slot, settings)) is None:
            self._begin(claim)
        else:
            reason = f"The job cannot be started as it is: {problem.cause}"
            code, remedy = HoldCode.FailedToCreateProcess, problem.remedy or ""
            custody.end_unlaunched(claim, Cause(Who.SETUP, reason, Blame.JOB, code, remedy=remedy))

    def refuse(self, offer: link.Offer, why: str, evidence: Evidence | None = None) -> None:
        cause = Cause(Who.REFUSAL, f"The worker refused the job: {why}", evidence=evidence)
        self._custody.outbox.to_server.append(link.Refused(offer.attempt, cause))

    def sandbox_deleted(self, claim: Claim) -> None:
        self._ledger.deleted(claim.terms)
        waiting, self._awaiting_disk = self._awaiting_disk, []
        for waiter in waiting:
            self._begin(waiter)

    def _grant(self, job: ClassAd, slot: SlotSpec) -> Resources | Misfit:
        if closed := self._slots.closed(slot.name):
            return Misfit(closed.reason, closed.evidence or Evidence())
        free = self._ledger.free(slot)
        try:
            answer = fit(job, slot.ad, slot.kind, free, self._custody.now)
            if isinstance(answer, Misfit):
                return narrowed(answer, job, with_room(slot.ad, free), self._custody.now)
        except EvaluationLimit as limit:
            return too_costly(limit)
        granted = answer.grant(free)
        assert granted is not None
        return granted

    def _prepare(
        self, claim: Claim, job: ClassAd, slot: SlotSpec, settings: Settings
    ) -> KunturError | None:
        """A cluster pays for runaway expressions only once."""
        now, cluster = self._custody.now, claim.terms.attempt.cluster
        if (known := self._costly.get(cluster)) and known[0] == _expressions(job):
            return known[1]
        try:
            claim.window = launch.deferral_window(job, now)
            claim.launch = launch.prepare(claim.key, claim.terms, job.copy(), slot, settings, now)
        except EvaluationLimit as limit:
            self._costly[cluster] = _expressions(job), limit
            return limit
        except KunturError as error:
            return error
        return None

    def _begin(self, claim: Claim) -> None:
        if claim.stage is not Stage.AWAITING_DISK:
            return
        slot = self._slots.get(claim.terms.slot)
        if slot is not None and self._ledger.is_waiting_for_trash(slot):
            self._awaiting_disk.append(claim)
            self._custody.preparing(
                claim, "waiting for the disk of a sandbox that is being deleted"
            )
        else:
            self._custody.begin(claim)

    def _cut(self, slot: SlotSpec) -> str:
        if slot.kind is not SlotKind.PARTITIONABLE:
            return slot.name
        self._slots_cut += 1
        return slot.name.replace("@", f"_{self._slots_cut}@", 1)


def _expressions(job: ClassAd) -> set[Expr]:
    return {stored for stored in job.values() if isinstance(stored, Expr)}
