"""A slot's ad as it stands at one moment: with what is free, or with a job on it."""

from kuntur.classad import ClassAd
from kuntur.classad.shortcuts import put
from kuntur.model.slots import (
    Activity,
    Resources,
    SlotKind,
    State,
    amounts,
    device_attribute,
    devices,
    has_devices,
)

_FROM_JOB = {
    "RemoteUser": "User",
    "RemoteOwner": "User",
    "GlobalJobId": "GlobalJobId",
    "JobUniverse": "JobUniverse",
}

_CLAIMED, _IDLE, _BUSY = State.CLAIMED.value, Activity.IDLE.value, Activity.BUSY.value
_DATES = (
    "EnteredCurrentState",
    "EnteredCurrentActivity",
    "MyCurrentTime",
    "DaemonStartTime",
    "PilotEndsAt",
)


def slot_id(name: str) -> str:
    """`slot1`, of `slot1@node`: the part that is the same for every server."""
    return name.partition("@")[0]


def christen(ad: ClassAd, slot: str, worker: str, address: str) -> str:
    """Name the slot with this id after its worker. Returns the name."""
    name = f"{slot}@{worker}"
    ad.update(Name=name, Machine=worker.rpartition("@")[2], MyAddress=address)
    return name


def shift_dates(ad: ClassAd, seconds: int) -> None:
    """From one clock to another that is so far ahead."""
    for name in _DATES if seconds else ():
        if type(date := ad.get(name)) is int and abs(date) < 2**53:
            ad[name] = date + seconds


def with_room(slot: ClassAd, resources: Resources) -> ClassAd:
    """The slot with just these resources. `AvailableGPUs` lists its devices' ads, and so on."""
    if not has_devices(resources):
        return ClassAd(resources, base=slot)
    ad = ClassAd(amounts(resources), base=slot)
    for name, ids in devices(resources).items():
        ad[f"Available{name}"] = [device_ad(slot, name, device) for device in ids]
        ad[f"Assigned{name}"] = ",".join(ids)
    return ad


def device_ad(slot: ClassAd, resource: str, device: str) -> ClassAd:
    described = slot.get(device_attribute(resource, device))
    return described if isinstance(described, ClassAd) else ClassAd({"Id": device})


def claimed_slot_ad(
    slot: ClassAd,
    capacity: Resources,
    name: str,
    granted: Resources,
    job: ClassAd,
    started_at: float | None,
) -> ClassAd:
    """The ad of the dynamic slot that was cut for a job, or of the static one that it has."""
    ad = with_room(slot, dict.fromkeys(capacity, 0) | granted)
    if slot.get("SlotType") != SlotKind.STATIC:
        put(ad, **{f"TotalSlot{each}": granted.get(each, 0) for each in amounts(capacity)})
        put(ad, Name=name, SlotType="Dynamic", DynamicSlot=True, PartitionableSlot=False)
    put(
        ad,
        State=_CLAIMED,
        StateReason="",
        Activity=_IDLE if started_at is None else _BUSY,
        JobId=f"{job['ClusterId']}.{job['ProcId']}",
    )
    for ours, theirs in _FROM_JOB.items():
        if (value := job.get(theirs)) is not None:
            ad[ours] = value
    if started_at is not None:
        second = int(started_at)
        put(ad, JobStart=second, EnteredCurrentActivity=second, EnteredCurrentState=second)
    return ad
