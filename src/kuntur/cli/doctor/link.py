"""Check the way from this machine to its pool's server, as a user and as a worker."""

import contextlib
import email.utils
import os
import ssl
import time
from collections.abc import Iterator

from kuntur.cli import words
from kuntur.cli.doctor.checks import Check, fault
from kuntur.client import personal, tokens, views
from kuntur.client.locating import service_home
from kuntur.client.transport import Denied, Transport
from kuntur.errors import KunturError
from kuntur.host.home import Home

_SKEW_SECONDS = 30
_SOON_SECONDS = 14 * 86400
_PATIENCE_SECONDS = 5


def home_in_use() -> Home:
    if (worker := service_home("worker")).is_joined():
        return worker
    with contextlib.suppress(KunturError):  # which `checks` reports
        return Transport.find().home
    return Home()


def checks(home: Home) -> Iterator[Check]:
    try:
        transports = _transports(home)
    except KunturError as error:
        yield fault("server", error)
        return
    for transport in transports:
        try:
            yield from _checks_of(transport.until(time.monotonic() + _PATIENCE_SECONDS))
        except KunturError as error:
            yield fault("server", error)


def _transports(home: Home) -> list[Transport]:
    if home.is_joined() and not home.is_shared() and os.access(home.servers_file, os.R_OK):
        return [Transport.find(home.path, token) for token in home.servers_file.read_text().split()]
    return [Transport.find()]


def _checks_of(transport: Transport) -> Iterator[Check]:
    if transport.is_personal and not personal.is_running(transport.home):
        yield Check("server", "ok", f"{transport.name} is not running, and starts when needed")
    else:
        identity = tokens.identity(transport)
        yield Check("server", "ok", f"{transport.name} answers, and knows you as {identity.user}")
        if identity.token is not None:
            remedy = f"Have it extended with `kuntur token renew {identity.token.id}`."
            yield _expiry("token", identity.token.expires, remedy)
        with contextlib.suppress(Denied):  # a join token may not look
            yield _machines(transport)
    if transport.is_personal:
        yield Check("clock", "ok", "the pool's server is on this machine")
        yield Check("certificate", "ok", "a personal pool needs none")
    else:
        yield _clock(transport)
        yield _certificate(transport)


def _machines(transport: Transport) -> Check:
    pool = views.overview(transport)
    troubles = [each.reason for each in pool.set_aside]
    troubles += [f"{each.machine} is out of contact" for each in pool.absent]
    if troubles:
        more = f", and {len(troubles) - 1} more" * (len(troubles) > 1)
        return Check("machines", "warning", troubles[0] + more, "See `kuntur status`.")
    if not pool.machines:
        remedy = "Add one with `kuntur token join` or `kuntur pilots add`."
        return Check("machines", "warning", "none is connected", remedy)
    return Check("machines", "ok", f"{pool.machines:,} connected")


def _clock(transport: Transport) -> Check:
    with transport.answer("GET", "/identity", b"") as answer:
        ahead = time.time() - email.utils.parsedate_to_datetime(answer.headers["date"]).timestamp()
    if abs(ahead) < _SKEW_SECONDS:
        return Check("clock", "ok", "it agrees with the server's")
    side = "ahead of" if ahead > 0 else "behind"
    finding = f"it is {words.duration(abs(ahead))} {side} the server's"
    remedy = "Keep both on time, as with `timedatectl set-ntp true`. Jobs see this machine's dates."
    return Check("clock", "warning", finding, remedy)


def _certificate(transport: Transport) -> Check:
    from cryptography import x509

    try:
        if transport.remote is None:
            pem = (transport.home.path / "certificate.pem").read_bytes()
            certificate = x509.load_pem_x509_certificate(pem)
        else:
            with transport.remote.dial() as connection:  # which checks the token's pin
                assert isinstance(connection, ssl.SSLSocket)
                certificate = x509.load_der_x509_certificate(connection.getpeercert(True) or b"")
    except (OSError, ValueError) as error:
        remedy = "Start the server again, and it writes certificate.pem afresh."
        return Check("certificate", "warning", f"it cannot be read: {error}", remedy)
    remedy = "Tokens work anyway, but browsers will object. Renew AUTH_SSL_SERVER_CERTFILE."
    return _expiry("certificate", int(certificate.not_valid_after_utc.timestamp()), remedy)


def _expiry(name: str, expires: int, remedy: str) -> Check:
    if (left := expires - time.time()) > _SOON_SECONDS:
        return Check(name, "ok", f"it is valid until {words.moment(expires)}")
    verb = "expires" if left > 0 else "expired"
    return Check(name, "warning", f"it {verb} at {words.moment(expires)}", remedy)
