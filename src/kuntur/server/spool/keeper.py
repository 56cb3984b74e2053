"""Keep each cluster's spool for as long as it is needed, and then delete it."""

import math
from collections.abc import Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from kuntur.formats.config import knobs
from kuntur.model.ids import JobId, Target
from kuntur.scheduler.changes import Changes
from kuntur.server.coordinator import Coordinator
from kuntur.server.user_files import ANY_SPOOL

Ranges = tuple[tuple[int, int], ...]  # each from its first to just before its second


class Kept(Struct, frozen=True, omit_defaults=True):
    """What is stored of a cluster's spool."""

    user: str
    fetched: Ranges = ()  # the procs whose owner has their files
    fetched_at: float = 0.0
    closed_at: float | None = None  # when the cluster's last job left the queue
    jobs: int = 0  # known from then on

    def fetched_procs(self) -> set[int]:
        return {proc for first, end in self.fetched for proc in range(first, end)}

    @property
    def is_delivered(self) -> bool:
        fetched = sum(end - first for first, end in self.fetched)
        return self.closed_at is not None and fetched >= self.jobs


class SpoolKeeper:
    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator = coordinator
        self._spool = coordinator.files.spool
        self._records = coordinator.scheduler.queue.records("spool", Kept)
        self._next_review = 0.0
        self._square_with_the_disk()
        coordinator.observers.append(self._observe)
        coordinator.scheduler.queue.awaits_fetch = self._awaits_fetch

    def get(self, cluster: int) -> Kept | None:
        return self._records.all.get(str(cluster))

    def clusters_of(self, user: str) -> list[int]:
        return sorted(int(key) for key, kept in self._records.all.items() if kept.user == user)

    def configure(self) -> None:
        config, limit = self._coordinator.config.current, self._spool.quota.limit
        limit.size = config[knobs.MAX_SPOOL_MB_PER_USER] * 2**20
        limit.entries = config[knobs.MAX_SPOOL_FILES_PER_USER]
        self._next_review = 0.0

    def note_fetched(self, cluster: int, procs: Iterable[int]) -> None:
        if kept := self.get(cluster):
            fetched = tuple(_merged([*kept.fetched, *((proc, proc + 1) for proc in procs)]))
            self._put(cluster, replace(kept, fetched=fetched, fetched_at=self._now()))

    def tick(self) -> None:
        if (now := self._now()) < self._next_review:
            return
        self._next_review = math.inf
        for key, kept in list(self._records.all.items()):
            if (expiry := self._expiry(kept)) <= now:
                self._records.drop(key)
                self._coordinator.files.threads(ANY_SPOOL).submit(self._spool.delete, int(key))
            else:
                self._next_review = min(self._next_review, expiry)

    def _awaits_fetch(self, job: JobId) -> bool:
        kept = self.get(job.cluster)
        return kept is not None and not any(first <= job.proc < end for first, end in kept.fetched)

    def _expiry(self, kept: Kept) -> float:
        config = self._coordinator.config.current
        if kept.closed_at is None:
            return math.inf
        expiry = kept.closed_at + config[knobs.SPOOL_RETENTION]
        if kept.is_delivered:
            grace = config[knobs.SPOOL_RETENTION_AFTER_FETCH]
            return min(expiry, max(kept.closed_at, kept.fetched_at) + grace)
        return expiry

    def _put(self, cluster: int, kept: Kept) -> None:
        was_delivered = (earlier := self.get(cluster)) is not None and earlier.is_delivered
        self._records.put(str(cluster), kept)
        self._next_review = min(self._next_review, self._expiry(kept))
        if kept.is_delivered and not was_delivered:
            self._spool.mirror(cluster).write_off()
        self._coordinator.wake()

    def _observe(self, changes: Changes) -> None:
        for cluster in changes.new_clusters:
            if self._spool.has(cluster.id):
                self._put(cluster.id, Kept(cluster.user))
        if not self._records.all:
            return
        for attempt, renames in changes.publish:
            if self._spool.has(attempt.cluster):
                self._spool.mirror(attempt.cluster).expect(attempt.proc, renames)
        for cluster in changes.clusters.values():
            if cluster.closed and (kept := self.get(cluster.id)):
                self._put(cluster.id, replace(kept, closed_at=self._now(), jobs=cluster.admitted))
                mirror = self._spool.mirror(cluster.id)
                self._coordinator.files.threads(ANY_SPOOL).submit(mirror.drop_inputs)

    def _square_with_the_disk(self) -> None:
        """A record follows its cluster by one commit, and a folder comes before both."""
        coordinator, spool = self._coordinator, self._spool
        threads = coordinator.files.threads(ANY_SPOOL)
        for key in [key for key in self._records.all if not spool.has(int(key))]:
            self._records.drop(key)
        for cluster in spool.clusters():
            kept, queued = self.get(cluster), coordinator.scheduler.queue.clusters.get(cluster)
            if queued is not None:
                kept = kept or Kept(queued.user)
            elif kept is None or kept.closed_at is None:
                user = kept.user if kept else coordinator.store.archive.user_of(cluster)
                if user is None:
                    spool.abandon(cluster)
                    continue
                size = coordinator.store.archive.count_ended(Target(cluster, None)).total()
                # With none, its records may be damaged, and its files are not to pass for fetched.
                kept = replace(kept or Kept(user), closed_at=self._now(), jobs=max(size, 1))
            if kept != self.get(cluster):
                self._records.put(str(cluster), kept)
            (mirror := spool.mirror(cluster)).user = kept.user
            if not kept.is_delivered:
                threads.submit(mirror.recount, needs_inputs=queued is not None)
        threads.submit(spool.delete_abandoned)

    def _now(self) -> float:
        return self._coordinator.scheduler.queue.now


def _merged(ranges: list[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    first = end = 0
    for next_first, next_end in sorted(ranges):
        if next_first > end:
            if end > first:
                yield first, end
            first = next_first
        end = max(end, next_end)
    if end > first:
        yield first, end
