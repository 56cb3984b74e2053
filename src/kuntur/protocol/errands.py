"""What a worker asks of a process that has a job's account: moving files by URL or plugin.

Each request is a line of JSON. `Begin` comes first, and has no answer. The answer to each other
request is a stream (files/stream.py), with a `TransferFailure` in it if that went wrong.
"""

from msgspec import Struct

# HTCondor's hold subcodes. A plugin's exit code stands in the second byte, as in a wait status.
FAILED, NO_PLUGIN, BROKEN_PLUGIN, CANNOT_RUN, NO_RESULT = 1 << 8, -1001, -1002, -1003, -1004


class Begin(Struct, frozen=True, tag="begin"):
    folder: str
    environment: dict[str, str]
    lifetime: float  # of each request
    stall_seconds: float
    retries: int


class Look(Struct, frozen=True, tag="look"):
    """The answer is an `Offer`, if the web server says enough to tell this version from others."""

    url: str


class Get(Struct, frozen=True, tag="get"):
    """The answer has one `File`, or more if it had to begin again."""

    url: str


class Put(Struct, frozen=True, tag="put"):
    url: str
    path: str


class Run(Struct, frozen=True, tag="run"):
    """The answer's data is the end of what the program printed."""

    command: list[str]


Request = Begin | Look | Get | Put | Run
