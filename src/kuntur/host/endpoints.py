"""Where a server is, and how to reach it with blocking HTTP."""

import http.client
import os
import socket
import struct
from typing import Protocol

from kuntur.host.home import Home

_CREDENTIALS = struct.Struct("iII")  # pid, uid, gid


class WrongServer(ConnectionError):
    """What answers is not the pool's server. Nothing was sent to it."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause)
        self.remedy = remedy


class Endpoint(Protocol):
    @property
    def key(self) -> str:
        """Stays the same for one pool, through new tokens and addresses. Fit for a file's name."""

    @property
    def name(self) -> str:
        """For people: an address, or a folder."""

    def connection(self) -> http.client.HTTPConnection:
        """Not yet connected. Its requests carry the caller's credentials."""


class LocalEndpoint:
    """The Unix socket in a pool's home."""

    key = "local"

    def __init__(self, home: Home) -> None:
        self.home = home
        self.name = str(home.path)

    def connection(self) -> http.client.HTTPConnection:
        return _LocalConnection(self.home)


class _LocalConnection(http.client.HTTPConnection):
    """`http.client` starts far faster than any other client, which commands feel."""

    def __init__(self, home: Home) -> None:
        super().__init__("kuntur", blocksize=2**18)
        self._home = home

    def connect(self) -> None:
        connection = self._home.dial("server")
        try:
            _check_listener(self._home, peer_uid(connection))
        except OSError:
            connection.close()
            raise
        self.sock = connection


def peer_uid(connection: socket.socket) -> int:
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    return int(_CREDENTIALS.unpack(credentials)[1])


def _check_listener(home: Home, uid: int) -> None:
    """Anyone who can write in a folder can put a socket there, and would be sent our secrets."""
    if uid in (os.geteuid(), 0):
        return
    if not home.is_shared():
        raise WrongServer(
            f"the pool in {home.path} belongs to another user (uid {uid})",
            "Set KUNTUR_HOME to a folder of your own, or unset it.",
        )
    if uid != home.path.stat().st_uid:
        raise WrongServer(
            f"the socket in {home.path} is that of uid {uid}, who does not own the folder",
            "Nothing was sent to it. Tell the pool's administrator.",
        )
