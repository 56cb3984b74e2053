"""The tables. A change here needs a migration in `migrations/versions`, and a new REVISION.

Ads, tickets and events are JSON, as `kuntur.protocol.codec` writes it.
"""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    text,
)

REVISION = "1"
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
)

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
    Index("clusters_by_closed", "closed"),
)

batches = Table(
    "batches",
    metadata,
    Column("cluster", BigInteger, primary_key=True),
    Column("first_proc", BigInteger, primary_key=True),
    Column("data", LargeBinary, nullable=False),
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
