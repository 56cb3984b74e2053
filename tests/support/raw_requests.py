"""Raw requests to a test's shared pool, for what the client would never send."""

import contextlib
import http.client
import json
import socket
import ssl

from kuntur.client.transport import Transport
from kuntur.protocol.addresses import parse_address
from kuntur.protocol.codec import Decoder
from kuntur.protocol.tokens import IssuedToken, NewToken


def issue(pool, user, rights="WRITE", lifetime=None, address=None):
    """A token, without the cost of starting a command."""
    wanted = NewToken(user, tuple(rights.split(",")), lifetime, address)
    return Transport(pool.home).call("POST", "/tokens", wanted, Decoder(IssuedToken)).token


def dial(pool):
    """A TLS connection that has said nothing yet."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context.wrap_socket(socket.create_connection(parse_address(pool.address), 30))


def send(connection, token, method, path, body=None, length=None):
    data = b"" if body is None else json.dumps(body).encode()
    path = path if path.startswith("/") else f"/api/v1/{path}"
    head = f"{method} {path} HTTP/1.1\r\nHost: pool\r\nContent-Length: {length or len(data)}\r\n"
    head += f"Authorization: Bearer {token}\r\n" if token else ""
    connection.sendall(f"{head}\r\n".encode() + data)


def reply(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response.status, response.read().decode()


def ask(pool, token, method, path, body=None, length=None):
    """The status and the text of the answer."""
    with dial(pool) as connection:
        send(connection, token, method, path, body, length)
        return reply(connection)


def wait_for_close(connection):
    """Raises TimeoutError if the server keeps the connection open."""
    with contextlib.suppress(ConnectionError, ssl.SSLError):
        while connection.recv(2**16):
            pass
