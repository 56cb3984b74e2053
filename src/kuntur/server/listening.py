"""The server's sockets."""

import socket
import ssl
from dataclasses import dataclass, field

from kuntur.formats.config import Config
from kuntur.host.home import Home
from kuntur.protocol.link import LOCAL_ADDRESS


@dataclass(frozen=True)
class Listeners:
    local: socket.socket
    network: list[socket.socket] = field(default_factory=list)
    tls: ssl.SSLContext | None = None
    address: str = ""  # HOST:PORT, as other machines reach it
    sinful: str = LOCAL_ADDRESS  # the same, as ads and event logs write it


def open_listeners(home: Home, config: Config, address: str | None) -> Listeners:
    """With no address, for a personal pool. Called before the server gives up root."""
    return Listeners(home.listen("server"))
