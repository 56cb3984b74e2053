"""Hold Chirp's listening socket, which the worker serves.

The starter outlives workers, so the port stays the same, and a job that connects between two
workers waits. The worker borrows it, with the secret of the cookies, at `run/chirp.sock`.
"""

import contextlib
import logging
import os
import socket

from msgspec.structs import replace

from kuntur.host.chirp_cookies import cookie_of
from kuntur.host.home import Home
from kuntur.protocol.chirp import CONFIG_FILE
from kuntur.protocol.starter import Launch
from kuntur.starter.loop import Loop


class ChirpPort:
    def __init__(self, home: Home, loop: Loop) -> None:
        self._listener: socket.socket | None = None
        self._secret = os.urandom(32)
        self._door = home.listen("chirp")
        loop.watch(self._door, self._lend)

    @property
    def is_open(self) -> bool:
        return self._listener is not None

    def furnish(self, launch: Launch) -> Launch:
        if not launch.has_chirp or (listener := self._open()) is None:
            return launch
        host, port = listener.getsockname()
        line = f"{host} {port} {cookie_of(launch.key, self._secret)}\n"
        return replace(launch, files=launch.files | {CONFIG_FILE: line})

    def _open(self) -> socket.socket | None:
        try:
            self._listener = self._listener or socket.create_server(("127.0.0.1", 0), backlog=1024)
        except OSError as error:
            logging.warning("jobs get no Chirp, as it cannot listen on 127.0.0.1: %s", error)
        return self._listener

    def _lend(self) -> None:
        with contextlib.suppress(OSError), self._door.accept()[0] as worker:
            if listener := self._open():
                socket.send_fds(worker, [self._secret], [listener.fileno()])
