"""What a client has said since its last commit: new clusters, and edits of queued jobs.

The server hears of neither before the commit. The first fault spoils the whole transaction, which
from then on keeps nothing, and only counts.
"""

import contextlib
from collections.abc import Iterator

from kuntur.cedar import vetting
from kuntur.cedar.ads import checked_name, value_of
from kuntur.cedar.edits import Edits
from kuntur.cedar.new_clusters import NewCluster, Submission
from kuntur.cedar.visit import Visit
from kuntur.classad import ClassAd, parse
from kuntur.client.pool import submit_description
from kuntur.client.submitting import check_room, reserve
from kuntur.errors import KunturError, PoolError
from kuntur.model.ids import JobId

_FIRST_LOOK = 1024  # jobs, at which it asks if there is room; and then at each doubling
_BYTES_PER_ENTRY = 100  # beside its text
_MOST_CLUSTERS = 10_000


class Transaction:
    def __init__(self, visit: Visit) -> None:
        self._visit = visit
        self._clusters: dict[int, NewCluster] = {}
        self._sizes: dict[int, int] = {}
        self._edits = Edits(visit)
        self._jobs = self._bytes = 0
        self._fault: KunturError | None = None

    def has_clusters(self) -> bool:
        return bool(self._sizes)

    def new_cluster(self) -> int:
        """Raises KunturError."""
        if len(self._sizes) >= _MOST_CLUSTERS:
            raise PoolError(
                f"a transaction may have {_MOST_CLUSTERS:,} clusters", remedy="Submit in parts."
            )
        reservation = reserve(self._visit.pool._transport)
        if reservation.must_spool:
            raise PoolError(
                f"the server cannot reach the files of {self._visit.identity.user}, and spooling "
                "is not supported through HTCondor's clients",
                remedy="Use `kuntur submit`, or have root start the server.",
            )
        self._sizes[reservation.cluster] = 0
        with self._keeping(0) as is_kept:
            if is_kept:
                self._clusters[reservation.cluster] = NewCluster(reservation.cluster)
        return reservation.cluster

    def new_proc(self, cluster: int) -> int | None:
        if (proc := self._sizes.get(cluster)) is None:
            return None
        self._sizes[cluster] += 1
        self._jobs += 1
        with self._keeping(0) as is_kept:
            if is_kept:
                self._clusters[cluster].add_proc()
                if self._jobs >= _FIRST_LOOK and self._jobs.bit_count() == 1:
                    check_room(self._visit.pool._transport, self._jobs)
        return proc

    def drop_cluster(self, cluster: int) -> bool:
        self._clusters.pop(cluster, None)
        return self._sizes.pop(cluster, None) is not None

    def set(self, job: JobId, name: str, text: str) -> None:
        with self._keeping(len(name) + len(text)) as is_kept:
            if is_kept and job.cluster in self._clusters:
                self._clusters[job.cluster].set(job.proc, checked_name(name), value_of(name, text))
            elif is_kept:
                self._edits.add(job, checked_name(name), value_of(name, text))

    def set_where(self, constraint: str, name: str, text: str, *, only_own: bool) -> int | None:
        """Returns how many jobs it is for; None if no job meets the constraint."""
        with self._keeping(len(constraint) + len(name) + len(text)) as is_kept:
            if is_kept:
                test, value = parse(constraint, old=True), value_of(checked_name(name), text)
                return self._edits.add_where(test, name, value, only_own=only_own)
        return 0

    def set_items(self, cluster: int, rows: list[str]) -> None:
        with self._keeping(sum(map(len, rows)) + _BYTES_PER_ENTRY * len(rows)) as is_kept:
            if is_kept:
                self._open(cluster).items = rows

    def set_factory(self, cluster: int, limit: int, digest: str) -> None:
        with self._keeping(len(digest)) as is_kept:
            if is_kept:
                self._open(cluster).factory = limit, digest

    def find(self, job: JobId) -> ClassAd:
        """Empty if there is no such job."""
        if job.cluster in self._clusters:
            return self._clusters[job.cluster].ad_of(job.proc) or ClassAd()
        if not (0 < job.cluster < 2**31 and job.proc < 2**31):
            return ClassAd()
        ad = next(self._visit.pool.query(job if job.proc >= 0 else job.cluster, limit=1), ClassAd())
        return ad if job.proc >= 0 else ad.base or ad

    def query(self, constraint: str, names: list[str] | None) -> Iterator[ClassAd]:
        test = str(parse(constraint or "true", old=True))
        return self._visit.pool.query(constraint=test, attributes=names)

    def spoil(self, fault: KunturError) -> None:
        self._fault = self._fault or fault
        self.forget()

    def forget(self) -> None:
        self._clusters, self._edits = {}, Edits(self._visit)
        self._visit.spend(-self._bytes)
        self._bytes = 0

    def commit(self) -> list[str]:
        """Returns warnings. Whatever can be refused is, before anything is changed."""
        if self._fault is not None:
            raise self._fault
        clusters = [each for each in self._clusters.values() if each.procs or each.factory]
        warnings = [text for each in clusters for text in vetting.check(each, self._visit.identity)]
        self._edits.rehearse()
        if clusters:
            submission = Submission(clusters, self._visit.config, self._spend)
            warnings += submit_description(self._visit.pool, submission).warnings
        self._edits.apply()
        return list(dict.fromkeys(warnings))

    def _open(self, cluster: int) -> NewCluster:
        if cluster not in self._clusters:
            raise PoolError(f"cluster {cluster} is not new in this transaction")
        return self._clusters[cluster]

    def _spend(self, size: int) -> None:
        self._bytes += size
        self._visit.spend(size)

    @contextlib.contextmanager
    def _keeping(self, size: int) -> Iterator[bool]:
        """False once the transaction is spoilt."""
        try:
            if self._fault is None:
                self._spend(size + _BYTES_PER_ENTRY)
        except KunturError as error:
            self.spoil(error)
        try:
            yield self._fault is None
        except KunturError as error:
            self.spoil(error)
