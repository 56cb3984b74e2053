"""Connections between a job's nodes, on which each side has proved that it knows the secret.

The listener sends a challenge; the caller answers with its own and a proof; the listener proves
itself last, so a stranger gets nothing but random bytes. Each frame then carries an HMAC under a
key of its connection and direction, over its number, kind and content. Nothing is encrypted.
"""

from __future__ import annotations

import contextlib
import hmac
import json
import os
import socket
import struct
import threading
import time
from collections.abc import Callable
from enum import IntEnum
from typing import Any

_NONCE = _TAG = 32
_HEADER = struct.Struct("!BI")
_LARGEST = 4 * 2**20
_GREETING_SECONDS = 10


class Kind(IntEnum):
    MESSAGE = 0
    STDIN = 1
    STDOUT = 2
    STDERR = 3


def in_background(work: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


def _tag(key: bytes, content: bytes) -> bytes:
    return hmac.digest(key, content, "sha256")


def _take(connection: socket.socket, size: int) -> bytes:
    taken = bytearray()
    while len(taken) < size:
        piece = connection.recv(size - len(taken))
        if not piece:
            raise ConnectionError("the other side hung up")
        taken += piece
    return bytes(taken)


def _expect(connection: socket.socket, tag: bytes) -> None:
    if not hmac.compare_digest(_take(connection, _TAG), tag):
        raise ConnectionError("the other side does not know the job's secret")


def hang_up(connection: socket.socket) -> None:
    """Unlike closing it, this wakes a thread that waits on it."""
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


class Channel:
    """Any thread may send, and one may receive. Receiving raises OSError at the end."""

    def __init__(self, connection: socket.socket, sending: bytes, receiving: bytes) -> None:
        connection.settimeout(None)  # the other side may be suspended for any time
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.connection = connection
        self._sending, self._receiving = sending, receiving
        self._sent = self._received = 0
        self._lock = threading.Lock()

    def send(self, kind: Kind, content: bytes) -> None:
        frame = _HEADER.pack(kind, len(content)) + content
        with self._lock:
            self._sent += 1
            tag = _tag(self._sending, self._sent.to_bytes(8, "big") + frame)
            self.connection.sendall(frame + tag)

    def receive(self) -> tuple[int, bytes]:
        header = _take(self.connection, _HEADER.size)
        kind, size = _HEADER.unpack(header)
        if size > _LARGEST:
            raise ConnectionError("a message was altered on the way")
        content = _take(self.connection, size)
        self._received += 1
        tag = _tag(self._receiving, self._received.to_bytes(8, "big") + header + content)
        if not hmac.compare_digest(_take(self.connection, _TAG), tag):
            raise ConnectionError("a message was altered on the way")
        return kind, content

    def tell(self, **message: object) -> None:
        """A broken connection is left for the receiving thread to find."""
        with contextlib.suppress(OSError):
            self.send(Kind.MESSAGE, json.dumps(message).encode())

    def hear(self) -> dict[str, Any]:
        message: dict[str, Any] = json.loads(self.receive()[1])
        return message

    def send_all(self, kind: Kind, descriptor: int) -> None:
        """An empty frame marks the end."""
        with contextlib.suppress(OSError):
            try:
                for piece in iter(lambda: os.read(descriptor, 65536), b""):
                    self.send(kind, piece)
            finally:
                self.send(kind, b"")

    def close(self) -> None:
        hang_up(self.connection)
        self.connection.close()


def dial(address: str, port: int, secret: bytes) -> Channel:
    """Raises OSError. Callers try again, as the time-out may be due to a suspension."""
    connection = socket.create_connection((address, port), _GREETING_SECONDS)
    try:
        if connection.getsockname() == connection.getpeername():
            # The kernel gave us the very port that node 0 is about to need.
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            raise ConnectionRefusedError("Connection refused")
        ours = os.urandom(_NONCE)
        both = _take(connection, _NONCE) + ours
        connection.sendall(ours + _tag(secret, b"caller" + both))
        _expect(connection, _tag(secret, b"listener" + both))
    except OSError:
        connection.close()
        raise
    return Channel(connection, _tag(secret, b"up" + both), _tag(secret, b"down" + both))


class Listener:
    """Calls `serve`, in a thread of its own, for each caller who knows the secret.

    No caller has a deadline. When too many have yet to answer, the oldest is dropped.
    """

    def __init__(
        self, address: str, port: int, secret: bytes, nodes: int, serve: Callable[[Channel], None]
    ) -> None:
        self._secret, self._serve = secret, serve
        self._most_unproven = 64 + nodes
        self._unproven: list[socket.socket] = []
        self._lock = threading.Lock()
        self._is_closed = False
        self._socket = _listen(address, port)
        self.port: int = self._socket.getsockname()[1]
        self._thread = in_background(self._accept)

    def close(self) -> None:
        if self._is_closed:
            return
        self._is_closed = True
        hang_up(self._socket)
        self._thread.join()
        self._socket.close()
        with self._lock:
            for connection in self._unproven:
                hang_up(connection)

    def _accept(self) -> None:
        while not self._is_closed:
            try:
                connection, _ = self._socket.accept()
            except OSError:
                time.sleep(0 if self._is_closed else 0.05)
                continue
            with self._lock:
                self._unproven.append(connection)
                if len(self._unproven) > self._most_unproven:
                    hang_up(self._unproven.pop(0))
            in_background(self._greet, connection)

    def _greet(self, connection: socket.socket) -> None:
        try:
            try:
                ours = os.urandom(_NONCE)
                connection.sendall(ours)
                both = ours + _take(connection, _NONCE)
                _expect(connection, _tag(self._secret, b"caller" + both))
            finally:
                with self._lock, contextlib.suppress(ValueError):
                    self._unproven.remove(connection)
            connection.sendall(_tag(self._secret, b"listener" + both))
            keys = _tag(self._secret, b"down" + both), _tag(self._secret, b"up" + both)
            self._serve(Channel(connection, *keys))
        except OSError:
            connection.close()


def _listen(address: str, port: int) -> socket.socket:
    family, _, _, _, place = socket.getaddrinfo(address, port, type=socket.SOCK_STREAM)[0]
    listener = socket.socket(family)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(place if _is_ours(family, address) else ("", port))
        listener.listen(1024)
    except OSError:
        listener.close()
        raise
    return listener


def _is_ours(family: socket.AddressFamily, address: str) -> bool:
    """Behind a NAT, the address at which others reach us is on none of our interfaces."""
    with socket.socket(family) as probe:
        try:
            probe.bind((address, 0))
        except OSError:
            return False
    return True
