"""The tables. A change here needs a migration in `migrations/versions`, and a new REVISION.

Ads, tickets and events are JSON, as `kuntur.protocol.codec` writes it.
"""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Float,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    text,
)

REVISION = "2"
EVENT_VERSION = 1

metadata = MetaData()

pool = Table(
    "pool",  # one row
    metadata,
    Column("id", Text, primary_key=True),
    Column("epoch", BigInteger, nullable=False),  # counts the server's starts
    Column("next_cluster", BigInteger, nullable=False),
    # Events after this one may not have reached their users' logs: they are the outbox.
    Column("logged_through", BigInteger, nullable=False),
    # The highest event, place in the history and cluster, noted as rows are deleted.
    Column("last_seq", BigInteger, nullable=False, server_default="0"),
    Column("departures", BigInteger, nullable=False, server_default="0"),
    Column("expired_through", BigInteger, nullable=False, server_default="0"),
)

_EMPTIED = text("emptied_at IS NOT NULL")

clusters = Table(
    "clusters",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    Column("submission", Text, nullable=False),
    Column("ad", LargeBinary, nullable=False),
    Column("edits", LargeBinary, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("admitted", BigInteger, nullable=False),
    Column("cancelled", Boolean, nullable=False),
    Column("closed", Boolean, nullable=False),
    Column("essentials", LargeBinary),  # a copy of a few attributes, in case `ad` is damaged
    Column("expired", LargeBinary),  # by phase, how many of its jobs the history has let go
    Column("closed_at", Float),
    Column("emptied_at", Float),  # see `retention`
    Index("clusters_by_closed", "closed"),
    Index("emptied_clusters", "emptied_at", "id", sqlite_where=_EMPTIED, postgresql_where=_EMPTIED),
)

batches = Table(
    "batches",
    metadata,
    Column("cluster", BigInteger, primary_key=True),
    Column("first_proc", BigInteger, primary_key=True),
    Column("data", LargeBinary, nullable=False),
    Column("checksum", BigInteger),
)

_DEPARTED = text("departure IS NOT NULL")

# The queue and the history are one table, so no job is ever in neither.
jobs = Table(
    "jobs",
    metadata,
    Column("cluster", BigInteger, primary_key=True),
    Column("proc", BigInteger, primary_key=True),
    Column("phase", Text, nullable=False),
    Column("departure", BigInteger),  # its place in the history; NULL while it is queued
    Column("state", LargeBinary, nullable=False),
    Column("ad", LargeBinary, nullable=False),  # what it has beyond its cluster's
    Column("worker", Text),  # of its attempt, in case `state` is damaged
    Column("departed_at", Float),
    Index("history", "departure", sqlite_where=_DEPARTED, postgresql_where=_DEPARTED),
    Index(
        "history_by_cluster",
        "cluster",
        "departure",
        "phase",
        sqlite_where=_DEPARTED,
        postgresql_where=_DEPARTED,
    ),
)

tickets = Table(
    "tickets",
    metadata,
    Column("cluster", BigInteger, primary_key=True),
    Column("proc", BigInteger, primary_key=True),
    Column("attempt", BigInteger, primary_key=True),
    # A worker's report on an attempt that had been given up on. It is only evidence.
    Column("late", Boolean, primary_key=True),
    Column("ticket", LargeBinary, nullable=False),
)

records = Table(
    "records",  # see `scheduler.records`
    metadata,
    Column("kind", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

events = Table(
    "events",
    metadata,
    Column(
        "seq", BigInteger().with_variant(Integer, "sqlite"), primary_key=True, autoincrement=False
    ),
    Column("cluster", BigInteger, nullable=False),
    Column("version", Integer, nullable=False),
    Column("event", LargeBinary, nullable=False),
    Column("logs", LargeBinary),
    Index("events_by_cluster", "cluster", "seq"),
)

letters = Table(
    "letters",  # mail that is yet to be sent
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("cluster", BigInteger, nullable=False),
    Column("tries", Integer, nullable=False),
    Column("due", Float, nullable=False),  # 0 until a try has failed
    Column("letter", LargeBinary, nullable=False),
    Index("letters_by_turn", "due", "cluster", "id"),
    Index("letters_by_cluster", "cluster"),
)

damaged = Table(
    "damaged",  # values that could not be read, kept for whoever would mend them
    metadata,
    Column("cluster", BigInteger, primary_key=True),
    Column("proc", BigInteger, primary_key=True),
    Column("part", Text, primary_key=True),
    Column("problem", Text, nullable=False),
    Column("data", LargeBinary, nullable=False),
)

owed = Table(
    "owed",  # see `outbox`
    metadata,
    Column("log", LargeBinary, primary_key=True),
    Column("seq", BigInteger, primary_key=True),
    Column("style", Integer, nullable=False),
    Column("version", Integer, nullable=False),
    Column("event", LargeBinary, nullable=False),
)
