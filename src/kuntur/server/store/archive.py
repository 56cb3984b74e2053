"""Read what is only in the database: the history, events and tickets.

Long answers are read a page at a time, with no transaction open in between, so the caller can let
commits through while it iterates. A record that cannot be read costs a warning, and no more.
"""

import heapq
import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

from sqlalchemy import ColumnElement, func, select

from kuntur.classad import ClassAd
from kuntur.errors import PoolError
from kuntur.model.events import JobEvent
from kuntur.model.ids import JobId, Target
from kuntur.model.jobs import Status
from kuntur.model.tickets import Ticket
from kuntur.protocol.codec import Decoder
from kuntur.scheduler.changes import Changes
from kuntur.scheduler.jobs import ENDED, Cluster, Job, Phase
from kuntur.server.store import salvage
from kuntur.server.store.database import Database
from kuntur.server.store.loading import IS_MISPLACED
from kuntur.server.store.salvage import LARGEST, Unreadable, decoded
from kuntur.server.store.schema import clusters, events, jobs, pool, tickets

_decode_event = Decoder[JobEvent](JobEvent)
_decode_ticket = Decoder[Ticket](Ticket)
_decode_counts = Decoder[dict[Phase, int]](dict[Phase, int])

_PAGE = 200
_EVENT_PAGE = 1000
_MAX_LISTED_CLUSTERS = 500
_FOLLOWER_SECONDS = 120.0  # twice the longest that one waits for an answer
_ENDED = {str(phase): phase for phase in ENDED}
_EXPIRED_SUBMISSION = "expired"  # too short to be any submission's id


class Archive:
    def __init__(self, database: Database) -> None:
        # While commits fail. A job that has left the queue is then in no other place.
        self.unstored: Changes | None = None
        self._rows = database.rows
        self._cursors: list[dict[int | None, int]] = [{}, {}]  # of this period, and of the last
        self._period_began = time.monotonic()

    def submission_of(self, cluster: int) -> str | None:
        if rows := self._rows(select(clusters.c.submission).where(clusters.c.id == cluster)):
            return str(rows[0].submission)
        return _EXPIRED_SUBMISSION if self._is_long_gone(cluster) else None

    def user_of(self, cluster: int) -> str | None:
        query = select(clusters.c.essentials).where(clusters.c.id == cluster)
        user = None
        for row in self._rows(query):
            user = salvage.readable_attributes(row.essentials).get("User")
        user = user or (self._cluster_ad(cluster) or ClassAd()).get("User")
        return user if isinstance(user, str) and user else None

    def count_ended(self, target: Target) -> Counter[Phase]:
        query = select(jobs.c.phase, func.count()).where(*_departed(target)).group_by(jobs.c.phase)
        counts = Counter(phase_of(job.phase) for job in self._just_ended([target]))
        for phase, count in self._rows(query):
            counts[phase_of(phase)] += count
        if target.proc is None:
            for row in self._rows(
                select(clusters.c.expired).where(clusters.c.id == target.cluster)
            ):
                counts += expired_counts(row.expired)
        return counts

    def history(self, targets: Sequence[Target]) -> Iterator[tuple[int, ClassAd]]:
        """Each job's cluster and ad, the latest first. A cluster's jobs share one base ad."""
        whole = {target.cluster for target in targets if target.proc is None}
        distinct = {t for t in targets if t.proc is None or t.cluster not in whole}
        newest = self._just_ended(targets)
        yield from ((job.id.cluster, job.ad) for job in newest)
        earlier = jobs.c.departure < (newest[-1].departure if newest else LARGEST)
        parts = [self._departures([*_departed(t), earlier]) for t in distinct or [None]]
        bases: dict[int, ClassAd | None] = {}
        for row in heapq.merge(*parts, key=lambda row: -row.departure):
            if row.cluster not in bases:
                if len(bases) > _PAGE:
                    bases.clear()
                bases[row.cluster] = self._cluster_ad(row.cluster)
            if (base := bases[row.cluster]) is not None and salvage.is_count(row.proc):
                yield row.cluster, _ended_ad(row, base)

    def jobs_of(self, target: Target) -> Iterator[tuple[int, Phase, Callable[[], Job]]]:
        """Each ended job's number and phase, in order, and a way to load the costlier rest.

        Raises a PoolError if there were such jobs, but all have expired or are damaged.
        """
        ad = self._cluster_ad(target.cluster)
        cluster = Cluster(target.cluster, "", ad or ClassAd(), 0)
        problem, has_any, has_success = None, False, False
        for row in () if ad is None else self._ended_rows(target):
            phase, load = phase_of(row.phase), partial(_ended_job, cluster, row)
            # Of those that succeeded, only one is usually loaded.
            if phase is not Phase.SUCCEEDED or not has_success:
                try:
                    load = partial(lambda job: job, load())
                except Unreadable as error:
                    problem = (
                        f"the stored record of job {cluster.id}.{row.proc} is damaged: {error}"
                    )
                    warn_once(problem)
                    continue
            has_any, has_success = True, has_success or phase is Phase.SUCCEEDED
            yield row.proc, phase, load
        if has_any:
            return
        if problem and target.proc is not None:
            raise PoolError(problem, remedy="Its event log, if it has one, says how it ended.")
        if self._has_expired(target):
            raise PoolError(
                f"{'cluster' if target.proc is None else 'job'} {target} has expired from the "
                "history",
                remedy="MAX_HISTORY_DAYS and MAX_HISTORY_JOBS say what the pool keeps. "
                "Its event log, if it has one, says how it ended.",
            )

    def events_after(
        self, cursor: int, targets: Sequence[Target]
    ) -> tuple[list[JobEvent], int | None]:
        """A page of the targets' events, and the cursor of the next page if there may be one."""
        query = select(events.c.seq, events.c.event).where(events.c.seq > cursor)
        wanted = set(targets)
        is_listed = 0 < len(ids := {t.cluster for t in targets}) <= _MAX_LISTED_CLUSTERS
        if is_listed:
            query = query.where(events.c.cluster.in_(ids))
        rows = self._rows(query.order_by(events.c.seq).limit(_EVENT_PAGE))
        found = [each for each in map(read_event, rows) if each and _is_among(each.job, wanted)]
        if rows:
            cursors = self._recent_cursors()[0]
            for key in ids if is_listed else [None]:
                cursors[key] = min(cursors.get(key, LARGEST), rows[-1].seq)
        return found, rows[-1].seq if len(rows) == _EVENT_PAGE else None

    def read_through(self, cluster: int) -> int:
        """The last event that each recent follower of the cluster is known to have had."""
        periods = self._recent_cursors()
        return min(cursors.get(key, LARGEST) for cursors in periods for key in (cluster, None))

    def tickets_of(self, job: JobId) -> list[Ticket]:
        query = select(tickets.c.ticket).where(
            tickets.c.cluster == job.cluster, tickets.c.proc == job.proc, tickets.c.late.is_(False)
        )
        rows = self._rows(query.order_by(tickets.c.attempt))
        return [ticket for row in rows if (ticket := read_ticket(job, row.ticket))]

    def _recent_cursors(self) -> list[dict[int | None, int]]:
        periods = (time.monotonic() - self._period_began) / _FOLLOWER_SECONDS
        if periods >= 1:
            self._cursors = [{}, self._cursors[0] if periods < 2 else {}]
            self._period_began = time.monotonic()
        return self._cursors

    def _just_ended(self, targets: Sequence[Target]) -> list[Job]:
        if self.unstored is None:
            return []
        wanted = set(targets)
        ended = [
            job
            for job in self.unstored.jobs.values()
            if job.departure is not None and _is_among(job.id, wanted)
        ]
        return sorted(ended, key=lambda job: -(job.departure or 0))

    def _cluster_ad(self, cluster: int) -> ClassAd | None:
        query = select(clusters.c.ad, clusters.c.essentials).where(clusters.c.id == cluster)
        for row in self._rows(query.where(clusters.c.emptied_at.is_(None))):
            try:
                return salvage.read_cluster_ad(cluster, row.ad)
            except Unreadable as error:
                problem = f"its cluster's ad cannot be used ({error})"
                warn_once(f"the stored record of cluster {cluster} is damaged: {error}")
                return salvage.cluster_stand_in(cluster, row.ad, row.essentials, problem)
        return None

    def _has_expired(self, target: Target) -> bool:
        query = select(clusters.c.size, clusters.c.expired).where(clusters.c.id == target.cluster)
        for size, expired in self._rows(query):
            return (
                bool(expired_counts(expired))
                and salvage.is_count(size)
                and (target.proc or 0) < size
            )
        return self._is_long_gone(target.cluster)

    def _is_long_gone(self, cluster: int) -> bool:
        return bool(self._rows(select(pool.c.id).where(pool.c.expired_through >= cluster)))

    def _ended_rows(self, target: Target) -> Iterator[Any]:
        query = select(jobs.c.proc, jobs.c.phase, jobs.c.state, jobs.c.ad, jobs.c.departure)
        query = query.where(jobs.c.cluster == target.cluster).order_by(jobs.c.proc)
        query = query.where(
            jobs.c.proc < LARGEST if target.proc is None else jobs.c.proc == target.proc
        )
        last = -1
        while rows := self._rows(query.where(jobs.c.proc > last).limit(_EVENT_PAGE)):
            yield from (row for row in rows if row.departure is not None)
            last = rows[-1].proc

    def _departures(self, conditions: list[ColumnElement[bool]]) -> Iterator[Any]:
        query = select(jobs.c.cluster, jobs.c.proc, jobs.c.phase, jobs.c.departure, jobs.c.ad)
        query = query.order_by(jobs.c.departure.desc()).limit(_PAGE)
        *fixed, earlier = conditions
        while rows := self._rows(query.where(*fixed, earlier)):
            yield from rows
            if len(rows) < _PAGE:
                return
            earlier = jobs.c.departure < rows[-1].departure


def phase_of(stored: Any) -> Phase:
    """Of a job in the history. Where that is lost, nothing says that it succeeded."""
    return _ENDED.get(stored, Phase.FAILED)


def expired_counts(stored: object) -> Counter[Phase]:
    try:
        return Counter(decoded(_decode_counts, stored or b"{}"))
    except Unreadable:
        return Counter()


def read_event(row: Any) -> JobEvent | None:
    try:
        return decoded(_decode_event, row.event)
    except Unreadable as error:
        warn_once(f"skipping stored event {row.seq}, which cannot be read: {error}")
        return None


def read_ticket(job: JobId, stored: object) -> Ticket | None:
    try:
        return decoded(_decode_ticket, stored)
    except Unreadable as error:
        warn_once(f"job {job}: skipping a stored ticket, which cannot be read: {error}")
        return None


@lru_cache(maxsize=10_000)
def warn_once(text: str) -> None:
    logging.warning("%s", text)


def _is_among(job: JobId, targets: set[Target]) -> bool:
    """No targets stand for all."""
    return not targets or Target(*job) in targets or Target(job.cluster, None) in targets


def _ended_ad(row: Any, base: ClassAd) -> ClassAd:
    try:
        return salvage.read_job_ad(row.proc, row.ad, base)
    except Unreadable as error:
        warn_once(f"the stored record of job {row.cluster}.{row.proc} is damaged: {error}")
        ad = salvage.job_stand_in(row.proc, row.ad, base, f"its ad cannot be used ({error})")
        was_removed = phase_of(row.phase) is Phase.REMOVED
        ad["JobStatus"] = (Status.REMOVED if was_removed else Status.COMPLETED).value
        return ad


def _ended_job(cluster: Cluster, row: Any) -> Job:
    ad = salvage.read_job_ad(row.proc, row.ad, cluster.ad)
    job = Job(cluster, row.proc, ad, salvage.read_state(row.state))
    if row.phase not in _ENDED or job.attempt is not None:
        raise Unreadable("it is in the history, but does not say how it ended")
    job.phase = phase_of(row.phase)
    return job


def _departed(target: Target | None) -> list[ColumnElement[bool]]:
    conditions: list[ColumnElement[bool]] = [jobs.c.departure.is_not(None), ~IS_MISPLACED]
    if target is not None:
        conditions.append(jobs.c.cluster == target.cluster)
    if target is not None and target.proc is not None:
        conditions.append(jobs.c.proc == target.proc)
    return conditions
