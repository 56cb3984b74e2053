"""What a worker knows of each server that it serves, or still holds jobs for."""

import hashlib
import hmac
from typing import NamedTuple

from kuntur.classad import ClassAd, EvaluationLimit, Expr
from kuntur.machine.slots import Slots
from kuntur.protocol import link

_CLOSE_ENOUGH = 0.25


class Badge(NamedTuple):
    """Who the worker is."""

    name: str  # that it asks for
    secret: str
    boot: str = ""  # changes whenever the starter's journal may have been lost

    def key_for(self, server: str) -> str:
        """Another for each server, so that none of them can pass for this worker elsewhere."""
        return hmac.new(self.secret.encode(), server.encode(), hashlib.sha256).hexdigest()

    def tag(self, *parts: str) -> str:
        """Tells this worker's sandboxes from others' in one folder, and gives no secret away."""
        return self.key_for(ascii(parts))[:6]


class Peer:
    """Times are on the boot clock."""

    def __init__(self, key: str, since: float) -> None:
        self.key = key
        self.slots = Slots()  # under the name that this server gave, and on its clock
        self.is_served = True
        self.drain: link.Drain | None = None
        self.served_turn = 0  # rises with each job that any server is given
        # The link
        self.greeted_at: float | None = None  # from the hello until the link is lost
        self.pool: str | None = None  # from the welcome until then
        self.host = ""
        self.sandbox_tag = ""
        self.is_local = False
        self.silent_ticks = 0
        self.asked_at = since  # when the last renewal, or the hello, was sent
        self.next_in = link.SLOWEST_RENEWAL  # as promised then
        self.renewed_at: float | None = None  # when the last answered one was sent
        self.known_since = since
        self.serials: dict[type, int] = {}  # the latest of each kind of order
        self.first_serial = 0
        self.told = 0  # the serial of what the worker has said
        self.told_occupied = link.Occupied(0, {}, {})
        self.clusters: dict[int, ClassAd] = {}
        self.costly: dict[int, tuple[set[Expr], EvaluationLimit]] = {}
        self._offset: float | None = None  # the server's date less the boot clock; None: our own

    def forget_link(self) -> None:
        self.greeted_at = self.pool = None
        self.told_occupied = link.Occupied(0, {}, {})
        self.serials, self.clusters, self.costly = {}, {}, {}

    def next_serial(self) -> int:
        self.told += 1
        return self.told

    def is_news(
        self, order: link.Offer | link.Drain | link.Pause | link.Hold | link.Withdraw | link.Want
    ) -> bool:
        """False for a repeat, and for what was meant for an earlier link."""
        if order.serial <= self.serials.get(type(order), self.first_serial):
            return False
        self.serials[type(order)] = order.serial
        return True

    def silence(self, boot: float) -> float:
        """For how long its leases have gone without a renewal, at least."""
        return boot - (self.known_since if self.renewed_at is None else self.renewed_at)

    def date(self, now: float, boot: float) -> float:
        """The time on the server's clock."""
        return now if self._offset is None else boot + self._offset

    def read_clock(self, said: float, asked_at: float, now: float, boot: float) -> None:
        """The server's clock read `said` at some time since `asked_at`.

        Of the dates that this allows, keep to our own, or else to the nearest to the last estimate.
        """
        least, most = said - boot, said - asked_at
        if least - _CLOSE_ENOUGH <= now - boot <= most + _CLOSE_ENOUGH:
            self._offset = None
        else:
            before = self.date(now, boot) - boot
            self._offset = before if least <= before <= most else least
