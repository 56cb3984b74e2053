"""The rights of local accounts, and what the ALLOW and DENY knobs take from anyone."""

import ipaddress
from collections.abc import Iterable

from kuntur.formats.config import Config, knobs
from kuntur.formats.config.access_lists import Entry, IpAddress, parse_entry
from kuntur.model.rights import Right, with_implied
from kuntur.server.access.callers import Caller

_LOOPBACK = [ipaddress.ip_address("127.0.0.1"), ipaddress.ip_address("::1")]
_ALLOW = {
    Right.READ: knobs.ALLOW_READ,
    Right.WRITE: knobs.ALLOW_WRITE,
    Right.DAEMON: knobs.ALLOW_DAEMON,
}
_DENY = {
    Right.READ: knobs.DENY_READ,
    Right.WRITE: knobs.DENY_WRITE,
    Right.DAEMON: knobs.DENY_DAEMON,
    Right.ADMINISTRATOR: knobs.DENY_ADMINISTRATOR,
}


class Rights:
    def __init__(self, config: Config, domain: str, started_by: int) -> None:
        self._domain = domain
        self._founders = (0, started_by)  # no knob can lock them out
        self._own_names = [config[knobs.FULL_HOSTNAME], config[knobs.HOSTNAME], "localhost"]
        self._allow = {right: _entries(config[knob] or ["*"]) for right, knob in _ALLOW.items()}
        self._deny = {right: _entries(config[knob]) for right, knob in _DENY.items()}
        super_users = config[knobs.QUEUE_SUPER_USERS]
        named = [*(user if "@" in user else f"{user}@*" for user in super_users)]
        named += config[knobs.ALLOW_ADMINISTRATOR]
        self._administrators = [entry for entry in _entries(named) if entry.names_an_account()]

    def of_account(self, uid: int, name: str) -> Caller:
        if uid in self._founders:
            return Caller(name, self._domain, frozenset(Right), is_local=True)
        is_administrator = any(
            entry.matches(name, self._domain, _LOOPBACK, self._own_names)
            for entry in self._administrators
        )
        right = Right.ADMINISTRATOR if is_administrator else Right.WRITE
        return self._limited(name, self._domain, [right], None, None)

    def of_token(
        self, token: str, name: str, domain: str | None, rights: list[Right], address: IpAddress
    ) -> Caller:
        return self._limited(name, domain or self._domain, rights, token, address)

    def _limited(
        self,
        name: str,
        domain: str,
        rights: list[Right],
        token: str | None,
        address: IpAddress | None,
    ) -> Caller:
        addresses = _LOOPBACK if address is None else [address]
        host_names = self._own_names if address is None or address.is_loopback else []

        def is_in(entries: list[Entry]) -> bool:
            return any(entry.matches(name, domain, addresses, host_names) for entry in entries)

        held = with_implied(rights)
        # As in HTCondor, to allow a right allows those below it; to deny one denies those above.
        allowed = with_implied(
            right for right in held if right not in self._allow or is_in(self._allow[right])
        )
        denials = {right: _ALLOW[right].name for right in held - allowed}
        for denied, entries in self._deny.items():
            if is_in(entries):
                above = (right for right in held if denied in with_implied([right]))
                denials |= dict.fromkeys(above, _DENY[denied].name)
        kept = held - denials.keys()
        return Caller(name, domain, kept, address is None, token, tuple(denials.items()))


def _entries(words: Iterable[str]) -> list[Entry]:
    return [parse_entry(word) for word in words]
