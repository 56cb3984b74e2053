"""One end of a shell's stream: an HTTP request and its answer, both chunked, and both at once."""

import contextlib
import http.client
import io
import select
import ssl
from collections.abc import Mapping
from typing import Any

from kuntur.protocol.shell import HEADER, MAX_FRAME_BYTES, Kind

PIECE_BYTES = 2**16

_LONGEST_SIZE_LINE = 32
_NOT_NOW = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


def begin(
    connection: http.client.HTTPConnection, route: str, headers: Mapping[str, str]
) -> http.client.HTTPResponse:
    """If the answer is 200, nothing of its body has been read, and a `Channel` can take over."""
    connection.putrequest("POST", route)
    for name, value in {**headers, "Transfer-Encoding": "chunked"}.items():
        connection.putheader(name, value)
    connection.endheaders()
    response = http.client.HTTPResponse(connection.sock, method="POST")
    response.fp.close()
    unbuffered: Any = connection.sock.makefile("rb", buffering=0)
    response.fp = unbuffered
    response.begin()
    if response.status != http.client.OK:
        response.fp = io.BufferedReader(unbuffered)
    return response


class Channel:
    """Only `wait` blocks. All raise OSError once the other end has gone, or talks nonsense."""

    def __init__(self, connection: http.client.HTTPConnection) -> None:
        self._socket = connection.sock
        self._socket.setblocking(False)
        self._unsent = bytearray()
        self._chunked = bytearray()
        self._left_of_chunk = 0
        self._unframed = bytearray()

    @property
    def is_congested(self) -> bool:
        return len(self._unsent) > PIECE_BYTES

    def send(self, kind: Kind, data: bytes = b"") -> None:
        frame = HEADER.pack(kind, len(data)) + data
        self._unsent += b"%x\r\n%b\r\n" % (len(frame), frame)

    def wait(self, others: Mapping[int, int]) -> set[int]:
        """Send, until something has come or one of `others` has its event. Returns which have."""
        poll = select.poll()
        poll.register(self._socket, select.POLLIN | (select.POLLOUT if self._unsent else 0))
        for descriptor, events in others.items():
            poll.register(descriptor, events)
        has_come = isinstance(self._socket, ssl.SSLSocket) and self._socket.pending()
        # Not for ever: Python handles a signal that comes just before the call only after it.
        ready = {each for each, _ in poll.poll(0 if has_come else 1000)}
        # What the other end said before it went is still to be read, and then that raises.
        with contextlib.suppress(OSError):
            while self._unsent:
                del self._unsent[: self._socket.send(self._unsent[:PIECE_BYTES])]
        return ready

    def receive(self) -> list[tuple[int, bytes]]:
        try:
            data = self._socket.recv(4 * PIECE_BYTES)  # over a TLS record, so none is left half
        except _NOT_NOW:
            return []
        if not data:
            raise ConnectionResetError("the other end has hung up")
        self._chunked += data
        self._unchunk()
        frames = []
        while len(self._unframed) >= HEADER.size:
            kind, length = HEADER.unpack_from(self._unframed)
            if length > MAX_FRAME_BYTES:
                raise ConnectionAbortedError("a frame is too long")
            if len(self._unframed) < (end := HEADER.size + length):
                break
            frames.append((kind, bytes(self._unframed[HEADER.size : end])))
            del self._unframed[:end]
        return frames

    def _unchunk(self) -> None:
        while self._chunked:
            if self._left_of_chunk:
                piece = self._chunked[: self._left_of_chunk]
                self._unframed += piece
                self._left_of_chunk -= len(piece)
                del self._chunked[: len(piece)]
            elif (end := self._chunked.find(b"\n", 0, _LONGEST_SIZE_LINE)) >= 0:
                try:  # the line after a chunk is empty
                    self._left_of_chunk = abs(int(self._chunked[:end].strip() or b"0", 16))
                except ValueError:
                    raise ConnectionAbortedError("the answer is not in chunks") from None
                del self._chunked[: end + 1]
            elif len(self._chunked) < _LONGEST_SIZE_LINE:
                return
            else:
                raise ConnectionAbortedError("the answer is not in chunks")
