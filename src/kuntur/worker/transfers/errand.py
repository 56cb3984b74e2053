"""The worker's end of an errand: the process of `files/errands.py` that moves a job's URLs."""

import contextlib
import socket
import time
from collections.abc import Iterator

from kuntur.files import stream
from kuntur.files.access import Access
from kuntur.protocol.codec import encode
from kuntur.protocol.errands import Begin, Request
from kuntur.worker.transfers.cancellation import Cancellation

_ERRAND_END_SECONDS = 5.0


class Errand:
    """A process of the job's account, started when it is first needed. It is not trusted."""

    def __init__(self, access: Access, terms: Begin, cancellation: Cancellation) -> None:
        self._access, self._terms, self._cancellation = access, terms, cancellation
        self._socket: socket.socket | None = None

    def ask(self, request: Request) -> Iterator[stream.Item]:
        """Read it to its end before asking again. Raises OSError or BrokenStream."""
        if self._socket is None:
            self._socket = self._access.errand()
            self._cancellation.cuts(self._socket)
            self._socket.settimeout(self._terms.lifetime + 2 * self._terms.stall_seconds)
            self._socket.sendall(encode(self._terms) + b"\n")
        self._socket.sendall(encode(request) + b"\n")
        with self._socket.makefile("rb") as answer:
            yield from stream.from_stream(answer.read)

    def close(self) -> None:
        if (connection := self._socket) is None:
            return
        self._socket = None
        self._cancellation.forget(connection)
        with connection, contextlib.suppress(OSError):
            connection.shutdown(socket.SHUT_WR)
            deadline = time.monotonic() + _ERRAND_END_SECONDS
            connection.settimeout(_ERRAND_END_SECONDS)
            while connection.recv(2**16) and time.monotonic() < deadline:
                pass
