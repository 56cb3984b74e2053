"""Pilots: workers that run as jobs of another batch system."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

ROUTE = "/pilots"
NAME_PATTERN = r"\A[A-Za-z0-9][A-Za-z0-9_-]{0,31}\Z"
SHORTEST_SECONDS = 30

System = Literal["slurm", "htcondor"]
SYSTEM_NAMES: dict[System, str] = {"slurm": "Slurm", "htcondor": "HTCondor"}
PilotState = Literal["submitting", "queued", "starting", "working", "leaving"]

# The first of these that a job has is how long it says that it may take.
DURATIONS = ("AllowedExecuteDuration", "AllowedJobDuration", "MaxRuntime")


class Recipe(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One kind of pilot, and how to submit it."""

    name: Annotated[str, Meta(pattern=NAME_PATTERN)]
    system: System
    cpus: Annotated[int, Meta(ge=1, le=100_000)]
    memory: Annotated[int, Meta(ge=1, le=2**40)] | None = None  # MiB; None: the system's default
    gpus: Annotated[int, Meta(ge=0, le=1024)] = 0
    seconds: Annotated[int, Meta(ge=SHORTEST_SECONDS, le=10**8)]
    most: Annotated[int, Meta(ge=1, le=10_000)]
    idle_seconds: Annotated[int, Meta(ge=1, le=10**8)]
    options: list[str] = []  # for sbatch, or lines of the submit file
    settings: list[str] = []  # KNOB=VALUE, for the worker
    address: str | None = None  # HOST[:PORT], by which pilots reach the server
    python: str
    programs: str  # the folder of the system's commands
    environment: dict[str, str] = {}  # for those


class Orders(Struct, frozen=True):
    """What a pilot reads on its stdin."""

    name: str
    recipe: Recipe
    token: str
    is_personal: bool  # then all jobs are those of the account that it runs as
    uid_domain: str
    filesystem_domain: str
    landmark: str  # a file of the server's; whoever sees it shares its file system


class PilotInfo(Struct, frozen=True):
    name: str
    id: str  # in the other system
    state: PilotState
    detail: str  # that system's reason, or the worker's name
    jobs: int
    since: float


class Listed(Struct, frozen=True):
    recipe: Recipe
    pilots: list[PilotInfo]
    problem: str = ""  # why the latest failed to start
    retry_in: float = 0.0
    is_removed: bool = False  # and its last pilots are leaving


class Added(Struct, frozen=True):
    warnings: list[str]


def vacate_seconds(limit: float) -> int:
    """How long before its limit a pilot stops its jobs. Twice that earlier, it takes no more."""
    return round(min(max(limit / 20, 5), 120))


def start_expression(limit: float) -> str:
    declared = " ?: ".join(f"TARGET.{name}" for name in DURATIONS)
    return f"({declared} ?: {2 * vacate_seconds(limit)}) <= PilotEndsAt - time()"
