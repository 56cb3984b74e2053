"""The slots as one server sees them: Unclaimed, Owner or Drained, and with the present load."""

import dataclasses
import math
from collections.abc import Iterator

from kuntur.classad import ClassAd
from kuntur.machine.expressions import Expressions
from kuntur.machine.settings import SlotSpec
from kuntur.model.slots import Activity, State
from kuntur.model.tickets import Cause
from kuntur.protocol.link import SlotAdvert
from kuntur.scheduler.slot_ads import christen, shift_dates, slot_id

_LOAD_SECONDS = 60.0  # the span of the kernel's load average


class Load:
    """What changes all the time, on the machine as a whole."""

    def __init__(self) -> None:
        self.vitals: dict[str, int | float] = {}
        self._jobs_load = 0.0

    def observe(
        self, measured: dict[str, int | float], cores_in_use: float, seconds: float
    ) -> None:
        """Jobs' share of the load is averaged as the kernel averages the whole."""
        kept = math.exp(-seconds / _LOAD_SECONDS)
        self._jobs_load = self._jobs_load * kept + cores_in_use * (1 - kept)
        total = measured.get("TotalLoadAvg", 0.0)
        ours = round(min(self._jobs_load, total), 2)
        idle_slot = {"LoadAvg": round(total - ours, 2), "CondorLoadAvg": 0.0}
        self.vitals = measured | idle_slot | {"TotalCondorLoadAvg": ours}


class Slots:
    def __init__(self) -> None:
        self.name = ""  # the worker's, and its address, as the server has them
        self.address = ""
        self.drain: Cause | None = None
        self.drain_reason = ""  # as the administrator gave it
        # By id, as are the states: the server may change the rest of a slot's name.
        self._slots: dict[str, SlotSpec] = {}
        self._states: dict[str, tuple[State, Activity, Cause | None]] = {}
        self._skew = 0  # by how much the dates in the ads are ahead of the machine's clock

    def __iter__(self) -> Iterator[SlotSpec]:
        return iter(self._slots.values())

    def get(self, name: str) -> SlotSpec | None:
        return self._slots.get(slot_id(name))

    def closed(self, name: str) -> Cause | None:
        state = self._states.get(slot_id(name))
        return state[2] if state else None

    def adverts(self, limits: str) -> list[SlotAdvert]:
        extra = {"LimitsEnforcedBy": limits} if limits else {}
        return [
            SlotAdvert(s.name, s.kind, s.ad.to_wire() | extra, s.capacity, self.closed(s.name))
            for s in self
        ]

    def configure(self, specs: tuple[SlotSpec, ...], vitals: dict[str, int | float]) -> None:
        """Each gets a layer of its own for what changes, and keeps that when configured again."""
        earlier, self._slots = self._slots, {}
        for spec in specs:
            live, key = ClassAd(vitals, base=spec.ad), slot_id(spec.name)
            shift_dates(live, self._skew)
            if key in earlier:
                live.update(earlier[key].ad.own_items())
            self._slots[key] = dataclasses.replace(spec, ad=live)
        self._states = {key: state for key, state in self._states.items() if key in self._slots}
        self.rename(self.name, self.address)

    def rename(self, name: str, address: str) -> None:
        self.name, self.address = name, address
        for key, slot in self._slots.items():
            self._slots[key] = dataclasses.replace(slot, name=christen(slot.ad, key, name, address))

    def set_skew(self, seconds: float) -> None:
        if abs(seconds - self._skew) > 1:
            for slot in self:
                shift_dates(slot.ad, round(seconds) - self._skew)
            self._skew = round(seconds)

    def observe(self, vitals: dict[str, int | float], now: float) -> None:
        for slot in self:
            slot.ad.update(vitals, MyCurrentTime=int(now))

    def review(self, now: float, *, has_jobs: bool) -> list[str]:
        """Put each slot in the state that it should be in, and describe what changed."""
        changes = []
        for key, slot in self._slots.items():
            if not slot.kind.is_vanilla:
                continue
            state, cause = self._due_state(slot, now)
            activity = Activity.RETIRING if state is State.DRAINED and has_jobs else Activity.IDLE
            reason = cause.reason if cause else ""
            before = self._states.get(key)
            if before and before[:2] == (state, activity) and slot.ad["StateReason"] == reason:
                continue
            self._states[key] = state, activity, cause
            if before is None or before[0] is not state:
                slot.ad["EnteredCurrentState"] = int(now)
            slot.ad.update(State=state.value, Activity=activity.value, StateReason=reason)
            slot.ad.update(EnteredCurrentActivity=int(now), Draining=state is State.DRAINED)
            slot.ad["IsOwner"] = state is State.OWNER
            slot.ad.pop("DrainReason", None)
            if self.drain_reason:
                slot.ad["DrainReason"] = self.drain_reason
            values = cause.evidence.values if cause and cause.evidence else {}
            details = "".join(f"; {name} is {value}" for name, value in values.items())
            why = reason and f": {reason}{details}"
            changes.append(f"{slot.name} is {state}/{activity}{why}")
        return changes

    def _due_state(self, slot: SlotSpec, now: float) -> tuple[State, Cause | None]:
        if self.drain is not None:
            return State.DRAINED, self.drain
        if "IS_OWNER" in slot.policy:
            policy = Expressions(slot.policy, slot.ad, None, now)
            if policy.holds("IS_OWNER"):
                return State.OWNER, policy.cause("IS_OWNER")
        return State.UNCLAIMED, None
