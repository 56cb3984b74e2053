"""Explain an idle gang that the pool could hold: which nodes have room, and what the rest await."""

from collections import Counter

from kuntur.formats import words
from kuntur.model.jobs import VacateCode
from kuntur.model.slots import SlotKind
from kuntur.protocol.why import Finding
from kuntur.scheduler.explain import allowances
from kuntur.scheduler.explain.diagnosis import (
    END_DRAIN,
    SEE_MACHINES,
    Diagnosis,
    Remedy,
    amount,
    in_sentence,
    resource_noun,
)
from kuntur.scheduler.explain.gangs.standing import GangStanding
from kuntur.scheduler.explain.turns import line_of, share_findings
from kuntur.scheduler.fit import Demand
from kuntur.scheduler.gangs.placing.outlook import name_of
from kuntur.scheduler.gangs.placing.packing import Packing
from kuntur.scheduler.gangs.placing.roles import Cast, Role
from kuntur.scheduler.jobs import Job
from kuntur.scheduler.matching.classes import JobClass
from kuntur.scheduler.rooms import shortfalls
from kuntur.scheduler.scheduler import Scheduler
from kuntur.scheduler.slices import Sliced

_MACHINES_NAMED = 8
_ROLES_NAMED = 5


def in_line(scheduler: Scheduler, leader: Job, standing: GangStanding) -> Sliced[Diagnosis]:
    own, place = leader.job_class, leader.entry
    assert own is not None and place is not None
    cast, packing = standing.best.cast, standing.at_present
    is_first = own.first() is place
    held = scheduler.matchmaker.reserving.held_by(own)
    evidence = [room_finding(cast, packing, "has room", "have room")]
    evidence += _shortages(cast, packing)
    if held is not None:
        evidence.append(allowances.reservation_finding(scheduler.shares, held, is_own=is_first))
    elif own.lapses:
        evidence.append(Finding(allowances.LAPSED))
    evidence += (
        allowances.reservation_finding(scheduler.shares, each, is_own=False)
        for each in standing.ahead[:_ROLES_NAMED]
    )
    evidence += _other_servers(cast)
    waits_for = standing.waits_for
    rest = _awaited(scheduler, own, standing)
    if not is_first:
        waits_for = "other_gang"
        rest = f"It waits for parallel job {own.first()[3].id}, which needs the same and is ahead"
    line = yield from line_of(scheduler, own, place, cast.usable)
    shares = yield from share_findings(scheduler, own, line)
    if waits_for in ("busy", "next"):
        rest += f", and {line.in_words()}"
    remedy = Remedy("It starts by itself when all have room. To see what runs:", ["kuntur q"])
    remedies = [remedy, *[allowances.SEE_SHARES] * bool(shares)]
    if waits_for == "closed":
        closures = [slot.closed for slot in cast.usable if slot.closed]
        remedies = [SEE_MACHINES]
        if any(each.hold_code == VacateCode.StartdDraining for each in closures):
            remedies.insert(0, END_DRAIN)
    is_behind = waits_for == "busy" and line.before
    cause = f"{headline(cast, packing)}. {rest}."
    return Diagnosis(cause, evidence + shares, remedies, "fair_share" if is_behind else waits_for)


def headline(cast: Cast, packing: Packing) -> str:
    has = words.agree(packing.count, "has", "have")
    needs = f"It needs {words.count(cast.size, 'node')} at once"
    return f"{needs}, and {packing.count:,} of {cast.size:,} {has} room"


def room_finding(cast: Cast, packing: Packing, one: str, many: str) -> Finding:
    on_machine: Counter[str] = Counter()
    for slot, seats in packing.seats.items():
        on_machine[slot.worker.name] += len(seats)
    details = [
        f"{words.count(count, 'node')} on {name}"
        for name, count in on_machine.most_common(_MACHINES_NAMED)
    ]
    if (more := len(on_machine) - _MACHINES_NAMED) > 0:
        details.append(f"and others on {words.count(more, 'more machine')}")
    group = f" in the ParallelSchedulingGroup {packing.group}" * bool(packing.group)
    verb = words.agree(packing.count, one, many)
    text = f"{packing.count:,} of {words.count(cast.size, 'node')} {verb}{group}."
    values = {"Nodes": str(cast.size), "NodesWithRoom": str(packing.count)}
    return Finding(text, details, values, machines=len(on_machine))


def without_room(role: Role, cast: Cast, packing: Packing) -> str:
    """Of a role that fits some slot."""
    demand = next(iter(role.usable.values())).answer
    assert isinstance(demand, Demand)
    count, request = packing.unseated[role], allowances.room_in_words(demand.requested)
    which = f"Of {name_of(role, cast)}, {count:,}" if cast.roles[1:] else words.count(count, "node")
    if count == 1:
        return f"{which} has no room, and needs {request}."
    return f"{which} have no room, and each needs {request}."


def _awaited(scheduler: Scheduler, own: JobClass, standing: GangStanding) -> str:
    cast, missing = standing.best.cast, standing.best.cast.size - standing.at_present.count
    others = "The other" if missing == 1 else f"The other {missing:,}"
    wait = (
        f"{others} {words.agree(missing, 'waits', 'wait')}" if missing < cast.size else "It waits"
    )
    match standing.waits_for:
        case "next" if scheduler.matchmaker.is_backing_off(own):
            return "Its last start was called off, so it pauses before the next"
        case "next":
            return "Nothing is in its way"
        case "closed":
            closure = next(slot.closed for slot in cast.usable if slot.closed)
            return f"{wait} for machines that take no jobs now: {in_sentence(closure.reason)}"
        case "other_gang":
            first = allowances.first_job(next(held for held in standing.ahead if held.rooms))
            return f"{wait} behind parallel job {first}, which reserved its room first"
        case "reserved":
            return (
                f"{wait} behind job {allowances.first_job(standing.ahead[0])}, which has reserved"
            )
        case "other_server":
            return f"{wait} for another server's jobs, with which it takes turns"
        case "own_reservation":
            return f"{wait} for running jobs to end, and that room is reserved for it"
    return f"{wait} for running jobs to end"


def _shortages(cast: Cast, packing: Packing) -> list[Finding]:
    findings = []
    for role in [role for role in cast.roles if packing.unseated[role]][:_ROLES_NAMED]:
        details: list[str] = []
        for slot, (demand, _, _) in role.usable.items():
            assert isinstance(demand, Demand)
            if len(details) == _MACHINES_NAMED:
                details.append("and so on")
                break
            seats = packing.seats.get(slot, ())
            left = {n: v - sum(s.granted.get(n, 0) for s in seats) for n, v in slot.free.items()}
            short = list(shortfalls(left, demand.requested))
            if slot.closed:
                details.append(f"{slot.name} takes no jobs: {in_sentence(slot.closed.reason)}")
            elif slot.kind is SlotKind.STATIC:
                details += [f"{slot.name} is taken by another job"] * bool(short and not seats)
            elif short and slot.free != slot.capacity:
                free, whole = (
                    amount(short[0], max(r[short[0]], 0)) for r in (slot.free, slot.capacity)
                )
                noun = f" of {resource_noun(short[0])}" * (short[0] in ("Memory", "Disk"))
                details.append(f"{slot.name} has {free}{noun} free out of {whole}")
        findings.append(Finding(without_room(role, cast, packing), details))
    return findings


def _other_servers(cast: Cast) -> list[Finding]:
    shared = [slot for slot in cast.usable if slot.foreign or slot.withheld]
    details = [f"{slot.name} {allowances.foreign_use(slot)}" for slot in shared[:_MACHINES_NAMED]]
    count = len({slot.worker for slot in shared})
    text = (
        f"Another server shares {words.count(count, 'machine')} that it fits. Of two servers' "
        "parallel jobs, the one that asked first goes first."
    )
    return [Finding(text, details, machines=count)] if shared else []
