"""The facts of a run, a line each, and the lock that gives them one writer."""

import contextlib
import fcntl
import os
import time
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from kuntur.dag.facts import Fact
from kuntur.errors import KunturError
from kuntur.protocol.codec import Decoder, MalformedMessage, encode

_LOCK_SECONDS = 3.0  # a runner that was killed, or a command that only looks, soon lets go


class Began(Struct, frozen=True, tag="began"):
    """A runner took up the journal. The first such line is the first of the file."""

    runner: str  # its GlobalJobId
    cluster: int
    time: float
    rescue_file: str = ""  # what the facts build on


class Arrived(Struct, frozen=True, tag="arrived"):
    """The pool has answered for each `Submitting` above."""


Entry = Fact | Began | Arrived


class Journal:
    """An entry outlives the runner once it is added, and the machine once it is synced."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o644)

    def entries(self) -> Iterator[Entry]:
        """Read them all before adding one: a last line that a crash tore is then cut off."""
        decode, whole = Decoder[Entry](Entry), 0
        with self.path.open("rb") as lines:
            for number, line in enumerate(lines, 1):
                if not line.endswith(b"\n"):
                    os.ftruncate(self._descriptor, whole)
                    return
                try:
                    yield decode(line)
                except MalformedMessage:
                    raise KunturError(
                        "the journal is damaged, so it is not known which nodes have run",
                        where=f"{self.path}:{number}",
                        remedy="Delete it, mark those nodes DONE, and submit the DAG again.",
                    ) from None
                whole += len(line)

    def runners(self) -> list[Began]:
        return [entry for entry in self.entries() if isinstance(entry, Began)]

    def add(self, entry: Entry) -> None:
        data = encode(entry) + b"\n"
        while data:
            data = data[os.write(self._descriptor, data) :]

    def sync(self) -> None:
        os.fdatasync(self._descriptor)

    def clear(self) -> None:
        os.ftruncate(self._descriptor, 0)

    def delete(self) -> None:
        self.path.unlink(missing_ok=True)


def take_lock(path: Path) -> bool:
    """Hold it until the process ends. False if another runner does."""
    deadline = time.monotonic() + _LOCK_SECONDS
    while time.monotonic() < deadline:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o644)
        with contextlib.suppress(BlockingIOError, FileNotFoundError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.path.samestat(os.fstat(descriptor), path.stat()):  # its holder deletes it
                os.ftruncate(descriptor, 0)
                os.write(descriptor, b"%d\n" % os.getpid())
                return True
        os.close(descriptor)
        time.sleep(0.05)
    return False
