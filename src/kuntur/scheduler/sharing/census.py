"""Count what each user and group has, asks for and is due.

Matching never works out shares: it only serves whoever is furthest behind. These are the amounts
at which that would come to rest if priorities and demand stayed as they are.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping
from typing import TypeVar

from kuntur.model.slots import SlotKind
from kuntur.protocol.users import GroupShare, LimitUse, Shares, UserShare
from kuntur.scheduler.fit import Demand
from kuntur.scheduler.gangs.placing.roles import cast_of
from kuntur.scheduler.matching.classes import JobClass
from kuntur.scheduler.matching.verdicts import price, verdict
from kuntur.scheduler.scheduler import Scheduler
from kuntur.scheduler.sharing.charges import Cap
from kuntur.scheduler.sharing.quotas import Group
from kuntur.scheduler.sharing.submitters import LAST_RESORT, LEAST_PRIORITY, Submitter
from kuntur.scheduler.slices import Sliced

K = TypeVar("K", bound=Hashable)

_NEXT_TO_NOTHING = 1e-30  # the weight of a claim that is met only after all the others


def census(scheduler: Scheduler) -> Sliced[Shares]:
    counter = _Counter(scheduler)
    for job_class in list(scheduler.queue.idle.classes.values()):
        if job_class.size and job_class.kind is SlotKind.PARTITIONABLE:
            counter.add(job_class)
        yield
    return counter.result()


def divided(amount: float, claims: Mapping[K, tuple[float, float]]) -> dict[K, float]:
    """In proportion to each claim's weight, but no more than its demand."""
    parts = {}
    order = sorted(claims, key=lambda key: claims[key][1] / claims[key][0])
    weights = [0.0]  # of each claim and those after it, summed from the end lest small ones vanish
    for key in reversed(order):
        weights.append(weights[-1] + claims[key][0])
    for key in order:
        weight, demand = claims[key]
        parts[key] = min(demand, amount * (weight / weights.pop()))
        amount = max(amount - parts[key], 0)
    return parts


class _Counter:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._shares = scheduler.shares
        self._idle: Counter[Submitter] = Counter()
        self._asked: defaultdict[Submitter, float] = defaultdict(float)
        self._idle_by_limit: Counter[str] = Counter()
        self._members: defaultdict[Group, list[Submitter]] = defaultdict(list)
        self._due: dict[Submitter, float] = {}

    def add(self, job_class: JobClass) -> None:
        scheduler, shares, now = self._scheduler, self._shares, self._scheduler.queue.now
        kinds: list[tuple[JobClass, int]] = [(job_class, job_class.size)]
        if job_class.parts:  # each node counts, as it will once it runs
            roles = cast_of(job_class, scheduler.roster, now).roles
            kinds = [(role, role.size * job_class.size) for role in roles]
        for kind, count in kinds:
            self._idle[job_class.submitter] += count
            for slot in scheduler.roster.slots[SlotKind.PARTITIONABLE]:
                if isinstance(demand := verdict(kind, slot, now).answer, Demand):
                    charge = price(kind, slot, demand.rounded, shares.weights, now)
                    self._idle_by_limit.update(dict.fromkeys(charge.limits, count))
                    if scheduler.matchmaker.outlook.obstacle(job_class, now) is None:
                        self._asked[job_class.submitter] += charge.weight * count
                    break

    def result(self) -> Shares:
        shares, quotas = self._shares, self._shares.quotas
        shares.usage.settle(shares.usage.submitters.values())
        known = [each for each in shares.usage.submitters.values() if self._is_worth_showing(each)]
        for submitter in known:
            self._members[quotas.of(submitter.record.group)].append(submitter)
        self._divide(quotas.root, quotas.root.quota)
        self._regroup(known, quotas.root.quota)
        users = sorted(map(self._user, known), key=lambda u: (u.effective_priority, u.name))
        groups = [*quotas.groups.values(), quotas.root] if quotas.groups else []
        return Shares(
            shares.now, quotas.root.quota, users, list(map(self._group, groups)), self._limits()
        )

    def _is_worth_showing(self, submitter: Submitter) -> bool:
        record = submitter.record
        return bool(
            submitter.running or self._idle[submitter] or record.saved_at or record.last_used
        )

    def _demand(self, submitter: Submitter) -> float:
        ceiling = submitter.record.ceiling
        asked = submitter.in_use + self._asked[submitter]
        return min(asked, math.inf if ceiling is None else ceiling)

    def _group_demand(self, group: Group) -> float:
        own = sum(map(self._demand, self._members[group]))
        return min(own + sum(map(self._group_demand, group.children)), group.most)

    def _divide(self, group: Group, amount: float) -> None:
        members = self._members[group]
        claims = {c: (c.quota or _NEXT_TO_NOTHING, self._group_demand(c)) for c in group.children}
        claims[group] = group.own_quota or _NEXT_TO_NOTHING, sum(map(self._demand, members))
        parts = divided(amount, claims)
        for child in group.children:
            self._divide(child, parts[child])
        floors = {each: (1.0, min(each.record.floor or 0, self._demand(each))) for each in members}
        self._due |= divided(parts[group], floors)
        self._hand_out(members, parts[group] - sum(self._due[each] for each in members))

    def _regroup(self, known: list[Submitter], pool_size: float) -> None:
        of = self._shares.quotas.of
        regrouping = [each for each in known if of(each.record.group).rules.regroups]
        self._hand_out(regrouping, pool_size - sum(self._due.values()))

    def _hand_out(self, members: list[Submitter], amount: float) -> None:
        """Those with more than their part already, by a floor, get none of it."""
        while members:
            total = max(amount, 0) + sum(self._due[each] for each in members)
            parts = divided(total, {each: (_weight(each), self._demand(each)) for each in members})
            below = [each for each in members if parts[each] >= self._due[each] - 1e-9]
            if len(below) == len(members):
                self._due |= parts
                return
            members = below

    def _user(self, submitter: Submitter) -> UserShare:
        record = submitter.record
        return UserShare(
            name=submitter.name,
            group=self._shares.quotas.of(record.group).rules.name,
            effective_priority=submitter.effective_priority,
            real_priority=record.priority,
            factor=submitter.factor,
            in_use=submitter.in_use,
            share=round(self._due[submitter], 6),
            running=submitter.running,
            idle=self._idle[submitter],
            accumulated=record.accumulated,
            first_used=record.first_used,
            last_used=self._shares.now if submitter.running else record.last_used,
            floor=record.floor,
            ceiling=record.ceiling,
        )

    def _all_members(self, group: Group) -> list[Submitter]:
        below = group.children if group.parent else []
        return self._members[group] + [m for child in below for m in self._all_members(child)]

    def _group(self, group: Group) -> GroupShare:
        members, rules = self._all_members(group), group.rules
        priority = LEAST_PRIORITY + sum(each.record.priority - LEAST_PRIORITY for each in members)
        factor = rules.factor or self._shares.rules.default_factor
        return GroupShare(
            name=rules.name,
            configured_quota=rules.quota,
            is_dynamic=rules.is_dynamic,
            quota=round(group.quota if group.parent else group.own_quota, 6),
            own_quota=round(group.own_quota, 6),
            accepts_surplus=rules.accepts_surplus,
            regroups=rules.regroups,
            effective_priority=priority * factor,
            real_priority=priority,
            factor=factor,
            in_use=sum(each.in_use for each in members),
            share=round(sum(self._due[each] for each in members), 6),
            requested=sum(each.in_use + self._asked[each] for each in members),
            running=sum(each.running for each in members),
            idle=sum(self._idle[each] for each in members),
            accumulated=sum(each.record.accumulated for each in members),
        )

    def _limits(self) -> list[LimitUse]:
        rules, used = self._shares.rules, self._shares.used
        names = {*rules.limits, *self._idle_by_limit, *(c.name for c in used if c.kind == "limit")}
        return [
            LimitUse(
                name,
                used.get(Cap("limit", name), 0),
                rules.limit(name)[0],
                self._idle_by_limit[name],
            )
            for name in sorted(names)
        ]


def _weight(submitter: Submitter) -> float:
    is_last = submitter.factor >= LAST_RESORT
    return (_NEXT_TO_NOTHING if is_last else 1) / submitter.effective_priority
