"""Turn the scheduler's changes into rows, for statements that are compiled once.

SQLAlchemy's way of running a statement costs more than SQLite's work on it, and a busy server
commits hundreds of times a second. Each can be run twice to the same effect.
"""

from typing import Any, NamedTuple

from sqlalchemy import Table, bindparam, delete, update

from kuntur.model.events import JobEvent
from kuntur.model.ids import AttemptId
from kuntur.model.tickets import Ticket
from kuntur.protocol.codec import encode
from kuntur.scheduler.changes import Batch, Changes, EventLog
from kuntur.scheduler.jobs import Cluster, Job
from kuntur.scheduler.notification import Letter
from kuntur.server.store import salvage, schema
from kuntur.server.store.database import Database, Step
from kuntur.server.store.salvage import Damage

_OF_A_JOB = ("phase", "departure", "state", "ad", "worker", "departed_at")
_OF_A_CLUSTER = ("edits", "size", "admitted", "cancelled", "closed", "closed_at")


class Logged(NamedTuple):
    seq: int
    event: JobEvent
    logs: tuple[EventLog, ...]


class Statements:
    """A row's values are in the order of its table's columns, and then come those of WHERE."""

    def __init__(self, database: Database) -> None:
        def compiled(statement: Any, *columns: str) -> str:
            keys = list(columns) or None
            return str(statement.compile(dialect=database.dialect, column_keys=keys))

        def insert(table: Table) -> Any:
            return database.insert(table).on_conflict_do_nothing()

        def upsert(table: Table, changing: tuple[str, ...]) -> Any:
            statement = database.insert(table)
            new_values = {name: statement.excluded[name] for name in changing}
            return statement.on_conflict_do_update(
                index_elements=table.primary_key, set_=new_values
            )

        clusters, batches, records = schema.clusters, schema.batches, schema.records
        self._count_clusters = compiled(update(schema.pool), "next_cluster")
        self._add_cluster = compiled(
            upsert(clusters, _OF_A_CLUSTER), "id", "submission", "ad", *_OF_A_CLUSTER, "essentials"
        )
        self._update_cluster = compiled(
            update(clusters).where(clusters.c.id == bindparam("cluster")), *_OF_A_CLUSTER
        )
        self._add_batch = compiled(insert(batches))
        self._drop_batches = compiled(delete(batches).where(batches.c.cluster == bindparam("id")))
        self._put_record = compiled(upsert(records, ("data",)))
        self._drop_record = compiled(
            delete(records).where(records.c.kind == bindparam("k"), records.c.key == bindparam("n"))
        )
        self._put_job = compiled(upsert(schema.jobs, _OF_A_JOB))
        self._put_ticket = compiled(upsert(schema.tickets, ("ticket",)))
        self._add_event = compiled(insert(schema.events))
        self._add_letter = compiled(insert(schema.letters))
        self._put_damage = compiled(upsert(schema.damaged, ("problem", "data")))

    def of(self, changes: Changes, logged: list[Logged], now: float) -> list[Step]:
        """All but the letters and the late reports."""
        has_clusters = changes.clusters or changes.new_clusters or changes.next_cluster
        steps = self._of_clusters(changes, now) if has_clusters else []
        if changes.records:
            steps += self.of_records(changes.records)
        return [
            *steps,
            (self._put_job, [_job_row(job, now) for job in changes.jobs.values()]),
            self.of_tickets(changes.tickets, late=False),
            (self._add_event, [_event_row(*entry) for entry in logged]),
        ]

    def of_tickets(self, tickets: dict[AttemptId, Ticket], *, late: bool) -> Step:
        return self._put_ticket, [(*key[:3], late, encode(each)) for key, each in tickets.items()]

    def of_letters(self, letters: list[Letter], first_id: int) -> Step:
        numbered = enumerate(letters, first_id)
        return self._add_letter, [(n, each.job.cluster, 0, 0, encode(each)) for n, each in numbered]

    def of_records(self, records: dict[tuple[str, str], bytes | None]) -> list[Step]:
        rows = [(kind, _storable(key), data) for (kind, key), data in records.items()]
        return [
            (self._put_record, [row for row in rows if row[2] is not None]),
            (self._drop_record, [row[:2] for row in rows if row[2] is None]),
        ]

    def of_damage(self, damage: list[Damage]) -> Step:
        return self._put_damage, [each._replace(problem=_storable(each.problem)) for each in damage]

    def _of_clusters(self, changes: Changes, now: float) -> list[Step]:
        changed = changes.clusters.values()
        return [
            (self._count_clusters, [(changes.next_cluster,)] if changes.next_cluster else []),
            (self._add_cluster, [_new_cluster_row(each, now) for each in changes.new_clusters]),
            (self._add_batch, _batch_rows(changes.batches, changes.new_clusters)),
            (self._update_cluster, [(*_cluster_values(each, now), each.id) for each in changed]),
            (self._drop_batches, [(each.id,) for each in changed if each.admitted >= each.size]),
        ]


def _storable(text: str) -> str:
    """PostgreSQL's text cannot hold a NUL, and a commit that fails for it would always fail."""
    return text.replace("\0", "\ufffd")


def _job_row(job: Job, now: float) -> tuple[Any, ...]:
    return (
        *job.id,
        str(job.phase),
        job.departure,
        encode(job.state()),
        encode(job.ad.to_wire(own=True)),
        None if job.attempt is None else job.attempt.worker,
        None if job.departure is None else now,
    )


def _event_row(seq: int, event: JobEvent, logs: tuple[EventLog, ...]) -> tuple[Any, ...]:
    names = encode(logs) if logs else None
    return seq, event.job.cluster, schema.EVENT_VERSION, encode(event), names


def _batch_rows(batches: list[Batch], clusters: list[Cluster]) -> list[tuple[Any, ...]]:
    ends, rows = {cluster.id: cluster.size for cluster in clusters}, []
    for batch in reversed(batches):
        rows.append((*batch, salvage.checksum(batch.data, ends[batch.cluster] - batch.first_proc)))
        ends[batch.cluster] = batch.first_proc
    return rows[::-1]


def _new_cluster_row(cluster: Cluster, now: float) -> tuple[Any, ...]:
    *changing, closed_at = _cluster_values(cluster, now)
    ad, essentials = encode(cluster.ad.to_wire()), salvage.essentials(cluster.ad)
    return cluster.id, cluster.submission, ad, *changing, essentials, closed_at


def _cluster_values(cluster: Cluster, now: float) -> tuple[Any, ...]:
    edits, closed_at = encode(cluster.edits.to_wire(own=True)), now if cluster.closed else None
    return edits, cluster.size, cluster.admitted, cluster.cancelled, cluster.closed, closed_at
