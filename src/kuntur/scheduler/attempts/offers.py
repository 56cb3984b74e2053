"""Tell a worker about its jobs: their offers and ads, and on a new link its standing orders.

A cluster's ad goes to each worker once, and a job's has only what differs from that.
"""

from msgspec.structs import replace

from kuntur.classad import ClassAd
from kuntur.formats.match_macros import expand_match_macros, has_match_macros
from kuntur.model.slots import amounts
from kuntur.protocol import link
from kuntur.protocol.api import WireAd
from kuntur.protocol.nodes import Place
from kuntur.scheduler.attempts.match_log import Unwritten
from kuntur.scheduler.gangs.nodes import Node
from kuntur.scheduler.jobs import Attempt, Cluster, Job
from kuntur.scheduler.matching.matchmaker import Match
from kuntur.scheduler.queue import Queue
from kuntur.scheduler.slot_ads import with_room
from kuntur.scheduler.workers.roster import Roster, Worker


class Offers:
    def __init__(self, queue: Queue, roster: Roster, match_log: Unwritten) -> None:
        self._queue = queue
        self._roster = roster
        self._match_log = match_log
        self._plain_clusters: dict[Cluster, bool] = {}  # has its ad no $$() macro?

    def expand_macros(self, match: Match) -> WireAd:
        ad, cluster = match.job.ad, match.job.cluster
        if cluster not in self._plain_clusters:
            self._plain_clusters[cluster] = not has_match_macros(cluster.ad.items())
        own = ad.own_items() if match.job.node is None else ad.items()
        if self._plain_clusters[cluster] and not has_match_macros(own):
            return {}
        slot = with_room(match.slot.ad, dict.fromkeys(match.slot.capacity, 0) | match.granted)
        expanded, records = expand_match_macros(ad, slot, now=self._queue.now)
        ad.update(records)
        return ClassAd(expanded).to_wire()

    def send(self, worker: Worker, job: Job, attempt: Attempt) -> None:
        self._share(worker, job.cluster)
        attempt.serial, told = self._roster.next_serial(), describe(job)
        terms = attempt.serial, attempt.lease, attempt.is_tentative
        place = None
        if isinstance(job, Node):
            place = Place(job.node, len(job.gang.nodes), job.gang.wait)
        room = amounts(attempt.granted) if attempt.is_early else {}
        self._tell(worker, link.Offer(told.attempt, attempt.slot, told.ad, *terms, place, room))
        self._match_log.note("offered", job, attempt.slot, attempt.granted)

    def repeat_orders(self, worker: Worker, placed: dict[Job, Attempt], missing: set[Job]) -> None:
        """Say on a new link all that the last may have lost, or a new worker cannot know."""
        for job, attempt in placed.items():
            if job in missing:
                attempt.times_repeated += 1
                self.send(worker, job, attempt)
                continue
            self._share(worker, job.cluster)
            self._tell(worker, describe(job))
            if isinstance(job, Node) and job.gang.go is not None:
                self.repeat_hold(worker, job)
            if attempt.pause is not None:
                self._tell(worker, replace(attempt.pause, serial=self._roster.next_serial()))
            if attempt.stop is not None:
                self._tell(worker, attempt.stop)

    def repeat_hold(self, worker: Worker, node: Node) -> None:
        serial = self._roster.next_serial()
        self._tell(worker, link.Hold(node.attempt_id(), node.gang.is_held, serial))

    def forget(self, cluster: Cluster) -> None:
        self._plain_clusters.pop(cluster, None)
        for worker in self._roster.workers.values():
            if cluster.id in worker.shared_clusters:
                worker.shared_clusters.remove(cluster.id)
                self._tell(worker, link.ForgetCluster(cluster.id))

    def _share(self, worker: Worker, cluster: Cluster) -> None:
        if cluster.id not in worker.shared_clusters:
            worker.shared_clusters.add(cluster.id)
            self._tell(worker, link.ShareCluster(cluster.id, cluster.ad.to_wire()))

    def _tell(self, worker: Worker, message: link.ToWorker) -> None:
        self._queue.changes.messages.append((worker, message))


def describe(job: Job) -> link.Describe:
    assert job.attempt is not None
    ad = job.wire_ad() | job.attempt.expanded
    return link.Describe(job.attempt_id(), ad, job.attempt.activity)
