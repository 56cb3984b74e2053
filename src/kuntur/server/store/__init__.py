"""The queue, the history, tickets and events, in a database. Start with `store`.

schema, migrations/            the tables
database, sqlite, postgres/    the connection, on either database
writing                        a commit's rows
loading, salvage               the queue for a new server, and stand-ins for damaged records
archive, retention             reading the history, and deleting from it
outbox, letters                the events and the mail that are still owed
snapshots, reserve             copies for backups, and room for a full disk
"""

from kuntur.server.store.store import Store

__all__ = ["Store"]
