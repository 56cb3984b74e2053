"""Where a server is, and how to reach it with blocking HTTP."""

import http.client
from typing import Protocol

from kuntur.host.home import Home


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
        self.sock = self._home.dial("server")
