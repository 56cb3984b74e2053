"""Serve the page's files, and make the tokens that open it.

The page keeps its token in the browser's storage for its own address, and sends it in a header.
There is no cookie, so a request that another site's page causes is a stranger's.
"""

import functools
import time
from pathlib import Path

from aiohttp import web

from kuntur.model.rights import Right, in_order
from kuntur.protocol import api, views
from kuntur.protocol.addresses import Address, parse_address
from kuntur.server.access.callers import Refused, caller_of, needs, public
from kuntur.server.access.connections import Connection
from kuntur.server.access.gate import Gate
from kuntur.server.access.listening import Listeners, bind
from kuntur.server.access.tokens import Grant
from kuntur.server.coordinator import Coordinator
from kuntur.server.part import Part
from kuntur.server.web import answer

_TOKEN_SECONDS = 24 * 3600
_TOKENS_PER_USER = 10
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


class Page(Part):
    def __init__(self, coordinator: Coordinator, gate: Gate, own: Listeners) -> None:
        super().__init__(coordinator)
        self._gate, self._own = gate, own
        self._loopback: Listeners | None = None
        # Another user may have had the port meanwhile, and been sent them by a page left open.
        for token in () if coordinator.is_shared else self._issued():
            gate.tokens.forget(token)

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/", self._file),
            web.get(r"/page/{name:[a-z_]+\.[a-z]+}", self._file),
            web.post(f"{api.PREFIX}/page", self._visit),
        ]

    def tick(self) -> None:
        tokens = self._gate.tokens
        if self._loopback is not None and all(map(tokens.refusal, self._issued())):
            self._gate.stop_listening_on(self._loopback)
            self._loopback = None

    @public
    async def _file(self, request: web.Request) -> web.Response:
        name, connection = request.match_info.get("name", "index.html"), request.protocol
        is_for_pilots = isinstance(connection, Connection) and connection.tls is not None
        if name not in _files() or (is_for_pilots and not self._coordinator.is_shared):
            raise web.HTTPNotFound
        kind = _TYPES[name.rpartition(".")[2]]
        return web.Response(
            body=_files()[name], content_type=kind, charset="utf-8", headers=_HEADERS
        )

    @needs(Right.READ)
    async def _visit(self, request: web.Request) -> web.Response:
        caller, tokens = caller_of(request), self._gate.tokens
        if not caller.is_local:  # or a stolen token would outlive its revocation
            raise Refused(403, "a token cannot make a page's token", "It opens the page itself.")
        self._coordinator.check_database()
        own = [token for token in self._issued() if tokens.all[token].name == caller.name]
        for old in sorted(own, key=lambda each: -tokens.all[each].created)[_TOKENS_PER_USER - 1 :]:
            tokens.forget(old)
        self._gate.cut_revoked()
        now, rights = time.time(), in_order(caller.rights - {Right.DAEMON})
        expires, listeners = now + _TOKEN_SECONDS, self._listeners()
        grant = Grant("", caller.name, None, rights, now, expires, "page", "page", is_for_page=True)
        token = tokens.issue(grant, parse_address(listeners.address))
        self._coordinator.commit_now()
        origin = f"{'https' if listeners.tls else 'http'}://{listeners.address}"
        return answer(views.Visit(f"{origin}/#token={token.text()}", int(expires)))

    def _issued(self) -> list[str]:
        return [token for token, grant in self._gate.tokens.all.items() if grant.is_for_page]

    def _listeners(self) -> Listeners:
        if self._coordinator.is_shared:
            return self._own
        if self._loopback is None:
            network = bind(Address("127.0.0.1", 0))
            address = f"127.0.0.1:{network[0].getsockname()[1]}"
            self._loopback = Listeners(self._own.local, network, None, address)
            self._loopback.listen()
            self._gate.listen_on(self._loopback)
        return self._loopback


@functools.cache
def _files() -> dict[str, bytes]:
    files = Path(__file__).with_name("files").iterdir()
    return {file.name: file.read_bytes() for file in files if file.suffix[1:] in _TYPES}
