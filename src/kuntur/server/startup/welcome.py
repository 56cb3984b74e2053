"""What a shared pool's server tells whoever started it."""

import ipaddress
import shlex
import socket

from kuntur.host.home import SYSTEM_HOME, Home
from kuntur.protocol.addresses import parse_address
from kuntur.server.access.listening import Listeners


def welcome(home: Home, listeners: Listeners) -> str:
    here = "" if home.path == SYSTEM_HOME else f"KUNTUR_HOME={shlex.quote(str(home.path))} "
    who = "only this machine reaches" if _is_private(listeners) else "other machines reach"
    return (
        f"The server is listening, and {who} it at {listeners.address}.\n"
        f"To add a machine, get a token here:  {here}kuntur token join\n"
        "and give it to that machine:         kuntur worker --join TOKEN"
    )


def doubt_about(listeners: Listeners) -> str | None:
    """Why the host in tokens may lead other machines nowhere. It may wait for a name server."""
    if _is_private(listeners):
        return None
    host = parse_address(listeners.address).host
    try:
        if not all(_is_loopback(place[0]) for *_, place in socket.getaddrinfo(host, None)):
            return None
        doubt = "is a loopback address here"
    except (OSError, UnicodeError):
        doubt = "does not resolve here"
    return (
        f"Tokens name {host}, which {doubt}. If other machines cannot find this one by that "
        "name, give `kuntur token join` another name or an IP address, with --address."
    )


def _is_private(listeners: Listeners) -> bool:
    return all(_is_loopback(each.getsockname()[0]) for each in listeners.network)


def _is_loopback(host: object) -> bool:
    return ipaddress.ip_address(str(host)).is_loopback
