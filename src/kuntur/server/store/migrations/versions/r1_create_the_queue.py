"""Create the queue."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Integer, LargeBinary, Text, text

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "pool",
        Column("id", Text, primary_key=True),
        *(
            Column(name, BigInteger, nullable=False)
            for name in ("epoch", "next_cluster", "logged_through")
        ),
    )
    op.create_table(
        "clusters",
        Column("id", BigInteger, primary_key=True, autoincrement=False),
        Column("submission", Text, nullable=False),
        *(Column(name, LargeBinary, nullable=False) for name in ("ad", "edits")),
        *(Column(name, BigInteger, nullable=False) for name in ("size", "admitted")),
        *(Column(name, Boolean, nullable=False) for name in ("cancelled", "closed")),
    )
    op.create_index("clusters_by_closed", "clusters", ["closed"])
    op.create_table(
        "batches",
        *(Column(name, BigInteger, primary_key=True) for name in ("cluster", "first_proc")),
        Column("data", LargeBinary, nullable=False),
    )
    op.create_table(
        "jobs",
        *(Column(name, BigInteger, primary_key=True) for name in ("cluster", "proc")),
        Column("phase", Text, nullable=False),
        Column("departure", BigInteger),
        *(Column(name, LargeBinary, nullable=False) for name in ("state", "ad")),
    )
    departed = text("departure IS NOT NULL")
    for name, columns in (
        ("history", ["departure"]),
        ("history_by_cluster", ["cluster", "departure", "phase"]),
    ):
        op.create_index(name, "jobs", columns, sqlite_where=departed, postgresql_where=departed)
    op.create_table(
        "tickets",
        *(Column(name, BigInteger, primary_key=True) for name in ("cluster", "proc", "attempt")),
        Column("late", Boolean, primary_key=True),
        Column("ticket", LargeBinary, nullable=False),
    )
    op.create_table(
        "records",
        *(Column(name, Text, primary_key=True) for name in ("kind", "key")),
        Column("data", LargeBinary, nullable=False),
    )
    op.create_table(
        "events",
        Column(
            "seq",
            BigInteger().with_variant(Integer, "sqlite"),
            primary_key=True,
            autoincrement=False,
        ),
        Column("cluster", BigInteger, nullable=False),
        Column("version", Integer, nullable=False),
        Column("event", LargeBinary, nullable=False),
        Column("logs", LargeBinary),
    )
    op.create_index("events_by_cluster", "events", ["cluster", "seq"])
