"""A server on the network, as a token describes it. A pool with a standby has several."""

import contextlib
import functools
import hashlib
import socket
import ssl
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from kuntur.errors import KunturError
from kuntur.host.endpoints import Endpoint, WrongServer
from kuntur.host.home import Home, replace_file
from kuntur.protocol.addresses import Address, parse_address
from kuntur.protocol.api import MAX_SERVERS
from kuntur.protocol.tokens import Token, parse_token, server_name_for

if TYPE_CHECKING:
    from asyncio import StreamReader, StreamWriter

_ESTABLISHED = 1  # the state, which is the first byte of struct tcp_info
CONNECT_SECONDS = 10.0  # for each of the host's addresses, and again for the handshake
_GLANCE_SECONDS = 1.5  # the same, while another server may be the active one
_SILENCE_SECONDS = 300.0


def endpoint_of(token: str, home: Home | None = None) -> "RemoteEndpoint":
    """Raises a KunturError if the text is not a token. What it learns is kept in `home`."""
    return RemoteEndpoint(parse_token(token), home)


class RemoteEndpoint(Endpoint):
    def __init__(self, token: Token, home: Home | None = None) -> None:
        self.token = token
        self.key = token.pool
        self.name = str(token.address)
        self.authorization = f"Bearer {token.text()}"
        self.headers = {"Host": self.name, "Authorization": self.authorization}
        self.addresses = [token.address, *token.others]  # the likeliest to be active first
        self._notes = home.path / "known-servers" / f"{self.key}@{self.name}" if home else None
        with contextlib.suppress(OSError, UnicodeError):
            self._adopt(self._notes.read_text().split() if self._notes else ())

    @property
    def has_standby(self) -> bool:
        return len(self.addresses) > 1

    def learn(self, servers: Iterable[str]) -> None:
        """What the active server says that all of them are."""
        active = self.addresses[0]
        self._adopt(servers)
        self.prefer(active)
        if self._notes is not None:
            with contextlib.suppress(OSError):
                self._notes.parent.mkdir(parents=True, exist_ok=True)
                _keep(self._notes, self.addresses)

    def prefer(self, address: Address) -> None:
        self.addresses = list(dict.fromkeys([address, *self.addresses]))

    def dial(self) -> socket.socket:
        """Only the active server listens, but one that is stopped keeps a caller waiting."""
        failures: dict[Address, OSError] = {}
        for seconds in (_GLANCE_SECONDS,) * self.has_standby + (CONNECT_SECONDS,):
            for address in self.addresses:
                if address in failures and not isinstance(failures[address], TimeoutError):
                    continue
                try:
                    connection = self._dial(address, seconds)
                except OSError as error:
                    failures[address] = error
                    continue
                self.prefer(address)
                return connection
            if self.has_standby and not all(isinstance(e, TimeoutError) for e in failures.values()):
                break  # one of them may be about to take over, and the caller tries again
        passing = (error for error in failures.values() if not isinstance(error, WrongServer))
        raise next(passing, failures[self.token.address])

    def has_moved_from(self, silent: tuple[object, ...]) -> bool:
        for address in self.addresses:
            with contextlib.suppress(OSError):
                if all(place[:2] != silent[:2] for *_, place in socket.getaddrinfo(*address)):
                    self._dial(address, _GLANCE_SECONDS).close()
                    self.prefer(address)
                    return True
        return False

    def wrong_server(self) -> WrongServer:
        return WrongServer(
            f"the server at {self.name} does not have the certificate that the token pins",
            "The token was not sent. If the pool was set up afresh, get a new one.",
        )

    def _adopt(self, servers: Iterable[str]) -> None:
        with contextlib.suppress(KunturError):
            told = [parse_address(text) for text in servers][:MAX_SERVERS]
            self.addresses = list(dict.fromkeys([*told, self.token.address, *self.token.others]))

    def _dial(self, address: Address, seconds: float) -> socket.socket:
        pin = self.token.pin
        with socket.create_connection(address, seconds) as plain:
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            notice_dead_peer(plain)
            secure = _context().wrap_socket(plain, server_hostname=server_name_for(pin))
        if not _shows(secure, pin):
            secure.close()
            raise self.wrong_server()
        secure.settimeout(_SILENCE_SECONDS)
        return secure


async def dial_pinned(address: Address, pin: bytes) -> "tuple[StreamReader, StreamWriter]":
    import asyncio

    name = server_name_for(pin)
    reader, writer = await asyncio.open_connection(*address, ssl=_context(), server_hostname=name)
    if not _shows(writer.get_extra_info("ssl_object"), pin):
        writer.transport.abort()
        raise ConnectionError(f"the server at {address} has another certificate")
    return reader, writer


def is_established(connection: socket.socket) -> bool:
    """Is it a TCP connection that neither end has closed?"""
    try:
        return connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1)[0] == _ESTABLISHED
    except OSError:
        return False


def notice_dead_peer(connection: socket.socket) -> None:
    """Have the kernel break the connection after a minute in which the other host is silent."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 30)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 10)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPCNT, 3)


def _keep(file: Path, addresses: list[Address]) -> None:
    replace_file(file, "".join(f"{address}\n" for address in addresses), 0o644)


def _shows(secure: ssl.SSLSocket | ssl.SSLObject, pin: bytes) -> bool:
    return hashlib.sha256(secure.getpeercert(binary_form=True) or b"").digest() == pin


@functools.cache
def _context() -> ssl.SSLContext:
    """The pin is the whole check, so neither an authority nor this machine's clock has a say."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    return context
