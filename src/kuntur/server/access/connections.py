"""Accept a shared pool's connections, and keep any one client from taking them all.

A connection is a stranger's until it shows a token. Strangers have a short time and little room,
and the oldest makes way for the newest: so those who only hold connections open lock nobody out,
not even at their own address. But one that has just begun its handshake is not cut for a newer, or
none in a crowd would ever finish. Users have a limit each, and neither they nor workers get all.
"""

import asyncio
import errno
import ipaddress
import logging
import resource
import socket
import ssl
import struct
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from aiohttp import web

from kuntur.formats.config import Config, knobs
from kuntur.formats.config.access_lists import IpAddress
from kuntur.host.endpoints import peer_uid
from kuntur.host.remote import is_established, notice_dead_peer
from kuntur.model.rights import Right
from kuntur.protocol import api
from kuntur.protocol.codec import encode
from kuntur.server.access.callers import Caller, Refused
from kuntur.server.access.listening import Listeners

IDLE_SECONDS = 300.0  # between the requests of one connection
_ACCEPTS_AT_ONCE = 64
_HANDSHAKE_SECONDS = 3.0
_BYTES_RECEIVED = struct.Struct("128xQ")  # in struct tcp_info
_SCARCE = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM)
_NOTICE_SECONDS = 60.0
_SHARES = {"users": 0.5, "workers": 0.75, "administrators": 1.0}


class Connection(web.RequestHandler):
    def __init__(self, server: web.Server, on_close: Callable[["Connection"], None]) -> None:
        super().__init__(
            server,
            loop=asyncio.get_running_loop(),
            keepalive_timeout=IDLE_SECONDS,
            access_log=None,  # type: ignore[arg-type]  # as aiohttp's own runner passes it
            auto_decompress=False,
        )
        self.uid: int | None = None  # on the Unix socket
        self.address: IpAddress | None = None  # on the network
        self.source = ""  # what it is counted under while it is a stranger's
        self.caller: Caller | None = None
        self.opened_at = time.monotonic()
        self.unopened: socket.socket | None = None  # until the event loop takes it over
        self.opening: asyncio.Task[None] | None = None
        self.tcp: socket.socket | None = None
        self.tls: ssl.SSLContext | None = None  # a personal pool's page goes without
        self._on_close = on_close

    def is_shaking_hands(self) -> bool:
        if self.tcp is None or time.monotonic() > self.opened_at + _HANDSHAKE_SECONDS:
            return False
        try:
            info = self.tcp.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _BYTES_RECEIVED.size)
            return bool(_BYTES_RECEIVED.unpack(info)[0])
        except (OSError, struct.error):
            return False

    def cut(self) -> None:
        if self.transport is not None:
            self.transport.abort()
        elif self.unopened is not None:
            self.unopened.close()
            self.unopened = None
        elif self.opening is not None:
            self.opening.cancel()
        self._on_close(self)

    def connection_lost(self, exc: BaseException | None) -> None:
        self._on_close(self)
        super().connection_lost(exc)

    def handle_error(
        self,
        request: web.BaseRequest,
        status: int = 500,
        exc: BaseException | None = None,
        message: str | None = None,
    ) -> web.StreamResponse:
        if status != 400:
            return super().handle_error(request, status, exc, message)
        # aiohttp would log an error that quotes the line, which may hold a token.
        problem = api.Problem(
            "the request is not HTTP, or has more than 128 headers or a line of over 8190 bytes"
        )
        response = web.Response(status=400, body=encode(problem), content_type="application/json")
        response.force_close()
        return response

    def log_exception(self, *args: Any, **kw: Any) -> None:
        if not isinstance(kw.get("exc_info"), web.RequestPayloadError | ConnectionError):
            super().log_exception(*args, **kw)


class Connections:
    def __init__(self, listeners: Listeners) -> None:
        self.by_token: dict[str, set[Connection]] = {}
        self._listeners = listeners
        self._tls = dict.fromkeys(listeners.network, listeners.tls)
        self._strangers: dict[Connection, None] = {}  # the oldest first
        self._by_source: dict[str, dict[Connection, None]] = {}
        self._by_user: Counter[str] = Counter()
        self._by_kind: Counter[str] = Counter()
        self._known: set[Connection] = set()
        self._openings: set[asyncio.Task[None]] = set()
        self._server: web.Server | None = None
        self._resting: list[socket.socket] = []
        self._noticed_at = -_NOTICE_SECONDS

    def configure(self, config: Config) -> None:
        self._most = config[knobs.MAX_CONNECTIONS]
        self._limit_name = "MAX_CONNECTIONS"
        # A connection may have a file open too.
        room = resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 3
        if 0 < room < self._most:
            self._most, self._limit_name = room, "a third of its limit on open files"
        self._most_per_user = config[knobs.MAX_CONNECTIONS_PER_USER]
        self._most_per_source = config[knobs.MAX_ANONYMOUS_CONNECTIONS]
        self._patience = config[knobs.SEC_DEFAULT_AUTHENTICATION_TIMEOUT]

    def serve_with(self, server: web.Server) -> None:
        self._server = server

    def listen_on(self, more: Listeners) -> None:
        """For a personal pool, which has no others on the network."""
        self._tls |= dict.fromkeys(more.network, more.tls)
        for listener in more.network:
            listener.setblocking(False)
            self._watch(listener)

    def stop_listening_on(self, more: Listeners) -> None:
        for listener in more.network:
            if listener in self._resting:
                self._resting.remove(listener)
            del self._tls[listener]
            asyncio.get_running_loop().remove_reader(listener)
            listener.close()

    def start(self) -> None:
        for listener in (self._listeners.local, *self._listeners.network):
            listener.setblocking(False)
            self._watch(listener)

    async def stop(self) -> None:
        for listener in (self._listeners.local, *self._listeners.network):
            asyncio.get_running_loop().remove_reader(listener)
            listener.close()

    def tick(self) -> None:
        while self._resting:
            self._watch(self._resting.pop())
        horizon = time.monotonic() - self._patience
        while self._strangers and (oldest := next(iter(self._strangers))).opened_at < horizon:
            oldest.cut()

    def admit(self, connection: Connection, caller: Caller) -> None:
        """Count the connection as the caller's, for each request. Raises if there is no room."""
        earlier = connection.caller
        if earlier == caller or connection.transport is None:
            return
        if earlier is None or (earlier.user, earlier.rights) != (caller.user, caller.rights):
            self._check_room(caller)
        self._forget(connection)
        connection.caller = caller
        self._known.add(connection)
        self._count(caller, 1)
        if caller.token is not None:
            self.by_token.setdefault(caller.token, set()).add(connection)

    def known(self) -> list[Connection]:
        return list(self._known)

    def _check_room(self, caller: Caller) -> None:
        if caller.is_local and Right.DAEMON in caller.rights:
            return  # root and the server's own account, who must get in to raise a limit
        kind = _kind(caller)
        # A thousand machines may share one join token.
        if kind != "workers" and self._by_user[caller.user] >= self._most_per_user:
            raise Refused(
                429,
                f"{caller.user} has {self._most_per_user} connections to the server, "
                "which is the limit (MAX_CONNECTIONS_PER_USER)",
                "Run fewer commands at once.",
            )
        is_full, most = len(self._known) >= self._most, int(self._most * _SHARES[kind])
        if is_full or self._by_kind[kind] >= most:
            cause = f"the server is at its limit of {self._most} connections ({self._limit_name})"
            cause += "" if is_full else f", of which {kind} may have {most}"
            self._notice(cause)
            raise Refused(503, cause, "Try again later, or have the limit raised.")

    def _count(self, caller: Caller, change: int) -> None:
        self._by_kind[_kind(caller)] += change
        self._by_user[caller.user] += change * (Right.DAEMON not in caller.rights)
        if not self._by_user[caller.user]:
            del self._by_user[caller.user]

    def _forget(self, connection: Connection) -> None:
        if connection in self._strangers:
            del self._strangers[connection], self._by_source[connection.source][connection]
            if not self._by_source[connection.source]:
                del self._by_source[connection.source]
        elif connection in self._known and (caller := connection.caller):
            self._known.remove(connection)
            self._count(caller, -1)
            if caller.token is not None:
                self.by_token[caller.token].remove(connection)
                if not self.by_token[caller.token]:
                    del self.by_token[caller.token]

    def _watch(self, listener: socket.socket) -> None:
        asyncio.get_running_loop().add_reader(listener, self._accept, listener)

    def _accept(self, listener: socket.socket) -> None:
        for _ in range(_ACCEPTS_AT_ONCE):
            try:
                accepted, peer = listener.accept()
            except OSError as error:
                if error.errno in _SCARCE:
                    self._notice(f"cannot accept a connection: {error.strerror}")
                    asyncio.get_running_loop().remove_reader(listener)
                    self._resting.append(listener)
                return
            tls = self._tls.get(listener)
            # If thousands dial at once, handshakes with those who gave up would take all the time.
            if tls is not None and not is_established(accepted):
                accepted.close()
            else:
                self._receive(accepted, peer, tls=tls)

    def receive_vouched(self, accepted: socket.socket, uid: int) -> None:
        self._receive(accepted, None, uid)

    def _receive(
        self,
        accepted: socket.socket,
        peer: Any,
        uid: int | None = None,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        assert self._server is not None
        connection = Connection(self._server, self._forget)
        if accepted.family == socket.AF_UNIX:
            connection.uid = peer_uid(accepted) if uid is None else uid
            connection.source = f"uid {connection.uid}"
        else:
            address = connection.address = ipaddress.ip_address(peer[0])
            connection.source = address.packed[:8].hex()  # one IPv6 host has a whole /64
            connection.tcp, connection.tls = accepted, tls
        if not self._make_way(connection.source):
            accepted.close()
            return
        self._strangers[connection] = None
        self._by_source.setdefault(connection.source, {})[connection] = None
        connection.unopened = accepted
        opening = connection.opening = asyncio.create_task(self._open(connection))
        self._openings.add(opening)
        opening.add_done_callback(self._openings.discard)

    def _make_way(self, source: str) -> bool:
        """False if it is the newcomer who must come again."""
        own = crowd = self._by_source.get(source, {})
        if len(crowd) < self._most_per_source:
            if len(self._strangers) < max(self._most // 4, _ACCEPTS_AT_ONCE):
                return True
            crowd = max(self._by_source.values(), key=len)
        oldest = next(iter(crowd))
        if len(crowd) <= len(own) + 1 and oldest.is_shaking_hands():
            return False
        oldest.cut()
        return True

    async def _open(self, connection: Connection) -> None:
        accepted, connection.unopened = connection.unopened, None
        if accepted is None:
            return
        loop = asyncio.get_running_loop()
        try:
            if connection.tls is None:
                await loop.connect_accepted_socket(lambda: connection, accepted)
            else:
                notice_dead_peer(accepted)
                await loop.connect_accepted_socket(
                    lambda: connection,
                    accepted,
                    ssl=connection.tls,
                    ssl_handshake_timeout=self._patience,
                    ssl_shutdown_timeout=1,  # until then, the connection holds a file
                )
        except OSError as error:
            logging.debug("no handshake with %s: %s", connection.address, error)
            self._forget(connection)

    def _notice(self, trouble: str) -> None:
        if time.monotonic() > self._noticed_at + _NOTICE_SECONDS:
            self._noticed_at = time.monotonic()
            logging.warning("%s", trouble)


def _kind(caller: Caller) -> str:
    if Right.DAEMON in caller.rights:
        return "workers"
    return "administrators" if caller.is_administrator else "users"
