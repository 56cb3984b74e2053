"""The queue, the history, tickets and events, in a database."""

from kuntur.server.store.store import Store

__all__ = ["Store"]
