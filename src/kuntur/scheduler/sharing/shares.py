"""Who has how much of the pool, how much each may have, and so whose turn it is.

An attempt is charged from its offer until its ticket, also while its worker is out of contact. All
the sums follow from the attempts' stored charges, so a restart or a change of rules counts again.
"""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from kuntur.formats.config.sharing import SharingRules
from kuntur.model.slots import Resources, SlotKind
from kuntur.scheduler.jobs import Attempt, Cluster, Job
from kuntur.scheduler.matching.classes import JobClass
from kuntur.scheduler.queue import Queue
from kuntur.scheduler.rooms import less
from kuntur.scheduler.sharing.affiliation import Affiliation, affiliation
from kuntur.scheduler.sharing.charges import Cap, Charge, Needs
from kuntur.scheduler.sharing.quotas import NO_GROUP, GroupTurn, Quotas
from kuntur.scheduler.sharing.submitters import Submitter
from kuntur.scheduler.sharing.usage import Usage
from kuntur.scheduler.sharing.weights import Weights
from kuntur.scheduler.workers.roster import Roster, Slot

Place = Cap | tuple[str, str, None]  # or a slot, by its worker's name and its own
Turn = tuple[GroupTurn, tuple[int, float, int]]

_LONGEST_CLAIM = 255
_AFFILIATIONS_KEPT = 10_000


def place_of(slot: Slot) -> Place:
    return slot.worker.name, slot.name, None


@dataclass(slots=True, eq=False)
class Tenancy:
    """An attempt, as it is counted now."""

    job: Job
    attempt: Attempt
    charge: Charge
    submitter: Submitter
    needs: Needs
    group: str = ""
    has_outstayed: bool = False  # a reservation, which it kept waiting until that ran out
    is_waiting: bool = False  # for its room, so it counts against caps, but not yet as usage

    def places(self) -> list[Place]:
        return [(self.attempt.worker, self.attempt.slot, None), *self.needs]


class Shares:
    def __init__(self, queue: Queue, roster: Roster) -> None:
        self.is_shared = False
        self.home_domain = ""
        self.version = 0  # changes whenever anybody's turn may have
        self.on_change: Callable[[], None] = lambda: None
        self.on_discharge: Callable[[Tenancy], None] = lambda tenancy: None
        self.usage = Usage(queue)
        self.weights = Weights(roster, None)
        self.nodes = 0  # how many of the attempts are gangs' nodes
        self.used: dict[Cap, float] = {}
        self.run_times: WeakKeyDictionary[Cluster | Submitter, float] = WeakKeyDictionary()
        self._queue = queue
        self._roster = roster
        self._quotas = Quotas(self.rules)
        self._is_divided = False
        self._tenancies: dict[Job, Tenancy] = {}
        self._tenants: dict[Place, dict[Tenancy, None]] = {}
        self._affiliated: dict[tuple[str, str], Submitter] = {}
        self._group_turns: dict[str, GroupTurn | None] = {}
        self._starts = 0
        self._trusts_all = False
        queue.idle.enrol = self._enrol

    @property
    def steady(self) -> float:
        return self.usage.steady

    @steady.setter
    def steady(self, steady: float) -> None:
        self.usage.steady = steady

    @property
    def now(self) -> float:
        return self._queue.now

    @property
    def rules(self) -> SharingRules:
        return self.usage.rules

    @property
    def quotas(self) -> Quotas:
        if not self._is_divided:
            self._quotas.divide(self.weights.pool_size)
            self._is_divided = True
        return self._quotas

    def configure(self, rules: SharingRules, home_domain: str, *, is_shared: bool) -> None:
        """In a personal pool every claim is believed, since there is nobody to cheat."""
        self.usage.settle(self.usage.submitters.values())
        self.usage.rules, self.home_domain, self.is_shared = rules, home_domain, is_shared
        self._trusts_all = not is_shared
        self.recount()
        self.usage.end_restoring()

    def recount(self) -> None:
        """After a change of the rules, or of what an administrator has set for a submitter."""
        tenancies = list(self._tenancies.values())
        for tenancy in tenancies:
            self._count(tenancy, -1)
        self._quotas = Quotas(self.rules)
        self._affiliated.clear()
        for submitter in self.usage.submitters.values():
            self.usage.refresh(submitter)
        for tenancy in tenancies:
            tenancy.submitter = self._submitter(tenancy.job.cluster.user, tenancy.charge.claim)
            tenancy.needs = self.needs(tenancy.submitter, tenancy.charge)
            self._count(tenancy, +1)
        self._queue.idle.enrol_again()
        self.on_change()

    def slots_changed(self) -> None:
        self.weights, self._is_divided = Weights(self._roster, self.rules.slot_weight), False
        self._turns_changed()

    def charge(self, job: Job, attempt: Attempt, *, must_wait: bool = False) -> None:
        """The attempt has `attempt.granted` from now on: it was offered, or taken up again."""
        charge = attempt.charge or Charge(weight=attempt.granted.get("Cpus", 0))
        submitter = self._submitter(job.cluster.user, charge.claim)
        self._starts += 1
        submitter.served = self._starts
        tenancy = Tenancy(job, attempt, charge, submitter, self.needs(submitter, charge))
        tenancy.is_waiting = must_wait
        self._tenancies[job] = tenancy
        self._count(tenancy, +1)

    def end_wait(self, job: Job, attempt: Attempt) -> None:
        tenancy = self._tenancies.get(job)
        if tenancy is not None and tenancy.attempt is attempt and tenancy.is_waiting:
            tenancy.is_waiting = False
            self.usage.add(tenancy.submitter, tenancy.charge.weight, 0)
            self._turns_changed()

    def discharge(self, job: Job, attempt: Attempt) -> None:
        """It no longer has that."""
        tenancy = self._tenancies.pop(job)
        self._count(tenancy, -1)
        if attempt.started_at is not None:
            took = max(self._queue.now - attempt.offered_at, 0)
            for key in (job.cluster, tenancy.submitter):
                self.run_times[key] = (took + self.run_times.get(key, took)) / 2
        self.on_discharge(tenancy)

    def tick(self, steady: float) -> None:
        """To be called about once a second."""
        self.usage.steady = steady
        self.usage.end_restoring()
        self.usage.settle(self._queue.idle.of_submitter)
        self.usage.tick()
        self.version += 1

    def affiliation(self, user: str, claim: str) -> Affiliation:
        return affiliation(self.rules, user, claim, self.home_domain, trusts_all=self._trusts_all)

    def usual_run_time(self, job_class: JobClass) -> float | None:
        """Of late, in its next job's cluster, or else of its submitter's jobs."""
        of_cluster = self.run_times.get(job_class.first()[3].cluster)
        return self.run_times.get(job_class.submitter) if of_cluster is None else of_cluster

    def tenants(self, place: Place) -> Collection[Tenancy]:
        return self._tenants.get(place, ())

    def left_by_ours(self, slot: Slot) -> Resources:
        """What would be free there if the worker had no other server."""
        room = slot.capacity
        for tenancy in self.tenants(place_of(slot)):
            room = less(room, tenancy.attempt.granted)
        return room

    def needs(self, submitter: Submitter, charge: Charge) -> Needs:
        if charge.lane is not SlotKind.PARTITIONABLE:
            is_capped = charge.lane is SlotKind.SCHEDULER
            return {Cap("scheduler", submitter.name): 1} if is_capped else {}
        needs = {Cap("limit", name): units for name, units in charge.limits.items()}
        if submitter.record.group:
            for group in self._quotas.of(submitter.record.group).lineage():
                if not group.rules.accepts_surplus:
                    needs[Cap("quota", group.rules.name.lower())] = charge.weight
        if submitter.record.ceiling is not None:
            needs[Cap("ceiling", submitter.name)] = charge.weight
        if self.rules.most_running is not None and charge.is_a_job:
            needs[Cap("running")] = 1
        return needs

    def most(self, cap: Cap, submitter: Submitter) -> float:
        """How much of it there is, as far as this submitter's jobs are concerned."""
        found: float | None
        match cap.kind:
            case "limit":
                found = self.rules.limit(cap.name)[0]
            case "quota":
                regroups = self._quotas.of(submitter.record.group).rules.regroups
                found = None if regroups else self.quotas.of(cap.name).most
            case "ceiling":
                found = submitter.record.ceiling
            case "running":
                found = self.rules.most_running
            case "scheduler":
                found = self.rules.most_scheduler_jobs
        return math.inf if found is None else found

    def turn(self, submitter: Submitter, lane: SlotKind) -> Turn | None:
        """The least goes first. None if its group has all that it may have."""
        if not (lane.is_vanilla and self.usage.rules.groups):
            return (), submitter.turn_for(lane)
        if (key := submitter.record.group) not in self._group_turns:
            group = self.quotas.of(key)
            if not group.is_full():
                self._group_turns[key] = group.turn()
            else:
                self._group_turns[key] = self.quotas.root.turn() if group.rules.regroups else None
        of_group = self._group_turns[key]
        return None if of_group is None else (of_group, submitter.turn)

    def note_group(self, job: Job, submitter: Submitter) -> None:
        """Record in a job that is about to be offered under which group it got its turn."""
        if submitter.record.group:
            group = self.quotas.of(submitter.record.group)
            regrouped = group.rules.regroups and group.is_full()
            job.ad["SubmitterGroup"], job.ad["SubmitterAutoregroup"] = group.rules.name, regrouped
            job.ad["SubmitterNegotiatingGroup"] = NO_GROUP if regrouped else group.rules.name

    def _enrol(self, job_class: JobClass, job: Job) -> Submitter:
        """Local and scheduler jobs belong to no group."""
        claim = ""
        if job_class.kind is SlotKind.PARTITIONABLE:
            if "AccountingGroup" in job.ad:
                claim = job.text("AccountingGroup", self._queue.now)[:_LONGEST_CLAIM]
            if not claim and "NiceUser" in job.ad and job.integer("NiceUser", 0, self._queue.now):
                claim = f"{self.rules.nice_group}.{job.cluster.user.rpartition('@')[0]}"
        job_class.claim = claim
        submitter = self._submitter(job.cluster.user, claim)
        if submitter not in self._queue.idle.of_submitter:
            self.usage.settle([submitter])
            submitter.begin_to_wait()
            submitter.find_turn()
        return submitter

    def _submitter(self, user: str, claim: str) -> Submitter:
        if (found := self._affiliated.get((user, claim))) is None:
            if len(self._affiliated) > _AFFILIATIONS_KEPT:
                self._affiliated.clear()
            name, group, *_ = self.affiliation(user, claim)
            found = self._affiliated[user, claim] = self.usage.submitter(name, group)
        return found

    def _count(self, tenancy: Tenancy, sign: int) -> None:
        if tenancy.job.node is not None:
            self.nodes += sign
        for place in tenancy.places():
            if sign > 0:
                self._tenants.setdefault(place, {})[tenancy] = None
            elif len(self._tenants[place]) > 1:
                del self._tenants[place][tenancy]
            else:
                del self._tenants[place]
        for cap, amount in tenancy.needs.items():
            self.used[cap] = round(self.used.get(cap, 0) + sign * amount, 9)
            if cap not in self._tenants:
                del self.used[cap]
        if tenancy.charge.lane is SlotKind.PARTITIONABLE:
            submitter, weight = tenancy.submitter, sign * tenancy.charge.weight
            self.usage.add(submitter, 0 if tenancy.is_waiting else weight, sign)
            if sign > 0:
                tenancy.group = submitter.record.group
            self._quotas.of(tenancy.group).add(weight)
        self._turns_changed()

    def _turns_changed(self) -> None:
        self.version += 1
        self._group_turns.clear()
