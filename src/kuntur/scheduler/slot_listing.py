"""The slots as `kuntur status` lists them: each with what is free, and one for each job."""

import contextlib

from kuntur.classad import ClassAd, EvaluationLimit
from kuntur.model.jobs import Status
from kuntur.model.slots import Activity, SlotKind, State, amounts
from kuntur.protocol.absence import Absence
from kuntur.scheduler.attempts import Attempts
from kuntur.scheduler.gangs.nodes import Node
from kuntur.scheduler.health import Health
from kuntur.scheduler.jobs import Attempt, Job
from kuntur.scheduler.roster import Slot
from kuntur.scheduler.slot_ads import claimed_slot_ad, with_room
from kuntur.scheduler.verdicts import rank_of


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
        if nodes := sum("JobNode" in ad for ad in ads):
            ads[0]["NumJobNodes"] = nodes
    for prefix, room in (("OtherServers", slot.foreign), ("KeptForOthers", slot.withheld)):
        ads[0].update({f"{prefix}{name}": amount for name, amount in amounts(room).items()})
    if slot.kind is SlotKind.STATIC and "JobId" not in ads[0]:
        ads[0].update(amounts(slot.capacity) if slot.foreign or slot.withheld else {})
        if slot.foreign.get("Cpus"):
            ads[0].update(State=State.CLAIMED.value, Activity=Activity.BUSY.value)
    if slot.worker.set_aside:
        ads[0]["SetAsideReason"] = slot.worker.set_aside.reason
        ads[0]["MyCurrentTime"] = int(now)
        ads[0]["SetAsideUntil"] = int(health.until(slot.worker))
    return ads


def list_absent(attempts: Attempts, now: float) -> list[Absence]:
    found = []
    for name in sorted(attempts.hosts()):
        placed = attempts.on(name)
        if lost := {job: each for job, each in placed.items() if each.lost_at is not None}:
            since = min(each.lost_at or now for each in lost.values())
            until = min(each.given_up_at for each in lost.values())
            jobs = {job.gang.leader if isinstance(job, Node) else job for job in lost}
            found.append(Absence(name, len(jobs), now - since, until - now))
    return found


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
    if isinstance(job, Node):
        ad["JobNode"] = job.node
        is_going = attempt.activity in (Activity.BUSY, Activity.RETIRING)
        if is_going and job.proc.status is Status.SUSPENDED:
            ad["Activity"] = Activity.SUSPENDED.value
            ad["StateReason"] = f"Parallel job {job.cluster.id} is suspended, so all its nodes are"
    return ad
