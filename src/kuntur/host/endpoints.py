"""Where a server is, and how to reach it with blocking HTTP."""

import os
import socket
import struct
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from kuntur.host.home import Home

if TYPE_CHECKING:
    from http.client import HTTPConnection

_CREDENTIALS = struct.Struct("iII")  # pid, uid, gid


class WrongServer(ConnectionError):
    """What answers is not the pool's server. Nothing was sent to it."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause)
        self.remedy = remedy


class Endpoint(ABC):
    key: str  # stays the same for one pool, through new tokens and addresses; fit for a file's name
    name: str  # for people: an address, or a folder
    headers: Mapping[str, str]  # for each request; they carry the caller's credentials

    @property
    def has_standby(self) -> bool:
        return False

    def learn(self, servers: Iterable[str]) -> None:  # noqa: B027
        """The addresses of all the pool's servers. Only one on the network needs them."""

    def has_moved_from(self, silent: tuple[object, ...]) -> bool:
        """Is another server active than the one with that socket address?"""
        return False

    @abstractmethod
    def dial(self) -> socket.socket:
        """Raises `WrongServer` unless it is the pool's server that answers."""

    def connection(self) -> "HTTPConnection":
        """Not yet connected. Its requests carry the caller's credentials."""
        from kuntur.host.http_connection import Connection  # few commands need it

        return Connection(self.dial, self.headers)


class LocalEndpoint(Endpoint):
    """The Unix socket in a pool's home."""

    def __init__(self, home: Home) -> None:
        self.home = home
        self.key, self.name, self.headers = "local", str(home.path), {"Host": "kuntur"}

    def dial(self) -> socket.socket:
        connection = self.home.dial("server")
        try:
            _check_listener(self.home, peer_uid(connection))
        except OSError:
            connection.close()
            raise
        return connection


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
