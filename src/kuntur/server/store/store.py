"""Commit the scheduler's changes, and load its state after a restart."""

import logging
import os
import time
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import Connection, Table, delete, func, insert, select, update
from sqlalchemy.dialects import sqlite

from kuntur.model.events import JobEvent
from kuntur.model.ids import AttemptId, JobId, Target
from kuntur.model.tickets import Ticket
from kuntur.protocol.codec import Decoder, encode
from kuntur.scheduler.changes import Batch, Changes, EventLog
from kuntur.scheduler.jobs import Cluster, Job
from kuntur.scheduler.records import StoredRecords
from kuntur.scheduler.scheduler import Stored
from kuntur.server.store import salvage, schema
from kuntur.server.store.archive import Archive, read_ticket
from kuntur.server.store.database import Database
from kuntur.server.store.letters import Letters
from kuntur.server.store.loading import Suspicion, load_queue
from kuntur.server.store.outbox import Outbox
from kuntur.server.store.salvage import LARGEST, Damage, Unreadable, as_bytes, decoded, is_count

SUSPECTS = "suspect"  # the kind of record that holds a Suspicion

_decode_suspicion = Decoder[Suspicion](Suspicion)
_CHANGING = ("phase", "departure", "state", "ad", "worker", "departed_at")


class Logged(NamedTuple):
    seq: int
    event: JobEvent
    logs: tuple[EventLog, ...]


class Store:
    """Opening it begins a new epoch."""

    def __init__(self, path: Path) -> None:
        self.database = database = Database(path)
        self._connection = database.connection
        self.archive = Archive(database)
        self.letters = Letters(database)
        self.damage: list[Damage] = []  # that `load` found, until the next commit has kept it
        with database.explained("open"):
            pool = database.write(_begin_epoch)
        self.pool_id: str = pool["id"]
        self.epoch: int = pool["epoch"]
        self.last_seq: int = pool["last_seq"]
        self.departures: int = pool["departures"]
        self.outbox = Outbox(database, pool["logged_through"])
        self._next_cluster: int = pool["next_cluster"]
        # Compiled once and run on plain tuples, which halves the cost of a commit.
        self._put_job = self._compile(_upsert(schema.jobs, _CHANGING))
        self._put_ticket = self._compile(_upsert(schema.tickets, ("ticket",)))
        self._put_record = self._compile(_upsert(schema.records, ("data",)))
        self._add_event = self._compile(insert(schema.events))

    def close(self) -> None:
        self.database.close()

    def commit(self, changes: Changes) -> list[Logged]:
        """All or nothing. Returns the events, numbered."""
        logged = [
            Logged(seq, *entry) for seq, entry in enumerate(changes.events, self.last_seq + 1)
        ]
        self.archive.unstored = changes
        self.database.write(lambda _: self._write(changes, logged))
        self.archive.unstored, self.damage = None, []
        self.last_seq += len(logged)
        self._next_cluster = changes.next_cluster or self._next_cluster
        for job in changes.jobs.values():
            if job.departure is not None and job.departure > self.departures:
                self.departures = job.departure
        return logged

    def load(self) -> Stored:
        """Damaged jobs come as stand-ins, which `revival` then holds."""
        records: StoredRecords = {}
        for kind, key, data in self.database.rows(select(schema.records)):
            records.setdefault(kind, {})[str(key)] = as_bytes(data)
        suspects = self.suspects()
        with self.database.explained("read"), self._connection.begin():
            clusters, jobs, self.damage = load_queue(self._connection, suspects)
        for cluster in clusters:
            cluster.phases = self.archive.count_ended(Target(cluster.id, None))
        return Stored(self._next_cluster, self.departures, clusters, jobs, records)

    def is_known(self, damage: Damage) -> bool:
        """Did an earlier server find the same?"""
        table = schema.damaged
        same = (table.c[name] == value for name, value in damage._asdict().items())
        return bool(self.database.rows(select(table.c.part).where(*same)))

    def suspects(self) -> dict[str, Suspicion]:
        table, suspects = schema.records, {}
        for row in self.database.rows(select(table).where(table.c.kind == SUSPECTS)):
            try:
                suspects[str(row.key)] = decoded(_decode_suspicion, row.data)
            except Unreadable:
                continue
        return suspects

    def suspect(self, job: JobId, fault: str) -> int:
        """Note that the server failed on this job, or cluster. Returns how often it has."""
        table = schema.jobs
        key = (table.c.cluster == job.cluster, table.c.proc == job.proc)
        if not self.database.rows(select(table.c.proc).where(*key)):
            job = JobId(job.cluster, -1)  # it failed to admit the job
        earlier = self.suspects().get(str(job))
        suspicion = Suspicion(earlier.faults + 1 if earlier else 1, fault)
        row = (SUSPECTS, str(job), encode(suspicion))
        self.database.write(lambda _: self._many(self._put_record, [row]))
        return suspicion.faults

    def _write(self, changes: Changes, logged: list[Logged]) -> None:
        now = time.time()
        self._write_clusters(changes, now)
        self._write_records(changes)
        self._many(self._put_job, [_job_row(job, now) for job in changes.jobs.values()])
        self._many(
            self._put_ticket, [(*key[:3], False, encode(t)) for key, t in changes.tickets.items()]
        )
        late = [
            (*key[:3], True, encode(t))
            for key, t in changes.late_reports.items()
            if self._is_news(key, t)
        ]
        self._many(self._put_ticket, late)
        self._many(self._add_event, [_event_row(entry) for entry in logged])
        if changes.letters:
            rows = [
                {"cluster": letter.job.cluster, "tries": 0, "due": 0, "letter": encode(letter)}
                for letter in changes.letters
            ]
            self._connection.execute(insert(schema.letters), rows)
        if self.damage:
            keep = _upsert(schema.damaged, ("problem", "data"))
            self._connection.execute(keep, [each._asdict() for each in self.damage])

    def _compile(self, statement: Any) -> str:
        return str(statement.compile(dialect=self._connection.dialect))

    def _many(self, statement: str, rows: list[tuple[Any, ...]]) -> None:
        if rows:
            self._connection.exec_driver_sql(statement, rows)

    def _is_news(self, attempt: AttemptId, report: Ticket) -> bool:
        """A report also comes twice when its acknowledgement is lost, or from the wrong worker."""
        table = schema.tickets
        key = (
            table.c.cluster == attempt.cluster,
            table.c.proc == attempt.proc,
            table.c.attempt == attempt.number,
        )
        stored = self._connection.scalar(
            select(table.c.ticket).where(*key, table.c.late.is_(False))
        )
        if stored is None:
            return False
        ticket = read_ticket(attempt.job, stored)
        if ticket is not None and attempt.node is not None:
            ticket = next((each for each in ticket.nodes if each.node == attempt.node), None)
        return ticket is not None and ticket.worker == report.worker and ticket.exit != report.exit

    def _write_clusters(self, changes: Changes, now: float) -> None:
        execute, table = self._connection.execute, schema.clusters
        if changes.next_cluster:
            execute(update(schema.pool), {"next_cluster": changes.next_cluster})
        for cluster in changes.new_clusters:
            fixed = {
                "id": cluster.id,
                "submission": cluster.submission,
                "ad": encode(cluster.ad.to_wire()),
                "essentials": salvage.essentials(cluster.ad),
            }
            execute(insert(table), fixed | _cluster_values(cluster, now))
        if changes.batches:
            execute(insert(schema.batches), _batch_rows(changes.batches, changes.new_clusters))
        for cluster in changes.clusters.values():
            execute(update(table).where(table.c.id == cluster.id), _cluster_values(cluster, now))
            if cluster.admitted >= cluster.size:
                execute(delete(schema.batches).where(schema.batches.c.cluster == cluster.id))

    def _write_records(self, changes: Changes) -> None:
        table = schema.records
        for (kind, key), data in changes.records.items():
            if data is None:
                self._connection.execute(
                    delete(table).where(table.c.kind == kind, table.c.key == key)
                )
            else:
                self._many(self._put_record, [(kind, key, data)])


def _begin_epoch(connection: Connection) -> dict[str, Any]:
    """The pool's row, in which what is damaged is worked out again from the other tables."""

    def highest(column: Any) -> int:
        return int(connection.scalar(select(func.max(column)).where(column < LARGEST)) or 0)

    last_cluster, last_seq = highest(schema.clusters.c.id), highest(schema.events.c.seq)
    row = connection.execute(select(schema.pool)).first()
    pool: dict[str, Any] = {
        "id": os.urandom(4).hex(),
        "epoch": int(time.time()) if row or last_cluster else 0,
        "next_cluster": last_cluster + 1,
        "logged_through": last_seq,
        "last_seq": last_seq,
        "departures": highest(schema.jobs.c.departure),
        "expired_through": 0,
    }
    for name, value in row._asdict().items() if row else ():
        if not (
            str(value).isalnum() and isinstance(value, str) if name == "id" else is_count(value)
        ):
            logging.warning("the queue's stored %s was damaged, and is now %s", name, pool[name])
        elif name in ("next_cluster", "last_seq", "departures"):
            pool[name] = max(value, pool[name])
        else:
            pool[name] = value
    pool["epoch"] += 1
    pool["logged_through"] = min(pool["logged_through"], pool["last_seq"])
    connection.execute(delete(schema.pool))
    connection.execute(insert(schema.pool), pool)
    return pool


def _upsert(table: Table, changing: tuple[str, ...]) -> Any:
    statement = sqlite.insert(table)
    new_values = {name: statement.excluded[name] for name in changing}
    return statement.on_conflict_do_update(index_elements=table.primary_key, set_=new_values)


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


def _event_row(entry: Logged) -> tuple[Any, ...]:
    logs = encode(entry.logs) if entry.logs else None
    return entry.seq, entry.event.job.cluster, schema.EVENT_VERSION, encode(entry.event), logs


def _batch_rows(batches: list[Batch], clusters: list[Cluster]) -> list[dict[str, Any]]:
    ends, rows = {cluster.id: cluster.size for cluster in clusters}, []
    for batch in reversed(batches):
        checksum = salvage.checksum(batch.data, ends[batch.cluster] - batch.first_proc)
        rows.append(batch._asdict() | {"checksum": checksum})
        ends[batch.cluster] = batch.first_proc
    return rows[::-1]


def _cluster_values(cluster: Cluster, now: float) -> dict[str, Any]:
    return {
        "edits": encode(cluster.edits.to_wire(own=True)),
        "size": cluster.size,
        "admitted": cluster.admitted,
        "cancelled": cluster.cancelled,
        "closed": cluster.closed,
        "closed_at": now if cluster.closed else None,
    }
