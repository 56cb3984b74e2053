"""What the starter has yet to tell the worker.

News that nobody is waiting for is kept back for a moment, so that it wakes no process of its own.
A job that ends within that moment has its start and its end in one commit of the server's.
"""

import math

from kuntur.host.daemon import boot_clock
from kuntur.protocol.codec import encode
from kuntur.protocol.starter import Cleaned, FromStarter, Holdings, Started

_MOMENT_SECONDS = 0.01


class Outbox:
    def __init__(self) -> None:
        self.due_at = math.inf
        self._messages: list[FromStarter] = []
        self._starts: dict[str, Started] = {}  # oldest first

    def add(self, message: FromStarter) -> None:
        if isinstance(message, Started):
            self._starts[message.key] = message
            self.due_at = min(self.due_at, message.at + _MOMENT_SECONDS)
            return
        if not isinstance(message, Holdings) and (start := self._starts.pop(message.key, None)):
            self._messages.append(start)
        self._messages.append(message)
        delay = _MOMENT_SECONDS if isinstance(message, Cleaned) else 0
        self.due_at = min(self.due_at, boot_clock() + delay)

    def take(self, now: float) -> bytes:
        messages, self._messages, self.due_at = self._messages, [], math.inf
        for start in list(self._starts.values()):
            if (due_at := start.at + _MOMENT_SECONDS) > now:
                self.due_at = due_at
                break
            messages.append(self._starts.pop(start.key))
        return b"".join([encode(message) + b"\n" for message in messages])

    def clear(self) -> None:
        self._messages, self._starts, self.due_at = [], {}, math.inf
