"""Keep Python's garbage collector from walking a deep queue, which takes it seconds.

Whatever survives a long collection is frozen, so that later ones pass it over. A frozen object is
still freed with its last reference. Only cycles wait for a thaw, and the deeper the queue, the
rarer that is.
"""

import gc
import time

_LONG_SECONDS = 0.003
_LEAST_THAW_SECONDS = 600.0
_THAW_SECONDS_PER_JOB = 0.1


class GarbageFreezer:
    def __init__(self) -> None:
        self._began = 0.0
        self._thawed_at = time.monotonic()
        gc.set_threshold(10_000, 3, 3)
        gc.callbacks.append(self._observe)

    def tick(self, queued: int) -> None:
        patience = _LEAST_THAW_SECONDS + queued * _THAW_SECONDS_PER_JOB
        if time.monotonic() > self._thawed_at + patience:
            self._thawed_at = time.monotonic()
            gc.unfreeze()
            gc.collect()

    def _observe(self, phase: str, _: dict[str, int]) -> None:
        if phase == "start":
            self._began = time.thread_time()
        elif time.thread_time() - self._began > _LONG_SECONDS:
            gc.freeze()
