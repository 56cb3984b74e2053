"""The routes that make, list, renew and revoke tokens."""

import asyncio
import logging
import os
import pwd
import re
import time
from collections.abc import Callable, Sequence

from aiohttp import web

from kuntur.errors import PoolError
from kuntur.formats.config import knobs
from kuntur.model.rights import Right, in_order, with_implied
from kuntur.protocol import api, tokens
from kuntur.protocol.addresses import parse_address
from kuntur.server.access.callers import Caller, Refused, caller_of, needs
from kuntur.server.access.listening import Listeners, reachable
from kuntur.server.access.tokens import Grant, Tokens
from kuntur.server.coordinator import Coordinator
from kuntur.server.part import Part
from kuntur.server.web import answer, read_body

_USER = re.compile(r"(\w[\w.-]{0,63})(?:@(\w[\w.-]{0,252}))?", re.ASCII)
_LONGEST_NOTE = 200
_LONGEST_LIFETIME = 100 * 365 * 86400


class TokenRoutes(Part):
    def __init__(
        self,
        coordinator: Coordinator,
        issued: Tokens,
        listeners: Listeners,
        cut: Callable[[], None],
    ) -> None:
        super().__init__(coordinator)
        self._tokens = issued
        self._listeners = listeners
        self._cut_revoked = cut

    def routes(self) -> list[web.RouteDef]:
        route = api.PREFIX + tokens.ROUTE
        return [
            web.get(f"{api.PREFIX}/identity", self._identity),
            web.get(route, self._list),
            web.post(route, self._create),
            web.post(f"{route}/{{id}}/renew", self._renew),
            web.delete(f"{route}/{{id}}", self._revoke),
        ]

    @needs(None)
    async def _identity(self, request: web.Request) -> web.Response:
        caller = caller_of(request)
        token = None if caller.token is None else self._tokens.info(caller.token)
        config = self._coordinator.config
        host, address = config.at_start[knobs.FULL_HOSTNAME], self._listeners.sinful
        lists_all = caller.is_administrator or not config.current[knobs.CONDOR_Q_ONLY_MY_JOBS]
        rights = in_order(caller.rights)
        return answer(tokens.Identity(caller.user, rights, token, host, address, lists_all))

    @needs(Right.READ)
    async def _list(self, request: web.Request) -> web.Response:
        caller = self._caller(request)
        listed = [
            info for info in map(self._tokens.info, self._tokens.all) if _is_theirs(caller, info)
        ]
        return answer(sorted(listed, key=lambda info: (info.created, info.id)))

    @needs(Right.READ)
    async def _create(self, request: web.Request) -> web.Response:
        caller, wanted = self._caller(request), await read_body(request, tokens.NewToken)
        if not wanted.rights:
            raise PoolError("a token needs at least one right", remedy="Such as READ.")
        if len(wanted.note) > _LONGEST_NOTE or not wanted.note.isprintable():
            raise PoolError(f"a note may have {_LONGEST_NOTE} printable characters")
        name, domain = self._holder(caller, wanted.user)
        if not caller.is_administrator:
            self._check_own(caller, f"{name}@{domain or caller.domain}", wanted.rights)
        await self._check_account(name, domain, wanted.rights)
        if not caller.is_administrator:
            self._make_room(caller)
        address = parse_address(self._listeners.address)
        if wanted.address is not None:
            address = reachable(wanted.address, address.port)
        now, rights = time.time(), in_order(with_implied(wanted.rights))
        expires = now + self._lifetime(caller, wanted.lifetime, rights)
        self._coordinator.check_database()
        grant = Grant("", name, domain, rights, now, expires, caller.user, wanted.note)
        standbys = self._coordinator.tenure.addresses()[1:]
        token = self._tokens.issue(grant, address, list(map(parse_address, standbys)))
        info = self._tokens.info(token.id)
        self._coordinator.commit_now()
        logging.info(
            "%s made token %s for %s, with %s", caller.user, info.id, info.user, ",".join(rights)
        )
        return answer(tokens.IssuedToken(token.text(), str(address), info))

    @needs(Right.ADMINISTRATOR)
    async def _renew(self, request: web.Request) -> web.Response:
        renewal = await read_body(request, tokens.Renewal)
        caller, info = caller_of(request), self._named(request)
        if info.revoked is not None:
            raise PoolError(f"token {info.id} was revoked", remedy="Make a new one.")
        self._coordinator.check_database()
        lifetime = self._lifetime(caller, renewal.lifetime, info.rights)
        self._tokens.renew(info.id, time.time() + lifetime)
        self._coordinator.commit_now()
        logging.info("%s renewed token %s of %s", caller.user, info.id, info.user)
        return answer(self._tokens.info(info.id))

    @needs(Right.READ)
    async def _revoke(self, request: web.Request) -> web.Response:
        caller, info = caller_of(request), self._named(request)
        if not _is_theirs(caller, info):
            caller.require(Right.ADMINISTRATOR, "revoking another user's token")
        if caller.token not in (None, info.id):
            caller.require(Right.WRITE, "revoking a token")
        self._tokens.revoke(info.id)
        revoked = self._tokens.info(info.id)
        logging.info("%s revoked token %s of %s", caller.user, info.id, info.user)
        if caller.token != info.id:  # which is cut within a second, after this answer
            self._cut_revoked()
        self._coordinator.commit_now()
        return answer(revoked)

    def _caller(self, request: web.Request) -> Caller:
        if not self._coordinator.is_shared:
            raise PoolError(
                "this is a personal pool, which has no tokens",
                remedy="Start a shared one with `kuntur server --listen ADDRESS`.",
            )
        return caller_of(request)

    def _named(self, request: web.Request) -> tokens.TokenInfo:
        self._caller(request)
        token_id = request.match_info["id"]
        if token_id not in self._tokens.all:
            raise Refused(404, "no token has that id", "See `kuntur token list`.")
        return self._tokens.info(token_id)

    def _holder(self, caller: Caller, user: str | None) -> tuple[str, str | None]:
        own_domain = self._coordinator.config.at_start[knobs.UID_DOMAIN]
        if user is None or user == caller.user or (caller.is_local and user == caller.name):
            name, domain = caller.name, caller.domain
        elif match := _USER.fullmatch(user):
            name, domain = match[1], (match[2] or own_domain).lower()
        else:
            raise PoolError(
                "that is not a user's name",
                remedy="Write NAME or NAME@DOMAIN, in letters, digits, dots, _ and -.",
            )
        return name, None if domain.lower() == own_domain.lower() else domain

    def _check_own(self, caller: Caller, user: str, rights: Sequence[Right]) -> None:
        if not caller.is_local:  # or a stolen token would outlive its revocation
            caller.require(Right.ADMINISTRATOR, "making a token with a token")
        if Right.DAEMON in rights:
            caller.require(Right.ADMINISTRATOR, "making a join token")
        if user != caller.user:
            caller.require(Right.ADMINISTRATOR, "making a token for another user")
        for right in rights:
            caller.require(right, f"making a token with {right}")

    def _make_room(self, caller: Caller) -> None:
        most = self._coordinator.config.current[knobs.MAX_TOKENS_PER_USER]
        made = [
            token_id for token_id, each in self._tokens.all.items() if each.creator == caller.user
        ]
        ended = [token_id for token_id in made if self._tokens.refusal(token_id)]
        if len(made) - len(ended) >= most:
            raise Refused(
                429,
                f"{caller.user} has made {most} tokens, which is the limit (MAX_TOKENS_PER_USER)",
                "Revoke some with `kuntur token revoke`, or ask an administrator for one.",
            )
        for token_id in ended[: max(len(ended) - most, 0)]:
            self._tokens.forget(token_id)

    async def _check_account(self, name: str, domain: str | None, rights: Sequence[Right]) -> None:
        """A token's jobs may run as the account of its name."""
        if Right.WRITE not in with_implied(rights) and name != "root":
            return
        uid = None if domain else await asyncio.to_thread(_uid_of, name)
        is_servers = uid == os.geteuid() != self._listeners.started_by
        if name == "root" or uid == 0 or is_servers:
            raise PoolError(
                f"no token can stand for {'the server' if is_servers else 'root'}'s account",
                remedy="Name another user: `kuntur token create admin --rights ADMINISTRATOR`.",
            )

    def _lifetime(self, caller: Caller, wanted: float | None, rights: Sequence[Right]) -> float:
        config = self._coordinator.config.current
        knob = knobs.JOIN_TOKEN_LIFETIME if Right.DAEMON in rights else knobs.TOKEN_LIFETIME
        usual = min(config[knob], _LONGEST_LIFETIME)
        if wanted is not None and not 1 <= wanted <= _LONGEST_LIFETIME:
            raise PoolError("a token's lifetime must be between a second and 100 years")
        if caller.is_administrator:
            return wanted or usual
        if config[knobs.SEC_ISSUED_TOKEN_EXPIRATION] > 0:
            knob = knobs.SEC_ISSUED_TOKEN_EXPIRATION
        if wanted is not None and wanted > config[knob]:
            caller.require(
                Right.ADMINISTRATOR, f"a lifetime of over {config[knob]} seconds ({knob.name})"
            )
        return wanted or min(usual, config[knob])


def _is_theirs(caller: Caller, info: tokens.TokenInfo) -> bool:
    """A join token is the pool's, even if some user has its name."""
    is_own = info.user == caller.user and Right.DAEMON not in info.rights
    return is_own or caller.is_administrator or info.id == caller.token


def _uid_of(name: str) -> int | None:
    try:
        return pwd.getpwnam(name).pw_uid
    except KeyError:
        return None
