"""What outlasts a server: its records, encoded as the store encodes them, and users' files."""

from collections import Counter, defaultdict
from typing import NamedTuple

from kuntur.classad import ClassAd
from kuntur.protocol.api import WireAd
from kuntur.protocol.codec import Decoder, encode
from kuntur.scheduler.jobs import Cluster, Job, JobState, Phase
from kuntur.scheduler.scheduler import Stored

_decode_ad, _decode_state = Decoder(WireAd), Decoder(JobState)


class JobRow(NamedTuple):
    phase: Phase
    departure: int | None
    state_json: bytes
    ad_json: bytes

    @classmethod
    def of(cls, job):
        return cls(job.phase, job.departure, encode(job.state()), encode(job.ad.to_wire(own=True)))

    def state(self):
        return _decode_state(self.state_json)

    def ad(self, base=None):
        return ClassAd.from_wire(_decode_ad(self.ad_json), base=base)


class Disk:
    def __init__(self):
        self.epoch = 0
        self.jobs = {}
        self.tickets = {}
        self.events = defaultdict(list)
        self.files = {}  # the `Run` that wrote each
        self._next_cluster = 1
        self._submitted = {}
        self._clusters = {}
        self._batches = defaultdict(list)
        self._records = {}

    def commit(self, changes):
        self._next_cluster = changes.next_cluster or self._next_cluster
        for cluster in changes.new_clusters:
            self._submitted[cluster.id] = cluster.submission, encode(cluster.ad.to_wire())
        for batch in changes.batches:
            self._batches[batch.cluster].append(batch.data)
        for each in changes.clusters.values():
            self._clusters[each.id] = each.size, each.admitted, each.cancelled, each.closed
        self.jobs.update((job.id, JobRow.of(job)) for job in changes.jobs.values())
        self.tickets.update(changes.tickets)
        for event, _ in changes.events:
            self.events[event.job].append(event)
        self._records.update(changes.records)

    def has_cluster(self, cluster):
        return cluster in self._submitted

    def is_finished(self):
        return all(closed for *_, closed in self._clusters.values())

    def load(self):
        self.epoch += 1
        clusters = {
            number: self._cluster(number, *counts)
            for number, (*counts, closed) in sorted(self._clusters.items())
            if not closed
        }
        jobs = []
        for (number, proc), row in sorted(self.jobs.items()):
            if row.departure is None:
                jobs.append(Job(clusters[number], proc, row.ad(clusters[number].ad), row.state()))
            elif number in clusters:
                clusters[number].phases += Counter([row.phase])
        records = {}
        for (kind, key), data in self._records.items():
            if data is not None:
                records.setdefault(kind, {})[key] = data
        departures = max((row.departure or 0 for row in self.jobs.values()), default=0)
        return Stored(self._next_cluster, departures, list(clusters.values()), jobs, records)

    def _cluster(self, number, size, admitted, cancelled):
        submission, ad = self._submitted[number]
        cluster = Cluster(number, submission, ClassAd.from_wire(_decode_ad(ad)), size)
        cluster.admitted, cluster.cancelled = admitted, cancelled
        if admitted < size:
            cluster.backlog.extend(self._batches[number])
            for _ in range(admitted):
                cluster.next_ad()
        return cluster
