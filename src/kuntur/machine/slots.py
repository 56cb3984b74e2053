"""The slots as the server sees them: Unclaimed, Owner or Drained, and with the present load."""

import dataclasses
import math

from kuntur.classad import ClassAd
from kuntur.machine.expressions import Expressions
from kuntur.machine.settings import SlotSpec
from kuntur.model.slots import Activity, State
from kuntur.model.tickets import Cause
from kuntur.protocol.link import SlotAdvert

_LOAD_SECONDS = 60.0  # the span of the kernel's load average


class Slots:
    def __init__(self) -> None:
        self.vitals: dict[str, int | float] = {}
        self.limits = ""
        self.drain: Cause | None = None
        self._slots: dict[str, SlotSpec] = {}
        self._states: dict[str, tuple[State, Activity, Cause | None]] = {}
        self._jobs_load = 0.0

    def get(self, name: str) -> SlotSpec | None:
        return self._slots.get(name)

    def closed(self, name: str) -> Cause | None:
        return self._states[name][2] if name in self._states else None

    def adverts(self) -> list[SlotAdvert]:
        extra = {"LimitsEnforcedBy": self.limits} if self.limits else {}
        return [
            SlotAdvert(name, slot.kind, slot.ad.to_wire() | extra, slot.capacity, self.closed(name))
            for name, slot in self._slots.items()
        ]

    def configure(self, specs: tuple[SlotSpec, ...]) -> None:
        """Each gets a layer of its own for what changes, and keeps that when configured again."""
        earlier, self._slots = self._slots, {}
        for spec in specs:
            live = ClassAd(self.vitals, base=spec.ad)
            if spec.name in earlier:
                live.update(earlier[spec.name].ad.own_items())
            self._slots[spec.name] = dataclasses.replace(spec, ad=live)
        self._states = {name: state for name, state in self._states.items() if name in self._slots}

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
        for slot in self._slots.values():
            slot.ad.update(self.vitals)

    def review(self, now: float, *, has_jobs: bool) -> list[str]:
        """Put each slot in the state that it should be in, and describe what changed."""
        changes = []
        for name, slot in self._slots.items():
            if not slot.kind.is_vanilla:
                continue
            state, cause = self._due_state(slot, now)
            activity = Activity.RETIRING if state is State.DRAINED and has_jobs else Activity.IDLE
            reason = cause.reason if cause else ""
            before = self._states.get(name)
            if before and before[:2] == (state, activity) and slot.ad["StateReason"] == reason:
                continue
            self._states[name] = state, activity, cause
            if before is None or before[0] is not state:
                slot.ad["EnteredCurrentState"] = int(now)
            slot.ad.update(State=state.value, Activity=activity.value, StateReason=reason)
            slot.ad.update(EnteredCurrentActivity=int(now), Draining=state is State.DRAINED)
            slot.ad["IsOwner"] = state is State.OWNER
            values = cause.evidence.values if cause and cause.evidence else {}
            details = "".join(f"; {key} is {value}" for key, value in values.items())
            changes.append(f"{name} is {state}/{activity}" + (reason and f": {reason}{details}"))
        return changes

    def _due_state(self, slot: SlotSpec, now: float) -> tuple[State, Cause | None]:
        if self.drain is not None:
            return State.DRAINED, self.drain
        if "IS_OWNER" in slot.policy:
            policy = Expressions(slot.policy, slot.ad, None, now)
            if policy.holds("IS_OWNER"):
                return State.OWNER, policy.cause("IS_OWNER")
        return State.UNCLAIMED, None
