"""The knobs as one slot sees them: `SLOT<N>_NAME` wins over `SLOT_TYPE_<N>_NAME`, then `NAME`."""

from typing import TypeVar

from kuntur.classad import Expr
from kuntur.formats.config import knobs
from kuntur.formats.config.config import Config
from kuntur.formats.config.knob import Knob
from kuntur.formats.config.slots.layout import Slot

T = TypeVar("T")


class SlotConfig:
    def __init__(self, config: Config, slot: Slot) -> None:
        self._config = config
        self._prefixes = (f"SLOT{slot.number}_", f"SLOT_TYPE_{slot.type.number}_")

    def __getitem__(self, knob: Knob[T]) -> T:
        name = self._name_in_force(knob.name)
        return self._config[knob if name == knob.name else knob.named(name)]

    def attributes(self) -> dict[str, Expr]:
        """Those that STARTD_ATTRS lists. A type's list replaces it, and a slot's adds to it."""
        own, of_type = (prefix + knobs.STARTD_ATTRS.name for prefix in self._prefixes)
        shared = of_type if self._config.text(of_type) else knobs.STARTD_ATTRS.name
        return {
            name: value
            for listing in (shared, own)
            for name, _ in self._config.listed(listing)
            if (value := self._config.expression(self._name_in_force(name))) is not None
        }

    def _name_in_force(self, name: str) -> str:
        overrides = (prefix + name for prefix in self._prefixes)
        return next(filter(self._config.text, overrides), name)
