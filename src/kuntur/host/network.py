"""By what other machines can reach this one."""

import contextlib
import ipaddress
import socket

import psutil


def known_as(name: str) -> str:
    """The host's name; or an address, if the name leads nowhere or only to loopback."""
    with contextlib.suppress(OSError, UnicodeError):
        if any(_is_outer(str(place[0])) for *_, place in socket.getaddrinfo(name, None)):
            return name
    return next(iter(outer_addresses()), "127.0.0.1")


def outer_addresses() -> list[str]:
    """Of the interfaces that are up. IPv4 comes first, and of those the default route's."""
    states, routed = psutil.net_if_stats(), _default_interfaces()
    found = [
        (entry.family != socket.AF_INET, interface not in routed, entry.address)
        for interface, entries in psutil.net_if_addrs().items()
        for entry in entries
        if entry.family in (socket.AF_INET, socket.AF_INET6) and _is_outer(entry.address)
        if interface in states and "up" in states[interface].flags.split(",")
    ]
    return [address for *_, address in sorted(found, key=lambda each: each[:2])]


def _is_outer(text: str) -> bool:
    address = ipaddress.ip_address(text.partition("%")[0])
    return not (address.is_loopback or address.is_link_local)


def _default_interfaces() -> set[str]:
    with contextlib.suppress(OSError), open("/proc/net/route") as table:
        return {row[0] for row in map(str.split, table) if row[1:2] == ["00000000"]}
    return set()
