"""The bodies by which inputs are spooled and outputs fetched. `docs/remote.md` lists the routes."""

import hashlib
import os
import re
from typing import Annotated, Literal

from msgspec import Meta, Struct

from kuntur.model.jobs import NODE_PLACEHOLDER
from kuntur.protocol.api import Problem
from kuntur.protocol.tailing import MAX_BYTES

# An upload is a file stream. Its names are a cluster's id and then `mirror_parts` of a path, or
# the same behind this mark for an empty file that stands for the last real one.
SAME_FILE = "="

Count = Annotated[int, Meta(ge=0, le=2**62)]


def path_parts(path: str) -> tuple[str, ...]:
    """`..` stays, since only the submitter's machine knows where it leads after a link."""
    return tuple(part for part in path.split("/") if part not in ("", "."))


def mirror_parts(path: str) -> tuple[str, ...]:
    """The same as plain names. All up to the last `..` becomes one name at the top, so that it
    leads nowhere, and shows in no folder that is an input."""
    parts = path_parts(path)
    if ".." not in parts:
        return ("root", *parts)
    end = len(parts) - parts[::-1].index("..")
    return (hashlib.sha256(os.fsencode("/".join(parts[:end]))).hexdigest()[:32], *parts[end:])


class Submitted(Struct, frozen=True, omit_defaults=True):
    needs_inputs: bool = False  # nothing was queued: upload them, and submit again
    warnings: list[str] = []


class Declared(Struct, frozen=True, omit_defaults=True):
    """Where a job said that its files should go. `$(Node)` stands for any number."""

    trees: tuple[str, ...] = ()  # each a file, or a folder with all that is in it
    folder: str = ""  # which takes any file at its top
    logs: tuple[str, ...] = ()

    def covers(self, path: str) -> bool:
        parts = path_parts(path)
        if not path.startswith("/") or "\0" in path or parts[-1:] in ((), ("..",)):
            return False
        if self.folder and _fits(parts[:-1], path_parts(self.folder)):
            return True
        return any(
            _fits(parts[: len(tree)], tree) and ".." not in parts[len(tree) :]
            for tree in map(path_parts, self.trees)
        )


def _fits(parts: tuple[str, ...], declared: tuple[str, ...]) -> bool:
    if parts == declared:
        return True
    path, (head, *pieces) = "/".join(parts), "/".join(declared).split(NODE_PLACEHOLDER)
    if not pieces or not path.startswith(head):
        return False
    digits = re.match("[0-9]{0,9}", path[len(head) :])
    numbers = [digits[0][: length + 1] for length in range(len(digits[0]))] if digits else []
    return any(number.join([head, *pieces]) == path for number in numbers)


class ListOutputs(Struct, frozen=True, forbid_unknown_fields=True):
    """Without `jobs`, all the caller's. With `again`, also those that were fetched before."""

    jobs: list[str] = []
    constraint: str | None = None
    again: bool = False


class Output(Struct, frozen=True, array_like=True):
    path: str
    size: int
    modified_ns: Count


class SpooledJob(Struct, omit_defaults=True):
    proc: int
    state: Literal["ended", "held", "unfinished"]
    declared: Declared
    outputs: list[Output] = []
    is_queued: bool = False
    has_run: bool = False


class JobsPage(Struct, frozen=True, tag="jobs"):
    """A line of the listing. A cluster's pages are followed by a `ClusterEnd`."""

    cluster: int
    base: str  # the folder that `--into` stands for
    is_own: bool
    jobs: list[SpooledJob]


class ClusterEnd(Struct, frozen=True, tag="cluster"):
    folders: list[str]  # those among the outputs, which may be empty
    unmade: int  # chosen jobs that are yet to be admitted
    is_whole: bool  # was each of its jobs chosen?


class Absent(Struct, frozen=True, tag="absent"):
    """A chosen job or cluster of which the spool has nothing."""

    target: str
    why: Literal["unknown", "unspooled", "deleted"]


class ListingEnd(Struct, frozen=True, tag="end"):
    problem: Problem | None = None


ListingLine = JobsPage | ClusterEnd | Absent | ListingEnd


class ReadFiles(Struct, frozen=True, forbid_unknown_fields=True):
    """The answer is a file stream, in which each file's name is its place in this list."""

    paths: list[str]


class ReadPart(Struct, frozen=True, forbid_unknown_fields=True):
    """A negative offset counts from the end."""

    path: str
    offset: Annotated[int, Meta(ge=-(2**62), le=2**62)] = 0
    max_bytes: Annotated[int, Meta(ge=0, le=MAX_BYTES)] = MAX_BYTES


class Delivered(Struct, frozen=True, forbid_unknown_fields=True):
    """These jobs have ended, and their files are safe with their owner."""

    procs: list[Count]
