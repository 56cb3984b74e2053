"""A transfer's HTTP connection to its server."""

import array
import contextlib
import fcntl
import http.client
import socket
import termios
import time
from collections.abc import Iterable, Iterator

from kuntur.files import stream
from kuntur.host.endpoints import Endpoint
from kuntur.protocol.codec import encode
from kuntur.protocol.transfers import BEAT_HEADER
from kuntur.worker.doors import Spares
from kuntur.worker.transfers.cancellation import Cancellation, TransferBroke

_BEATS = 4  # in the time that counts as a stall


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
