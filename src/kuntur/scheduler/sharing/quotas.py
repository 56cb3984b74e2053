"""The tree of accounting groups: each one's quota, and which of them goes first.

Surplus is never handed out, so none has to be taken back. At each level the group that has the
least of its quota goes first, and one that accepts no surplus stops at its quota. Unused quota thus
goes to the nearest relatives that want it, in proportion to their own.
"""

import math
from collections.abc import Iterator

from kuntur.formats.config.sharing import GroupRules, SharingRules

NO_GROUP = "<none>"

GroupTurn = tuple[tuple[int, float, int], ...]  # the least goes first

_UNDER_QUOTA, _WITHOUT_GROUP, _OVER_QUOTA, _WITHOUT_QUOTA = range(4)


class Group:
    def __init__(self, rules: GroupRules, parent: "Group | None", number: int) -> None:
        self.rules = rules
        self.parent = parent
        self.children: list[Group] = []
        self.quota = 0.0  # with its subgroups'
        self.own_quota = 0.0  # what they leave for its own users
        self.in_use = 0.0
        self.own_in_use = 0.0
        self._number = number

    @property
    def most(self) -> float:
        """What it may have in use. A fraction of the pool is rounded to whole cores."""
        if self.rules.accepts_surplus:
            return math.inf
        if self.quota == 0 or (not self.rules.is_dynamic and self.quota == self.rules.quota):
            return self.quota
        return max(math.floor(self.quota + 0.5), 1)

    def lineage(self) -> Iterator["Group"]:
        """Itself and those above it, without the root."""
        group = self
        while group.parent is not None:
            yield group
            group = group.parent

    def is_full(self) -> bool:
        return any(group.in_use >= group.most for group in self.lineage())

    def add(self, weight: float) -> None:
        self.own_in_use = round(self.own_in_use + weight, 9)
        for group in self.lineage():
            group.in_use = round(group.in_use + weight, 9)

    def turn(self) -> GroupTurn:
        """That of its own users, who stand beside its subgroups."""
        steps = [(*_hunger(g.in_use, g.quota), g._number) for g in self.lineage()][::-1]
        if self.children:
            tier, fraction = _hunger(self.own_in_use, self.own_quota)
            steps.append((tier if self.parent else max(tier, _WITHOUT_GROUP), fraction, -1))
        return tuple(steps)


class Quotas:
    def __init__(self, rules: SharingRules) -> None:
        self.root = Group(GroupRules(NO_GROUP, 0, False, True, False, None, ("*",)), None, 0)
        self.groups: dict[str, Group] = {}
        self._allows_oversubscription = rules.allows_oversubscription
        for number, (key, own) in enumerate(rules.groups.items()):
            parent = self.of(key.rpartition(".")[0])
            self.groups[key] = Group(own, parent, number)
            parent.children.append(self.groups[key])

    def of(self, key: str) -> Group:
        return self.groups.get(key, self.root)

    def divide(self, pool_size: float) -> None:
        self.root.quota = pool_size
        for group in (self.root, *self.groups.values()):
            fixed = sum(c.rules.quota for c in group.children if not c.rules.is_dynamic)
            fractions = sum(c.rules.quota for c in group.children if c.rules.is_dynamic)
            given = fixed if self._allows_oversubscription else min(fixed, group.quota)
            rest = max(group.quota - given, 0)
            for child in group.children:
                if child.rules.is_dynamic:
                    child.quota = child.rules.quota * rest / max(fractions, 1)
                else:
                    child.quota = child.rules.quota * (given / fixed if fixed else 0)
            group.own_quota = round(max(group.quota - sum(c.quota for c in group.children), 0), 9)


def _hunger(in_use: float, quota: float) -> tuple[int, float]:
    if not quota:
        return _WITHOUT_QUOTA, in_use
    return _UNDER_QUOTA if in_use < quota else _OVER_QUOTA, in_use / quota
