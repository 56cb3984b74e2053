"""Which files travel with a job, and what can go wrong on the way."""

from typing import Any

from msgspec import Struct

from kuntur.model.accounts import FileOwner


class Source(Struct, frozen=True):
    """A file or folder to send as `name`. A folder with an empty name sends only its contents."""

    path: str
    name: str
    executable: bool = False
    is_image: bool = False  # a container's unpacked image, whose links travel as links


class OutputRules(Struct, frozen=True, omit_defaults=True):
    """What to collect from a sandbox. With no list, that is each new or changed top-level file."""

    outputs: list[str] | None = None
    checkpoint: list[str] | None = None
    optional: list[str] = []  # listed, but no failure if they are not there
    streams: list[str] = []  # the files that hold stdout and stderr
    never: list[str] = []  # left out of the default list, such as the program itself
    preserve_paths: bool = False
    max_bytes: int | None = None
    url_job: dict[str, Any] | None = None  # the job's ad, if any of its files has a URL


class TransferFailure(Struct, frozen=True, tag="failure"):
    """The first file that could not be read or written. `errno` is 0 where none applies.

    For a URL, `operation` is "download" or "upload", and `errno` is HTCondor's hold subcode.
    """

    operation: str
    path: str
    errno: int
    message: str
    sending: bool
    over_limit: bool = False
    may_work_elsewhere: bool = False


class TransferResult(Struct, frozen=True, omit_defaults=True):
    size: int = 0
    failure: TransferFailure | None = None


class Rename(Struct, frozen=True, array_like=True):
    """An output that waits, whole and synced, beside its target."""

    staged: str
    target: str
    owner: FileOwner = ""


Catalog = dict[str, tuple[int, int]]
"""The size and modification time of each top-level input, to tell which the job changed."""
