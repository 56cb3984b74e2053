"""When a pilot's worker leaves: before its time is up, and when it has nothing to do."""

import signal
import time

from kuntur.formats.config import Config
from kuntur.model.jobs import VacateCode
from kuntur.model.tickets import Cause, Who
from kuntur.protocol import starter

DOUBT_SECONDS = 0.5

_FIRST_CONTACT_SECONDS = 30
_FATAL = (signal.SIGTERM, signal.SIGKILL)


class Allotment:
    def __init__(self, ends_at: int, last_call: int, idle_seconds: int) -> None:
        self._ends_at = time.monotonic() + ends_at - time.time()
        self._last_call, self._idle_seconds = last_call, idle_seconds
        self._used_at = time.monotonic()

    @classmethod
    def of(cls, config: Config) -> "Allotment | None":
        """From what `pilot` has put there. None for any other worker."""
        texts = [
            config.text(f"Pilot{name}") or "" for name in ("EndsAt", "LastCall", "IdleSeconds")
        ]
        return cls(*map(int, texts)) if all(map(str.isdecimal, texts)) else None

    def note_use(self) -> None:
        self._used_at = time.monotonic()

    def reason_to_leave(self, *, is_empty: bool, has_joined: bool) -> Cause | None:
        now = time.monotonic()
        if not is_empty:
            self.note_use()
        patience = max(self._idle_seconds, 0 if has_joined else _FIRST_CONTACT_SECONDS)
        if now >= self._ends_at - self._last_call * is_empty:
            reason = "Its pilot was about to reach its time limit"
        elif now > self._used_at + patience:
            reason = "Its pilot had nothing to do"
        else:
            return None
        remedy = "Declare `allowed_execute_duration`, and it gets a pilot with the time for it."
        return Cause(Who.MACHINE, reason, hold_code=VacateCode.StartdShutdown, remedy=remedy)


def may_be_a_cancellation(message: starter.FromStarter) -> bool:
    """Slurm signals all processes of a job, in no order. So the worker's own may be yet to come."""
    if not isinstance(message, starter.Ended):
        return False
    how = message.exit
    is_killed = how is not None and (how.signal in _FATAL or (how.code or 0) - 128 in _FATAL)
    return is_killed or (message.cause is not None and message.cause.who is Who.MACHINE)
