"""Break a transfer off from another thread, by cutting the connections that it waits on."""

import contextlib
import socket
import threading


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
