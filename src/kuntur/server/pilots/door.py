"""Where pilots reach the server. A personal pool listens on the network only while it has some."""

import ipaddress
import logging
import socket
import time

from msgspec import Struct
from msgspec.structs import replace

from kuntur.errors import PoolError
from kuntur.formats.config import knobs
from kuntur.host.home import Home
from kuntur.host.network import known_as, outer_addresses
from kuntur.model.rights import Right
from kuntur.protocol.addresses import Address, parse_address
from kuntur.protocol.pilots import Recipe
from kuntur.server.access.certificates import load_certificate
from kuntur.server.access.gate import Gate
from kuntur.server.access.listening import Listeners, bind
from kuntur.server.access.tokens import Grant
from kuntur.server.coordinator import Coordinator

_TOKEN_SECONDS = 600  # and renewed for as long as its pilot waits or runs
_MOST_ADDRESSES = 4
_KEY = "port"


class _Port(Struct, frozen=True):
    number: int


class Door:
    def __init__(self, coordinator: Coordinator, home: Home, gate: Gate, own: Listeners) -> None:
        self._coordinator, self._home, self._gate, self._own = coordinator, home, gate, own
        self._ports = coordinator.scheduler.queue.records("pilots' door", _Port)
        self._opened: Listeners | None = None
        self._bound: Address | None = None

    def open(self, recipes: list[Recipe], *, may_move: bool) -> None:
        """Raises PoolError. Pilots under way know the port, so then it must not move."""
        if self._coordinator.is_shared:
            return
        given = [parse_address(recipe.address, 0) for recipe in recipes if recipe.address]
        is_private = len(given) == len(recipes) and all(_is_loopback(each.host) for each in given)
        if len(ports := {each.port for each in given} - {0}) > 1:
            raise PoolError("all pilots reach the pool at one port", remedy="Give the same one.")
        earlier = self._ports.all[_KEY].number if _KEY in self._ports.all else 0
        wanted = Address("127.0.0.1" if is_private else "", min(ports, default=earlier))
        if wanted == self._bound:
            return
        if earlier not in (0, wanted.port) and not may_move:
            raise PoolError(
                f"pilots are under way to port {earlier}",
                remedy="Give that one, or wait until they have ended.",
            )
        self.close()
        try:
            self._listen(wanted)
        except PoolError:
            if ports or not (may_move and earlier):
                raise
            self._listen(wanted._replace(port=0))

    def close(self) -> None:
        if self._opened is not None:
            self._gate.stop_listening_on(self._opened)
            self._opened = self._bound = None

    def issue(self, pilot: str, recipe: Recipe) -> tuple[str, str]:
        """A token's id and its text."""
        listeners = self._opened or self._own
        first, *others = self._addresses(recipe, listeners)
        now = time.time()
        grant = Grant("", "pilot", None, [Right.DAEMON], now, now, "pilots", f"pilot {pilot}")
        grant = replace(grant, expires=now + _TOKEN_SECONDS, is_renewed=True)
        token = self._gate.tokens.issue(grant, first, others)._replace(pin=listeners.pin)
        return token.id, token.text()

    def renew(self, token: str) -> None:
        grant, now = self._gate.tokens.all.get(token), time.time()
        if grant is not None and grant.expires < now + _TOKEN_SECONDS / 2:
            self._gate.tokens.renew(token, now + _TOKEN_SECONDS)

    def revoke(self, token: str) -> None:
        self._gate.tokens.forget(token)
        self._gate.cut_revoked()

    def _listen(self, wanted: Address) -> None:
        config = self._coordinator.config.at_start
        try:
            certificate = load_certificate(self._home, config, [config[knobs.FULL_HOSTNAME]])
        except OSError as error:
            raise PoolError(
                f"cannot keep a certificate in {self._home.path}: {error.strerror}"
            ) from None
        network = bind(wanted)
        self._bound = wanted._replace(port=network[0].getsockname()[1])
        self._opened = Listeners(self._own.local, network, certificate, str(self._bound))
        self._opened.listen()
        self._gate.listen_on(self._opened)
        self._ports.put(_KEY, _Port(self._bound.port))
        logging.info("pilots are served on %s", self._bound)

    def _addresses(self, recipe: Recipe, listeners: Listeners) -> list[Address]:
        own = parse_address(listeners.address)
        standbys = map(parse_address, self._coordinator.tenure.addresses()[1:])
        if recipe.address:
            return [parse_address(recipe.address, own.port), *standbys]
        if self._coordinator.is_shared:
            return [own, *standbys]
        # A login node has several networks, of which the other nodes may reach only one.
        hosts = dict.fromkeys([known_as(socket.gethostname()), *outer_addresses()])
        return [Address(host, own.port) for host in list(hosts)[:_MOST_ADDRESSES]]


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host) == ipaddress.ip_address("127.0.0.1")
    except ValueError:
        return host.lower() == "localhost"
