"""Commit the scheduler's changes, and load its state after a restart."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import Table, delete, func, insert, select, update
from sqlalchemy.dialects import sqlite

from kuntur.classad import ClassAd
from kuntur.model.events import JobEvent
from kuntur.model.ids import AttemptId, Target
from kuntur.model.tickets import Ticket
from kuntur.protocol.codec import Decoder, encode
from kuntur.scheduler.changes import Changes, EventLog
from kuntur.scheduler.jobs import Cluster, Job, JobState
from kuntur.scheduler.records import StoredRecords
from kuntur.scheduler.scheduler import Stored
from kuntur.server.store import schema
from kuntur.server.store.archive import Archive, decode_ad, decode_ticket, read_event
from kuntur.server.store.database import open_database

_decode_state = Decoder[JobState](JobState)
_decode_logs = Decoder[tuple[EventLog, ...]](tuple[EventLog, ...])


class Logged(NamedTuple):
    seq: int
    event: JobEvent
    logs: tuple[EventLog, ...]


class Store:
    """Opening it begins a new epoch."""

    def __init__(self, path: Path) -> None:
        self._connection = connection = open_database(path)
        self.archive = Archive(connection)
        with connection.begin():
            if connection.scalar(select(schema.pool.c.id)) is None:
                first = {
                    "id": os.urandom(4).hex(),
                    "epoch": 0,
                    "next_cluster": 1,
                    "logged_through": 0,
                }
                connection.execute(insert(schema.pool), first)
            connection.execute(update(schema.pool).values(epoch=schema.pool.c.epoch + 1))
            self._pool = connection.execute(select(schema.pool)).one()
            self.last_seq: int = connection.scalar(select(func.max(schema.events.c.seq))) or 0
        self.pool_id: str = self._pool.id
        self.epoch: int = self._pool.epoch
        # Compiled once and run on plain tuples, which halves the cost of a commit.
        self._put_job = self._compile(_upsert(schema.jobs, ("phase", "departure", "state", "ad")))
        self._put_ticket = self._compile(_upsert(schema.tickets, ("ticket",)))
        self._add_event = self._compile(insert(schema.events))

    def close(self) -> None:
        self._connection.close()
        self._connection.engine.dispose()

    def commit(self, changes: Changes) -> list[Logged]:
        """All or nothing. Returns the events, numbered."""
        logged = [
            Logged(seq, *entry) for seq, entry in enumerate(changes.events, self.last_seq + 1)
        ]
        with self._connection.begin():
            self._write_clusters(changes)
            self._write_records(changes)
            self._many(self._put_job, [_job_row(job) for job in changes.jobs.values()])
            self._many(
                self._put_ticket, [(*key, False, encode(t)) for key, t in changes.tickets.items()]
            )
            late = [
                (*key, True, encode(t))
                for key, t in changes.late_reports.items()
                if self._is_news(key, t)
            ]
            self._many(self._put_ticket, late)
            self._many(self._add_event, [_event_row(entry) for entry in logged])
        self.last_seq += len(logged)
        return logged

    def mark_logged(self, seq: int) -> None:
        with self._connection.begin():
            self._connection.execute(update(schema.pool).values(logged_through=seq))

    def unlogged(self) -> tuple[list[Logged], list[Logged]]:
        """The events of the last second or so that are known to be in their logs, and all later."""
        mark, events = self._pool.logged_through, schema.events
        with self._connection.begin():
            doubtful = list(
                self._read_events(select(events).where(events.c.seq > mark).order_by(events.c.seq))
            )
            written = []
            if doubtful:
                earlier = select(events).where(events.c.seq <= mark).order_by(events.c.seq.desc())
                for entry in self._read_events(earlier):
                    if int(entry.event.time) < int(doubtful[0].event.time):
                        break
                    written.append(entry)
        return written[::-1], doubtful

    def load(self) -> Stored:
        with self._connection.begin():
            rows = self._connection.execute(
                select(schema.clusters).where(schema.clusters.c.closed.is_(False))
            ).all()
            clusters = sorted(
                (self._load_cluster(row) for row in rows), key=lambda cluster: cluster.id
            )
            jobs = [job for cluster in clusters for job in self._load_jobs(cluster)]
            records: StoredRecords = {}
            for kind, key, data in self._connection.execute(select(schema.records)):
                records.setdefault(kind, {})[key] = data
            departure = schema.jobs.c.departure
            departures = self._connection.scalar(
                select(func.max(departure)).where(departure.is_not(None))
            )
        for cluster in clusters:
            cluster.phases = self.archive.count_ended(Target(cluster.id, None))
        return Stored(self._pool.next_cluster, departures or 0, clusters, jobs, records)

    def _compile(self, statement: Any) -> str:
        return str(statement.compile(dialect=self._connection.dialect))

    def _many(self, statement: str, rows: list[tuple[Any, ...]]) -> None:
        if rows:
            self._connection.exec_driver_sql(statement, rows)

    def _is_news(self, attempt: AttemptId, report: Ticket) -> bool:
        """A report also comes twice when its acknowledgement is lost."""
        table = schema.tickets
        key = (
            table.c.cluster == attempt.cluster,
            table.c.proc == attempt.proc,
            table.c.attempt == attempt.number,
        )
        stored = self._connection.scalar(
            select(table.c.ticket).where(*key, table.c.late.is_(False))
        )
        return stored is not None and decode_ticket(stored).exit != report.exit

    def _write_clusters(self, changes: Changes) -> None:
        execute, table = self._connection.execute, schema.clusters
        if changes.next_cluster:
            execute(update(schema.pool), {"next_cluster": changes.next_cluster})
        for cluster in changes.new_clusters:
            fixed = {
                "id": cluster.id,
                "submission": cluster.submission,
                "ad": encode(cluster.ad.to_wire()),
            }
            execute(insert(table), fixed | _cluster_values(cluster))
        if changes.batches:
            execute(insert(schema.batches), [batch._asdict() for batch in changes.batches])
        for cluster in changes.clusters.values():
            execute(update(table).where(table.c.id == cluster.id), _cluster_values(cluster))
            if cluster.admitted >= cluster.size:
                execute(delete(schema.batches).where(schema.batches.c.cluster == cluster.id))

    def _write_records(self, changes: Changes) -> None:
        execute, table = self._connection.execute, schema.records
        for (kind, key), data in changes.records.items():
            if data is None:
                execute(delete(table).where(table.c.kind == kind, table.c.key == key))
            else:
                execute(_upsert(table, ("data",)), {"kind": kind, "key": key, "data": data})

    def _read_events(self, query: Any) -> Iterator[Logged]:
        with self._connection.execute(query) as rows:
            for row in rows:
                if event := read_event(row):
                    yield Logged(row.seq, event, _decode_logs(row.logs) if row.logs else ())

    def _load_cluster(self, row: Any) -> Cluster:
        cluster = Cluster(row.id, row.submission, ClassAd.from_wire(decode_ad(row.ad)), row.size)
        cluster.edits.update(ClassAd.from_wire(decode_ad(row.edits)))
        cluster.admitted, cluster.cancelled = row.admitted, row.cancelled
        table = schema.batches
        query = select(table).where(table.c.cluster == cluster.id).order_by(table.c.first_proc)
        skip = 0
        for batch in self._connection.execute(query):
            if batch.first_proc <= cluster.admitted:
                cluster.backlog.clear()
                skip = cluster.admitted - batch.first_proc
            cluster.backlog.append(batch.data)
        for _ in range(skip):
            cluster.next_ad()
        return cluster

    def _load_jobs(self, cluster: Cluster) -> Iterator[Job]:
        table = schema.jobs
        query = (
            select(table.c.proc, table.c.state, table.c.ad)
            .where(table.c.cluster == cluster.id, table.c.departure.is_(None))
            .order_by(table.c.proc)
        )
        for proc, state, ad in self._connection.execute(query):
            yield Job(
                cluster,
                proc,
                ClassAd.from_wire(decode_ad(ad), base=cluster.ad),
                _decode_state(state),
            )


def _upsert(table: Table, changing: tuple[str, ...]) -> Any:
    statement = sqlite.insert(table)
    new_values = {name: statement.excluded[name] for name in changing}
    return statement.on_conflict_do_update(index_elements=table.primary_key, set_=new_values)


def _job_row(job: Job) -> tuple[Any, ...]:
    return (
        *job.id,
        str(job.phase),
        job.departure,
        encode(job.state()),
        encode(job.ad.to_wire(own=True)),
    )


def _event_row(entry: Logged) -> tuple[Any, ...]:
    logs = encode(entry.logs) if entry.logs else None
    return entry.seq, entry.event.job.cluster, schema.EVENT_VERSION, encode(entry.event), logs


def _cluster_values(cluster: Cluster) -> dict[str, Any]:
    return {
        "edits": encode(cluster.edits.to_wire(own=True)),
        "size": cluster.size,
        "admitted": cluster.admitted,
        "cancelled": cluster.cancelled,
        "closed": cluster.closed,
    }
