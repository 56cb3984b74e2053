"""What the servers of one pool tell each other through the spool that they share.

The database decides which of them is active. That one then writes its epoch here before it does
anything. So a server that cannot reach the database still knows whether it has a successor, and
may go on renewing leases for as long as it has none.
"""

import contextlib
import hashlib
import logging
import os
import sys
import time
from pathlib import Path
from typing import NoReturn, Protocol

from msgspec import Struct

from kuntur.host.daemon import boot_clock
from kuntur.host.home import replace_file
from kuntur.protocol.api import MAX_SERVERS
from kuntur.protocol.codec import Decoder, MalformedMessage, encode

SEAT_FILE = "active"

_SERVERS, _KEYS = "servers", "tls"
_TRUSTED_SECONDS = 0.1  # that a look at the seat is good for, and a successor waits twice over
_FORGOTTEN_SECONDS = 30 * 86400


class Seat(Struct, frozen=True):
    """The latest server to become active."""

    pool: str
    epoch: int = 0
    address: str = ""
    pin: bytes = b""
    domain: str = ""
    secret: str = ""  # by which a standby shows that it is one


class Lock(Protocol):
    def is_surely_won(self) -> bool: ...


class Tenure:
    """Of a server that can have no successor while it lives, as with SQLite."""

    secret = ""

    def holds(self) -> bool:
        """From any thread. False if it cannot tell; if it has a successor, the process ends."""
        return True

    def addresses(self) -> list[str]:
        """Of all the pool's servers, with this one first; none if it is the only one."""
        return []


class ContestedTenure(Tenure):
    def __init__(self, spool: Path, seat: Seat, lock: Lock) -> None:
        self.secret = seat.secret
        self._spool, self._seat, self._lock = spool, seat, lock
        self._trusted_until = self._listed_until = 0.0
        self._addresses: list[str] = []
        write_seat(spool, seat)
        if seat.epoch > 1:
            time.sleep(2 * _TRUSTED_SECONDS)

    def holds(self) -> bool:
        if (now := boot_clock()) < self._trusted_until:
            return True
        seat = read_seat(self._spool)
        if seat is not None and seat.pool == self._seat.pool and seat.epoch > self._seat.epoch:
            step_down(seat.epoch)
        if seat != self._seat:  # it was lost, or a stale server wrote over it
            if not self._lock.is_surely_won():
                return False
            with contextlib.suppress(OSError):
                write_seat(self._spool, self._seat)
        self._trusted_until = now + _TRUSTED_SECONDS
        return True

    def addresses(self) -> list[str]:
        if (now := boot_clock()) >= self._listed_until and self._seat.address:
            self._listed_until = now + 1
            others = sorted(_enrolled(self._spool) - {self._seat.address})[: MAX_SERVERS - 1]
            self._addresses = [self._seat.address, *others] if others else []
        return self._addresses


def step_down(epoch: int) -> NoReturn:
    """At once and from any thread, since whatever this server did next would be stale."""
    news = f"another server has taken over the pool (epoch {epoch}), so this one stops"
    logging.warning("%s", news)
    with contextlib.suppress(OSError):
        print(f"ERROR: {news}\nStart it again, and it stands by.", file=sys.stderr, flush=True)
    os._exit(1)


def read_seat(spool: Path) -> Seat | None:
    try:
        return Decoder[Seat](Seat)((spool / SEAT_FILE).read_bytes())
    except (OSError, MalformedMessage):
        return None


def write_seat(spool: Path, seat: Seat) -> None:
    replace_file(spool / SEAT_FILE, encode(seat).decode(), 0o600)


def enrol(spool: Path, address: str, keys: dict[str, bytes]) -> None:
    """Say where this server is, and let the others show the certificates that its tokens pin."""
    for name in (_SERVERS, _KEYS):
        (spool / name).mkdir(0o700, exist_ok=True)
    for data in keys.values():
        name = f"{hashlib.sha256(data).hexdigest()[:16]}.pem"
        replace_file(spool / _KEYS / name, data.decode("latin-1"), 0o600)
    (spool / _SERVERS / address).touch(0o600)


def shared_keys(spool: Path) -> list[Path]:
    return sorted((spool / _KEYS).glob("*.pem"))


def _enrolled(spool: Path) -> set[str]:
    found = set()
    with contextlib.suppress(OSError), os.scandir(spool / _SERVERS) as entries:
        for entry in entries:
            if entry.stat().st_mtime > time.time() - _FORGOTTEN_SECONDS:
                found.add(entry.name)
    return found
