"""Whether a gang could start even in the empty pool, and if not, why."""

from typing import NamedTuple

from kuntur.formats import words
from kuntur.model.slots import SlotKind
from kuntur.scheduler.fit import Misfit
from kuntur.scheduler.gangs.placing.packing import Packing, pack
from kuntur.scheduler.gangs.placing.roles import Cast, Role, cast_of
from kuntur.scheduler.matching.classes import JobClass
from kuntur.scheduler.matching.verdicts import verdict
from kuntur.scheduler.sharing.charges import Needs
from kuntur.scheduler.sharing.shares import Shares
from kuntur.scheduler.workers.roster import Roster


class AtBest(NamedTuple):
    """How the gang would fare if nothing else ran."""

    cast: Cast
    packing: Packing
    needs: Needs


def at_best(job_class: JobClass, roster: Roster, shares: Shares, now: float) -> AtBest:
    cast = cast_of(job_class, roster, now)
    packing = pack(cast, {slot: slot.capacity for slot in cast.usable}, now)
    return AtBest(cast, packing, packing.needs(shares) if packing.is_whole else {})


def fits_with_awaited(job_class: JobClass, roster: Roster, now: float) -> bool:
    """Might it fit, if the workers that were here a moment ago came back?"""
    slots = list(roster.slots[SlotKind.PARTITIONABLE])
    for _, its_slots in roster.awaited.values():
        if its_slots is None:
            return True
        slots += its_slots
    if not roster.awaited:
        return False
    cast = Cast(job_class, slots, now)
    return pack(cast, {slot: slot.capacity for slot in cast.usable}, now).is_whole


def why_it_does_not_fit(best: AtBest, roster: Roster, now: float) -> str:
    cast = best.cast
    for role in cast.roles:
        for slot in () if role.usable else roster.slots[SlotKind.PARTITIONABLE]:
            if isinstance(misfit := verdict(role, slot, now).answer, Misfit):
                return f"for {name_of(role, cast)}, {misfit.reason}"
    return too_small(best)


def too_small(best: AtBest) -> str:
    cast, packing, _ = best
    needs = f"it needs {words.count(cast.size, 'node')} at once"
    if not cast.wants_group or cast.may_leave_group:
        return f"{needs}, and even the empty pool has room for only {packing.count:,}"
    if not cast.groups:
        return "it wants a ParallelSchedulingGroup, and no machine that it fits is in one"
    most = f"the largest has room for only {packing.count:,}"
    return f"{needs} in one ParallelSchedulingGroup, and {most}"


def name_of(role: Role, cast: Cast) -> str:
    """Such as `nodes 1 to 4 (job 7.1)`."""
    if len(cast.roles) == 1:
        return "its nodes" if cast.size > 1 else "its node"
    job, first, size = role.procs[0]
    numbers = f"nodes {first} to {first + size - 1}" if size > 1 else f"node {first}"
    more = f" and {role.size - size:,} more" * (role.size > size)
    return f"{numbers} (job {job.id}){more}"
