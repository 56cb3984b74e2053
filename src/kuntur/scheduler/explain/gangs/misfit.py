"""Explain a gang for which even the empty pool is too small, and find the nearest that fits."""

from collections.abc import Iterator, Sequence

from kuntur.classad import ClassAd
from kuntur.formats import words
from kuntur.model.slots import Resources, SlotKind, amounts
from kuntur.protocol.why import Finding
from kuntur.scheduler.explain.diagnosis import (
    CHECKED_AGAIN,
    GIVE_UP,
    Diagnosis,
    Remedy,
    request_line,
)
from kuntur.scheduler.explain.gangs.waiting import room_finding, without_room
from kuntur.scheduler.explain.obstacles import Wording
from kuntur.scheduler.explain.survey import survey
from kuntur.scheduler.fit import Demand, fit
from kuntur.scheduler.gangs.placing.outlook import AtBest, name_of, too_small
from kuntur.scheduler.gangs.placing.roles import Cast, Role
from kuntur.scheduler.rooms import less
from kuntur.scheduler.slices import Sliced
from kuntur.scheduler.workers.roster import Slot

_ROLES_NAMED = 5
_STEPS = {"Memory": 128, "Disk": 1024}  # to which workers round by default


def too_large(best: AtBest, slots: Sequence[Slot], now: float) -> Sliced[Diagnosis]:
    """Each of its nodes fits some machine, but not all of them at once."""
    cast, packing, _ = best
    evidence = [room_finding(cast, packing, "fits the empty pool", "fit the empty pool")]
    for role in [role for role in cast.roles if packing.unseated[role]][:_ROLES_NAMED]:
        text = without_room(role, cast, packing)
        unfit = [slot for slot in slots if slot not in role.usable]
        obstacles = yield from survey(role.job.ad, unfit, now)
        evidence += [Finding(text), *Wording(role.job.ad, slots, now).findings(obstacles)]
    if any(role.reads_clock for role in cast.roles):
        return Diagnosis(f"It cannot start for now: {too_small(best)}.", evidence, [CHECKED_AGAIN])
    remedies = _fewer_nodes(best)
    if cast.wants_group and not cast.may_leave_group:
        text = "To let its nodes run in any group or none, submit again with:"
        remedies.append(Remedy(text, submit_lines=["+WantParallelSchedulingGroups = False"]))
    short = next(role for role in cast.roles if packing.unseated[role])
    remedies += yield from smaller_nodes(cast, short, slots, now)
    remedies += [Remedy("It starts if enough machines join. To see them:", ["kuntur status"])]
    return Diagnosis(f"The pool cannot hold it: {too_small(best)}.", evidence, [*remedies, GIVE_UP])


def _fewer_nodes(best: AtBest) -> list[Remedy]:
    cast, packing, _ = best
    changes = []
    for role in cast.roles:
        excess = packing.unseated[role]
        for job, _, size in reversed(role.procs):
            if fewer := min(excess, size - 1):
                changes.append((job.id, size - fewer))
                excess -= fewer
        if excess:
            return []
    text = "For the nearest request that fits, submit again with"
    if sum(len(role.procs) for role in cast.roles) == 1:
        return [Remedy(f"{text}:", submit_lines=[f"machine_count = {changes[0][1]}"])]
    lines = [f"`machine_count = {count}` for job {job}" for job, count in sorted(changes)]
    return [Remedy(f"{text} {words.series(lines)}.")] if len(lines) <= _ROLES_NAMED else []


def smaller_nodes(
    cast: Cast, role: Role, slots: Sequence[Slot], now: float
) -> Sliced[list[Remedy]]:
    """The most of one resource that the role's nodes can ask for, for all nodes to fit."""
    if cast.wants_group and not cast.may_leave_group:
        return []
    for name in dict.fromkeys(name for slot in slots for name in amounts(slot.capacity)):
        step, asked = _STEPS.get(name, 1), role.job.integer(f"Request{name}", 0, now)
        # The most with which the slots have enough of it, whatever else is in the way.
        ends = sorted(_portions(slots, name, role.size), reverse=True)[role.size - 1 :]
        high = min(asked - 1, ends[0] if ends else 0) // step
        if high < 1 or not (yield from _all_fit(cast, role, {name: step}, slots, now)):
            continue
        low, trial = 1, high
        while low < high:
            fits = yield from _all_fit(cast, role, {name: trial * step}, slots, now)
            low, high = (trial, high) if fits else (low, trial - 1)
            trial = (low + high + 1) // 2
        which = f" for {name_of(role, cast)}" * (len(cast.roles) > 1)
        text = f"For all {words.count(cast.size, 'node')} to fit, submit again{which} with:"
        return [Remedy(text, submit_lines=[request_line(name, low * step)])]
    return []


def _portions(slots: Sequence[Slot], resource: str, nodes: int) -> Iterator[int]:
    """What a node would get of each slot, if it had that alone, with one other, and so on."""
    for slot in slots:
        most = 1 if slot.kind is SlotKind.STATIC else min(slot.capacity["Cpus"], nodes)
        yield from (slot.capacity.get(resource, 0) // count for count in range(1, most + 1))


def _all_fit(
    cast: Cast, changed: Role, requests: Resources, slots: Sequence[Slot], now: float
) -> Sliced[bool]:
    """With each node on the first slot that takes it. So a yes is sure, and a no is likely."""
    rooms = {slot: slot.capacity for slot in slots}
    for role in sorted(cast.roles, key=lambda each: (each is not changed, len(each.usable))):
        own = {f"Request{name}": n for name, n in requests.items() if role is changed}
        ad, missing = ClassAd(own, base=role.job.ad), role.size
        for slot, room in rooms.items():
            while missing and isinstance(answer := fit(ad, slot.ad, slot.kind, room, now), Demand):
                rooms[slot] = room = less(room, answer.grant(room) or room)
                missing -= 1
                yield
            yield
        if missing:
            return False
    return True
