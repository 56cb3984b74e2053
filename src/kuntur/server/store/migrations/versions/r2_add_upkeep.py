"""Add what mail, lagging logs, the history's retention and the salvage of damaged records need."""

import time

from alembic import op
from sqlalchemy import BigInteger, Column, Float, Integer, LargeBinary, Text, text

revision = "2"
down_revision = "1"


def upgrade() -> None:
    for name in ("last_seq", "departures", "expired_through"):
        op.add_column("pool", Column(name, BigInteger, nullable=False, server_default="0"))
    for name in ("essentials", "expired"):
        op.add_column("clusters", Column(name, LargeBinary))
    for name in ("closed_at", "emptied_at"):
        op.add_column("clusters", Column(name, Float))
    emptied = text("emptied_at IS NOT NULL")
    op.create_index(
        "emptied_clusters",
        "clusters",
        ["emptied_at", "id"],
        sqlite_where=emptied,
        postgresql_where=emptied,
    )
    op.add_column("batches", Column("checksum", BigInteger))
    op.add_column("jobs", Column("worker", Text))
    op.add_column("jobs", Column("departed_at", Float))
    departed = text("UPDATE jobs SET departed_at = :now WHERE departure IS NOT NULL")
    op.execute(departed.bindparams(now=time.time()))
    op.create_table(
        "letters",
        Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
        Column("cluster", BigInteger, nullable=False),
        Column("tries", Integer, nullable=False),
        Column("due", Float, nullable=False),
        Column("letter", LargeBinary, nullable=False),
    )
    op.create_index("letters_by_turn", "letters", ["due", "cluster", "id"])
    op.create_index("letters_by_cluster", "letters", ["cluster"])
    op.create_table(
        "damaged",
        *(Column(name, BigInteger, primary_key=True) for name in ("cluster", "proc")),
        Column("part", Text, primary_key=True),
        Column("problem", Text, nullable=False),
        Column("data", LargeBinary, nullable=False),
    )
    op.create_table(
        "owed",
        Column("log", LargeBinary, primary_key=True),
        Column("seq", BigInteger, primary_key=True),
        *(Column(name, Integer, nullable=False) for name in ("style", "version")),
        Column("event", LargeBinary, nullable=False),
    )
