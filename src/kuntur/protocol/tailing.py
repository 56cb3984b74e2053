"""The request by which `kuntur tail` reads a running job's output, and its answer."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

ROUTE = "/jobs/output"
MAX_BYTES = 2**20

Stream = Literal["stdout", "stderr"]


class ReadOutput(Struct, frozen=True):
    """A negative offset counts from the end. Of a parallel job, it reads `node`, or else node 0."""

    job: str
    stream: Stream = "stdout"
    offset: Annotated[int, Meta(ge=-(2**62), le=2**62)] = 0
    max_bytes: Annotated[int, Meta(ge=0, le=MAX_BYTES)] = MAX_BYTES
    node: Annotated[int, Meta(ge=0, le=2**31)] | None = None
    file: Annotated[str, Meta(max_length=4096)] = ""  # of transfer_output_files, not the stream


class Output(Struct, frozen=True):
    """`run` is the job's NumJobStarts; or 0 if it is not running, and its files are in place.

    `data` starts at `offset`, in a file that is `size` bytes long.
    """

    run: int
    data: bytes = b""
    offset: int = 0
    size: int = 0
    answered: bool = True  # False if the job's machine did not, in time
