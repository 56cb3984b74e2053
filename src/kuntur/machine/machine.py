"""The worker's whole state, and the one door to it.

The caller sets the time, passes in what a server, the starter or a transfer said, and carries
out `take_outbox`. It connects to servers only while it has a starter. A server goes by a key of the
caller's choosing, which must stay the same from one worker to the next.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import assert_never

from kuntur.classad import ClassAd
from kuntur.machine.claims import Claim, Stage, Terms, claim_key
from kuntur.machine.custody import Custody
from kuntur.machine.drains import SHUT_DOWN, apply_drain, drain_cause, has_jobs
from kuntur.machine.intake import Intake, job_ad
from kuntur.machine.ledger import Ledger
from kuntur.machine.network import Network
from kuntur.machine.outbox import Outbox
from kuntur.machine.peers import Badge, Peer
from kuntur.machine.policy import Policy
from kuntur.machine.reconciling import reconcile
from kuntur.machine.settings import Settings
from kuntur.machine.slots import Load
from kuntur.machine.turns import Turns
from kuntur.model.ids import AttemptId
from kuntur.model.jobs import VacateCode
from kuntur.model.tickets import Cause, Who
from kuntur.model.transfers import Catalog, TransferFailure
from kuntur.protocol import link, starter

_Order = (
    link.Confirm
    | link.Go
    | link.Withdraw
    | link.Hold
    | link.Stop
    | link.Pause
    | link.Displace
    | link.Describe
    | link.Acknowledge
)

_UNWANTED = Cause(Who.LEASE, "The server had given up on this attempt")
_DISPLACED = VacateCode.StartdPreemptingClaimRank
_ROUTINE = frozenset({link.Accepted, link.Started, link.Ended})
_GATHERING_SECONDS = 0.015


class Machine:
    def __init__(
        self,
        settings: Settings,
        badge: Badge | None = None,
        drains: Mapping[str, link.Drain] | None = None,
        network: Network | None = None,
    ) -> None:
        """`drains` is the last `Outbox.drains` of an earlier worker."""
        self.shutting_down = self._hurried = False
        self.keeps_results_for = 7 * 86400.0  # for a server that is away
        self._badge = badge or Badge(settings.name, settings.name)
        self._drains = dict(drains or {})
        self._peers: dict[str, Peer] = {}
        self._served: Collection[str] | None = None
        self._load = Load()
        self._limits = ""
        self._ledger = Ledger()
        self._turns = Turns(self._ledger)
        self._custody = Custody(self._ledger, network or Network())
        self._claims = self._custody.claims
        self._intake = Intake(self._custody, self._ledger, self._turns)
        self._policy = Policy(self._custody)
        self._polled_at: float | None = None
        self._keeping_since: float | None = None
        self._apply(settings)

    def set_time(self, now: float, boot: float) -> None:
        self._custody.now, self._custody.boot = now, boot

    def take_outbox(self) -> Outbox:
        """While `early_offers` wait, it should be called again within a moment."""
        if self._intake.anteroom:
            self._intake.admit_early_offers(self.settings, is_leaving=self.shutting_down)
        if self._ledger.is_changed:
            self._tell_occupancy()
        outbox, self._custody.outbox = self._custody.outbox, Outbox()
        if outbox.to_server and not outbox.transfers and self._intake.anteroom:
            self._keep_back_reports(outbox)
        else:
            self._keeping_since = None
        return outbox

    def early_offers(self) -> int:
        return len(self._intake.anteroom)

    def is_empty(self) -> bool:
        return not self._claims

    def needs_starter(self) -> bool:
        """Is there more than sandboxes to delete, which the next worker would see to?"""
        return any(claim.stage is not Stage.CLEANING for claim in self._claims.values())

    def is_done(self) -> bool:
        """Has a shutdown gone as far as it can? The starter keeps the rest for the next worker."""
        return self.shutting_down and not any(
            map(self._is_worth_waiting_for, self._claims.values())
        )

    def serve(self, servers: Collection[str]) -> None:
        """Optional. What any other server left here is cleared away when its lease ends."""
        self._served = servers
        for key in servers:
            self._peer(key)
        for peer in self._peers.values():
            peer.is_served = peer.key in servers

    def renewal_seconds(self, server: str) -> float:
        """How often its leases are renewed; also the longest to wait before dialling again."""
        leases = (c.terms.lease for c in self._claims.values() if c.peer.key == server)
        return link.renewal_seconds(min(leases, default=None))

    def tick(self) -> None:
        """To be called at each whole second."""
        for peer in self._peers.values():
            if peer.greeted_at is not None:
                self._keep_in_touch(peer)
        for claim in list(self._claims.values()):
            if claim.peer.pool is None:
                self._custody.wait_for_server(claim, self.keeps_results_for)
            self._custody.tick(claim)
            self._policy.tick(claim)
        self._ledger.is_changed |= self._turns.is_contested()

    def is_poll_due(self) -> bool:
        if self._is_newly_configured or self._polled_at is None:
            return True
        # Ticks are not exact, and an interval of 1 should mean each of them.
        return self._custody.boot - self._polled_at > self.settings.polling_seconds - 0.5

    def poll(self, vitals: dict[str, int | float]) -> None:
        """Take in the machine's load and so on, and evaluate its policy."""
        boot = self._custody.boot
        cores = sum(claim.cores_in_use for claim in self._claims.values() if claim.is_active())
        self._load.observe(vitals, cores, 0 if self._polled_at is None else boot - self._polled_at)
        self._polled_at, self._is_newly_configured = boot, False
        for peer in self._peers.values():
            peer.slots.observe(self._load.vitals, self._custody.date(peer))
            if peer.greeted_at is not None:
                self._custody.outbox.tell(peer.key, link.Vitals(self._load.vitals))
            self._review_slots(peer)
        for claim in list(self._claims.values()):
            self._policy.review(claim)

    def configure(self, settings: Settings) -> None:
        self._apply(settings)
        for peer in self._peers.values():
            if not self._review_slots(peer):
                self._advertise(peer)

    def shut_down(self, *, fast: bool, cause: Cause = SHUT_DOWN) -> None:
        self.shutting_down, self._hurried = True, fast or self._hurried
        for peer in self._peers.values():
            self._review_slots(peer)
        for claim in list(self._claims.values()):
            if fast:
                self._policy.evict(claim, cause, fast=True)
            else:
                self._policy.retire(claim, cause)

    def hello(self, server: str) -> link.Hello:
        """Begin a new link. Nothing of an earlier one may be passed in after this."""
        self.server_lost(server)
        peer, custody = self._peer(server), self._custody
        self._review_slots(peer)
        peer.greeted_at = peer.asked_at = custody.boot
        peer.silent_ticks, peer.next_in = 0, self.renewal_seconds(server)
        held: dict[str, list[AttemptId]] = {}
        lapsed = []
        for claim in self._claims.values():
            if claim.peer is peer and claim.stage is not Stage.CLEANING and not claim.is_disowned:
                held.setdefault(claim.terms.pool, []).append(claim.terms.attempt)
                if claim.cause is not None and claim.cause.who is Who.LEASE:
                    lapsed.append(claim.terms.attempt)
        return link.Hello(
            version=link.VERSION,
            name=self._badge.name,
            address=self.settings.address,
            slots=peer.slots.adverts(self._limits),
            attempts=held,
            lapsed=lapsed,
            key=self._badge.key_for(server),
            boot=self._badge.boot,
            sent_at=custody.boot,
            now=custody.date(peer),
            occupied=self._occupancy(peer),
        )

    def server_lost(self, server: str) -> None:
        peer = self._peers.get(server)
        if peer is None or peer.greeted_at is None:
            return
        peer.forget_link()
        self._intake.anteroom.forget(peer)
        self._custody.outbox.to_server.pop(server, None)
        self._turns.want(peer, {})
        claims = [claim for claim in self._claims.values() if claim.peer is peer]
        for claim in claims:
            if claim.is_tentative and claim.stage is not Stage.CLEANING:
                self._intake.withdraw(claim)
            else:
                self._custody.wait_for_server(claim, self.keeps_results_for)

    def from_server(self, server: str, message: link.ToWorker) -> None:
        """Raises a KunturError for what no sound server says. Then the link should be dropped."""
        peer = self._peers[server]
        peer.silent_ticks = 0
        if peer.pool is None:
            if isinstance(message, link.Welcome) and message.sent_at == peer.greeted_at:
                self._welcomed(peer, message)
            return
        if isinstance(message, _Order):
            claim = self._claims.get(claim_key(peer.sandbox_tag, message.attempt))
            if claim is not None and not claim.is_disowned:
                self._obey(claim, message)
            elif guest := self._intake.anteroom.take(peer, message.attempt):
                self._intake.hand_back(guest)
            return
        match message:
            case link.Offer() | link.Drain() | link.Want() if not peer.is_news(message):
                pass
            case link.Offer() if self.shutting_down:
                self._intake.refuse(peer, message, "it is shutting down")
            case link.Offer():
                self._intake.receive(peer, message, self.settings)
            case link.ShareCluster(cluster=cluster, ad=ad):
                peer.clusters[cluster] = ClassAd.from_wire(ad)
            case link.ForgetCluster(cluster=cluster):
                peer.clusters.pop(cluster, None)
                peer.costly.pop(cluster, None)
            case link.Want(room=room, since=since):
                self._turns.want(peer, room, since)
            case link.Drain():
                if not self.shutting_down:
                    self._drain(peer, message)
            case link.Renewed(sent_at=sent_at, now=now):
                self._renew(peer, sent_at, now)
            case link.Welcome():
                pass  # a repeat
            case link.OpenShell():
                pass  # a shell's processes count as the job's own
            case link.Reconfigure() | link.Retire() | link.Servers() | link.Peek() | link.Dismiss():
                pass  # these are for the process, not for its state
            case _:
                assert_never(message)

    def from_starter(self, message: starter.FromStarter) -> None:
        if isinstance(message, starter.Holdings):
            self._limits = message.limits
            peers = self._peers.values()
            reconcile(message.attempts, self._custody, self._intake, peers, self._peer)
            return
        if isinstance(message, starter.Cleaned) and self._intake.is_litter(message.key):
            self._intake.forget(message.key)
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
                self._intake.forget(claim.key)

    def transferred(self, key: str, failure: TransferFailure | None, catalog: Catalog) -> None:
        self._custody.transferred(self._claims[key], failure, catalog)

    def transfer_broke(self, key: str, reason: str) -> None:
        self._custody.transfer_broke(self._claims[key], reason)

    def sweep(self, names: Iterable[str]) -> None:
        """Delete those of these sandboxes that are ours but no claim's, as a crash leaves them."""
        ours = f"-{self._badge.tag()}"
        litter = (
            name
            for name in names
            if name.startswith("job-")
            and name[name.rfind("-") :].startswith(ours)
            and name not in self._claims
            and not self._intake.is_litter(name)
        )
        self._intake.sweep({name: f"{self.settings.execute}/{name}" for name in litter})

    def terms_while_active(self, key: str) -> Terms | None:
        claim = self._claims.get(key)
        return claim.terms if claim and claim.is_active() and not claim.is_disowned else None

    def terms_of(self, server: str, attempt: AttemptId) -> Terms | None:
        return claim.terms if (claim := self.claim_of(server, attempt)) else None

    def claim_of(self, server: str, attempt: AttemptId) -> Claim | None:
        claim = self._claims.get(claim_key(self._peers[server].sandbox_tag, attempt))
        return claim if claim and not claim.is_disowned else None

    def _keep_back_reports(self, outbox: Outbox) -> None:
        """While a server has offers enough waiting here, its news can gather for one commit."""
        boot, since = self._custody.boot, self._keeping_since
        self._keeping_since = None
        if since is not None and boot >= since + _GATHERING_SECONDS:
            return
        for peer, waiting in self._intake.anteroom.counts().items():
            kinds = list(map(type, outbox.to_server.get(peer.key, ())))
            if kinds and kinds.count(link.Ended) < waiting and _ROUTINE.issuperset(kinds):
                self._custody.outbox.to_server[peer.key] = outbox.to_server.pop(peer.key)
                self._keeping_since = boot if since is None else since

    def _peer(self, key: str) -> Peer:
        if key not in self._peers:
            peer = self._peers[key] = Peer(key, self._custody.boot)
            peer.is_served = self._served is None or key in self._served
            peer.drain = self._drains.get(key)
            peer.slots.rename(self._badge.name, self.settings.address)
            peer.slots.configure(self.settings.slots, self._load.vitals)
            peer.slots.observe(self._load.vitals, self._custody.now)
        return self._peers[key]

    def _apply(self, settings: Settings) -> None:
        self.settings = settings
        self._custody.max_vacate_seconds = settings.max_vacate_seconds
        for peer in self._peers.values():
            peer.slots.configure(settings.slots, self._load.vitals)
        self._ledger.configure(settings.slots)
        self._is_newly_configured = True

    def _obey(self, claim: Claim, order: _Order) -> None:
        match order:
            case link.Confirm():
                self._intake.confirm(claim)
            case link.Go():
                self._custody.go(claim, order)
            case link.Withdraw():
                if order.serial > claim.serial and claim.peer.is_news(order):
                    self._intake.withdraw(claim)
            case link.Hold():
                if claim.peer.is_news(order):
                    self._custody.hold(claim, held=order.held)
            case link.Acknowledge():
                self._custody.acknowledged(claim)
                if claim.peer.slots.drain is not None:
                    self._review_slots(claim.peer)
            case link.Stop():
                self._policy.obey(claim, order)
            case link.Pause():
                if claim.peer.is_news(order):
                    self._policy.pause(claim, order.cause, paused=order.paused)
            case link.Displace(cause=Cause() as cause):
                self._policy.retire(claim, cause)
            case link.Displace():
                self._policy.reprieve(claim, _DISPLACED, "No job of higher RANK needs its room now")
            case link.Describe() if order.attempt.cluster in claim.peer.clusters:
                is_adopted, claim.job = claim.job is None, job_ad(claim.peer, order)
                if is_adopted:
                    self._policy.take_over(claim, order.activity)
                    apply_drain(self._policy, claim)

    def _drain(self, peer: Peer, order: link.Drain) -> None:
        self._set_drain(peer, None if order.pace is None else order)
        for claim in list(self._claims.values()):
            if claim.peer is peer:
                apply_drain(self._policy, claim)
        self._review_slots(peer)

    def _set_drain(self, peer: Peer, order: link.Drain | None) -> None:
        peer.drain = order
        self._custody.outbox.drains = {k: p.drain for k, p in self._peers.items() if p.drain}

    def _review_slots(self, peer: Peer) -> bool:
        """Tells the server of any change, and returns whether there was one."""
        is_busy = bool(self.shutting_down or peer.drain) and has_jobs(self._custody, peer)
        if peer.drain and peer.drain.resume and not is_busy and self._custody.has_starter:
            self._set_drain(peer, None)
        peer.slots.drain = SHUT_DOWN if self.shutting_down else drain_cause(peer)
        peer.slots.drain_reason = peer.drain.reason if peer.drain else ""
        if changes := peer.slots.review(self._custody.date(peer), has_jobs=is_busy):
            notices = self._custody.outbox.notices
            known = set(notices)  # each server's view of a slot has mostly the same news
            notices += (notice for change in changes if (notice := (False, change)) not in known)
            self._advertise(peer)
        return bool(changes)

    def _is_worth_waiting_for(self, claim: Claim) -> bool:
        if claim.peer.pool is None:
            return claim.stage is Stage.LAUNCHED
        uploading = claim.stage is Stage.CHECKPOINTING or claim.is_returning_results()
        return claim.stage is not Stage.CLEANING and not (uploading and self._hurried)

    def _advertise(self, peer: Peer) -> None:
        if peer.greeted_at is not None:
            adverts, now = peer.slots.adverts(self._limits), self._custody.date(peer)
            self._custody.outbox.tell(peer.key, link.Advertise(peer.next_serial(), adverts, now))

    def _occupancy(self, peer: Peer) -> link.Occupied | None:
        """None if the server knows it already."""
        held, kept = self._ledger.held_by_others(peer.key), self._turns.kept_from(peer)
        if (held, kept) == (peer.told_occupied.held, peer.told_occupied.kept):
            return None
        peer.told_occupied = link.Occupied(peer.next_serial(), held, kept)
        return peer.told_occupied

    def _tell_occupancy(self) -> None:
        self._ledger.is_changed = False
        self._turns.review(self._custody.boot)
        for peer in self._peers.values():
            if peer.greeted_at is not None and (news := self._occupancy(peer)):
                # First, so that the server knows better by the time that it hears of a lost race.
                self._custody.outbox.to_server.setdefault(peer.key, []).insert(0, news)

    def _keep_in_touch(self, peer: Peer) -> None:
        """Silence is counted in ticks, so that a stall of our own is not taken for the server's."""
        custody, interval = self._custody, self.renewal_seconds(peer.key)
        peer.silent_ticks += 1
        if peer.silent_ticks > link.patience(peer.next_in, is_local=peer.is_local):
            self.server_lost(peer.key)
            custody.outbox.silent.append(peer.key)
            custody.cancel_transfers(peer)
        elif peer.pool and custody.boot > peer.asked_at + min(interval, peer.next_in) - 0.5:
            peer.asked_at, peer.next_in = custody.boot, interval
            custody.outbox.tell(peer.key, link.Renew(custody.boot, interval))

    def _renew(self, peer: Peer, sent_at: float, date: float) -> None:
        custody = self._custody
        assert peer.greeted_at is not None
        is_stale = peer.renewed_at is not None and sent_at <= peer.renewed_at
        if is_stale or not peer.greeted_at <= sent_at <= peer.asked_at:
            return
        peer.renewed_at = sent_at
        custody.outbox.to_starter.append(starter.Renew(sent_at, peer.key))
        peer.read_clock(date, sent_at, custody.now, custody.boot)
        peer.slots.set_skew(custody.date(peer) - custody.now)

    def _welcomed(self, peer: Peer, welcome: link.Welcome) -> None:
        peer.pool, peer.host, peer.is_local = welcome.pool, welcome.host, welcome.is_local
        peer.sandbox_tag = self._badge.tag() + self._badge.tag(peer.key, welcome.pool)
        peer.first_serial = welcome.serial
        peer.slots.rename(welcome.name, welcome.address)
        wanted = {claim_key(peer.sandbox_tag, attempt) for attempt in welcome.wanted}
        claims = [c for c in self._claims.values() if c.peer is peer]
        for claim in claims:
            if claim.key not in wanted and claim.stage is not Stage.CLEANING:
                self._custody.disown(claim, _UNWANTED)
        self._renew(peer, welcome.sent_at, welcome.now)
        for claim in claims:
            if not claim.is_disowned and claim.stage is not Stage.CLEANING:
                self._custody.repeat_reports(claim)
                self._policy.reprieve(claim, _DISPLACED, "The link to the server is new")
        self._review_slots(peer)
