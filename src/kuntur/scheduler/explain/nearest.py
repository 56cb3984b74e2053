"""Find the smallest change to a job that lets it fit some slot. `fit` has the last word."""

import math
import re
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from typing import NamedTuple

from kuntur.classad import UNDEFINED, ClassAd, Expr, ParseError, Value, nodes, parse, unparse
from kuntur.classad.nodes import Node
from kuntur.formats.submit.spelling import closest
from kuntur.scheduler.culprits import Culprit, Leaf, text_of, tree_of
from kuntur.scheduler.explain.diagnosis import (
    IN_PLACE,
    REQUEST_CLAUSE,
    Remedy,
    edit,
    request_line,
    shortened,
)
from kuntur.scheduler.explain.survey import Obstacle, culprits_on
from kuntur.scheduler.fit import Demand, fit
from kuntur.scheduler.slices import Sliced
from kuntur.scheduler.workers.roster import Slot

_MOST_CHANGES = 6
_MOST_SLOTS = 50
_GIB_IN_KIB = 2**20
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "is": "is"}
_GPU_COMMANDS = {
    "gpusmincapability": "gpus_minimum_capability",
    "gpusmaxcapability": "gpus_maximum_capability",
    "gpusminmemory": "gpus_minimum_memory",
    "gpusminruntime": "gpus_minimum_runtime",
}
_EXPRESSION_COMMANDS = {"requirements": "requirements", "requiregpus": "require_gpus"}
# What a job is, rather than what it asks for; and what submit asks for on the job's behalf.
_FACTS = re.compile(
    r"owner|user|acct.*|accounting.*|job[a-z]+|num.*|.*(id|date|usage|size|sizemb|domain|image)"
    r"|deferral.*|cmd|iwd|want(docker|container).*",
    re.IGNORECASE,
)
_NEEDS = re.compile(
    r"TARGET\.(Has(Container|Docker|SIF|SandboxImage|FileTransfer|Job|PerFile|Encrypt|SelfCheck)"
    r"|FileSystemDomain)"
)

# What a change costs: mending a slip, then a smaller number (under 1), then giving something up.
_SLIP, _OTHER_VALUE, _DROPPED = 0.01, 1.0, 2.0


class Change(NamedTuple):
    """A new value for an attribute: a plain one, or its expression with `old` made `new`."""

    attribute: str
    value: Value | Expr
    cost: float
    old: str = ""
    new: str = ""


class Nearest(NamedTuple):
    slot: Slot
    changes: list[Change]


def nearest(
    job: ClassAd, slots: Sequence[Slot], obstacles: Sequence[Obstacle], now: float
) -> Sliced[Nearest | None]:
    def promise(slot: Slot) -> tuple[int, ...]:
        failing = sum(slot in obstacle.failures for obstacle in obstacles)
        return failing, *(-slot.capacity.get(name, 0) for name in ("Memory", "Cpus", "Disk"))

    found = []
    for slot in sorted(slots, key=promise)[:_MOST_SLOTS]:
        if changes := _changes_for(job, slot, now):
            found.append(Nearest(slot, changes))
        yield
    return min(found, key=lambda each: sum(change.cost for change in each.changes), default=None)


def nearest_remedies(job: ClassAd, found: Nearest, place: str) -> list[Remedy]:
    settings = {change.attribute: change.value for change in found.changes if not change.old}
    lines = [_line(attribute, value) for attribute, value in settings.items()]
    steps = []
    for change in (change for change in found.changes if change.old):
        command = _EXPRESSION_COMMANDS.get(change.attribute.lower(), f"+{change.attribute}")
        if not change.new and (request := REQUEST_CLAUSE.fullmatch(change.old)):
            steps.append(f"leave out `request_{request[1].lower()}`")
        elif not change.new:
            steps.append(f"take `{shortened(change.old)}` out of `{command}`")
        elif change.old == _as_written(job, change.attribute):
            lines.append(f"{command} = {change.new}")
        else:
            steps.append(f"in `{command}`, write `{change.new}` for `{shortened(change.old)}`")
    steps.append("submit again" + " with" * bool(lines))
    text = f"For the nearest request that fits (on {place}), {', and '.join(steps)}"
    remedies = [Remedy(text + (":" if lines else "."), submit_lines=lines)]
    if not any(change.old for change in found.changes):
        edits = [edit(attribute, unparse(value, old=True)) for attribute, value in settings.items()]
        remedies.append(Remedy(IN_PLACE, edits))
    return remedies


def meant_name(leaf: Leaf, name: str, job: ClassAd, slots: Sequence[Slot]) -> str | None:
    """What the writer of an attribute that is nowhere may have meant: another, or a string."""
    if leaf.scope.device is not None:
        known = [*leaf.scope.device]
    elif any(name in slot.ad for slot in slots):
        return None
    else:
        inside = leaf.scope.locate(node := leaf.missing()[name])
        is_bare = isinstance(node, nodes.Attribute)
        of_job = inside is not None and inside.owner == "job"
        known = [each for slot in slots[:_MOST_SLOTS] for each in slot.ad if is_bare or not of_job]
        known += job if is_bare or of_job else []
    if isinstance(leaf.node, nodes.Chain):
        for value in map(leaf.scope.evaluate, leaf.node.operands):
            if isinstance(value, str) and value.lower() == name.lower():
                return unparse(value)
    # has_avx512f is no slip for has_avx2, nor is a name for another in the same clause.
    used = re.findall(r"\w+", str(leaf).lower())
    digits = re.findall(r"\d+", name)
    return closest(
        name, [k for k in known if re.findall(r"\d+", k) == digits and k.lower() not in used]
    )


def _changes_for(job: ClassAd, slot: Slot, now: float) -> list[Change] | None:
    ad, changes = ClassAd(job), list[Change]()
    while not isinstance(fit(ad, slot.ad, slot.kind, slot.capacity, now), Demand):
        options = [
            change
            for side, _, culprit in culprits_on(ad, slot, now)
            for change in _options(culprit, ad, slot, may_drop=side == "job")
            if change not in changes
        ]
        if not options or len(changes) == _MOST_CHANGES:
            return None
        changes.append(change := min(options, key=lambda option: option.cost))
        ad[change.attribute] = change.value
    return changes


def _options(culprit: Culprit, job: ClassAd, slot: Slot, *, may_drop: bool) -> Iterator[Change]:
    if _NEEDS.search(culprit.text):
        return
    for leaf in culprit.leaves[:_MOST_SLOTS]:
        is_ours = leaf.scope.owner == "job" or leaf.scope.device is not None
        if leaf.wanted:
            yield from _new_values(leaf, job, is_ours)
        for name, node in leaf.missing().items() if is_ours else ():
            if meant := meant_name(leaf, name, job, [slot]):
                written = text_of(node)
                right = meant if meant.startswith('"') else written.removesuffix(name) + meant
                yield from _rewritten(leaf, job, _replaced(str(leaf), written, right), _SLIP)
        is_counted = REQUEST_CLAUSE.fullmatch(culprit.text) and not leaf.missing()
        if is_ours and may_drop and len(culprit.leaves) == 1 and not is_counted:
            yield from _rewritten(leaf, job, "", _DROPPED)


def _new_values(leaf: Leaf, job: ClassAd, is_ours: bool) -> Iterator[Change]:
    """Make a comparison true by changing its operand that the job's owner chose."""
    match leaf.node:
        case nodes.Chain([left, right], [operator]) if operator in _MIRRORED:
            sides = [(left, operator, right), (right, _MIRRORED[operator], left)]
        case _:
            sides = [(leaf.node, "==", nodes.Literal(True))]
    for ours, operator, theirs in sides:
        limit, old = leaf.scope.evaluate(theirs), leaf.scope.evaluate(ours)
        inside = leaf.scope.locate(ours)
        if inside and inside.owner == "job" and not _FACTS.fullmatch(inside.holder):
            if old is UNDEFINED and is_ours and isinstance(ours, nodes.Attribute):
                continue  # more likely the machine's, and misspelt
            value = _meeting(operator, limit)
            if inside.holder.lower() == "requestdisk" and isinstance(value, int):
                value -= value % _GIB_IN_KIB if value > _GIB_IN_KIB else 0  # free space varies
            if value is not None:
                yield Change(inside.holder, value, _distance(old, value))
        elif is_ours and _is_constant(ours) and not _is_constant(theirs):
            operator = _MIRRORED[operator]
            if (value := _meeting("==", limit)) is not None and isinstance(leaf.node, nodes.Chain):
                inclusive = {">": ">=", "<": "<="}.get(operator, operator)
                new = nodes.Chain([theirs, nodes.Literal(value)], [inclusive])
                yield from _rewritten(leaf, job, text_of(new), _distance(old, value))


def _meeting(operator: str, limit: Value) -> bool | int | float | str | None:
    """The value nearest to `limit` that stands in this relation to it."""
    if not isinstance(limit, int | float | str):
        return None
    if operator not in ("<", ">"):
        return limit
    if isinstance(limit, str) or not math.isfinite(limit):
        return None
    return math.ceil(limit) - 1 if operator == "<" else math.floor(limit) + 1


def _distance(old: Value, new: Value) -> float:
    if isinstance(old, str) and isinstance(new, str):
        return _SLIP if get_close_matches(old.lower(), [new.lower()], cutoff=0.8) else _OTHER_VALUE
    if isinstance(old, int | float) and isinstance(new, int | float) and old and new:
        return abs(old - new) / max(abs(old), abs(new))
    return _OTHER_VALUE


def _is_constant(node: Node) -> bool:
    read = Expr(node).references
    return not (read.bare or read.my or read.target or read.volatile or read.dynamic)


def _rewritten(leaf: Leaf, job: ClassAd, new: str, cost: float) -> Iterator[Change]:
    attribute, old = leaf.scope.holder, str(leaf)
    before = unparse(job[attribute], old=True) if attribute in job else ""
    if (after := _replaced(before, old, new or "true")) != before:
        try:
            yield Change(attribute, parse(after, old=True), cost, old, new)
        except ParseError:
            return  # the same text stood inside a string


def _replaced(text: str, old: str, new: str) -> str:
    return re.sub(rf"(?<![\w.]){re.escape(old)}(?![\w.])", lambda _: new, text)


def _as_written(job: ClassAd, attribute: str) -> str:
    """The attribute's expression, less what submit added to Requirements."""
    stored = job.get(attribute)
    if not isinstance(stored, Expr):
        return ""
    tree = tree_of(stored)
    if attribute.lower() == "requirements" and isinstance(tree, nodes.Chain):
        first = tree.operands[0]
        tree = nodes.ungrouped(first) if isinstance(first, nodes.Group) else tree
    return text_of(tree)


def _line(attribute: str, value: Value | Expr) -> str:
    key = attribute.lower()
    if key.startswith("request") and isinstance(value, int):
        return request_line(attribute[len("request") :], value)
    return f"{_GPU_COMMANDS.get(key, f'+{attribute}')} = {unparse(value, old=True)}"
