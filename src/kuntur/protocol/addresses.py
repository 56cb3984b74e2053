"""Network addresses, as people write them."""

import re
from typing import NamedTuple

from kuntur.errors import KunturError

DEFAULT_PORT = 9618  # HTCondor's

_HOST_NAME = re.compile(r"(?=.{1,253}$)[\w-]{1,63}(\.[\w-]{1,63})*\.?", re.ASCII)
_FORMS = "Write HOST:PORT, [IPV6]:PORT, :PORT, PORT or HOST."


class Address(NamedTuple):
    host: str  # empty for every address of the machine
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def is_wildcard(self) -> bool:
        return not self.host.strip("0.:")


def parse_address(text: str, default_port: int = DEFAULT_PORT) -> Address:
    def bad(why: str) -> KunturError:
        return KunturError(f"{text!r} is not an address: {why}", remedy=_FORMS)

    port: str | None
    if bracketed := re.fullmatch(r"\[([^]]*)\](?::(.*))?", text):
        host, port = bracketed.groups()
    elif text.count(":") > 1:
        host, port = text, None
    elif ":" in text:
        host, port = text.split(":")
    elif text.isdecimal():
        host, port = "", text
    elif text:
        host, port = text, None
    else:
        raise bad("it is empty")
    if port is not None and not (re.fullmatch("[0-9]{1,5}", port) and int(port) < 2**16):
        raise bad("a port is a number up to 65535")
    if host == "*":
        host = ""
    if not (_is_ipv6(host) if ":" in host or bracketed else not host or _HOST_NAME.fullmatch(host)):
        raise bad(f"{host!r} is neither a host's name nor an IP address")
    return Address(host, default_port if port is None else int(port))


def _is_ipv6(host: str) -> bool:
    import ipaddress

    try:
        ipaddress.IPv6Address(host)
    except ValueError:
        return False
    return True
