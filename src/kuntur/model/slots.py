"""What a worker has to offer."""

from enum import StrEnum

Resources = dict[str, int]
"""Amounts by the name that ads use: Cpus, Memory (MiB) and Disk (KiB); or Jobs, a plain count."""


class SlotKind(StrEnum):
    """The values of `SlotType` for a slot that takes jobs."""

    PARTITIONABLE = "Partitionable"  # cut into a dynamic slot for each vanilla job
    # These two take a number of jobs, whatever they request, on the server's own machine.
    LOCAL = "Local"
    SCHEDULER = "Scheduler"
