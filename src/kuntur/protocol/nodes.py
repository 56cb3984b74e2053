"""Where the nodes of a parallel job are, and how they find each other."""

import ipaddress
from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct

# Only what an IP address is made of, since it goes into other machines' files and commands.
Address = Annotated[str, Meta(pattern=r"\A[0-9A-Fa-f.:]{2,45}\Z")]
Name = Annotated[str, Meta(pattern=r"\A[^\s\x00-\x1f\x7f-\x9f\ud800-\udfff]{1,300}\Z")]
Port = Annotated[int, Meta(ge=0, le=65535)]
MAX_ADDRESSES = 64
LOOPBACK = "127.0.0.1"


class Place(Struct, frozen=True):
    """Which node an offer is for. It gives its room up if no `Go` comes within `wait` seconds."""

    number: Annotated[int, Meta(ge=0, le=2**31)]
    count: Annotated[int, Meta(ge=1, le=2**31)]
    wait: Annotated[float, Meta(ge=1, le=2**31)]


class Whereabouts(Struct, frozen=True, omit_defaults=True):
    """What a worker knows of its place in the network."""

    address: Address = LOOPBACK  # from NETWORK_INTERFACE, or else its own end of the link
    server: Address = LOOPBACK  # the other end
    network: Annotated[str, Meta(max_length=100)] = ""  # the same for all that share a loopback
    others: Annotated[list[Address], Meta(max_length=MAX_ADDRESSES)] = []  # its own, best first


class Member(Struct, frozen=True, array_like=True):
    """A line of the node file."""

    address: Address
    cores: Annotated[int, Meta(ge=0, le=2**53)]
    machine: Name


def addresses(nodes: Sequence[Whereabouts]) -> list[str]:
    """The address of each node, for the others to dial.

    A worker that reaches its server by loopback is known by that only on its own machine. To the
    rest it is where they reach the server, or, if it came through a tunnel, at its best address.
    """
    if len({node.network for node in nodes}) <= 1:
        return [node.address for node in nodes]
    servers = [node.server for node in nodes if not _is_loopback(node.server)]

    def outward(node: Whereabouts) -> str:
        if not _is_loopback(node.address):
            return node.address
        known = (address for address in servers if address in node.others)
        return next(known, node.others[0] if node.others else node.address)

    return [outward(node) for node in nodes]


def _is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:
        return False
