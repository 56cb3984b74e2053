"""What a worker offers, and how it treats jobs."""

from dataclasses import dataclass, field

from kuntur.classad import ClassAd
from kuntur.machine.identities import Identities
from kuntur.model.slots import Resources, SlotKind
from kuntur.protocol.containers import Runtimes


@dataclass(frozen=True)
class SlotSpec:
    """`ad` is what the server and jobs see, with Requirements (from START) and Rank.

    `policy` has the expressions that only the worker evaluates, under their knobs' names: IS_OWNER,
    WANT_SUSPEND, SUSPEND, CONTINUE, PREEMPT, WANT_VACATE, KILL, WANT_HOLD, WANT_HOLD_REASON,
    WANT_HOLD_SUBCODE, MaxJobRetirementTime, MachineMaxVacateTime. One that is left out has
    HTCondor's default, and costs nothing.
    """

    name: str
    kind: SlotKind
    ad: ClassAd
    capacity: Resources
    policy: ClassAd = field(default_factory=ClassAd)


@dataclass(frozen=True)
class Settings:
    name: str
    address: str
    slots: tuple[SlotSpec, ...]
    execute: str  # the folder of the sandboxes
    max_vacate_seconds: float
    environment: dict[str, str]  # of every job, unless the job sets the same names
    thread_variables: tuple[str, ...]  # set to the number of cores that a job was given
    polling_seconds: float = 5.0
    # For each resource that is made of devices, the variables that list a job's own.
    device_variables: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # For a variable that does not take the ids as they are, what to write for each.
    device_spellings: dict[str, dict[str, str]] = field(default_factory=dict)
    runtimes: Runtimes = field(default_factory=Runtimes)
    identities: Identities | None = None  # None in a personal pool, whose jobs are all its owner's
    is_a_pilot: bool = False  # of a personal pool, and so not beside its server
    no_setuid: bool = False
    libexec: str = ""  # the folder of the tools for jobs
    has_chirp: bool = True
