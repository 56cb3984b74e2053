"""The messages between a worker and its starter: JSON, one a line, on a Unix socket.

The starter outlives workers, and so upgrades. It opens each connection with `Holdings`.
It knows an attempt only by a `key` that the worker chooses. Times are on the boot clock.
"""

from msgspec import Struct

from kuntur.model.accounts import Account
from kuntur.model.tickets import Cause, Exit, Usage
from kuntur.protocol.containers import Container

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
    no_setuid: bool = False


class Limits(Struct, frozen=True, omit_defaults=True):
    """Past one of these the job is killed, with hold code 34. None: measured, but not limited."""

    memory_mib: int | None = None
    disk_kib: int | None = None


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
    limits: Limits = Limits()
    container: Container | None = None
    account: Account | None = None  # None: the starter's own
    lessor: str = ""  # whose `Renew` extends its lease
    why_not_owner: str = ""  # to explain a path that the job is denied
    has_chirp: bool = False  # the starter then adds `.chirp.config` to the files
    # Like `files`, but for the job's account alone, and there only while its program runs.
    secrets: dict[str, str] = {}
    needs_all_processes: bool = False  # it ends if any of them is killed while it is paused


class Pause(Struct, frozen=True, tag="pause"):
    """Stop all of the job's processes where they are, or let them go on. `Stop` also does that.

    `note` is kept for the next worker, like that of `Launch`.
    """

    key: str
    paused: bool
    note: str = ""


class SetLogging(Struct, frozen=True, tag="set_logging"):
    """The starter reads no configuration, so the worker passes on what concerns its log."""

    folder: str
    level: int
    max_bytes: int
    backups: int


class Relaunch(Struct, frozen=True, tag="relaunch"):
    """Run an ended program again where it was, after a checkpoint."""

    key: str


class Stop(Struct, frozen=True, tag="stop"):
    key: str
    cause: Cause
    signal: int
    grace: float


class Renew(Struct, frozen=True, tag="renew"):
    """The lessor's leases count from `since`, when its last answered renewal was sent."""

    since: float
    lessor: str = ""


class Release(Struct, frozen=True, tag="release"):
    """Forget the attempt, which has ended or was never launched, and delete its sandbox."""

    key: str
    sandbox: str


class Quit(Struct, frozen=True, tag="quit"):
    pass


ToStarter = Launch | Relaunch | Pause | Stop | Renew | Release | SetLogging | Quit


class Started(Struct, frozen=True, tag="started"):
    key: str
    at: float


class Preparing(Struct, frozen=True, tag="preparing"):
    """What a launch that takes a while is doing, such as "pulling the image python:3"."""

    key: str
    step: str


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
    paused: bool = False
    pause_note: str = ""


class Holdings(Struct, frozen=True, tag="holdings"):
    version: int
    attempts: list[Holding]
    limits: str = ""  # what enforces them: "cgroup v2", "cgroup v1" or "process tracking"
    has_chirp_port: bool = False


FromStarter = Holdings | Preparing | Started | Measured | Ended | Cleaned
