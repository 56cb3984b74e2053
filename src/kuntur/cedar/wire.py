"""CEDAR's framing: a message is packets, each a flag for the last, a length, and that many bytes.

An integer is 8 bytes, big-endian and signed. A string ends in NUL.
"""

import socket
import struct
import time

MAX_PACKET_BYTES = 2**20
_SENT_PACKET_BYTES = 2**16
_STALL_SECONDS = 3.0  # a client writes a packet at once, so one that stops halfway is broken
_HEADER = struct.Struct(">BI")
_INTEGER = struct.Struct(">q")
_NULL_STRING = b"\xff"


class Malformed(Exception):
    """What came is not CEDAR, or passes a limit. The connection cannot go on."""


class Incoming:
    """A whole message, to be read from its start."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._at = 0

    def integer(self) -> int:
        return int(_INTEGER.unpack(self._take(_INTEGER.size))[0])

    def byte(self) -> int:
        return self._take(1)[0]

    def string(self) -> str:
        if (end := self._data.find(b"\0", self._at)) < 0:
            raise Malformed("a string has no end")
        text, self._at = self._data[self._at : end], end + 1
        return "" if text == _NULL_STRING else text.decode(errors="surrogateescape")

    def rest(self) -> bytes:
        return self._take(len(self._data) - self._at)

    def _take(self, size: int) -> bytes:
        if self._at + size > len(self._data):
            raise Malformed("a message ends too soon")
        self._at += size
        return self._data[self._at - size : self._at]


def integer(number: int) -> bytes:
    return _INTEGER.pack(number)


def string(text: str) -> bytes:
    return text.replace("\0", " ").encode(errors="surrogateescape") + b"\0"


class Channel:
    """Raises OSError when the client goes away or keeps it waiting, and Malformed."""

    def __init__(self, connection: socket.socket, patience: float, most_bytes: int) -> None:
        self.patience = patience  # for a message to begin, or for the client to read
        self.most_bytes = most_bytes  # of a message
        self._socket = connection
        self._received = bytearray()
        self._message = bytearray()  # what has been written of the next one
        self._unsent = bytearray()

    def receive(self) -> Incoming:
        self.flush()
        if not self._received:
            self._receive_more(self.patience)
        data, spent = bytearray(), 0
        while True:
            deadline = time.monotonic() + _STALL_SECONDS
            is_last, size = _HEADER.unpack(self._read(_HEADER.size, deadline))
            if is_last > 1 or not (is_last or size):
                raise Malformed("a packet's header is not CEDAR's")
            spent += _HEADER.size + size
            if size > MAX_PACKET_BYTES or spent > self.most_bytes:
                limit = MAX_PACKET_BYTES if size > MAX_PACKET_BYTES else self.most_bytes
                raise Malformed(f"a message or packet passes the limit of {limit:,} bytes")
            data += self._read(size, deadline)
            if is_last:
                return Incoming(bytes(data))

    def write(self, *parts: bytes) -> None:
        """Add to the message that `send` ends."""
        for part in parts:
            self._message += part
        while len(self._message) > _SENT_PACKET_BYTES:
            self._pack(_SENT_PACKET_BYTES, is_last=False)

    def send(self, *parts: bytes) -> None:
        """It leaves by the next `receive` or `flush`, so that small messages share a write."""
        self.write(*parts)
        self._pack(len(self._message), is_last=True)

    def flush(self) -> None:
        if self._unsent:
            self._socket.settimeout(self.patience)
            self._socket.sendall(self._unsent)
            self._unsent.clear()

    def _pack(self, size: int, *, is_last: bool) -> None:
        self._unsent += _HEADER.pack(is_last, size) + self._message[:size]
        del self._message[:size]
        if len(self._unsent) > _SENT_PACKET_BYTES:
            self.flush()

    def _read(self, size: int, deadline: float) -> bytearray:
        while len(self._received) < size:
            self._receive_more(deadline - time.monotonic())
        data = self._received[:size]
        del self._received[:size]
        return data

    def _receive_more(self, seconds: float) -> None:
        self._socket.settimeout(max(seconds, 0.001))
        if not (data := self._socket.recv(_SENT_PACKET_BYTES)):
            raise ConnectionResetError("the client has gone")
        self._received += data
