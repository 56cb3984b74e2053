"""Whose request the running task serves, so that its answer waits for that user's event logs."""

from contextvars import ContextVar

from kuntur.server.access.callers import Caller

ASKER: ContextVar[Caller | None] = ContextVar("asker", default=None)
"""None in a personal pool, and in the server's own work."""
