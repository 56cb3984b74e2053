"""The requests of `kuntur token` and `kuntur login`. Not part of the public API."""

from kuntur.client.transport import Transport
from kuntur.errors import PoolError
from kuntur.protocol.codec import Decoder
from kuntur.protocol.tokens import ROUTE, Identity, IssuedToken, NewToken, Renewal, TokenInfo

_decode_info = Decoder[TokenInfo](TokenInfo)


def identity(transport: Transport) -> Identity:
    return transport.call("GET", "/identity", None, Decoder[Identity](Identity))


def create(wanted: NewToken) -> IssuedToken:
    return _server().call(
        "POST", ROUTE, wanted, Decoder[IssuedToken](IssuedToken), repeatable=False
    )


def listing() -> list[TokenInfo]:
    return _server().call("GET", ROUTE, None, Decoder[list[TokenInfo]](list[TokenInfo]))


def renew(token_id: str, lifetime: float | None) -> TokenInfo:
    return _server().call("POST", f"{ROUTE}/{token_id}/renew", Renewal(lifetime), _decode_info)


def revoke(token_id: str) -> TokenInfo:
    return _server().call("DELETE", f"{ROUTE}/{token_id}", None, _decode_info)


def _server() -> Transport:
    transport = Transport.find()
    if transport.is_personal:
        raise PoolError(
            f"tokens are for shared pools, and {transport.home.path} is not the home of one",
            remedy="Start one with `kuntur server --listen ADDRESS`. "
            "If it runs already, set KUNTUR_HOME as it is set for that server.",
        )
    return transport
