"""What the starter saw, kept outside the sandboxes for the starter that follows a killed one.

The journal is not synced, and neither are sandboxes. After a reboot nothing in either can be
trusted, so a journal from another boot is dropped, and the server finds those attempts lost.
"""

import contextlib
import errno
import logging
import os
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from kuntur.files import kernel
from kuntur.protocol.codec import Decoder, MalformedMessage, encode
from kuntur.protocol.starter import Ended

_VERSION = 1
_COMPACT_BYTES = 4 * 2**20


class Header(Struct, frozen=True, tag="header"):
    version: int
    boot: str


class Launched(Struct, frozen=True, tag="launched"):
    """Written before the spawn, so that no process can exist without a record."""

    key: str
    sandbox: str
    note: str
    uid: int | None = None  # of the account that it runs as


class Spawned(Struct, frozen=True, tag="spawned"):
    key: str
    pid: int
    at: float


class Released(Struct, frozen=True, tag="released"):
    key: str


Record = Launched | Spawned | Ended | Released


class Journal:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._header = Header(_VERSION, kernel.boot_id())
        self._descriptor = -1
        self._appended = 0
        self.has_gap = False  # a record is missing, until it is rewritten

    def read(self) -> list[Record]:
        decode = Decoder[Header | Record](Header | Record)
        lines = self._path.read_bytes().splitlines() if self._path.exists() else []
        if lines[:1] != [encode(self._header)]:
            return []
        records: list[Record] = []
        for line in lines[1:]:
            try:
                record = decode(line)
            except MalformedMessage:
                continue  # torn by a kill or a full disk
            if not isinstance(record, Header):
                records.append(record)
        return records

    def append(self, record: Record) -> None:
        # After a gap, the last line may be torn, and must not swallow this one.
        line = b"\n" * self.has_gap + encode(record) + b"\n"
        try:
            self._appended += len(line)
            _write_whole(self._descriptor, line)
        except OSError as error:
            self._note_gap(error)

    def is_long(self) -> bool:
        return self._appended > _COMPACT_BYTES

    def rewrite(self, records: Iterable[Record]) -> None:
        """If that fails, as on a full disk, the old one stays."""
        self._appended = 0
        fresh = self._path.with_suffix(".new")
        lines = b"".join(encode(line) + b"\n" for line in (self._header, *records))
        try:
            descriptor = os.open(fresh, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_TRUNC, 0o600)
        except OSError as error:
            self._note_gap(error)
            return
        try:
            _write_whole(descriptor, lines)
            fresh.replace(self._path)
            descriptor, self._descriptor, self.has_gap = self._descriptor, descriptor, False
        except OSError as error:
            self._note_gap(error)
            with contextlib.suppress(OSError):
                fresh.unlink()
        if descriptor >= 0:
            os.close(descriptor)

    def _note_gap(self, error: OSError) -> None:
        if not self.has_gap:
            logging.warning(
                "cannot write %s: %s. Jobs run on, but would run again if the starter were "
                "killed before there is room",
                self._path,
                error.strerror,
            )
        self.has_gap = True


def _write_whole(descriptor: int, data: bytes) -> None:
    if os.write(descriptor, data) < len(data):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
