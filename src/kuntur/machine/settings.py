"""What a worker offers, and how it treats jobs."""

from dataclasses import dataclass

from kuntur.classad import ClassAd
from kuntur.model.slots import Resources, SlotKind


@dataclass(frozen=True)
class SlotSpec:
    name: str
    kind: SlotKind
    ad: ClassAd
    capacity: Resources


@dataclass(frozen=True)
class Settings:
    name: str
    address: str
    slots: tuple[SlotSpec, ...]
    execute: str  # the folder of the sandboxes
    max_vacate_seconds: float
    environment: dict[str, str]  # of every job, unless the job sets the same names
    thread_variables: tuple[str, ...]  # set to the number of cores that a job was given
