"""Each connection begins by naming a command, and proving its user by FS: making a new folder."""

import os
import socket
import stat
from typing import NamedTuple

from kuntur.cedar import wire
from kuntur.cedar.ads import one_line, packed, read_ad
from kuntur.cedar.wire import Channel, Malformed
from kuntur.classad import ClassAd
from kuntur.errors import KunturError, PoolError
from kuntur.formats.version import CONDOR_VERSION

MOST_BYTES = 2**16  # of a message, until the client is known

_AUTHENTICATE = 60010
_UNUSED_COMMAND = 60009
_PING = 60040
_FS = 4  # in the mask of methods
_PROOF_FOLDER = "/tmp"
_SESSION_SECONDS = "10"


class Greeting(NamedTuple):
    command: int
    uid: int
    is_ping: bool  # it only asks whether the command would be served
    wants_session: bool  # and nothing more. A ping does too


def greet(channel: Channel, connection: socket.socket) -> Greeting:
    """Then `admit` or `refuse`, also if this raises a KunturError."""
    hello = channel.receive()
    if (first := hello.integer()) != _AUTHENTICATE:
        raise Malformed(f"command {first} came without a security handshake")
    try:
        wishes = read_ad(hello)
    except KunturError as error:
        raise Malformed(error.cause) from None
    is_ping = wishes.get("Command") == _PING
    wants_session = is_ping or wishes.get("Command") == _AUTHENTICATE
    if type(command := wishes.get("AuthCommand" if wants_session else "Command")) is not int:
        raise Malformed("the handshake names no command")
    if _word(wishes, "UseSession") == "YES":
        channel.send(packed(ClassAd({"ReturnCode": "SID_NOT_FOUND"})))
        raise Malformed("no session can be resumed")
    methods = _word(wishes, "AuthMethods").replace(",", " ").split()
    can_prove = "FS" in methods and _word(wishes, "Authentication") != "NEVER"
    channel.send(packed(_terms(authenticates=can_prove)))
    if not can_prove:
        raise PoolError(
            "Kuntur knows a client only by the authentication method FS",
            remedy="Add FS to SEC_CLIENT_AUTHENTICATION_METHODS.",
        )
    uid = _prove(channel, connection)
    for feature in ("Encryption", "Integrity"):
        if _word(wishes, feature) == "REQUIRED":
            raise PoolError(
                f"required {feature.lower()} is not supported by Kuntur, whose listener is on "
                "loopback only",
                remedy=f"Set SEC_CLIENT_{feature.upper()} to OPTIONAL.",
            )
    return Greeting(command, uid, is_ping, wants_session)


def admit(channel: Channel, greeting: Greeting, user: str) -> None:
    """No session is kept, so the client is told that its own is good for as little as can be."""
    verdict = ClassAd({"ReturnCode": "AUTHORIZED", "User": user, "Sid": os.urandom(12).hex()})
    verdict["ValidCommands"] = str(greeting.command if greeting.wants_session else _UNUSED_COMMAND)
    channel.send(packed(verdict))
    if greeting.is_ping:
        channel.send(packed(ClassAd({"AuthorizationSucceeded": True})))


def refuse(channel: Channel, error: KunturError, user: str = "") -> None:
    """Clients quote the return code, and show nothing else of a refusal."""
    verdict = ClassAd({"ReturnCode": f"DENIED: {one_line(error)}".replace('"', "'"), "User": user})
    channel.send(packed(verdict))


def _word(wishes: ClassAd, name: str) -> str:
    found = wishes.get(name)
    return found.upper() if isinstance(found, str) else ""


def _terms(*, authenticates: bool) -> ClassAd:
    terms = ClassAd({"Authentication": "YES" if authenticates else "NO", "AuthRequired": True})
    terms.update(Encryption="NO", Integrity="NO", Enact="YES")
    terms.update(AuthMethods="FS", AuthMethodsList="FS")
    terms.update(RemoteVersion=CONDOR_VERSION, SessionDuration=_SESSION_SECONDS)
    return terms


def _prove(channel: Channel, connection: socket.socket) -> int:
    if not channel.receive().integer() & _FS:
        channel.send(wire.integer(0))
        raise Malformed("the client withdrew the method FS")
    channel.send(wire.integer(_FS))
    # Clients check the address in the name, so that no other listener can pass ours on to them.
    host, port = connection.getsockname()
    path = f"{_PROOF_FOLDER}/FS_{host}_{port}_{os.urandom(16).hex()}"
    channel.send(wire.string(path))
    uid = owner_of_proof(path) if channel.receive().integer() == 0 else None
    channel.send(wire.integer(-1 if uid is None else 0))
    if uid is None:
        channel.receive()  # the client offers its other methods
        channel.send(wire.integer(0))
        raise Malformed(f"the client made no folder of its own in {_PROOF_FOLDER}")
    channel.send(wire.integer(0))  # no key follows
    return uid


def owner_of_proof(path: str) -> int | None:
    """Anyone could link to another's file or folder, and move a folder that is open to them."""
    try:
        status = os.lstat(path)
    except OSError:
        return None
    is_fresh = status.st_mode & ~stat.S_ISGID == stat.S_IFDIR | 0o700 and status.st_nlink <= 2
    return status.st_uid if is_fresh else None
