"""The messages of `kuntur shell`.

    client --- server --- worker --- starter --- the command
          frames     frames     descriptors

The client and the worker each make one request to the server, which checks who they are and then
copies each one's body into the other's answer. The bodies are frames: a byte for the kind, four
for the length, and the data. The client begins with OPEN, and hangs up once it has END.
"""

import struct
from enum import IntEnum
from typing import Annotated

from msgspec import Meta, Struct

ROUTE = "/jobs/shell"
WORKER_ROUTE = "/worker/shells"  # then /NUMBER
SOLE_NODE = "sole"  # in place of a node's number: a job of several nodes is refused

HEADER = struct.Struct("!BI")
MAX_FRAME_BYTES = 2**20
# Input that may be on its way. So nobody has to stop reading, and a hang-up is seen at once.
WINDOW_BYTES = 2**20
MAX_PER_JOB, MAX_PER_USER = 16, 64

Cells = Annotated[int, Meta(ge=0, lt=2**16)]


class Kind(IntEnum):
    OPEN = 0  # from the client: a `Command`
    STDIN = 1  # an empty one is the end of the file
    RESIZE = 2  # a `Window`
    OPENED = 3  # from the worker: an `Opened`
    STDOUT = 4
    STDERR = 5
    TAKEN = 6  # how many more bytes of input were passed on, in digits
    END = 7  # an `End`


class Window(Struct, frozen=True):
    rows: Cells = 24
    columns: Cells = 80

    def packed(self) -> bytes:
        """As the kernel takes it."""
        return struct.pack("HHHH", self.rows, self.columns, 0, 0)


class Command(Struct, frozen=True, omit_defaults=True):
    """The first of `shells` that the job can run, or else /bin/sh, runs `line`."""

    line: str | None = None  # None: it reads commands from its input
    shells: Annotated[list[str], Meta(max_length=32)] = []
    is_login: bool = False
    window: Window | None = None  # None: pipes, and no terminal
    term: str = ""


class Opened(Struct, frozen=True, tag="opened"):
    pid: int  # of the job's program
    slot: str = ""


class End(Struct, frozen=True, omit_defaults=True, tag="end"):
    """The command's own end, or else the `problem` that stopped it or kept it from starting."""

    code: int | None = None
    signal: int | None = None
    problem: str = ""
    may_pass: bool = False  # it is worth trying again


class Entry(Struct, frozen=True):
    """From the worker, on the starter's `shell.sock`. The answers are lines of `Opened` and `End`.

    With `Opened` come the terminal, or the three pipes. To close the socket is to hang up.
    """

    key: str
    command: Command
