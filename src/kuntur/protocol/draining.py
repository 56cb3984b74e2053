"""The request of `kuntur drain`, and its answer."""

from msgspec import Struct

from kuntur.protocol.link import DrainPace

ROUTE = "/machines/drain"


class Drain(Struct, frozen=True):
    """With no `pace`, the machine goes back to work. With no `machine`, all are meant."""

    pace: DrainPace | None
    machine: str | None = None
    reason: str = ""
    resume: bool = False


class Drained(Struct, frozen=True):
    machines: list[str]
    jobs: int  # that were on them
