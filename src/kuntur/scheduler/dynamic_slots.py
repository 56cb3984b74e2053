"""The ad of a dynamic slot, for the job's `.machine.ad` and for listings."""

from kuntur.classad import ClassAd
from kuntur.model.slots import Resources

_FROM_JOB = {
    "RemoteUser": "User",
    "RemoteOwner": "User",
    "GlobalJobId": "GlobalJobId",
    "JobUniverse": "JobUniverse",
}


def dynamic_slot_ad(
    parent: ClassAd, name: str, granted: Resources, job: ClassAd, started_at: float | None
) -> ClassAd:
    ad = ClassAd(granted, base=parent)
    ad.update({f"TotalSlot{resource}": amount for resource, amount in granted.items()})
    ad.update(
        Name=name,
        SlotType="Dynamic",
        DynamicSlot=True,
        PartitionableSlot=False,
        State="Claimed",
        Activity="Idle" if started_at is None else "Busy",
        JobId=f"{job['ClusterId']}.{job['ProcId']}",
    )
    ad.update({ours: job[theirs] for ours, theirs in _FROM_JOB.items() if theirs in job})
    if started_at is not None:
        ad["JobStart"] = ad["EnteredCurrentActivity"] = ad["EnteredCurrentState"] = int(started_at)
    return ad
