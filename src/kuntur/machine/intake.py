"""Weigh servers' offers against the machine as it is now, and claim room for those that fit."""

import dataclasses
import math
import signal

from kuntur.classad import ClassAd, EvaluationLimit, Expr
from kuntur.errors import KunturError
from kuntur.machine import launch
from kuntur.machine.anteroom import Anteroom, Guest
from kuntur.machine.claims import Claim, Stage, Terms, claim_key
from kuntur.machine.custody import Custody
from kuntur.machine.identities import NoAccountYet
from kuntur.machine.ledger import Ledger
from kuntur.machine.peers import Peer
from kuntur.machine.settings import Settings, SlotSpec
from kuntur.machine.turns import Turns
from kuntur.model.jobs import HoldCode
from kuntur.model.slots import Resources, SlotKind
from kuntur.model.tickets import Blame, Cause, Evidence, Who
from kuntur.protocol import link, starter
from kuntur.scheduler.culprits import narrowed
from kuntur.scheduler.fit import Demand, Misfit, fit, too_costly
from kuntur.scheduler.slot_ads import slot_id, with_room


class Intake:
    def __init__(self, custody: Custody, ledger: Ledger, turns: Turns) -> None:
        self._custody = custody
        self._ledger = ledger
        self._turns = turns
        self._awaiting_disk: list[Claim] = []
        self._litter: dict[str, str] = {}  # sandboxes of no claim that are being deleted, by key
        self._slots_cut = 0
        self.anteroom = Anteroom()

    def adopt(self, key: str, terms: Terms, peer: Peer) -> None:
        """Take over what an earlier worker launched."""
        claim = self._custody.claims[key] = Claim(key, terms, Stage.LAUNCHED, peer)
        self._ledger.take(claim)
        if terms.port:
            self._custody.network.keep_port(terms.port)
        number = slot_id(terms.dynamic_slot).partition("_")[2]
        self._slots_cut = max(self._slots_cut, int(number or 0))

    def receive(self, peer: Peer, offer: link.Offer, settings: Settings) -> None:
        job, place = job_ad(peer, offer), offer.place
        if offer.attempt.node != (place and place.number) or (
            place and place.number >= place.count
        ):
            raise link.Breach(f"its offer of job {offer.attempt.job} is unclear about the node")
        if offer.waits_for:
            self.anteroom.add(Guest(peer, offer, job, self._custody.boot))
        else:
            self._consider(peer, offer, job, settings)

    def admit_early_offers(self, settings: Settings, *, is_leaving: bool) -> None:
        if not is_leaving:
            for peer, offer, job, _ in self.anteroom.admit(self._room_for):
                self._consider(peer, offer, job, settings)
        due = math.inf if is_leaving else self._custody.boot - link.EARLY_OFFER_SECONDS
        for guest in self.anteroom.take_since(due):
            self.hand_back(guest)

    def hand_back(self, guest: Guest) -> None:
        answer = link.HandedBack(guest.offer.attempt, guest.offer.serial)
        self._custody.outbox.tell(guest.peer.key, answer)

    def confirm(self, claim: Claim) -> None:
        if claim.is_tentative:
            claim.is_tentative = False
            self._begin(claim)

    def withdraw(self, claim: Claim) -> None:
        if claim.is_tentative and claim.stage is not Stage.CLEANING:
            self._ledger.forget(self._custody.claims.pop(claim.key))  # it has no sandbox yet
        else:
            self._custody.withdraw(claim)

    def refuse(
        self, peer: Peer, offer: link.Offer, why: str, evidence: Evidence | None = None
    ) -> None:
        cause = Cause(Who.REFUSAL, f"The worker refused the job: {why}", evidence=evidence)
        self._custody.outbox.tell(peer.key, link.Refused(offer.attempt, offer.serial, cause))

    def sweep(self, sandboxes: dict[str, str]) -> None:
        """Delete these, and any that an earlier starter did not get to."""
        self._litter |= sandboxes
        for key, path in self._litter.items():
            self._custody.outbox.to_starter.append(starter.Release(key, path))

    def forget(self, key: str) -> None:
        """Its sandbox is gone, or was never made."""
        if self._litter.pop(key, None) is None:
            self._ledger.forget(self._custody.claims.pop(key))
        waiting, self._awaiting_disk = self._awaiting_disk, []
        for waiter in waiting:
            self._begin(waiter)

    def is_litter(self, key: str) -> bool:
        return key in self._litter

    def _consider(self, peer: Peer, offer: link.Offer, job: ClassAd, settings: Settings) -> None:
        custody, slot = self._custody, peer.slots.get(offer.slot)
        assert peer.pool is not None
        key = claim_key(peer.sandbox_tag, offer.attempt)
        if slot is None:
            self.refuse(peer, offer, f"it has no slot {offer.slot} any more")
            return
        if key in custody.claims:  # only a server that was restored from a backup does this
            self.refuse(peer, offer, "it still has an earlier attempt with the same number")
            return
        place = offer.place
        granted = self._grant(peer, job, slot)
        if granted is None:
            custody.outbox.tell(peer.key, link.Outbid(offer.attempt, offer.serial))
            return
        if isinstance(granted, Misfit):
            self.refuse(peer, offer, granted.reason, granted.evidence)
            return
        terms = Terms(
            pool=peer.pool,
            attempt=offer.attempt,
            slot=slot.name,
            dynamic_slot=self._cut(slot),
            granted=granted,
            sandbox=f"{settings.execute}/{key}",
            kill_signal=signal.SIGTERM.value,
            server=peer.key,
            lease=offer.lease,
            nodes=place.count if place else 0,
        )
        claim = Claim(key, terms, Stage.AWAITING_DISK, peer, job=job, is_tentative=offer.tentative)
        claim.serial = offer.serial
        problem = self._prepare(claim, job, slot, settings)
        if isinstance(problem, NoAccountYet):
            self.refuse(peer, offer, problem.cause)
            return
        if place is not None:
            deferral = claim.window[0] - custody.date(peer) if claim.window else 0
            claim.go_by = custody.boot + max(deferral, 0) + place.wait
        custody.claims[key] = claim
        self._ledger.take(claim)
        self._turns.took(peer, slot_id(slot.name), granted if place else None)
        if problem is not None:
            reason = f"The job cannot be started as it is: {problem.cause}"
            code, remedy = HoldCode.FailedToCreateProcess, problem.remedy or ""
            custody.end_unlaunched(claim, Cause(Who.SETUP, reason, Blame.JOB, code, remedy=remedy))
        elif claim.is_tentative:
            custody.announce(claim)
        else:
            self._begin(claim)

    def _room_for(self, peer: Peer, slot: str) -> Resources | None:
        return self._turns.room_for(peer, slot) if self._ledger.has_slot(slot) else None

    def _grant(self, peer: Peer, job: ClassAd, slot: SlotSpec) -> Resources | Misfit | None:
        """None if only another server is in the way."""
        if closed := peer.slots.closed(slot.name):
            return Misfit(closed.reason, closed.evidence or Evidence())
        free, now = self._turns.room_for(peer, slot_id(slot.name)), self._custody.date(peer)
        try:
            answer = fit(job, slot.ad, slot.kind, free, now)
            if isinstance(answer, Misfit):
                alone = self._ledger.free_of_others(slot_id(slot.name), peer.key)
                if alone != free and isinstance(fit(job, slot.ad, slot.kind, alone, now), Demand):
                    return None
                return narrowed(answer, job, with_room(slot.ad, free), now)
        except EvaluationLimit as limit:
            return too_costly(limit)
        granted = answer.grant(free)
        assert granted is not None
        return granted

    def _prepare(
        self, claim: Claim, job: ClassAd, slot: SlotSpec, settings: Settings
    ) -> KunturError | None:
        """A cluster pays for runaway expressions only once."""
        peer, cluster = claim.peer, claim.terms.attempt.cluster
        if (known := peer.costly.get(cluster)) and known[0] == _expressions(job):
            return known[1]
        now = self._custody.date(peer)
        if settings.address != peer.slots.address:
            settings = dataclasses.replace(settings, address=peer.slots.address)
        try:
            claim.window = launch.deferral_window(job, now)
            claim.launch = launch.prepare(claim.key, claim.terms, job.copy(), slot, settings, now)
        except EvaluationLimit as limit:
            peer.costly[cluster] = _expressions(job), limit
            return limit
        except KunturError as error:
            return error
        except Exception as error:  # no job's ad may cost the others their link
            self._custody.outbox.notices.append((True, f"job {claim.terms.attempt.job}: {error!r}"))
            return KunturError(f"its ad made the worker fail, with {error!r}")
        return None

    def _begin(self, claim: Claim) -> None:
        if claim.stage is not Stage.AWAITING_DISK:
            return
        slot = slot_id(claim.terms.slot)
        is_short = self._ledger.has_slot(slot) and self._ledger.is_waiting_for_trash(slot)
        if is_short or claim.key in self._litter:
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


def job_ad(peer: Peer, message: link.Offer | link.Describe) -> ClassAd:
    if (cluster := peer.clusters.get(message.attempt.cluster)) is None:
        raise link.Breach(f"it spoke of job {message.attempt.job} without its cluster's ad")
    job = ClassAd.from_wire(message.ad, base=cluster)
    if "ClusterId" not in job or "ProcId" not in job:
        raise link.Breach(f"the ad of job {message.attempt.job} does not say which job it is")
    return job


def _expressions(job: ClassAd) -> set[Expr]:
    return {stored for stored in job.values() if isinstance(stored, Expr)}
