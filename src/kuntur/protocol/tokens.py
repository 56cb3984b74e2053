"""A token's text, and the bodies of the routes that make, list and revoke tokens."""

import base64
import struct
import zlib
from typing import NamedTuple

from msgspec import Struct

from kuntur.errors import KunturError, PoolError
from kuntur.model.rights import Right
from kuntur.protocol.addresses import Address, parse_address

ROUTE = "/tokens"
PREFIX = "kuntur_"
ID_BYTES = 4
SECRET_BYTES = 24
POOL_BYTES = 6

_VERSION = 1
_FIXED = struct.Struct(f"!B{POOL_BYTES}s{ID_BYTES}s{SECRET_BYTES}s32s")
_CHECK = struct.Struct("!I")  # tells a slip in copying from a refusal


class Token(NamedTuple):
    pool: str  # in hex, as is the id
    id: str
    secret: bytes
    pin: bytes  # the SHA-256 of the server's certificate
    address: Address
    others: tuple[Address, ...] = ()  # of the servers that may take over

    def __repr__(self) -> str:
        return f"<token {self.id} for {self.address}>"

    def text(self) -> str:
        """One word that needs no quotes in a shell or a unit file."""
        pool, identifier = bytes.fromhex(self.pool), bytes.fromhex(self.id)
        data = _FIXED.pack(_VERSION, pool, identifier, self.secret, self.pin)
        data += ",".join(map(str, (self.address, *self.others))).encode()
        data += _CHECK.pack(zlib.crc32(data))
        return PREFIX + base64.urlsafe_b64encode(data).decode().rstrip("=")


def parse_token(text: str) -> Token:
    """Its errors never quote the text, which may be most of a secret."""
    text = text.strip()
    if not text.startswith(PREFIX):
        raise PoolError(
            f"that is not a token, which begins with {PREFIX}",
            remedy="Get one on the server's machine, with `kuntur token`.",
        )
    try:
        letters = text.removeprefix(PREFIX)
        data = base64.b64decode(letters + "=" * (-len(letters) % 4), b"-_", validate=True)
        data, check = data[: -_CHECK.size], data[-_CHECK.size :]
        version, pool, identifier, secret, pin = _FIXED.unpack_from(data)
        if version == _VERSION and _CHECK.pack(zlib.crc32(data)) == check:
            address, *others = map(parse_address, data[_FIXED.size :].decode().split(","))
            token = Token(pool.hex(), identifier.hex(), secret, pin, address, tuple(others))
            if token.text() == text:  # base64's last letter has bits to spare
                return token
    except (ValueError, struct.error, KunturError):
        pass
    raise PoolError("the token is damaged or cut short", remedy="Copy it again, on one line.")


def server_name_for(pin: bytes) -> str:
    """What a client asks for in its handshake, so that it is shown the certificate that it pins."""
    return f"{pin.hex()[:32]}.kuntur.invalid"


class NewToken(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    user: str | None = None  # None: the caller
    rights: tuple[Right, ...] = (Right.READ, Right.WRITE)
    lifetime: float | None = None  # seconds; None: the pool's default
    address: str | None = None  # by which the holder reaches the server
    note: str = ""


class TokenInfo(Struct, frozen=True):
    """All that the server knows of a token, but for the hash of its secret."""

    id: str
    user: str
    rights: list[Right]
    created: int
    expires: int
    creator: str
    note: str
    revoked: int | None
    state: str  # valid, expired or revoked


class IssuedToken(Struct, frozen=True):
    token: str
    address: str
    info: TokenInfo


class Renewal(Struct, frozen=True, forbid_unknown_fields=True):
    lifetime: float | None = None


class Identity(Struct, frozen=True):
    """Who the server takes the caller for."""

    user: str
    rights: list[Right]
    token: TokenInfo | None = None
    host: str = ""  # the server's name, and its address as ads write it
    address: str = ""
    lists_all: bool = False  # should listings show others' jobs by default?

    @property
    def name(self) -> str:
        return self.user.rpartition("@")[0]

    @property
    def is_administrator(self) -> bool:
        return Right.ADMINISTRATOR in self.rights
