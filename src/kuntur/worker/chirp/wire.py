"""Chirp's requests as they come from a job: a line of words, and for some verbs data after it."""

import asyncio
import re
import time
from typing import NamedTuple

from kuntur.protocol.chirp import Error, Refusal

LONGEST_LINE = 5120

# Each verb's words (w), which come first, and numbers (n).
_SHAPES = {
    verb: shape
    for shape, verbs in {
        "": "version kuntur_why",
        "n": "close fsync fstat fstatfs whoami",
        "nn": "read write fchmod ftruncate",
        "nnn": "pread pwrite lseek fchown",
        "nnnnn": "sread swrite",
        "w": "cookie get_job_attr get_job_attr_delayed ulog getfile getdir getlongdir stat lstat "
        "statfs unlink rmdir rmall kuntur_config",
        "wn": "mkdir readlink access chmod truncate whoareyou kuntur_evaluate",
        "wnn": "putfile chown lchown utime",
        "ww": "set_job_attr set_job_attr_delayed rename link symlink",
        "wwn": "open",
    }.items()
    for verb in verbs.split()
}
_WORD = re.compile(rb"(?:\\.|[^\\\s])+", re.DOTALL)
_ESCAPE = re.compile(rb"\\(.)", re.DOTALL)
_NUMBER = re.compile(rb"[+-]?\d{1,18}")


class Hopeless(Refusal):
    """There is no telling where the next request begins, so the connection ends."""


class Request(NamedTuple):
    verb: str
    words: tuple[bytes, ...]
    numbers: tuple[int, ...]


class Client:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.awaited_since: float | None = None  # while data that it announced is yet to come
        self._reader, self._writer = reader, writer

    async def request(self) -> Request:
        """Raises EOFError or OSError if the client has gone, and a Refusal for nonsense."""
        line = b""
        while not line or _is_continued(line):
            try:
                line += await self._reader.readuntil(b"\n")
            except asyncio.LimitOverrunError:
                line = bytes(LONGEST_LINE + 1)
            if len(line) > LONGEST_LINE:
                raise Hopeless(Error.TOO_BIG, f"a request may have {LONGEST_LINE} bytes")
        first, *rest = [_ESCAPE.sub(rb"\1", word) for word in _WORD.findall(line)] or [b""]
        verb = first.decode(errors="replace")
        if verb not in _SHAPES:
            raise Refusal(Error.INVALID, f"there is no verb {verb[:100]!r}")
        count = _SHAPES[verb].count("w")
        if len(rest) != len(_SHAPES[verb]) or not all(map(_NUMBER.fullmatch, rest[count:])):
            raise Refusal(Error.INVALID, f"the arguments do not fit {verb}")
        return Request(verb, tuple(rest[:count]), tuple(map(int, rest[count:])))

    async def take(self, size: int) -> bytes:
        self.awaited_since = time.monotonic()
        try:
            return await self._reader.readexactly(size)
        finally:
            self.awaited_since = None

    async def say(self, result: int, data: bytes = b"") -> None:
        await self.give(b"%d\n%b" % (result, data))

    async def give(self, data: bytes) -> None:
        if self._writer.is_closing():
            raise EOFError
        self._writer.write(data)
        await self._writer.drain()

    def close(self) -> None:
        self._writer.close()


def _is_continued(line: bytes) -> bool:
    """Is its line break an escaped one?"""
    return (len(line) - 1 - len(line[:-1].rstrip(b"\\"))) % 2 == 1
