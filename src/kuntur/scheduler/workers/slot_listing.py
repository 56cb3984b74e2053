"""The slots as `kuntur status` lists them: each with what is free, and one for each job."""

import contextlib

from kuntur.classad import UNDEFINED, ClassAd, EvaluationLimit, Expr
from kuntur.model.jobs import Status
from kuntur.model.slots import Activity, SlotKind, State, amounts
from kuntur.protocol.absence import Absence
from kuntur.scheduler.accounting import mebibytes
from kuntur.scheduler.attempts.attempts import Attempts
from kuntur.scheduler.gangs.nodes import Node
from kuntur.scheduler.jobs import Attempt, Job
from kuntur.scheduler.matching.verdicts import rank_of
from kuntur.scheduler.slot_ads import claimed_slot_ad, slot_id, with_room
from kuntur.scheduler.workers.health import Health
from kuntur.scheduler.workers.roster import Slot

_ROLLED_UP = """
    Name DSlotId State Activity EnteredCurrentState RemoteUser RemoteOwner AccountingGroup
    CurrentRank
"""
_USAGE = ("ImageSize", "ResidentSetSize", "DiskUsage", "ExecutableSize")


def list_slot(slot: Slot, attempts: Attempts, health: Health, now: float) -> list[ClassAd]:
    ads = [
        _claimed(slot, attempt.dynamic_slot, job, attempt, now)
        for job, attempt in attempts.on(slot.worker.name).items()
        if attempt.slot == slot.name and attempt.dynamic_slot is not None
    ]
    if slot.kind is SlotKind.PARTITIONABLE or not ads:
        free = slot.worker.booking.free(slot.name)  # without what brief jobs are about to leave
        ads.insert(0, with_room(slot.ad, {name: max(n, 0) for name, n in free.items()}))
    if slot.kind is SlotKind.PARTITIONABLE:
        ads[0]["NumDynamicSlots"] = len(ads) - 1
        _roll_up(ads[0], ads[1:], slot)
        if nodes := sum("JobNode" in ad for ad in ads):
            ads[0]["NumJobNodes"] = nodes
    for ad in ads:
        ad["StartdIpAddr"] = slot.worker.address
        ad.setdefault("CurrentRank", 0.0)
        ad.setdefault("Rank", 0.0)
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


def _roll_up(parent: ClassAd, children: list[ClassAd], slot: Slot) -> None:
    """`ChildCpus` lists each dynamic slot's Cpus, and so on."""
    for name in (*_ROLLED_UP.split(), *amounts(slot.capacity)):
        values = (child.get(name, UNDEFINED) for child in children)
        parent[f"Child{name}"] = [UNDEFINED if isinstance(v, Expr) else v for v in values]
    parent["PslotRollupInformation"] = True


def _describe_claim(ad: ClassAd, slot: Slot, job: Job, attempt: Attempt, now: float) -> None:
    if (number := slot_id(str(ad["Name"])).partition("_")[2]).isdecimal():
        ad["DSlotId"], ad["ParentSlotId"] = int(number), slot.ad.get("SlotID", 1)
    if server := str(ad.get("GlobalJobId", "")).partition("#")[0]:
        ad["ClientMachine"] = ad["RemoteScheddName"] = server
    ad["TotalClaimRunTime"] = max(int(now - attempt.offered_at), 0)
    if attempt.started_at is not None:
        ad["TotalJobRunTime"] = max(int(now - attempt.started_at), 0)
        cores = round(attempt.usage.cpu_seconds / max(now - attempt.started_at, 1), 2)
        ad["CPUsUsage"] = ad["CondorLoadAvg"] = cores
    ad.update({name: size for name in _USAGE if isinstance(size := job.ad.get(name), int | float)})
    if resident := attempt.usage.peak_memory_kib:
        ad["ResidentSetSize"], ad["MemoryUsage"] = resident, mebibytes(resident)
    if attempt.charge and attempt.charge.claim:
        domain = str(ad.get("RemoteUser", "")).rpartition("@")[2]
        ad["AccountingGroup"] = f"{attempt.charge.claim}@{domain}"
    for name in ("Group", "NegotiatingGroup", "Autoregroup"):
        if f"Submitter{name}" in job.ad:
            ad[f"Remote{name}"] = job.ad[f"Submitter{name}"]
    if attempt.charge and attempt.charge.limits:
        limits = attempt.charge.limits.items()
        ad["ConcurrencyLimits"] = ",".join(k if n == 1 else f"{k}:{n:g}" for k, n in limits)


def _claimed(slot: Slot, name: str, job: Job, attempt: Attempt, now: float) -> ClassAd:
    ad = claimed_slot_ad(slot.ad, slot.capacity, name, attempt.granted, job.ad, attempt.started_at)
    ad["State"], ad["Activity"] = attempt.state.value, attempt.activity.value
    _describe_claim(ad, slot, job, attempt, now)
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
