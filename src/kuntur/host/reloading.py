"""The knobs that a process has in force, and what a new configuration changes of them."""

from collections.abc import Callable

from kuntur.formats.config import Config


class LiveConfig:
    def __init__(self, load: Callable[[], Config]) -> None:
        self._load = load
        self.at_start = self.current = self._checked()

    def reload(self) -> tuple[list[str], list[str]]:
        """The knobs that have now changed, and those that differ but need a restart."""
        fresh = self._checked()
        applied = [knob.name for knob in fresh.changed(self.current) if not knob.restart]
        self.current = fresh
        return applied, [knob.name for knob in fresh.changed(self.at_start) if knob.restart]

    def _checked(self) -> Config:
        config = self._load()
        config.check()
        return config
