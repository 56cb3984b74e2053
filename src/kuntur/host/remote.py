"""A server on the network, as a token describes it."""

import functools
import hashlib
import socket
import ssl

from kuntur.host.endpoints import Endpoint, WrongServer
from kuntur.protocol.tokens import Token, parse_token, server_name_for

CONNECT_SECONDS = 10.0  # for each of the host's addresses, and again for the handshake
_SILENCE_SECONDS = 300.0


def endpoint_of(token: str) -> "RemoteEndpoint":
    """Raises a KunturError if the text is not a token."""
    return RemoteEndpoint(parse_token(token))


class RemoteEndpoint(Endpoint):
    def __init__(self, token: Token) -> None:
        self.token = token
        self.key = token.pool
        self.name = str(token.address)
        self.authorization = f"Bearer {token.text()}"
        self.headers = {"Host": self.name, "Authorization": self.authorization}

    def dial(self) -> socket.socket:
        token = self.token
        with socket.create_connection(token.address, CONNECT_SECONDS) as plain:
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            notice_dead_peer(plain)
            secure = _context().wrap_socket(plain, server_hostname=server_name_for(token.pin))
        if hashlib.sha256(secure.getpeercert(binary_form=True) or b"").digest() != token.pin:
            secure.close()
            raise self.wrong_server()
        secure.settimeout(_SILENCE_SECONDS)
        return secure

    def wrong_server(self) -> WrongServer:
        return WrongServer(
            f"the server at {self.name} does not have the certificate that the token pins",
            "The token was not sent. If the pool was set up afresh, get a new one.",
        )


def notice_dead_peer(connection: socket.socket) -> None:
    """Have the kernel break the connection after a minute in which the other host is silent."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 30)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 10)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPCNT, 3)


@functools.cache
def _context() -> ssl.SSLContext:
    """The pin is the whole check, so neither an authority nor this machine's clock has a say."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    return context
