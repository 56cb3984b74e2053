"""Narrow a clause that `fit` found to fail down to the parts of it that are to blame.

It looks through parentheses, `&&`, `||`, `!`, conditionals, attributes that hold expressions, and
`countMatches` over devices. No part that holds is ever in a culprit's text.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kuntur.classad import UNDEFINED, ClassAd, Expr, Value, is_true, nodes, parse, unparse
from kuntur.classad.nodes import Node
from kuntur.model.tickets import Evidence
from kuntur.scheduler.fit import Misfit, Side, unmet, values_read

# Past these, an expression is blamed whole.
_MOST_VISITS = 400
_MOST_DEPTH = 40


class Scope(NamedTuple):
    """Where an expression stands: in the attribute `holder` of `my`, which is `owner`'s ad."""

    my: ClassAd
    target: ClassAd
    owner: Side
    holder: str
    now: float
    device: ClassAd | None = None  # the one that it is evaluated in, if any

    def evaluate(self, node: Node) -> Value:
        return Expr(node).evaluate(self.my, self.target, now=self.now)

    def locate(self, node: Node) -> "Scope | None":
        """If the node names an attribute, the scope of that attribute, be it there or not."""
        match nodes.ungrouped(node):
            case nodes.Attribute(name, absolute):
                ours = absolute or name in self.my
            case nodes.Select(nodes.Attribute(ad), name) if ad.lower() in ("my", "target"):
                ours = ad.lower() == "my"
            case _:
                return None
        if ours:
            return self._replace(holder=name)
        other: Side = "machine" if self.owner == "job" else "job"
        return Scope(self.target, self.my, other, name, self.now)

    def stored(self) -> Value | Expr | None:
        return self.my.get(self.holder)


class Leaf(NamedTuple):
    """A condition that cannot be taken apart further, and that is not what it has to be."""

    node: Node
    scope: Scope
    wanted: bool = True

    def __str__(self) -> str:
        text = text_of(self.node)
        if self.wanted:
            return text
        return f"!({text})" if isinstance(self.node, nodes.Chain) else f"!{text}"

    def values(self) -> dict[str, str]:
        return values_read(Expr(self.node), self.scope.my, self.scope.target, self.scope.now)

    def missing(self) -> dict[str, Node]:
        """The attributes that it needs and that are not there, as they are written."""
        return dict(_missing(self.node, self.scope, set()))


class Culprit(NamedTuple):
    """A condition that has to hold and does not. It has several leaves if any would do."""

    text: str
    leaves: Sequence[Leaf]


def tree_of(expr: Expr) -> Node:
    return nodes.ungrouped(expr._tree)


def text_of(node: Node) -> str:
    """As submit and configuration files have it."""
    return unparse(Expr(node), old=True)


def find_culprits(misfit: Misfit, job: ClassAd, slot: ClassAd, now: float) -> list[Culprit]:
    """`slot` is the ad that `fit` saw: see `slot_ads.with_room`."""
    my, target = (job, slot) if misfit.side == "job" else (slot, job)
    clause = misfit.clause or parse("Jobs > 0")  # a slot that counts jobs has no clause for it
    scope = Scope(my, target, misfit.side, "Requirements", now)
    return _Search().blame(tree_of(clause), scope, True, 0)


def narrowed(misfit: Misfit, job: ClassAd, slot: ClassAd, now: float) -> Misfit:
    """The same verdict, in the words of its first culprit rather than of its whole clause."""
    if misfit.clause is None:
        return misfit
    culprit = find_culprits(misfit, job, slot, now)[0]
    values = {name: value for leaf in culprit.leaves for name, value in leaf.values().items()}
    reason = unmet(misfit.side, culprit.text, values)
    return misfit._replace(reason=reason, evidence=Evidence(culprit.text, values))


class _Search:
    def __init__(self) -> None:
        self._visits = 0

    def blame(self, node: Node, scope: Scope, wanted: bool, depth: int) -> list[Culprit]:
        node = nodes.ungrouped(node)
        self._visits += len(nodes.children(node)) or 1
        may_go_on = self._visits < _MOST_VISITS and depth < _MOST_DEPTH
        if may_go_on and (found := self._within(node, scope, wanted, depth + 1)):
            return found
        leaf = Leaf(node, scope, wanted)
        return [Culprit(str(leaf), [leaf])]

    def _within(self, node: Node, scope: Scope, wanted: bool, depth: int) -> list[Culprit]:
        match node:
            case nodes.Chain(operands, ["&&" | "||" as operator, *_]):
                failing = [
                    self.blame(operand, scope, wanted, depth)
                    for operand in operands
                    if not _is(scope.evaluate(operand), wanted)
                ]
                if (operator == "&&") is wanted or len(failing) < 2:
                    return [culprit for culprits in failing for culprit in culprits]
                return [_any_of(failing)]
            case nodes.Unary("!", operand):
                return self.blame(operand, scope, not wanted, depth)
            case nodes.Conditional(parts):
                return self._in_branch(parts, scope, wanted, depth)
            case nodes.Call(name, [_, _, _] as parts) if name.lower() == "ifthenelse":
                return self._in_branch(parts, scope, wanted, depth)
            case nodes.Chain([inner, nodes.Literal(bool() as truth)], [operator]) if _is_compound(
                inner, scope
            ) and operator in ("==", "is", "!=", "isnt"):
                is_plain = truth is (operator in ("==", "is"))
                return self.blame(inner, scope, is_plain is wanted, depth)
            case nodes.Chain([nodes.Call(name, [test, devices]), needed], [">="]) if (
                name.lower() == "countmatches" and wanted
            ):
                return self._among_devices(test, devices, needed, scope, depth)
        if (inside := scope.locate(node)) and isinstance(stored := inside.stored(), Expr):
            return self.blame(tree_of(stored), inside, wanted, depth)
        return []

    def _in_branch(
        self, parts: Sequence[Node], scope: Scope, wanted: bool, depth: int
    ) -> list[Culprit]:
        """Blame the branch that was taken, or if that is a constant, the test that chose it."""
        branch = parts[-1]
        for test, chosen in zip(parts[:-1:2], parts[1::2], strict=True):
            if not _is(value := scope.evaluate(test), False):
                branch = chosen
                break
        if not isinstance(value, int | float):
            return self.blame(test, scope, True, depth)
        if isinstance(nodes.ungrouped(branch), nodes.Literal):
            return self.blame(test, scope, not value, depth)
        return self.blame(branch, scope, wanted, depth)

    def _among_devices(
        self, test: Node, listing: Node, needed: Node, scope: Scope, depth: int
    ) -> list[Culprit]:
        named = scope.locate(listing)
        if named is None or named.owner != "machine" or scope.owner != "job":
            return []
        listed, number = scope.evaluate(listing), scope.evaluate(needed)
        devices = [d for d in listed if isinstance(d, ClassAd)] if isinstance(listed, list) else []
        found = []
        if isinstance(number, int | float) and len(devices) < number:
            resource = named.holder.removeprefix("Available")
            if not resource.isidentifier():
                return []
            too_few = nodes.Chain([tree_of(parse(f"TARGET.{resource}")), needed], [">="])
            found += self.blame(too_few, scope, True, depth)
        holder = scope.holder
        if (written := scope.locate(test)) and isinstance(stored := written.stored(), Expr):
            test, holder = tree_of(stored), written.holder
        for device in devices:
            ad = ClassAd(device, base=scope.target)
            inside = Scope(ad, scope.my, "machine", holder, scope.now, device)
            if not is_true(inside.evaluate(test)):
                found += self.blame(test, inside, True, depth)
        return found


def _is(value: Value, truth: bool) -> bool:
    return isinstance(value, int | float) and bool(value) is truth


def _is_compound(node: Node, scope: Scope) -> bool:
    inside = scope.locate(node)
    return isinstance(inside.stored(), Expr) if inside else isinstance(node, nodes.Group)


def _any_of(alternatives: Sequence[Sequence[Culprit]]) -> Culprit:
    texts = []
    for culprits in alternatives:
        if len(culprits) == 1:
            texts.append(culprits[0].text)
        else:
            parts = (f"({c.text})" if len(c.leaves) > 1 else c.text for c in culprits)
            texts.append(f"({' && '.join(parts)})")
    leaves = [leaf for culprits in alternatives for each in culprits for leaf in each.leaves]
    return Culprit(" || ".join(dict.fromkeys(texts)), leaves)


def _missing(node: Node, scope: Scope, seen: set[tuple[Side, str]]) -> Iterator[tuple[str, Node]]:
    pending = [(node, scope)]
    while pending and len(seen) < _MOST_VISITS:
        node, scope = pending.pop()
        inside = scope.locate(node)
        if inside is None:
            if not (isinstance(node, nodes.Call) and node.name.lower() == "countmatches"):
                pending += ((child, scope) for child in reversed(nodes.children(node)))
        elif (key := (inside.owner, inside.holder.lower())) not in seen:
            seen.add(key)
            if scope.evaluate(node) is not UNDEFINED:
                continue
            if isinstance(stored := inside.stored(), Expr):
                pending.append((tree_of(stored), inside))
            else:
                yield inside.holder, nodes.ungrouped(node)
