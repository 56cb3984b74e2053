"""What a worker has to offer."""

import re
from enum import StrEnum
from functools import cached_property

Resources = dict[str, int]
"""Amounts by the name that ads use: Cpus, Memory (MiB), Disk (KiB), GPUs, a site's own; or Jobs.

A resource that is made of named devices also has a key for each, `GPUs:GPU-1a2b3c4d`, with the
amount 1. So the same sums book cores and tell which devices are free.
"""

VITALS = (
    "LoadAvg",
    "CondorLoadAvg",
    "TotalLoadAvg",
    "TotalCondorLoadAvg",
    "KeyboardIdle",
    "ConsoleIdle",
    "ClockMin",
    "ClockDay",
    "MyCurrentTime",
)
"""The attributes of a slot that change all the time. No verdict that reads one is kept."""


class SlotKind(StrEnum):
    """The values of `SlotType` for a slot that takes jobs."""

    PARTITIONABLE = "Partitionable"  # cut into a dynamic slot for each job
    STATIC = "Static"  # given whole to one job
    # These two take a number of jobs, whatever they request, on the server's own machine.
    LOCAL = "Local"
    SCHEDULER = "Scheduler"

    @cached_property
    def is_vanilla(self) -> bool:
        return self in (SlotKind.PARTITIONABLE, SlotKind.STATIC)


class State(StrEnum):
    OWNER = "Owner"
    UNCLAIMED = "Unclaimed"
    CLAIMED = "Claimed"
    PREEMPTING = "Preempting"
    DRAINED = "Drained"


class Activity(StrEnum):
    IDLE = "Idle"
    BUSY = "Busy"
    SUSPENDED = "Suspended"
    RETIRING = "Retiring"
    VACATING = "Vacating"
    KILLING = "Killing"


def device_key(resource: str, device: str) -> str:
    return f"{resource}:{device}"


def device_attribute(resource: str, device: str) -> str:
    """The name in a slot's ad of the nested ad that describes a device: `GPUs_GPU_1a2b3c4d`."""
    return re.sub(r"\W", "_", f"{resource}_{device}", flags=re.ASCII)


def has_devices(resources: Resources) -> bool:
    return ":" in "".join(resources)


def amounts(resources: Resources) -> Resources:
    """Without the devices."""
    if not has_devices(resources):
        return resources.copy()
    return {name: amount for name, amount in resources.items() if ":" not in name}


def devices(resources: Resources) -> dict[str, list[str]]:
    """The ids of the devices that are there, for each resource that is made of devices."""
    found: dict[str, list[str]] = {}
    for key, amount in resources.items():
        if ":" in key:
            resource, _, device = key.partition(":")
            found.setdefault(resource, []).extend([device] if amount > 0 else [])
    return found
