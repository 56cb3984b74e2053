"""`http.client` on an endpoint, for those who keep a connection or take over its socket."""

import http.client
import socket
from collections.abc import Callable, Mapping
from typing import Any


class Connection(http.client.HTTPConnection):
    def __init__(self, dial: Callable[[], socket.socket], headers: Mapping[str, str]) -> None:
        super().__init__("kuntur", blocksize=2**18)
        self._dial, self._headers = dial, headers

    def connect(self) -> None:
        self.sock = self._dial()

    def putrequest(self, method: str, url: str, *arguments: Any, **options: Any) -> None:
        super().putrequest(method, url, skip_host=True)
        for name, value in self._headers.items():
            self.putheader(name, value)
