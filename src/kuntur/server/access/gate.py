"""Let callers in: learn who each is, and whether they have the right that their route needs."""

import asyncio
import hmac
import logging
import os
import pwd
import socket
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from aiohttp import web
from aiohttp.typedefs import Handler

from kuntur.formats.config import knobs
from kuntur.formats.own_account import own_name
from kuntur.host.endpoints import peer_uid
from kuntur.model.rights import Right
from kuntur.protocol import api
from kuntur.server.access.asker import ASKER
from kuntur.server.access.callers import CALLER, Caller, Refused, is_public, needed_by
from kuntur.server.access.connections import Connection, Connections
from kuntur.server.access.listening import Listeners
from kuntur.server.access.rights import Rights
from kuntur.server.access.token_routes import TokenRoutes
from kuntur.server.access.tokens import Grant, Tokens
from kuntur.server.coordinator import Coordinator
from kuntur.server.part import Part
from kuntur.server.startup.standby import RELAY_HEADER
from kuntur.server.web import refusal, word_refusals

_NAME_SECONDS = 5.0  # for which an account's name is trusted to stay
_LOOKUP_THREADS = 4
_CHORE_SECONDS = 3600.0
_NOTICE_SECONDS = 60.0
_OWNERS_PAGE = frozenset(Right) - {Right.DAEMON}
# A page's token may be root's, so it must not submit, edit or open a shell.
_FOR_PAGES = {
    "GET": "identity pool overview users jobs jobs/{job} jobs/{job}/tickets jobs/totals batches "
    "jobs/{job}/output machines machines/absent slots openapi.json /metrics",
    "POST": "jobs/search history/search jobs/why jobs/wait jobs/output jobs/act",
}


class Gate(Part):
    def __init__(self, coordinator: Coordinator, listeners: Listeners) -> None:
        super().__init__(coordinator)
        self._listeners = listeners
        self._domain = coordinator.config.at_start[knobs.UID_DOMAIN]
        records = coordinator.scheduler.queue.records("token", Grant)
        self.tokens = Tokens(records, coordinator.store.pool_id, listeners.pin, self._domain)
        self._token_routes = TokenRoutes(coordinator, self.tokens, listeners, self.cut_revoked)
        self._connections = Connections(listeners)
        coordinator.home_files.update(listeners.key_files)
        self._names: dict[int, tuple[float, asyncio.Future[str | None]]] = {}
        self._lookups = ThreadPoolExecutor(_LOOKUP_THREADS)  # a directory service may hang
        self._chores_at = 0.0
        self._noticed_at = -_NOTICE_SECONDS

    def routes(self) -> list[web.RouteDef]:
        return self._token_routes.routes()

    def configure(self) -> None:
        config = self._coordinator.config.current
        self._coordinator.scheduler.actions.protection.configure(
            is_shared=self._coordinator.is_shared,
            immutable=config[knobs.IMMUTABLE_JOB_ATTRS],
            protected=config[knobs.PROTECTED_JOB_ATTRS],
            secure=config[knobs.SECURE_JOB_ATTRS],
        )
        self._rights = Rights(config, self._domain, self._listeners.started_by)
        self._connections.configure(config)
        for connection in self._connections.known():
            earlier = connection.caller
            if earlier is None or earlier.token not in self.tokens.all:
                continue
            if not earlier.rights <= self._holder_of(earlier.token, connection).rights:
                connection.cut()

    def tick(self) -> None:
        self._connections.tick()
        self.cut_revoked()
        for token_id in self._connections.by_token:
            if Right.DAEMON in self.tokens.all[token_id].rights:
                self.tokens.warn_of_expiry(token_id)
        if time.monotonic() > self._chores_at:
            self._chores_at = time.monotonic() + _CHORE_SECONDS
            self.tokens.forget_old()

    async def open(
        self, routes: list[web.RouteDef], on_use: Callable[[], None]
    ) -> Callable[[], Awaitable[None]]:
        """Serve the routes, and call `on_use` for each answer. Returns how to stop listening."""

        async def note_use(request: web.Request, response: web.StreamResponse) -> None:
            on_use()
            if servers := self._coordinator.tenure.addresses():
                response.headers[api.SERVERS_HEADER] = " ".join(servers)

        is_shared = self._coordinator.is_shared
        application = web.Application(
            middlewares=[word_refusals, self._admit if is_shared else self._admit_owner],
            client_max_size=api.MAX_REQUEST_BYTES,
        )
        application.on_response_prepare.append(note_use)
        application.add_routes(routes)
        runner = web.AppRunner(application, access_log=None)
        await runner.setup()
        assert runner.server is not None
        self._connections.serve_with(runner.server)
        if is_shared:
            self._connections.start()
            return self._connections.stop
        self._owner = Caller(own_name(), self._domain, frozenset(Right), is_local=True)
        site = web.SockSite(runner, self._listeners.local, backlog=1024)
        await site.start()
        return site.stop

    def receive_vouched(self, connection: socket.socket, uid: int) -> None:
        """Serve it as if that account had made it to the Unix socket."""
        self._connections.receive_vouched(connection, uid)

    def listen_on(self, more: Listeners) -> None:
        self._connections.listen_on(more)

    def stop_listening_on(self, more: Listeners) -> None:
        self._connections.stop_listening_on(more)

    @web.middleware
    async def _admit_owner(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        transport, connection = request.transport, request.protocol
        if isinstance(connection, Connection) and connection.address is not None:
            return await self._admit(request, handler)  # a pilot, or the page
        if is_public(request.match_info.handler):
            return await handler(request)
        if isinstance(connection, Connection):
            uid = connection.uid
        else:
            uid = None if transport is None else peer_uid(transport.get_extra_info("socket"))
        if uid != os.geteuid():
            cause = f"this is the personal pool of {self._owner.name}"
            raise Refused(403, cause, "Use a KUNTUR_HOME of your own.")
        if isinstance(connection, Connection):
            self._connections.admit(connection, self._owner)
        request[CALLER] = self._owner
        return await handler(request)

    @web.middleware
    async def _admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        connection = request.protocol
        assert isinstance(connection, Connection)
        self._coordinator.tenure.holds()
        if RELAY_HEADER in request.headers:
            return self._take_relay(connection, request.headers[RELAY_HEADER])
        if is_public(request.match_info.handler):
            return await handler(request)
        try:
            caller = request[CALLER] = await self._identify(request, connection)
            self._connections.admit(connection, caller)
            ASKER.set(caller)
        except Refused as refused:
            self._note(connection, refused)
            response = refusal(refused.status, refused.cause, refused.remedy)
            response.force_close()
            if refused.status == 401:
                response.headers["WWW-Authenticate"] = "Bearer"
            return response
        route = request.match_info
        if route.http_exception is None and (right := needed_by(route.handler)):
            caller.require(right)
        if route.route.resource and caller.is_for_page:
            self._check_page(request.method, route.route.resource.canonical, connection)
        return await handler(request)

    def _check_page(self, method: str, path: str, connection: Connection) -> None:
        is_listed = path.removeprefix(f"{api.PREFIX}/") in _FOR_PAGES.get(method, "").split()
        if not is_listed or (connection.tls is not None and not self._coordinator.is_shared):
            cause = "a page's token can only look at the pool, and act on jobs"
            raise Refused(403, cause, "Use a command, or a token from `kuntur token create`.")

    def _take_relay(self, connection: Connection, header: str) -> web.Response:
        """A standby passes on the connection of one of its machine's users."""
        shown, _, uid = header.encode(errors="replace").partition(b" ")
        secret = self._coordinator.tenure.secret.encode()
        is_standby = secret and hmac.compare_digest(shown, secret)
        if not is_standby or connection.uid is not None or not uid.isdigit():
            return refusal(401, "that is not this pool's standby")
        connection.uid = int(uid)
        return web.Response(status=204)

    async def _identify(self, request: web.Request, connection: Connection) -> Caller:
        if connection.uid is not None:
            return self._rights.of_account(connection.uid, await self._name_of(connection.uid))
        scheme, _, text = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            raise Refused(
                401,
                "the request has no token, so the server does not know who is asking",
                f"Get one with `kuntur {'token create' if self._coordinator.is_shared else 'web'}`,"
                " and send `Authorization: Bearer TOKEN`.",
            )
        return self._holder_of(self.tokens.check(text), connection)

    def _holder_of(self, token_id: str, connection: Connection) -> Caller:
        assert connection.address is not None
        grant = self.tokens.all[token_id]
        if grant.is_for_page and not self._coordinator.is_shared:
            caller = replace(self._owner, is_local=False, token=token_id, rights=_OWNERS_PAGE)
        else:
            caller = self._rights.of_token(
                token_id, grant.name, grant.domain, grant.rights, connection.address
            )
        return replace(caller, is_for_page=True) if grant.is_for_page else caller

    async def _name_of(self, uid: int) -> str:
        if uid == 0:
            return "root"
        asked_at, lookup = self._names.get(uid, (0.0, None))
        if lookup is None or (lookup.done() and time.monotonic() > asked_at + _NAME_SECONDS):
            lookup = asyncio.get_running_loop().run_in_executor(self._lookups, _account_name, uid)
            self._names[uid] = time.monotonic(), lookup
        if name := await asyncio.shield(lookup):
            return name
        if uid == self._listeners.started_by:
            return own_name()
        raise Refused(
            403,
            f"uid {uid} has no account on the server's machine",
            "Use an account that has a name there, or a token in KUNTUR_TOKEN.",
        )

    def cut_revoked(self) -> None:
        for token_id, connections in list(self._connections.by_token.items()):
            if refused := self.tokens.refusal(token_id):
                logging.info("%s, so its connections are closed", refused.cause)
                for connection in list(connections):
                    connection.cut()

    def _note(self, connection: Connection, refused: Refused) -> None:
        """Seldom, so that no stranger can fill the log."""
        if time.monotonic() > self._noticed_at + _NOTICE_SECONDS:
            self._noticed_at = time.monotonic()
            logging.info("refused %s: %s", connection.address or connection.source, refused.cause)


def _account_name(uid: int) -> str | None:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return None
