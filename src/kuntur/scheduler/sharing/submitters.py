"""One account of usage: a user, or a user within a group. HTCondor calls it a submitter.

The real priority follows the weight in use, and the gap halves with each half-life. It is brought
up to date whenever that weight changes, so the shortest job is charged exactly.
"""

from msgspec import Struct

from kuntur.model.slots import SlotKind

LEAST_PRIORITY = 0.5
LAST_RESORT = 1e9  # a factor from here on gets only what nobody else wants

_FIRST_PRESENCE, _LEAST_PRESENCE = 0.5, 0.01
_LONGEST_PRESENCE_HALFLIFE = 3600.0


class UsageRecord(Struct, omit_defaults=True):
    """What is stored. Times are dates, and the last three are an administrator's."""

    saved_at: float = 0.0
    group: str = ""
    priority: float = LEAST_PRIORITY
    accumulated: float = 0.0  # weight times seconds
    first_used: float | None = None
    last_used: float | None = None
    factor: float | None = None
    floor: float | None = None
    ceiling: float | None = None


class Submitter:
    def __init__(self, name: str, record: UsageRecord, settled_at: float) -> None:
        self.name = name
        self.record = record
        self.factor = 1.0
        self.in_use = 0.0
        self.running = 0
        self.served = 0  # the serial number of its latest start
        # How much of the time it has lately had any slot. It stands for the part of a job that
        # cannot be given, so that those who are due less than one job take turns in proportion.
        self.presence = _FIRST_PRESENCE
        self.turn: tuple[int, float, int] = (0, 0.0, 0)  # the least goes first
        self._settled_at = settled_at

    @property
    def effective_priority(self) -> float:
        return self.record.priority * self.factor

    def settle(self, steady: float, halflife: float) -> None:
        if (elapsed := steady - self._settled_at) > 0:
            self._settled_at = steady
            record, kept = self.record, 0.5 ** (elapsed / halflife)
            record.priority = max(kept * record.priority + (1 - kept) * self.in_use, LEAST_PRIORITY)
            record.accumulated += self.in_use * elapsed
            kept = 0.5 ** (elapsed / min(halflife, _LONGEST_PRESENCE_HALFLIFE))
            presence = kept * self.presence + (1 - kept) * bool(self.running)
            self.presence = max(presence, _LEAST_PRESENCE)

    def begin_to_wait(self) -> None:
        """Time in which it asked for nothing earns it no turn."""
        self.presence = max(self.presence, _FIRST_PRESENCE)

    def find_turn(self) -> None:
        """Serving the least of these makes the weights in use inverse to the priorities."""
        tier = 0 if self.in_use < (self.record.floor or 0) else 1 + (self.factor >= LAST_RESORT)
        self.turn = tier, (self.in_use + self.presence) * self.effective_priority, self.served

    def turn_for(self, lane: SlotKind) -> tuple[int, float, int]:
        """Within its group. Local and scheduler universe jobs simply take turns."""
        return self.turn if lane.is_vanilla else (0, 0.0, self.served)

    def may_hold_back(self, rival: "Submitter", weight: float) -> bool:
        """Is a job of this weight due, so that the rival's smaller ones should wait for it?"""
        if self.turn[0] != rival.turn[0]:
            return self.turn[0] < rival.turn[0]
        own = (self.in_use + self.presence * weight) * self.effective_priority
        return own <= (max(rival.in_use, weight) + 1) * rival.effective_priority
