"""What a part of a slot counts for, and so what the whole pool does."""

import math
from functools import cached_property

from kuntur.classad import EvaluationLimit, Expr
from kuntur.model.slots import Resources, SlotKind
from kuntur.scheduler.slot_ads import with_room
from kuntur.scheduler.workers.roster import Roster, Slot


class Weights:
    """Made anew when the slots change. The server's `expression` goes before each slot's own."""

    def __init__(self, roster: Roster, expression: Expr | None) -> None:
        self._slots = roster.slots[SlotKind.PARTITIONABLE]
        self._expression = expression

    @cached_property
    def are_cores(self) -> bool:
        return self._expression is None and all(slot.weighs_cores for slot in self._slots)

    @cached_property
    def pool_size(self) -> float:
        return sum(self.of(slot, slot.capacity, 0) for slot in self._slots)

    def of(self, slot: Slot, granted: Resources, now: float) -> float:
        """Its cores, if the expression gives nothing that can be used."""
        cores = granted.get("Cpus", 0)
        if self._expression is None and slot.weighs_cores:
            return cores
        part = with_room(slot.ad, dict.fromkeys(slot.capacity, 0) | granted)
        if self._expression is not None:
            part["SlotWeight"] = self._expression
        try:
            weight = part.real("SlotWeight", math.nan, now=now)
        except EvaluationLimit:
            return cores
        return weight if 0 <= weight < 2**53 else cores
