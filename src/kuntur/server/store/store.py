"""Commit the scheduler's changes, and load its state after a restart."""

import logging
import os
import time
from typing import Any

from sqlalchemy import Connection, delete, func, insert, select

from kuntur.model.ids import AttemptId, JobId, Target
from kuntur.model.tickets import Ticket
from kuntur.protocol.codec import Decoder, encode
from kuntur.scheduler.changes import Changes
from kuntur.scheduler.records import StoredRecords
from kuntur.scheduler.scheduler import Stored
from kuntur.server.store import schema
from kuntur.server.store.archive import Archive, read_ticket
from kuntur.server.store.database import Database
from kuntur.server.store.letters import Letters
from kuntur.server.store.loading import Suspicion, load_queue
from kuntur.server.store.outbox import Outbox
from kuntur.server.store.salvage import LARGEST, Damage, Unreadable, as_bytes, decoded, is_count
from kuntur.server.store.writing import Logged, Statements

SUSPECTS = "suspect"  # the kind of record that holds a Suspicion

_decode_suspicion = Decoder[Suspicion](Suspicion)


class Store:
    """Opening it begins a new epoch."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.archive = Archive(database)
        self.letters = Letters(database)
        self.damage: list[Damage] = []  # that `load` found, until the next commit has kept it
        with database.explained("open"):
            pool = database.write(_begin_epoch)
        self.pool_id: str = pool["id"]
        self.epoch: int = pool["epoch"]
        database.epoch = self.epoch
        self.last_seq: int = pool["last_seq"]
        self.departures: int = pool["departures"]
        self.outbox = Outbox(database, pool["logged_through"])
        self._next_cluster: int = pool["next_cluster"]
        self._statements = Statements(database)
        self._last_letter = self.letters.last_id()

    def close(self) -> None:
        self.database.close()

    def commit(self, changes: Changes) -> list[Logged]:
        """All or nothing. Returns the events, numbered.

        After a failure, commit the same changes and any since. That is safe even if only the
        database's answer was lost.
        """
        logged = [
            Logged(seq, *entry) for seq, entry in enumerate(changes.events, self.last_seq + 1)
        ]
        self.archive.unstored = changes
        steps = self._statements.of(changes, logged, time.time())
        if changes.letters:
            steps.append(self._statements.of_letters(changes.letters, self._last_letter + 1))
        if changes.late_reports:
            late = changes.late_reports.items()
            news = {key: report for key, report in late if self._is_news(key, report, changes)}
            steps.append(self._statements.of_tickets(news, late=True))
        if self.damage:
            steps.append(self._statements.of_damage(self.damage))
        self.database.run(steps)
        self.archive.unstored, self.damage = None, []
        self.last_seq += len(logged)
        self._last_letter += len(changes.letters)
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
        with self.database.explained("read"), self.database.reading(is_long=True) as connection:
            clusters, jobs, self.damage = load_queue(connection, suspects)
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
        self.database.run(self._statements.of_records({(SUSPECTS, str(job)): encode(suspicion)}))
        return suspicion.faults

    def _is_news(self, attempt: AttemptId, report: Ticket, changes: Changes) -> bool:
        """A report also comes twice when its acknowledgement is lost, or from the wrong worker."""
        ticket = changes.tickets.get(attempt._replace(node=None)) or self._stored_ticket(attempt)
        if ticket is not None and attempt.node is not None:
            ticket = next((each for each in ticket.nodes if each.node == attempt.node), None)
        return ticket is not None and ticket.worker == report.worker and ticket.exit != report.exit

    def _stored_ticket(self, attempt: AttemptId) -> Ticket | None:
        table = schema.tickets
        query = select(table.c.ticket).where(
            table.c.cluster == attempt.cluster,
            table.c.proc == attempt.proc,
            table.c.attempt == attempt.number,
            table.c.late.is_(False),
        )
        with self.database.reading() as connection:
            stored = connection.scalar(query)
        return None if stored is None else read_ticket(attempt.job, stored)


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
