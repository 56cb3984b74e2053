"""A waiting gang's nodes, sorted into roles: the nodes of one role fit the same slots."""

from collections.abc import Iterable
from typing import NamedTuple

from kuntur.classad import Expr, is_true
from kuntur.model.slots import Resources, SlotKind
from kuntur.scheduler.fit import Demand, Misfit
from kuntur.scheduler.gangs.gang import Part
from kuntur.scheduler.matching.classes import JobClass, Verdict, Verdicts
from kuntur.scheduler.matching.line import Entry
from kuntur.scheduler.matching.vacancies import least_of
from kuntur.scheduler.matching.verdicts import judge, least_price, verdict
from kuntur.scheduler.references import reads
from kuntur.scheduler.sharing.charges import Charge, Needs
from kuntur.scheduler.sharing.shares import Shares
from kuntur.scheduler.workers.roster import Roster, Slot


class Role(JobClass):
    """It stands in no line, and is a class only so as to be judged like one."""

    def __init__(self, whole: JobClass, verdicts: Verdicts, part: Part) -> None:
        super().__init__(whole.signature, whole.kind, verdicts)
        self.submitter, self.claim = whole.submitter, whole.claim
        self.job = part.job
        self.procs: list[Part] = []
        self.usable: dict[Slot, Verdict] = {}  # those that one node fits when they are empty
        self.reads_clock = False
        self.too_costly: str | None = None
        requests = [
            name
            for name, stored in self.job.ad.items()
            if name.lower().startswith("request") and isinstance(stored, Expr)
        ]
        self._requests_vary = reads(self.job.ad, names=requests).may_vary()

    def first(self) -> Entry:
        return 0, *self.job.id, self.job

    def consider(self, slots: Iterable[Slot], now: float) -> None:
        for slot in slots:
            found = verdict(self, slot, now)
            if isinstance(found.answer, Demand):
                self.usable[slot] = found
            else:
                self._note(found.answer)

    def at_most(self, slot: Slot, room: Resources, now: float) -> int:
        """No more of its nodes fit in that room. This evaluates nothing."""
        if (found := self.usable.get(slot)) is None or not isinstance(found.answer, Demand):
            return 0
        requested, taken = found.answer
        if not found.holds_for_any_room:
            if self._requests_vary:
                requested = dict(zip(("Cpus", "Memory"), least_of(self, now), strict=True))
            taken = requested
        most = 1 if slot.kind is SlotKind.STATIC else self.size
        for name, amount in requested.items():
            if amount:
                most = min(most, (room[name] - amount) // taken[name] + 1)
        return max(most, 0)

    def seat(self, slot: Slot, room: Resources, now: float) -> "Seat | None":
        """What one node would get of that room, as the worker will work it out."""
        if not self.at_most(slot, room, now):
            return None
        answer, _, holds_for_any_room = self.usable[slot]
        if not holds_for_any_room:
            answer = judge(self.job, slot, room, now)[0]
        if isinstance(answer, Misfit):
            self._note(answer)
            return None
        granted = answer.grant(room)
        return Seat(self, answer.requested, granted) if granted else None

    def _note(self, misfit: Misfit) -> None:
        self.reads_clock |= misfit.passing
        if misfit.too_costly:
            self.too_costly = misfit.reason


class Seat(NamedTuple):
    """One node's part of a slot."""

    role: Role
    requested: Resources
    granted: Resources


class Cast:
    """The roles of a class's first gang, among these slots. Made anew when either changes."""

    def __init__(self, job_class: JobClass, slots: Iterable[Slot], now: float) -> None:
        self.entry = job_class.first()
        leader = self.entry[3]
        assert leader.cluster.gang is not None
        roles: dict[int, Role] = {}
        for part, verdicts in zip(leader.cluster.gang.parts(), job_class.parts, strict=True):
            if (role := roles.get(id(verdicts))) is None:
                role = roles[id(verdicts)] = Role(job_class, verdicts, part)
                role.consider(slots, now)
            role.procs.append(part)
            role.size += part.size
        self.roles = list(roles.values())
        self.size = sum(role.size for role in self.roles)
        self.usable = {slot: None for role in self.roles for slot in role.usable}
        self.least = [least_of(role, now) for role in self.roles]
        self.cores = sum(role.size * least_of(role, now)[0] for role in self.roles)
        self.wants_group = is_true(leader.value("WantParallelSchedulingGroups", now))
        self.may_leave_group = is_true(leader.value("PreferParallelSchedulingGroup", now))
        self.groups: dict[str, list[Slot]] = {}
        for slot in self.usable if self.wants_group else ():
            if isinstance(name := slot.ad.get("ParallelSchedulingGroup"), str) and name:
                self.groups.setdefault(name, []).append(slot)

    def rank_on(self, slot: Slot) -> float:
        """The machine's, of the node that it likes least."""
        return min(role.usable[slot].rank[0] for role in self.roles if slot in role.usable)

    def least_needs(self, shares: Shares, now: float) -> Needs:
        """What it would be charged wherever it ran."""
        prices = [(least_price(role, shares.weights, now), role.size) for role in self.roles]
        return needs_of(self.roles[0], prices, shares)


def cast_of(job_class: JobClass, roster: Roster, now: float) -> Cast:
    if job_class.cast is None or job_class.cast.entry is not job_class.first():
        job_class.cast = Cast(job_class, roster.slots[SlotKind.PARTITIONABLE], now)
    return job_class.cast


def needs_of(job_class: JobClass, prices: Iterable[tuple[Charge, int]], shares: Shares) -> Needs:
    """Of so many nodes at each price. Only as a running job does a gang count once."""
    total: Needs = {}
    for charge, count in prices:
        for cap, amount in shares.needs(job_class.submitter, charge).items():
            total[cap] = 1 if cap.kind == "running" else total.get(cap, 0) + amount * count
    return total
