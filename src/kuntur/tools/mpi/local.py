"""Sockets in a node's private folder, which only the job's account can enter."""

from __future__ import annotations

import contextlib
import socket
from collections.abc import Callable

from .channel import in_background


def serve(path: str, handle: Callable[[socket.socket], None]) -> None:
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(path)
    listener.listen(1024)

    def attend(connection: socket.socket) -> None:
        with connection, contextlib.suppress(OSError, EOFError):
            handle(connection)

    def accept() -> None:
        while True:
            in_background(attend, listener.accept()[0])

    in_background(accept)
