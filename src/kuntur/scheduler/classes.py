"""The idle jobs, in classes that agree on every attribute that matching reads.

What is learnt about one job of a class holds for all, so matching costs the same however many
jobs wait. Heaps delete lazily: an entry counts only while its owner still points to it.
"""

import heapq
import math
from collections.abc import Iterable
from typing import NamedTuple

from kuntur.classad import ClassAd, unparse
from kuntur.model.jobs import Universe
from kuntur.model.slots import SlotKind
from kuntur.scheduler.fit import MATCH_ATTRIBUTES, Demand, Misfit
from kuntur.scheduler.jobs import Cluster, Job
from kuntur.scheduler.references import reads
from kuntur.scheduler.roster import Slot

Entry = tuple[int, int, int, Job]  # minus the priority, cluster, proc
_ClassEntry = tuple[float, Entry, int, "JobClass"]  # minus the favour, its first job
Ranks = tuple[float, float]  # the machine's of the job, and the job's of the machine
_Signature = tuple[tuple[str, str], ...]

_ALWAYS_READ = frozenset({"jobuniverse", *MATCH_ATTRIBUTES})
_KINDS = {
    Universe.VANILLA: SlotKind.PARTITIONABLE,
    Universe.LOCAL: SlotKind.LOCAL,
    Universe.SCHEDULER: SlotKind.SCHEDULER,
}


def kind_of(job: ClassAd) -> SlotKind | None:
    universe = job.get("JobUniverse", Universe.VANILLA.value)
    return next((kind for key, kind in _KINDS.items() if key == universe), None)


class Verdict(NamedTuple):
    """How a class fits a slot when that is empty. See `fit.holds_for_any_room`."""

    answer: Demand | Misfit
    rank: Ranks = (0.0, 0.0)
    holds_for_any_room: bool = False


class JobClass:
    def __init__(self, signature: _Signature, kind: SlotKind | None) -> None:
        self.signature = signature
        self.kind = kind  # None for a universe that no slot runs
        self.size = 0
        self.verdicts: dict[Slot, Verdict] = {}
        self.favour = math.inf  # the highest Rank that a machine gives it, once that is known
        self.entry: _ClassEntry | None = None  # None while it is out of line
        self._jobs: list[Entry] = []

    def first(self) -> Entry:
        while self._jobs[0][3].entry is not self._jobs[0]:
            heapq.heappop(self._jobs)
        return self._jobs[0]

    def members(self) -> list[Job]:
        return [entry[3] for entry in self._jobs if entry[3].entry is entry]

    def add(self, entry: Entry) -> None:
        self.size += 1
        if len(self._jobs) > 2 * self.size + 100:
            self._jobs = sorted(old for old in self._jobs if old[3].entry is old)
        heapq.heappush(self._jobs, entry)


class IdleJobs:
    """Keeps the classes of each kind of slot in line, by machines' Rank and their first jobs.

    The matchmaker takes a class out of line while nothing can be done for it, and puts it back.
    """

    def __init__(self) -> None:
        self.classes: dict[_Signature, JobClass] = {}
        self.has_news = False
        self._lines: dict[SlotKind | None, list[_ClassEntry]] = {k: [] for k in (*SlotKind, None)}
        self._significant = _ALWAYS_READ
        self._of_cluster: dict[Cluster, tuple[set[str], _Signature] | None] = {}
        self._serial = 0

    def add(self, job: Job, priority: int) -> None:
        signature = self._signature(job)
        job_class = self.classes.get(signature)
        is_new = job_class is None
        if job_class is None:
            job_class = self.classes[signature] = JobClass(signature, kind_of(job.ad))
        job.job_class, job.entry = job_class, (-priority, *job.id, job)
        job_class.add(job.entry)
        job.cluster.classes[job_class] += 1
        if is_new or (job_class.entry and job.entry < job_class.entry[1]):
            self.put_in_line(job_class)

    def remove(self, job: Job) -> None:
        if (job_class := job.job_class) is None:
            return
        job.job_class = job.entry = None
        job_class.size -= 1
        job.cluster.classes[job_class] -= 1
        if not job.cluster.classes[job_class]:
            del job.cluster.classes[job_class]
        if not job_class.size:
            job_class.entry = None
            del self.classes[job_class.signature]

    def forget(self, cluster: Cluster) -> None:
        self._of_cluster.pop(cluster, None)

    def put_in_line(self, job_class: JobClass) -> None:
        if job_class.size:
            self._serial += 1
            job_class.entry = (-job_class.favour, job_class.first(), self._serial, job_class)
            heapq.heappush(self._lines[job_class.kind], job_class.entry)
            self.has_news = True

    def take_from_line(self, kind: SlotKind) -> JobClass | None:
        line = self._lines[kind]
        while line:
            entry = heapq.heappop(line)
            job_class = entry[3]
            if job_class.entry is not entry:
                continue
            if job_class.first() is entry[1]:
                job_class.entry = None
                return job_class
            self.put_in_line(job_class)  # its first job left, so its place is further back
        return None

    def also_consider(self, names: Iterable[str]) -> list[Job]:
        """Machines read these job attributes. Returns the jobs that must be added again."""
        if self._significant.issuperset(names := set(names)):
            return []
        self._significant |= names
        self._of_cluster.clear()
        return [job for job_class in self.classes.values() for job in job_class.members()]

    def _signature(self, job: Job) -> _Signature:
        if job.cluster not in self._of_cluster:
            self._of_cluster[job.cluster] = self._describe(job.cluster.ad)
        shared = self._of_cluster[job.cluster]
        if shared and shared[0].isdisjoint([name.lower() for name, _ in job.ad.own_items()]):
            return shared[1]
        own = self._describe(job.ad)
        return own[1] if own else (("", str(job.id)),)

    def _describe(self, ad: ClassAd) -> tuple[set[str], _Signature] | None:
        """The names that matching reads, and their values; None if it may read any."""
        found = reads(ad, names=self._significant)
        if found.dynamic:
            return None
        return found.my, tuple((name, unparse(ad[name])) for name in sorted(found.my) if name in ad)
