"""The messages between a worker and its starter: JSON, one a line, on a Unix socket.

The starter outlives workers, and so upgrades. It opens each connection with `Holdings`.
It knows an attempt only by a `key` that the worker chooses. Times are on the boot clock.
"""

from msgspec import Struct

from kuntur.model.tickets import Cause, Exit, Usage

VERSION = 1


class Program(Struct, frozen=True, omit_defaults=True):
    """All paths are absolute. stdout and stderr may be the same file."""

    executable: str
    arguments: list[str]  # with argv[0]
    environment: dict[str, str]
    folder: str
    stdin: str = "/dev/null"
    stdout: str = "/dev/null"
    stderr: str = "/dev/null"
    append: bool = False
    niceness: int = 0


class Launch(Struct, frozen=True, tag="launch"):
    """Make the sandbox if need be, write `files` into it and run the program.

    The starter keeps `note` for the next worker, without reading it.
    """

    key: str
    sandbox: str
    files: dict[str, str]
    program: Program
    lease: float
    note: str


class Relaunch(Struct, frozen=True, tag="relaunch"):
    """Run an ended program again where it was, after a checkpoint."""

    key: str


class Stop(Struct, frozen=True, tag="stop"):
    key: str
    cause: Cause
    signal: int
    grace: float


class Renew(Struct, frozen=True, tag="renew"):
    """Leases count from `since`, when the last answered renewal was sent."""

    since: float


class Release(Struct, frozen=True, tag="release"):
    """Forget the attempt, which has ended or was never launched, and delete its sandbox."""

    key: str
    sandbox: str


class Quit(Struct, frozen=True, tag="quit"):
    pass


ToStarter = Launch | Relaunch | Stop | Renew | Release | Quit


class Started(Struct, frozen=True, tag="started"):
    key: str
    at: float


class Measured(Struct, frozen=True, tag="measured"):
    key: str
    usage: Usage


class Ended(Struct, frozen=True, omit_defaults=True, tag="ended"):
    """`cause` is None if the program ended of its own accord."""

    key: str
    at: float
    cause: Cause | None = None
    exit: Exit | None = None
    usage: Usage = Usage()
    stderr_tail: str = ""


class Cleaned(Struct, frozen=True, tag="cleaned"):
    key: str


class Holding(Struct, frozen=True):
    key: str
    note: str
    started_at: float | None
    ended: Ended | None


class Holdings(Struct, frozen=True, tag="holdings"):
    version: int
    attempts: list[Holding]


FromStarter = Holdings | Started | Measured | Ended | Cleaned
