"""The tokens that the server has issued. It keeps the hash of each secret, never the secret."""

import hashlib
import hmac
import logging
import os
import time
from collections.abc import Sequence

from msgspec import Struct, structs

from kuntur.errors import KunturError
from kuntur.model.rights import Right, in_order
from kuntur.protocol import tokens
from kuntur.protocol.addresses import Address
from kuntur.protocol.tokens import Token, TokenInfo
from kuntur.scheduler.records import Records
from kuntur.server.access.callers import Refused

_DAY = 86400
_REMEMBERED_SECONDS = 30 * _DAY  # after its end, so that a refusal can say what became of it
_WARNING_SECONDS = 30 * _DAY


class Grant(Struct, frozen=True):
    digest: str
    name: str
    domain: str | None  # None: the pool's UID_DOMAIN, whatever that becomes
    rights: list[Right]
    created: float
    expires: float
    creator: str
    note: str = ""
    revoked: float | None = None
    is_renewed: bool = False  # by the server itself, as a pilot's is
    is_for_page: bool = False  # and so for only some routes

    def state(self, now: float) -> str:
        if self.revoked is not None:
            return "revoked"
        return "valid" if now < self.expires else "expired"


class Tokens:
    def __init__(self, records: Records[Grant], pool_id: str, pin: bytes, domain: str) -> None:
        self.all = records.all
        self._records = records
        self._pool = hashlib.sha256(pool_id.encode()).hexdigest()[: 2 * tokens.POOL_BYTES]
        self._pin = pin
        self._domain = domain
        self._warned_at: dict[str, float] = {}

    def issue(self, grant: Grant, address: Address, others: Sequence[Address] = ()) -> Token:
        while (token_id := os.urandom(tokens.ID_BYTES).hex()) in self.all:
            pass
        secret = os.urandom(tokens.SECRET_BYTES)
        self._records.put(token_id, structs.replace(grant, digest=_digest(secret)))
        return Token(self._pool, token_id, secret, self._pin, address, tuple(others))

    def revoke(self, token_id: str) -> None:
        if self.all[token_id].revoked is None:
            self._records.put(token_id, structs.replace(self.all[token_id], revoked=time.time()))

    def renew(self, token_id: str, expires: float) -> None:
        self._records.put(token_id, structs.replace(self.all[token_id], expires=expires))

    def forget(self, token_id: str) -> None:
        self._records.drop(token_id)
        self._warned_at.pop(token_id, None)

    def check(self, text: str) -> str:
        """The id of a valid token."""
        try:
            token = tokens.parse_token(text)
        except KunturError as error:
            raise Refused(401, error.cause, error.remedy) from None
        grant = self.all.get(token.id)
        if grant is None or not hmac.compare_digest(grant.digest, _digest(token.secret)):
            raise Refused(
                401,
                "this pool does not know the token",
                "It is another pool's, or it ended long ago. Ask for a new one.",
            )
        if refusal := self.refusal(token.id):
            raise refusal
        return token.id

    def refusal(self, token_id: str) -> Refused | None:
        """None while a token that has passed `check` stays valid."""
        grant = self.all.get(token_id)
        if grant is None:
            return Refused(401, f"token {token_id} was revoked", "Ask for a new one.")
        if grant.state(time.time()) == "valid":
            return None
        command = "join" if Right.DAEMON in grant.rights else f"create {grant.name}"
        remedy = f"Get a new one on the server's machine, with `kuntur token {command}`."
        if grant.is_for_page:
            return Refused(401, "the page's token has ended", "Run `kuntur web` for a new one.")
        whose = f"token {token_id} of {self.user_of(grant)}"
        if grant.revoked is not None:
            return Refused(401, f"{whose} was revoked on {_date(grant.revoked)}", remedy)
        remedy += f" Or extend it there, with `kuntur token renew {token_id}`."
        return Refused(401, f"{whose} expired on {_date(grant.expires)}", remedy)

    def user_of(self, grant: Grant) -> str:
        return f"{grant.name}@{grant.domain or self._domain}"

    def info(self, token_id: str) -> TokenInfo:
        grant = self.all[token_id]
        return TokenInfo(
            token_id,
            self.user_of(grant),
            in_order(grant.rights),
            int(grant.created),
            int(grant.expires),
            grant.creator,
            grant.note,
            None if grant.revoked is None else int(grant.revoked),
            grant.state(time.time()),
        )

    def forget_old(self) -> None:
        horizon = time.time() - _REMEMBERED_SECONDS
        for token_id, grant in list(self.all.items()):
            if (grant.revoked or grant.expires) < horizon:
                self.forget(token_id)

    def warn_of_expiry(self, token_id: str) -> None:
        """For a token that workers are using: daily, in the last tenth of its life."""
        grant, now = self.all[token_id], time.time()
        notice = min(_WARNING_SECONDS, (grant.expires - grant.created) / 10)
        if grant.is_renewed:
            return
        if now > grant.expires - notice and now > self._warned_at.get(token_id, 0) + _DAY:
            self._warned_at[token_id] = now
            logging.warning(
                "join token %s expires on %s, and its workers will then be cut off; "
                "extend it with `kuntur token renew %s`",
                token_id,
                _date(grant.expires),
                token_id,
            )


def _digest(secret: bytes) -> str:
    return hashlib.sha256(secret).hexdigest()  # no guess finds 192 random bits, so none is slowed


def _date(moment: float) -> str:
    return time.strftime("%Y-%m-%d at %H:%M:%S UTC", time.gmtime(moment))
