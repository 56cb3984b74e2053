"""What the starter saw, kept outside the sandboxes for the starter that follows a killed one.

The journal is not synced, and neither are sandboxes. After a reboot nothing in either can be
trusted, so a journal from another boot is dropped, and the server finds those attempts lost.
"""

import logging
import os
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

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
        self._header = Header(_VERSION, Path("/proc/sys/kernel/random/boot_id").read_text().strip())
        self._descriptor = -1
        self._appended = 0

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
        try:
            self._appended += os.write(self._descriptor, encode(record) + b"\n")
        except OSError as error:
            logging.warning("cannot write %s: %s", self._path, error.strerror)

    def is_long(self) -> bool:
        return self._appended > _COMPACT_BYTES

    def rewrite(self, records: Iterable[Record]) -> None:
        self._appended = 0
        fresh = self._path.with_suffix(".new")
        fresh.write_bytes(b"".join(encode(line) + b"\n" for line in (self._header, *records)))
        fresh.replace(self._path)
        if self._descriptor >= 0:
            os.close(self._descriptor)
        self._descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND)
