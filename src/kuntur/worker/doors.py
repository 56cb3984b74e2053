"""How transfers, Chirp and shells reach a server by HTTP, beside the link."""

import http.client
import select
import threading
import time
from typing import NamedTuple

from kuntur.host.endpoints import Endpoint

_SPARE_SECONDS = 5.0
_MOST_SPARES = 8


class Door(NamedTuple):
    """A server, and the headers by which it knows this worker and the epoch."""

    server: Endpoint
    headers: dict[str, str]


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
