"""The slots as `kuntur status` lists them: each with what is free, and one for each job."""

import contextlib

from kuntur.classad import ClassAd, EvaluationLimit
from kuntur.model.slots import SlotKind, State
from kuntur.scheduler.attempts import Attempts
from kuntur.scheduler.health import Health
from kuntur.scheduler.jobs import Attempt, Job
from kuntur.scheduler.matchmaker import rank_of
from kuntur.scheduler.roster import Slot
from kuntur.scheduler.slot_ads import claimed_slot_ad, with_room


def list_slot(slot: Slot, attempts: Attempts, health: Health, now: float) -> list[ClassAd]:
    ads = [
        _claimed(slot, attempt.dynamic_slot, job, attempt, now)
        for job, attempt in attempts.on(slot.worker.name).items()
        if attempt.slot == slot.name and attempt.dynamic_slot is not None
    ]
    if slot.kind is SlotKind.PARTITIONABLE or not ads:
        ads.insert(0, with_room(slot.ad, {name: max(n, 0) for name, n in slot.free.items()}))
    if slot.kind is SlotKind.PARTITIONABLE:
        ads[0]["NumDynamicSlots"] = len(ads) - 1
    if slot.worker.set_aside:
        ads[0]["SetAsideReason"] = slot.worker.set_aside.reason
        ads[0]["SetAsideUntil"] = int(health.until(slot.worker))
    return ads


def _claimed(slot: Slot, name: str, job: Job, attempt: Attempt, now: float) -> ClassAd:
    ad = claimed_slot_ad(slot.ad, slot.capacity, name, attempt.granted, job.ad, attempt.started_at)
    ad["State"], ad["Activity"] = attempt.state.value, attempt.activity.value
    with contextlib.suppress(EvaluationLimit):
        ad["CurrentRank"] = rank_of(ad, job.ad, now)
    if attempt.moments:
        ad["EnteredCurrentActivity"] = int(attempt.moments[-1].when)
        ad["StateReason"] = attempt.moments[-1].cause.reason
    if preempting := [m for m in attempt.moments if m.what.startswith(State.PREEMPTING)]:
        ad["EnteredCurrentState"] = int(preempting[0].when)
    return ad
