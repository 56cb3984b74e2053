"""The server's sockets."""

import contextlib
import errno
import os
import resource
import socket
import ssl
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from kuntur.errors import KunturError, PoolError
from kuntur.formats.config import Config, knobs
from kuntur.host.home import Home
from kuntur.host.network import known_as
from kuntur.protocol.addresses import Address, parse_address
from kuntur.protocol.link import LOCAL_ADDRESS
from kuntur.server.access.certificates import Certificate, key_files, load_certificate

_BACKLOG = 4096
_MOST_OPEN_FILES = 2**20
_REMEDIES = {
    errno.EADDRINUSE: "Another program has the port, perhaps HTCondor or another Kuntur server. "
    "Stop it, or choose another port.",
    errno.EADDRNOTAVAIL: "That is not an address of this machine. Use :PORT for all of them; "
    "behind NAT, also set TCP_FORWARDING_HOST to the outer address.",
    errno.EACCES: "A port below 1024 needs root. Choose a higher one.",
}


@dataclass(frozen=True)
class Listeners:
    local: socket.socket
    network: list[socket.socket] = field(default_factory=list)
    certificate: Certificate | None = None
    address: str = ""  # HOST:PORT, as other machines reach it
    sinful: str = LOCAL_ADDRESS  # the same, as ads and event logs write it
    key_files: dict[str, bytes] = field(default_factory=dict, repr=False)
    started_by: int = field(default_factory=os.geteuid)

    @property
    def tls(self) -> ssl.SSLContext | None:
        return self.certificate.context if self.certificate else None

    @property
    def pin(self) -> bytes:
        return self.certificate.pin if self.certificate else b""

    def listen(self, others_keys: Iterable[Path] = ()) -> None:
        """Until then the network's connections are refused, as a standby's must be."""
        if self.certificate is not None:
            self.certificate.also_show(others_keys)
        for listener in self.network:
            try:
                listener.listen(_BACKLOG)
            except OSError as error:
                cause = f"cannot listen on {self.address}: {error.strerror}"
                raise PoolError(cause, remedy=_REMEDIES.get(error.errno or 0)) from None


def open_listeners(home: Home, config: Config, address: str | None) -> Listeners:
    """With no address, for a personal pool. Called before the server gives up root."""
    if address is None:
        return Listeners(home.listen("server"))
    wanted = parse_address(address)
    _allow_many_files()
    network = bind(wanted)
    bound = Address(wanted.host, network[0].getsockname()[1])
    public = _public_address(config, bound)
    own = [] if bound.is_wildcard() else [network[0].getsockname()[0]]
    certificate = load_certificate(home, config, [public.host, config[knobs.FULL_HOSTNAME], *own])
    local = home.listen("server")
    with home.socket_path("server") as path:
        os.chmod(path, 0o666)  # the server asks who each peer is
    return Listeners(local, network, certificate, str(public), f"<{public}>", key_files(home))


def _public_address(config: Config, bound: Address) -> Address:
    knob = knobs.TCP_FORWARDING_HOST
    if not config[knob]:
        if not bound.is_wildcard():
            return bound
        knob = knobs.FULL_HOSTNAME
        if config[knob] == config.text("DETECTED_FULL_HOSTNAME"):
            return reachable(known_as(config[knob]), bound.port)
    try:
        return reachable(config[knob], bound.port)
    except KunturError as error:
        problem = KunturError("cannot go into tokens", remedy="Write HOST or HOST:PORT.")
        raise config.unusable(knob.name, problem) from error


def reachable(text: str, port: int) -> Address:
    """An address for a token."""
    address = parse_address(text, port)
    if address.is_wildcard() or not address.port:
        raise PoolError(f"nobody can dial {text}", remedy="Write HOST or HOST:PORT.")
    return address


def bind(address: Address) -> list[socket.socket]:
    places: list[tuple[socket.AddressFamily, tuple[object, ...]]]
    if address.is_wildcard():
        places = [(socket.AF_INET, ("0.0.0.0", 0)), (socket.AF_INET6, ("::", 0))]
    else:
        try:
            found = socket.getaddrinfo(address.host, 0, type=socket.SOCK_STREAM)
        except OSError as error:
            raise PoolError(
                f"cannot listen on {address}: {error.strerror}",
                remedy="Give a name or an address of this machine, or :PORT for all of them.",
            ) from None
        places = list(dict.fromkeys((family, place) for family, _, _, _, place in found))
    listeners: list[socket.socket] = []
    port, failure = address.port, 0
    for family, (host, _, *scope) in places:
        try:
            listeners.append(_bound(family, (host, port, *scope)))
            port = listeners[0].getsockname()[1]
        except OSError as error:
            failure = error.errno or errno.EINVAL
            if failure not in (errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL):  # as without IPv6
                break
    else:
        if listeners:
            return listeners
    for listener in listeners:
        listener.close()
    raise PoolError(
        f"cannot listen on {address}: {os.strerror(failure)}", remedy=_REMEDIES.get(failure)
    )


def _bound(family: socket.AddressFamily, place: tuple[object, ...]) -> socket.socket:
    with socket.socket(family) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # a killed server's port
        if family is socket.AF_INET6:
            listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
        listener.bind(place)
        return listener.dup()


def _allow_many_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MOST_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _MOST_OPEN_FILES)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
