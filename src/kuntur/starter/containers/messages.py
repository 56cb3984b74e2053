"""What a starter and a keeper say to each other: one message to a line, on a socket pair.

The starter ends the job's container at any moment by closing its end, or by dying.
"""

from msgspec import Struct

from kuntur.model.tickets import Cause, Usage
from kuntur.protocol.containers import Container
from kuntur.protocol.starter import Program


class Order(Struct, frozen=True):
    """The starter's first message."""

    container: Container
    program: Program
    streams: tuple[int, int, int]  # open files that the keeper inherits
    mark: int


PROCEED = b"\n"  # its second and last, in answer to `Arrived`


class Step(Struct, frozen=True, tag="step"):
    text: str


class Arrived(Struct, frozen=True, tag="arrived"):
    """The process that will become the program waits to be put under the job's limits."""

    pid: int


class Executed(Struct, frozen=True, tag="executed"):
    pass


class Exited(Struct, frozen=True, tag="exited"):
    """The container is gone. `cause` is set if the image, not the program, was at fault."""

    status: int
    usage: Usage = Usage()
    cause: Cause | None = None


class Failed(Struct, frozen=True, tag="failed"):
    """The program never started."""

    cause: Cause


Report = Step | Arrived | Executed | Exited | Failed
