"""For whom the running task works, where no request is at hand."""

from contextvars import ContextVar

from kuntur.server.callers import Caller

ASKER: ContextVar[Caller | None] = ContextVar("asker", default=None)
"""None in a personal pool, and in the server's own work."""
