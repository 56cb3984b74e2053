"""How many pilots of each recipe the idle jobs would fill."""

import math
from collections.abc import Mapping

from kuntur.classad import ClassAd, parse
from kuntur.formats.config import Config, knobs
from kuntur.formats.version import CONDOR_VERSION
from kuntur.model.slots import SlotKind
from kuntur.protocol import pilots
from kuntur.protocol.link import SlotAdvert
from kuntur.protocol.pilots import Recipe
from kuntur.scheduler.matching.classes import JobClass
from kuntur.scheduler.matching.prospects import Prospect
from kuntur.scheduler.matching.verdicts import least_price
from kuntur.scheduler.scheduler import Scheduler
from kuntur.scheduler.slices import Sliced

_UNKNOWN = 2**50
_START_SECONDS = 10  # of a pilot's time, before it can take a job


def prospect_of(
    recipe: Recipe, seen: SlotAdvert | None, lifespan: int | None, config: Config
) -> Prospect:
    """`lifespan` is what the one that was `seen` had left as it joined."""
    planned = recipe.seconds - pilots.vacate_seconds(recipe.seconds) - _START_SECONDS
    return Prospect(
        recipe.name,
        seen or _sketch(recipe, config),
        planned if lifespan is None else min(planned, lifespan),
        is_sketch=seen is None,
    )


def _sketch(recipe: Recipe, config: Config) -> SlotAdvert:
    ad = ClassAd({"HasFileTransfer": True, "CondorVersion": CONDOR_VERSION, "PilotName": ""})
    ad.update(Arch=config[knobs.ARCH], OpSys=config[knobs.OPSYS], Pilots=recipe.name)
    ad.update(Requirements=parse(pilots.start_expression(recipe.seconds)))
    room = {"Cpus": recipe.cpus, "Memory": recipe.memory or _UNKNOWN, "Disk": _UNKNOWN}
    room["GPUs"] = recipe.gpus
    if any("gpu" in option.lower() for option in recipe.options):
        room["GPUs"] = recipe.gpus or 1
    return SlotAdvert("slot1", SlotKind.PARTITIONABLE, ad.to_wire(), room)


def wanted(scheduler: Scheduler, room: Mapping[Prospect, int]) -> Sliced[dict[Prospect, int]]:
    """`room` is how many of each may be on their way. Jobs fill the first that they fit."""
    filled = dict.fromkeys(room, 0.0)
    for job_class in list(scheduler.queue.idle.classes.values()):
        if all(filled[each] >= room[each] for each in room):
            break
        left = _startable(scheduler, job_class)
        for prospect in room if left else ():
            chance = prospect.chance(job_class, scheduler.queue.now)
            most = min(room[prospect], 1) if chance.is_doubtful else room[prospect]
            if chance.share and left > 0 and filled[prospect] < most:
                taken = min(left * chance.share, most - filled[prospect])
                filled[prospect] += taken
                left -= 0 if prospect.is_failing else taken / chance.share
        yield
    return {each: math.ceil(round(amount, 6)) for each, amount in filled.items()}


def _startable(scheduler: Scheduler, job_class: JobClass) -> float:
    """Those for which no limit is in the way."""
    if not job_class.size or job_class.kind is not SlotKind.PARTITIONABLE:
        return 0
    shares, submitter = scheduler.shares, job_class.submitter
    needs = shares.needs(submitter, least_price(job_class, shares.weights, scheduler.queue.now))
    # A quota grows with the pool.
    spare = (
        (shares.most(cap, submitter) - shares.used.get(cap, 0)) / amount
        for cap, amount in needs.items()
        if amount > 0 and cap.kind != "quota"
    )
    return max(math.floor(min(job_class.size, *spare, math.inf)), 0)
