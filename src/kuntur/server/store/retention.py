"""Delete what the history no longer keeps, a little at a time.

First go a cluster's jobs with their tickets, oldest first. With the last of them its events can go.
Its own row stays for an hour more, with its counts, for whoever waits for it or submits it again.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, delete, exists, func, select, update

from kuntur.protocol.codec import encode
from kuntur.server.store.archive import expired_counts, phase_of
from kuntur.server.store.salvage import LARGEST
from kuntur.server.store.schema import clusters, damaged, events, jobs, letters, pool, tickets
from kuntur.server.store.store import Store

# A command that waited for a cluster then asks how its jobs ended.
GRACE_SECONDS = 5.0
EMPTY_CLUSTER_SECONDS = 3600.0
_DAY = 86400.0
_JOBS_AT_ONCE = 100
_CLUSTERS_AT_ONCE = 20
_EVENTS_AT_ONCE = 1000
_HAS_EVENTS = 0.0  # as `emptied_at`


class Limits(NamedTuple):
    days: float | None
    jobs: int | None


def sweep(
    store: Store, limits: Limits, now: float, is_needed: Callable[[int], bool]
) -> Iterator[None]:
    """Yields between transactions. The jobs of a cluster that `is_needed` stay."""
    yield from _expire_jobs(store, limits, now, is_needed)
    yield from _expire_events(store, now)
    old = clusters.c.emptied_at.between(_HAS_EVENTS + 1, now - EMPTY_CLUSTER_SECONDS)
    while rows := store.database.rows(select(clusters.c.id).where(old).limit(_JOBS_AT_ONCE)):
        store.database.write(partial(_delete_clusters, [row.id for row in rows]))
        yield


def _expire_jobs(
    store: Store, limits: Limits, now: float, is_needed: Callable[[int], bool]
) -> Iterator[None]:
    has_mail = exists().where(letters.c.cluster == jobs.c.cluster).label("has_mail")
    columns = (jobs.c.cluster, jobs.c.proc, jobs.c.phase, jobs.c.departure, jobs.c.departed_at)
    query = (
        select(*columns, clusters.c.closed, clusters.c.closed_at, has_mail)
        .outerjoin(clusters, clusters.c.id == jobs.c.cluster)
        .order_by(jobs.c.departure)
        .limit(_JOBS_AT_ONCE)
    )
    surplus = -1 if limits.jobs is None else store.departures - limits.jobs
    oldest = 0.0 if limits.days is None else now - limits.days * _DAY
    cursor, is_done = -LARGEST, False
    while not is_done:
        later = (jobs.c.departure > cursor, jobs.c.departure < LARGEST)
        rows, expired = store.database.rows(query.where(*later)), []
        is_done = len(rows) < _JOBS_AT_ONCE
        for row in rows:
            cursor, departed_at = row.departure, _time(row.departed_at, now)
            if row.departure > surplus and (departed_at is None or departed_at >= oldest):
                if is_done := departed_at is not None or is_done:
                    break
                continue
            is_fresh = (_time(row.closed_at, now) or 0) > now - GRACE_SECONDS
            if not (row.closed is False or is_fresh or row.has_mail or is_needed(row.cluster)):
                expired.append(row)
        if expired:
            store.database.write(partial(_delete_jobs, expired, store.departures))
        yield


def _time(value: object, now: float) -> float | None:
    """None for what cannot be a time, which must not stop the sweep as a recent one would."""
    return value if isinstance(value, float) and value < now + _DAY else None


def _delete_jobs(rows: list[Any], departures: int, connection: Connection) -> None:
    keys = [{"c": row.cluster, "p": row.proc} for row in rows]
    for table in (jobs, tickets):
        key = (table.c.cluster == bindparam("c"), table.c.proc == bindparam("p"))
        connection.execute(delete(table).where(*key), keys)
    connection.execute(update(pool).values(departures=departures))
    counts: defaultdict[int, Counter[Any]] = defaultdict(Counter)
    for row in rows:
        counts[row.cluster][phase_of(row.phase)] += 1
    chosen = clusters.c.id.in_(counts)
    for row in connection.execute(select(clusters.c.id, clusters.c.expired).where(chosen)):
        counts[row.id] += expired_counts(row.expired)
    connection.execute(
        update(clusters).where(clusters.c.id == bindparam("c")).values(expired=bindparam("counts")),
        [{"c": cluster, "counts": encode(dict(each))} for cluster, each in counts.items()],
    )
    is_empty = ~exists().where(jobs.c.cluster == clusters.c.id)
    emptied = {"emptied_at": _HAS_EVENTS, "ad": b"", "edits": b""}
    connection.execute(update(clusters).where(chosen, is_empty).values(emptied))


def _expire_events(store: Store, now: float) -> Iterator[None]:
    query = select(clusters.c.id).where(clusters.c.emptied_at == _HAS_EVENTS)
    query, after = query.order_by(clusters.c.id).limit(_CLUSTERS_AT_ONCE), 0
    while rows := store.database.rows(query.where(clusters.c.id > after)):
        finished = store.database.write(partial(_delete_events, store, rows, now))
        after = finished or after
        yield


def _delete_events(store: Store, rows: Sequence[Any], now: float, connection: Connection) -> int:
    """Returns the last cluster of which nothing more can go now, or 0."""
    connection.execute(update(pool).values(last_seq=store.last_seq))
    room, finished = _EVENTS_AT_ONCE, 0
    for row in rows:
        is_logged = events.c.logs.is_(None) | (events.c.seq <= store.outbox.mark)
        is_read = events.c.seq <= store.archive.read_through(row.id)
        own = select(events.c.seq).where(events.c.cluster == row.id)
        doomed = own.where(is_logged, is_read).limit(room)
        room -= connection.execute(delete(events).where(events.c.seq.in_(doomed))).rowcount
        if room <= 0:
            break
        finished = row.id
        is_gone = (clusters.c.id == row.id, ~exists(own))
        connection.execute(update(clusters).where(*is_gone).values(emptied_at=now))
    return finished


def _delete_clusters(ids: list[int], connection: Connection) -> None:
    connection.execute(delete(clusters).where(clusters.c.id.in_(ids)))
    connection.execute(delete(damaged).where(damaged.c.cluster.in_(ids)))
    highest = connection.scalar(select(func.max(pool.c.expired_through))) or 0
    connection.execute(update(pool).values(expired_through=max(highest, *ids)))
