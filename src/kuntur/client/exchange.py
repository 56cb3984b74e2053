"""One HTTP/1.1 request and its answer, on a socket that is used for nothing else.

Importing `http.client` loads `email` and `ssl`, which would take a fifth of a short command's time.
"""

import io
import re
import socket
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

OK, UNAUTHORIZED, FORBIDDEN, UNAVAILABLE = 200, 401, 403, 503

_PIECE_BYTES = 2**18
_BUFFER_BYTES = 2**16
_LONGEST_LINE = 2**16
_MOST_HEADERS = 100


class BrokenAnswer(ConnectionError):
    """It ended too soon, or is not HTTP."""


class Stream(Protocol):
    def read(self, size: int = ..., /) -> bytes: ...
    def seek(self, offset: int, /) -> object: ...


def send_request(
    connection: socket.socket,
    method: str,
    path: str,
    headers: Mapping[str, str],
    body: bytes | Stream,
) -> None:
    if re.search("[^!-~]", path):
        raise ValueError(f"{path!r} must be quoted to be a request's path")
    lines = [f"{method} {path} HTTP/1.1", *map(": ".join, headers.items())]
    head = "\r\n".join(lines).encode()
    if isinstance(body, bytes):
        connection.sendall(b"%b\r\nContent-Length: %d\r\n\r\n%b" % (head, len(body), body))
        return
    connection.sendall(head + b"\r\nTransfer-Encoding: chunked\r\n\r\n")
    body.seek(0)
    while piece := body.read(_PIECE_BYTES):
        connection.sendall(b"%x\r\n%b\r\n" % (len(piece), piece))
    connection.sendall(b"0\r\n\r\n")


class Answer(io.BufferedReader):
    """Reads as the body. One that is cut short raises `BrokenAnswer` where it ends."""

    def __init__(self, source: io.BufferedReader) -> None:
        version, _, rest = _line(source).partition(" ")
        status, _, self.reason = rest.partition(" ")
        if not version.startswith("HTTP/1."):
            raise BrokenAnswer("the answer is not HTTP")
        self.status = _number(status, 10)
        self.headers = headers = _headers(source)  # by their names in lower case
        sizes: Iterator[int]
        if headers.get("transfer-encoding", "").lower() == "chunked":
            sizes = _chunk_sizes(source)
        elif "content-length" in headers:
            sizes = iter([_number(headers["content-length"], 10)])
        else:  # its end could not be told from a broken link
            raise BrokenAnswer(f"the answer ({self.status} {self.reason}) does not give its length")
        super().__init__(_Body(source, sizes), _BUFFER_BYTES)


class _Body(io.RawIOBase):
    """The next bytes of `source`, in pieces of the given sizes."""

    def __init__(self, source: io.BufferedReader, sizes: Iterator[int]) -> None:
        self._source, self._sizes, self._left = source, sizes, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        self._left = self._left or next(self._sizes, 0)
        if not self._left:
            return 0
        # Not `readinto1`, which may wait for more although it has something to give.
        data = self._source.read1(min(self._left, len(view := memoryview(buffer))))
        if not data:
            raise _cut_short()
        view[: len(data)] = data
        self._left -= len(data)
        return len(data)


def _chunk_sizes(source: io.BufferedReader) -> Iterator[int]:
    while size := _number(_line(source).partition(";")[0], 16):
        yield size
        if _line(source):
            raise BrokenAnswer("a chunk of the answer is longer than it says")
    _headers(source)


def _headers(source: io.BufferedReader) -> dict[str, str]:
    headers: dict[str, str] = {}
    for _ in range(_MOST_HEADERS):
        if not (line := _line(source)):
            return headers
        name, _colon, value = line.partition(":")
        headers[name.lower()] = value.strip()
    raise BrokenAnswer("the answer has too many headers")


def _line(source: io.BufferedReader) -> str:
    line = source.readline(_LONGEST_LINE)
    if len(line) == _LONGEST_LINE:
        raise BrokenAnswer("the answer is not HTTP")
    if not line.endswith(b"\n"):
        raise _cut_short()
    return line.decode("latin-1").rstrip()


def _number(text: str, base: int) -> int:
    try:
        if text.isalnum():
            return int(text, base)
    except ValueError:
        pass
    raise BrokenAnswer("the answer is not HTTP")


def _cut_short() -> BrokenAnswer:
    return BrokenAnswer("the server hung up before it had answered in full")
