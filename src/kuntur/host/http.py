"""Blocking HTTP to the server's Unix socket."""

import http.client

from kuntur.host.home import Home


class ServerConnection(http.client.HTTPConnection):
    """`http.client` starts far faster than any other client, which commands feel."""

    def __init__(self, home: Home) -> None:
        super().__init__("kuntur", blocksize=2**18)
        self._home = home

    def connect(self) -> None:
        self.sock = self._home.dial("server")
