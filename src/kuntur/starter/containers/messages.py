"""What a starter and a keeper say to each other: one message to a line, on a socket pair.

The starter sends only the `Order`. It ends the container by closing its end, or by dying.

A keeper runs what is on disk, which after an upgrade is newer than its starter. So a field is
never removed or changed here, and a new one has a default.
"""

from msgspec import Struct

from kuntur.model.accounts import Account
from kuntur.model.tickets import Cause
from kuntur.protocol.containers import Container
from kuntur.protocol.starter import Program


class Order(Struct, frozen=True):
    container: Container
    program: Program
    streams: tuple[int, int, int]  # open files that the keeper inherits
    mark: int
    cgroups: list[str]  # the job's, with the one that limits memory first
    account: Account | None = None
    sandbox: str = ""
    own_cgroups: list[str] = []  # for a keeper that becomes the account, and all that it starts


class Step(Struct, frozen=True, tag="step"):
    text: str


class Executed(Struct, frozen=True, tag="executed"):
    pid: int
    in_cgroups: bool  # an engine's daemon may have put it beyond our right to move it


class Exited(Struct, frozen=True, tag="exited"):
    """The container is gone. `cause` is set if the program did not end of its own accord."""

    status: int
    rusage: list[int | float] = []
    cause: Cause | None = None


class Failed(Struct, frozen=True, tag="failed"):
    """The program never started."""

    cause: Cause


Report = Step | Executed | Exited | Failed
