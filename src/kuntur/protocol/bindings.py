"""Between the server, its gateway for HTCondor's clients, and `kuntur bindings`."""

from msgspec import Struct

ROUTE = "/bindings"
HOST = "127.0.0.1"
LONGEST_NOTE = 4000


class Listening(Struct, frozen=True):
    """The gateway's port. It is stored, so that clients' configurations outlive a restart."""

    port: int


class Vouch(Struct, frozen=True, tag="vouch"):
    """From the gateway, with one end of a connection. The other end speaks for this account."""

    uid: int


class Note(Struct, frozen=True, tag="note"):
    """From the gateway, for the server's log."""

    text: str
    is_fault: bool = False


FromGateway = Vouch | Note


def address_of(port: int) -> str:
    """As ads write it. Without `noUDP`, clients would send some commands as datagrams."""
    return f"<{HOST}:{port}?noUDP>"
