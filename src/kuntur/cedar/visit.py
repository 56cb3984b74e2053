"""A client that has proved its user, and the way to the server as that user."""

import socket
from collections.abc import Callable
from dataclasses import dataclass

from kuntur.cedar.wire import Channel
from kuntur.client.pool import Pool
from kuntur.client.transport import Transport
from kuntur.formats.config import Config
from kuntur.host.endpoints import Endpoint
from kuntur.host.home import Home
from kuntur.protocol.tokens import Identity


@dataclass(frozen=True)
class Visit:
    channel: Channel
    pool: Pool
    identity: Identity
    config: Config
    address: str  # the gateway's, as ads write it
    spend: Callable[[int], None]
    """Counts bytes that are kept for the user, or given back. Raises PoolError at the limit."""

    def may_manage(self, user: object) -> bool:
        return self.identity.is_administrator or user == self.identity.user


class _Vouched(Endpoint):
    def __init__(self, home: Home, dial: Callable[[], socket.socket]) -> None:
        self.key, self.name, self.headers = "local", str(home.path), {"Host": "kuntur"}
        self._dial = dial

    def dial(self) -> socket.socket:
        return self._dial()


class VouchedTransport(Transport):
    """On connections that the server takes for a user's. It never starts a pool."""

    def __init__(self, home: Home, dial: Callable[[], socket.socket]) -> None:
        super().__init__(home)
        self._endpoint = _Vouched(home, dial)

    @property
    def is_personal(self) -> bool:
        return False
