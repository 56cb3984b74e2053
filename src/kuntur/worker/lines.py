"""A transfer's connections, to its server and to its errand, which another thread can cut."""

import array
import contextlib
import fcntl
import http.client
import select
import socket
import termios
import threading
import time
from collections.abc import Iterable, Iterator

from kuntur.files import stream
from kuntur.files.access import Access
from kuntur.host.endpoints import Endpoint
from kuntur.protocol.codec import encode
from kuntur.protocol.errands import Begin, Request
from kuntur.protocol.transfers import BEAT_HEADER

_BEATS = 4  # in the time that counts as a stall
_ERRAND_END_SECONDS = 5.0
_SPARE_SECONDS = 5.0
_MOST_SPARES = 8


class TransferBroke(Exception):
    """The link or the server failed, so the same transfer may work later."""


class Cancellation:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._is_cancelled = False
        self._sockets: set[socket.socket] = set()

    def cancel(self) -> None:
        with self._lock:
            self._is_cancelled = True
            for connection in self._sockets:
                with contextlib.suppress(OSError):
                    # Beneath any TLS, which the transfer's thread is using.
                    socket.socket.shutdown(connection, socket.SHUT_RDWR)

    def check(self) -> None:
        if self._is_cancelled:
            raise TransferBroke("it was cancelled")

    def cuts(self, connection: socket.socket) -> None:
        with self._lock:
            self._sockets.add(connection)
        self.check()

    def forget(self, connection: socket.socket | None) -> None:
        with self._lock:
            self._sockets -= {connection}


class Spares:
    """Connections that have just served, since a TLS handshake costs more than a small transfer."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[tuple[float, Endpoint, http.client.HTTPConnection]] = []

    def take(self, server: Endpoint) -> http.client.HTTPConnection:
        with self._lock:
            self._drop_stale()
            for index in reversed(range(len(self._idle))):
                if self._idle[index][1] is server:
                    return self._idle.pop(index)[2]
        return server.connection()

    def give(self, server: Endpoint, connection: http.client.HTTPConnection) -> None:
        with self._lock:
            self._idle.append((time.monotonic(), server, connection))
            if len(self._idle) > _MOST_SPARES:
                self._idle.pop(0)[2].close()

    def _drop_stale(self) -> None:
        for spare in list(self._idle):
            since, _, connection = spare
            watch = select.poll()
            watch.register(connection.sock, select.POLLIN)
            if time.monotonic() - since > _SPARE_SECONDS or watch.poll(0):
                self._idle.remove(spare)
                connection.close()


class Line:
    """Requests about one attempt. A server that is merely waiting beats, so silence is a break."""

    def __init__(
        self,
        server: Endpoint,
        headers: dict[str, str],
        route: str,
        stall_seconds: float,
        cancellation: Cancellation,
        spares: Spares,
    ) -> None:
        self._server, self._spares = server, spares
        self._connection: http.client.HTTPConnection | None = None
        self._headers = headers | {BEAT_HEADER: str(stall_seconds / _BEATS)}
        self._route, self._stall_seconds, self._cancellation = route, stall_seconds, cancellation
        self._socket: socket.socket | None = None

    def close(self) -> None:
        """The next request connects again."""
        self._cancellation.forget(self._socket)
        if self._connection is not None:
            self._connection.close()

    def release(self) -> None:
        """After an answer that was read to its end."""
        self._cancellation.forget(self._socket)
        if self._connection is not None and self._connection.sock is not None:
            self._spares.give(self._server, self._connection)
            self._connection = None

    def download(
        self, what: str, body: object = None, headers: dict[str, str] | None = None
    ) -> Iterator[stream.Item]:
        with self._ask(what, body, headers or {}) as response:
            yield from stream.from_stream(response.read)
            response.read()  # to its end, so that the connection serves again

    def tell(self, what: str, body: object) -> None:
        with self._ask(what, body, {}) as response:
            response.read()

    def upload(self, what: str, chunks: Iterable[bytes]) -> bytes | None:
        """The answer; None if the attempt has its ticket already."""
        http_connection = self._connect()
        connection = http_connection.sock
        headers = self._headers | {"Transfer-Encoding": "chunked"}
        http_connection.request("PUT", f"{self._route}/{what}", None, headers)
        with contextlib.suppress(ConnectionError):  # an early refusal can still be read
            for chunk in chunks:
                self._send(connection, b"%x\r\n%b\r\n" % (len(chunk), chunk))
            self._send(connection, b"0\r\n\r\n")
        connection.settimeout(self._stall_seconds)
        with http_connection.getresponse() as response:
            if response.status == http.client.GONE:
                self.close()
                return None
            _check(response)
            return response.read()

    def _ask(self, what: str, body: object, headers: dict[str, str]) -> http.client.HTTPResponse:
        connection = self._connect()
        method, data = ("GET", None) if body is None else ("POST", encode(body))
        connection.request(method, f"{self._route}/{what}", data, self._headers | headers)
        response = connection.getresponse()
        _check(response)
        return response

    def _connect(self) -> http.client.HTTPConnection:
        if self._connection is None or self._connection.sock is None:
            self.close()
            self._connection = self._spares.take(self._server)
        if self._connection.sock is None:
            self._connection.connect()
        connection: socket.socket = self._connection.sock
        self._socket = connection
        connection.settimeout(self._stall_seconds)
        self._cancellation.cuts(connection)
        return self._connection

    def _send(self, connection: socket.socket, data: bytes) -> None:
        """The beats pile up unread meanwhile, as the start of the answer."""
        view, heard_at, unread = memoryview(data), time.monotonic(), _unread(connection)
        connection.settimeout(self._stall_seconds / _BEATS)
        while view:
            try:
                view, heard_at = view[connection.send(view[: 2**16]) :], time.monotonic()
            except TimeoutError:
                if unread != (unread := _unread(connection)):
                    heard_at = time.monotonic()
                elif time.monotonic() - heard_at >= self._stall_seconds:
                    raise


def _unread(connection: socket.socket) -> int:
    count = array.array("i", [0])
    fcntl.ioctl(connection, termios.FIONREAD, count)
    return count[0]


def _check(response: http.client.HTTPResponse) -> None:
    if response.status != http.client.OK:
        with response:
            said = response.read(1000).decode(errors="replace")
        raise TransferBroke(f"the server answered {response.status}: {said}")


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
