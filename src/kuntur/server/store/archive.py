"""Read what is only in the database: the history, events and tickets.

Long answers are read a page at a time, with no transaction open in between, so the caller can let
commits through while it iterates.
"""

import heapq
import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from sqlalchemy import ColumnElement, Connection, Executable, func, select

from kuntur.classad import ClassAd
from kuntur.model.events import JobEvent
from kuntur.model.ids import JobId, Target
from kuntur.model.tickets import Ticket
from kuntur.protocol.api import WireAd
from kuntur.protocol.codec import Decoder, MalformedMessage
from kuntur.scheduler.jobs import Cluster, Job, JobState, Phase
from kuntur.server.store.schema import clusters, events, jobs, tickets

decode_ad = Decoder[WireAd](WireAd)
_decode_event = Decoder[JobEvent](JobEvent)
_decode_state = Decoder[JobState](JobState)
decode_ticket = Decoder[Ticket](Ticket)

_PAGE = 200
_EVENT_PAGE = 1000
_MAX_LISTED_CLUSTERS = 500


class Archive:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def submission_of(self, cluster: int) -> str | None:
        rows = self._rows(select(clusters.c.submission).where(clusters.c.id == cluster))
        return rows[0].submission if rows else None

    def count_ended(self, target: Target) -> Counter[Phase]:
        query = select(jobs.c.phase, func.count()).where(*_departed(target)).group_by(jobs.c.phase)
        return Counter({Phase(phase): count for phase, count in self._rows(query)})

    def history(self, targets: Sequence[Target]) -> Iterator[tuple[int, ClassAd]]:
        """Each job's cluster and ad, the latest first. A cluster's jobs share one base ad."""
        whole = {target.cluster for target in targets if target.proc is None}
        distinct = {t for t in targets if t.proc is None or t.cluster not in whole}
        parts = [self._departures(_departed(t)) for t in distinct] or [
            self._departures(_departed(None))
        ]
        bases: dict[int, ClassAd] = {}
        for row in heapq.merge(*parts, key=lambda row: -row.departure):
            if row.cluster not in bases:
                if len(bases) > _PAGE:
                    bases.clear()
                (stored,) = self._rows(select(clusters.c.ad).where(clusters.c.id == row.cluster))
                bases[row.cluster] = ClassAd.from_wire(decode_ad(stored.ad))
            yield row.cluster, ClassAd.from_wire(decode_ad(row.ad), base=bases[row.cluster])

    def jobs_of(self, target: Target) -> Iterator[tuple[int, Phase, Callable[[], Job]]]:
        """Each stored job's number and phase, in order, and a way to load the costlier rest."""
        stored = self._rows(select(clusters.c.ad).where(clusters.c.id == target.cluster))
        if not stored:
            return
        cluster = Cluster(target.cluster, "", ClassAd.from_wire(decode_ad(stored[0].ad)), 0)

        def load(row: Any) -> Job:
            ad = ClassAd.from_wire(decode_ad(row.ad), base=cluster.ad)
            job = Job(cluster, row.proc, ad, _decode_state(row.state))
            job.phase = Phase(row.phase)
            return job

        query = select(jobs.c.proc, jobs.c.phase, jobs.c.state, jobs.c.ad)
        query = query.where(jobs.c.cluster == target.cluster).order_by(jobs.c.proc)
        if target.proc is not None:
            query = query.where(jobs.c.proc == target.proc)
        last = -1
        while rows := self._rows(query.where(jobs.c.proc > last).limit(_EVENT_PAGE)):
            for row in rows:
                yield row.proc, Phase(row.phase), partial(load, row)
            last = rows[-1].proc

    def events_after(
        self, cursor: int, targets: Sequence[Target]
    ) -> tuple[list[JobEvent], int | None]:
        """A page of the targets' events, and the cursor of the next page if there may be one."""
        query = select(events.c.seq, events.c.event).where(events.c.seq > cursor)
        wanted = set(targets)
        if 0 < len(ids := {target.cluster for target in targets}) <= _MAX_LISTED_CLUSTERS:
            query = query.where(events.c.cluster.in_(ids))
        rows = self._rows(query.order_by(events.c.seq).limit(_EVENT_PAGE))
        found = [
            event
            for event in filter(None, map(read_event, rows))
            if not wanted
            or Target(*event.job) in wanted
            or Target(event.job.cluster, None) in wanted
        ]
        return found, rows[-1].seq if len(rows) == _EVENT_PAGE else None

    def tickets_of(self, job: JobId) -> list[Ticket]:
        query = select(tickets.c.ticket).where(
            tickets.c.cluster == job.cluster, tickets.c.proc == job.proc, tickets.c.late.is_(False)
        )
        return [decode_ticket(row.ticket) for row in self._rows(query.order_by(tickets.c.attempt))]

    def _departures(self, conditions: list[ColumnElement[bool]]) -> Iterator[Any]:
        query = select(jobs.c.cluster, jobs.c.departure, jobs.c.ad).where(*conditions)
        query = query.order_by(jobs.c.departure.desc()).limit(_PAGE)
        rows = self._rows(query)
        yield from rows
        while len(rows) == _PAGE:
            rows = self._rows(query.where(jobs.c.departure < rows[-1].departure))
            yield from rows

    def _rows(self, query: Executable) -> Sequence[Any]:
        with self._connection.begin():
            return self._connection.execute(query).all()


def read_event(row: Any) -> JobEvent | None:
    try:
        return _decode_event(row.event)
    except MalformedMessage as error:
        logging.warning("skipping stored event %d, which cannot be read: %s", row.seq, error)
        return None


def _departed(target: Target | None) -> list[ColumnElement[bool]]:
    conditions: list[ColumnElement[bool]] = [jobs.c.departure.is_not(None)]
    if target is not None:
        conditions.append(jobs.c.cluster == target.cluster)
    if target is not None and target.proc is not None:
        conditions.append(jobs.c.proc == target.proc)
    return conditions
