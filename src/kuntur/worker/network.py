"""This machine's addresses and free ports, for the nodes of parallel jobs."""

import contextlib
import errno
import fnmatch
import ipaddress
import os
import random
import socket
from collections.abc import Callable, Sequence
from pathlib import Path

import psutil

from kuntur.errors import KunturError
from kuntur.files import kernel
from kuntur.host.network import outer_addresses
from kuntur.machine.network import PORTS, Network
from kuntur.protocol.nodes import LOOPBACK, MAX_ADDRESSES, Whereabouts

_TRIES = 200

Ends = tuple[str, str]  # of a link: our address, and the server's


class HostNetwork(Network):
    """`wanted` gives NETWORK_INTERFACE, and `ends` those of the link to a server, if it is TCP."""

    def __init__(
        self, wanted: Callable[[], Sequence[str]], ends: Callable[[str], Ends | None]
    ) -> None:
        self._wanted, self._ends = wanted, ends
        self._locks: dict[int, socket.socket] = {}

    def whereabouts(self, server: str) -> Whereabouts:
        own, other = map(_plain, self._ends(server) or (LOOPBACK, LOOPBACK))
        addresses = [_plain(address) for address in outer_addresses()]
        if ipaddress.ip_address(own).is_link_local and addresses:
            own = addresses[0]  # others could not dial it without naming an interface of theirs
        if (patterns := self._wanted()) and "*" not in patterns:
            addresses = _matching(patterns, [own, *addresses, LOOPBACK, "::1"])
            own = addresses[0]
        return Whereabouts(own, other, _network_id(), addresses[:MAX_ADDRESSES])

    def interface_of(self, address: str) -> str | None:
        return _interfaces().get(address)

    def take_port(self) -> int:
        for port in random.sample(_quiet_ports(), _TRIES):
            if self._lock(port):
                if _is_free(port):
                    return port
                self.release_port(port)
        raise KunturError(
            f"none of {_TRIES} ports that it tried is free",
            remedy="The machine's owner should look for what holds them, with `ss -tanp`.",
        )

    def keep_port(self, port: int) -> None:
        self._lock(port)

    def release_port(self, port: int) -> None:
        if lock := self._locks.pop(port, None):
            lock.close()

    def _lock(self, port: int) -> bool:
        """Holding the port itself would keep the job from it. An abstract name has the same scope:
        all workers, of any account, in this network namespace."""
        with contextlib.suppress(OSError), contextlib.ExitStack() as undo:
            lock = undo.enter_context(socket.socket(socket.AF_UNIX))
            lock.bind(f"\0kuntur-port-{port}")
            undo.pop_all()
            self._locks[port] = lock
            return True
        return False


def _matching(patterns: Sequence[str], addresses: list[str]) -> list[str]:
    """In the order of the patterns."""
    interfaces = _interfaces()
    found = [
        address
        for pattern in patterns
        for address in addresses
        if address in interfaces and _fits(pattern, address, interfaces[address])
    ]
    if not found:
        raise KunturError(
            f"NETWORK_INTERFACE is `{', '.join(patterns)}`, and no interface that is up fits that",
            remedy="Its owner should set NETWORK_INTERFACE to one that `ip address` shows.",
        )
    return list(dict.fromkeys(found))


def _fits(pattern: str, address: str, interface: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(address) in ipaddress.ip_network(pattern.strip("[]"), False)
    return any(fnmatch.fnmatch(text.lower(), pattern.lower()) for text in (address, interface))


def _interfaces() -> dict[str, str]:
    """By address."""
    return {
        _plain(entry.address): interface
        for interface, entries in psutil.net_if_addrs().items()
        for entry in entries
        if entry.family in (socket.AF_INET, socket.AF_INET6)
    }


def _plain(text: str) -> str:
    address = ipaddress.ip_address(text.partition("%")[0])
    return str(getattr(address, "ipv4_mapped", None) or address)


def _network_id() -> str:
    try:
        return f"{kernel.boot_id()}/{os.stat('/proc/self/ns/net').st_ino}"
    except OSError:
        return socket.gethostname()[:100]


def _quiet_ports() -> Sequence[int]:
    """Those that no outgoing connection can take before the job has begun to listen."""
    with contextlib.suppress(OSError, ValueError):
        low, high = map(int, Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split())
        choices = range(PORTS.start, min(low, PORTS.stop)), range(max(high + 1, PORTS.start), 65536)
        return next((ports for ports in choices if len(ports) >= _TRIES), PORTS)
    return PORTS


def _is_free(port: int) -> bool:
    """On every address, even for a program that does not ask for SO_REUSEADDR."""
    for family in (socket.AF_INET, socket.AF_INET6):
        try:
            with socket.socket(family) as trial:
                trial.bind(("", port))
        except OSError as error:
            if error.errno in (errno.EADDRINUSE, errno.EACCES):
                return False
    return True
