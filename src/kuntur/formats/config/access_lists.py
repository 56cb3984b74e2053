"""The entries of ALLOW_WRITE and its kin: `user@domain/host`, `user@domain` or `host`."""

import ipaddress
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kuntur.formats.macros import values

IpAddress = ipaddress.IPv4Address | ipaddress.IPv6Address
_Network = ipaddress.IPv4Network | ipaddress.IPv6Network


class Entry(NamedTuple):
    name: str
    domain: str
    host: str | _Network

    def matches(
        self, name: str, domain: str, addresses: Sequence[IpAddress], host_names: Sequence[str]
    ) -> bool:
        if not (_fits(self.name, name) and _fits(self.domain.lower(), domain.lower())):
            return False
        if isinstance(self.host, str):
            return self.host == "*" or any(_fits(self.host, each.lower()) for each in host_names)
        return any(address in self.host for address in addresses)

    def names_an_account(self) -> bool:
        return "*" not in self.name


def parse_entry(word: str) -> Entry:
    user, host = "*", word
    if "/" in word and _network(word) is None:
        user, _, host = word.partition("/")
    elif "@" in word:
        user, host = word, "*"
    name, _, domain = user.rpartition("@") if "@" in user else (user, "", "*")
    return Entry(name, domain, _network(host) or host.lower())


def advise_on_list(knob: str, text: str) -> Iterator[str]:
    """The entries that will not do what they do in HTCondor."""
    for word in values.split_words(text):
        entry = parse_entry(word)
        if word.startswith("+") or "{" in word:
            yield f"Kuntur does not apply {word} in {knob}: it matches nobody."
        elif knob == "ALLOW_ADMINISTRATOR":
            if not entry.names_an_account():
                yield (
                    f"{word} in {knob} makes nobody an administrator, since it names no account. "
                    "Write name@domain, or use QUEUE_SUPER_USERS."
                )
        elif isinstance(entry.host, str) and entry.host != "*":
            yield (
                f"{word} in {knob} is taken for a host's name, which can match only the server's "
                "own machine. Write other machines as IP addresses, and users as name@domain."
            )


def _network(text: str) -> _Network | None:
    if octets := re.fullmatch(r"((?:\d+\.){1,3})\*", text):
        count = octets[1].count(".")
        text = f"{octets[1]}{'.'.join('0' * (4 - count))}/{8 * count}"
    elif groups := re.fullmatch(r"\[?((?:[0-9a-fA-F]+:){1,6})\*\]?", text):
        text = f"{groups[1]}:/{16 * groups[1].count(':')}"
    try:
        return ipaddress.ip_network(text.replace("[", "").replace("]", ""), strict=False)
    except ValueError:
        return None


def _fits(pattern: str, text: str) -> bool:
    return re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), text) is not None
