"""Waiting that a suspension does not use up."""

from __future__ import annotations

import time
from collections.abc import Callable

_STEP = 0.02


class Patience:
    """Counts at most `longest_step` between two looks, so an hour of being frozen costs little."""

    def __init__(self, longest_step: float = 0.25) -> None:
        self._longest_step = longest_step
        self._spent = 0.0
        self._last = time.monotonic()

    def spent(self) -> float:
        now = time.monotonic()
        self._spent += min(now - self._last, self._longest_step)
        self._last = now
        return self._spent


def wait_until(is_so: Callable[[], object], seconds: float) -> bool:
    patience = Patience()
    while not is_so():
        if patience.spent() >= seconds:
            return False
        time.sleep(_STEP)
    return True
