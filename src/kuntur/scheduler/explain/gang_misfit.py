"""Explain a gang for which even the empty pool is too small, and find the nearest that fits."""

from collections.abc import Sequence

from kuntur.classad import ClassAd
from kuntur.formats import words
from kuntur.model.slots import Resources, SlotKind, amounts
from kuntur.protocol.why import Finding
from kuntur.scheduler.actions import Sliced
from kuntur.scheduler.explain.diagnosis import (
    GIVE_UP,
    Diagnosis,
    Remedy,
    capitalized,
    request_line,
)
from kuntur.scheduler.explain.gang_waiting import request_of, room_finding
from kuntur.scheduler.explain.obstacles import Wording
from kuntur.scheduler.explain.survey import survey
from kuntur.scheduler.fit import Demand, fit
from kuntur.scheduler.gangs.placing_outlook import AtBest, name_of, too_small
from kuntur.scheduler.gangs.placing_roles import Role, less
from kuntur.scheduler.roster import Slot

_ROLES_NAMED = 5
_STEPS = {"Memory": 128, "Disk": 1024}  # to which workers round by default


def too_large(best: AtBest, slots: Sequence[Slot], now: float) -> Sliced[Diagnosis]:
    """Each of its nodes fits some machine, but not all of them at once."""
    cast, packing, _ = best
    evidence = [room_finding(cast, packing, "fits the empty pool", "fit the empty pool")]
    for role in [role for role in cast.roles if packing.unseated[role]][:_ROLES_NAMED]:
        text = (
            f"{capitalized(name_of(role, cast))}: there is room for "
            f"{role.size - packing.unseated[role]:,} of {role.size:,}, "
            f"and each needs {request_of(role)}."
        )
        unfit = [slot for slot in slots if slot not in role.usable]
        obstacles = yield from survey(role.job.ad, unfit, now)
        evidence += [Finding(text), *Wording(role.job.ad, slots, now).findings(obstacles)]
    if any(role.reads_clock for role in cast.roles):
        remedy = Remedy("This changes with time, and is checked again every second.")
        return Diagnosis(f"It cannot start for now: {too_small(best)}.", evidence, [remedy])
    remedies = _fewer_nodes(best)
    if cast.wants_group and not cast.may_leave_group:
        text = "To let its nodes run in any group or none, submit again with:"
        remedies.append(Remedy(text, submit_lines=["+WantParallelSchedulingGroups = False"]))
    elif len(cast.roles) == 1:
        remedies += yield from _smaller_nodes(cast.roles[0], now)
    remedies += [Remedy("It starts if enough machines join. To see them:", ["kuntur status"])]
    return Diagnosis(f"It can never start: {too_small(best)}.", evidence, [*remedies, GIVE_UP])


def _fewer_nodes(best: AtBest) -> list[Remedy]:
    cast, packing, _ = best
    changes = []
    for role in cast.roles:
        excess = packing.unseated[role]
        for job, _, size in reversed(role.parts):
            if fewer := min(excess, size - 1):
                changes.append((job.id, size - fewer))
                excess -= fewer
        if excess:
            return []
    text = "For the nearest request that fits, submit again with"
    if sum(len(role.parts) for role in cast.roles) == 1:
        return [Remedy(f"{text}:", submit_lines=[f"machine_count = {changes[0][1]}"])]
    lines = [f"`machine_count = {count}` for job {job}" for job, count in sorted(changes)]
    return [Remedy(f"{text} {words.series(lines)}.")] if len(lines) <= _ROLES_NAMED else []


def _smaller_nodes(role: Role, now: float) -> Sliced[list[Remedy]]:
    """The most of one resource with which all would fit. `fit` has the last word."""
    demand = next(iter(role.usable.values())).answer
    assert isinstance(demand, Demand)
    requested = amounts(demand.requested)
    for name in requested:
        step = _STEPS.get(name, 1)
        low, high = 0, (requested[name] - 1) // step
        while low < high:
            middle = (low + high + 1) // 2
            is_enough = _count(role, requested | {name: middle * step}) >= role.size
            low, high = (middle, high) if is_enough else (low, middle - 1)
            yield
        ad = ClassAd({f"Request{name}": low * step}, base=role.job.ad)
        if low and (yield from _all_fit(ad, role, now)):
            text = f"To keep all {role.size:,} nodes, submit again with:"
            return [Remedy(text, submit_lines=[request_line(name, low * step)])]
    return []


def _count(role: Role, each: Resources) -> int:
    return sum(
        min(slot.capacity.get(name, 0) // n for name, n in each.items() if n)
        if slot.kind is SlotKind.PARTITIONABLE
        else 1
        for slot in role.usable
    )


def _all_fit(ad: ClassAd, role: Role, now: float) -> Sliced[bool]:
    missing = role.size
    for slot in role.usable:
        room = slot.capacity
        while missing and isinstance(answer := fit(ad, slot.ad, slot.kind, room, now), Demand):
            room, missing = less(room, answer.grant(room) or room), missing - 1
            yield
    return not missing
