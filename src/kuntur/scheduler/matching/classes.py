"""The idle jobs, in classes that agree on every attribute that matching reads.

What is learnt about one job of a class holds for all, so matching costs the same however many
jobs wait.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakValueDictionary

from kuntur.classad import ClassAd, Expr, unparse
from kuntur.model.jobs import Universe
from kuntur.model.slots import SlotKind
from kuntur.scheduler.fit import MATCH_ATTRIBUTES, Demand, Misfit
from kuntur.scheduler.gangs.gang import Gang
from kuntur.scheduler.jobs import Cluster, Job
from kuntur.scheduler.matching.line import Entry, Line
from kuntur.scheduler.matching.lineup import ClassEntry, Lineup
from kuntur.scheduler.matching.shelves import Shelves
from kuntur.scheduler.references import reads
from kuntur.scheduler.sharing.submitters import Submitter
from kuntur.scheduler.workers.roster import Slot, Trait

if TYPE_CHECKING:
    from kuntur.scheduler.gangs.placing.roles import Cast

Ranks = tuple[float, float]  # the machine's of the job, and the job's of the machine
_Values = tuple[tuple[str, str], ...]
_Signature = tuple[_Values, _Values]  # what fitting reads, and what says whose the jobs are

_ALWAYS_READ = frozenset({"jobuniverse", "concurrencylimits", *MATCH_ATTRIBUTES})
_OF_SUBMITTER = ("user", "accountinggroup", "niceuser")
_OF_GANG = ("WantParallelSchedulingGroups", "PreferParallelSchedulingGroup")
_MOST_PARTS_COMPARED = 16  # a gang with more has a class to itself
_KINDS = {
    Universe.VANILLA: SlotKind.PARTITIONABLE,
    Universe.PARALLEL: SlotKind.PARTITIONABLE,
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


class Verdicts(dict[Slot, Verdict]):
    """One for all the classes that differ only in their submitter."""

    def __init__(self) -> None:
        # A requirement that fails on one slot fails on all that agree in what it reads.
        self.refusals: dict[tuple[str, ...], dict[tuple[str, ...], Verdict]] = {}
        self.is_steady_on: dict[str, bool] = {}  # `holds_for_any_room`, by `Slot.form`
        self.latest = Verdict(Demand({}, {}))

    def __bool__(self) -> bool:
        return bool(len(self) or self.refusals)

    def trait_against(self, slot: Slot) -> Trait | None:
        for names, by_values in self.refusals.items():
            if (values := slot.values_of(names)) in by_values:
                return names, values
        return None


class JobClass:
    submitter: Submitter

    def __init__(self, signature: _Signature, kind: SlotKind | None, verdicts: Verdicts) -> None:
        self.signature = signature
        self.kind = kind  # None for a universe that no slot runs
        self.size = 0
        self.claim = ""  # its AccountingGroup
        self.verdicts = verdicts
        self.favour = math.inf  # the highest Rank that a machine gives it, once that is known
        self.least: tuple[int, int] | None = None  # the cores and memory that it needs anywhere
        self.other_requests = tuple(
            (name, int(text))
            for name, text in signature[0]
            if name.startswith("request") and name not in MATCH_ATTRIBUTES and text.isdecimal()
        )
        self.aversions: frozenset[Trait] = frozenset()  # of slots that it is known not to fit
        self.obstacle: tuple[str | None] | None = None  # once the matchmaker has looked for one
        # These two are on the count of `IdleJobs.vacancies`.
        self.waiting_since = 0
        self.found_no_room_at: int | None = None
        self.has_seen_a_release = False  # of a cap that it was waiting for
        self.lapses = 0  # its reservations that ran out
        self.entry: ClassEntry | None = None  # None while it is out of line
        # These two only in a class of like gangs, each of which its first proc stands for.
        self.parts: list[Verdicts] = []  # by proc
        self.cast: Cast | None = None
        self.line = Line()

    def all_verdicts(self) -> list[Verdicts]:
        return self.parts or [self.verdicts]

    def first(self) -> Entry:
        return self.line.first()


class IdleJobs:
    """Keeps each submitter's classes in line, by machines' Rank and their first jobs.

    The matchmaker takes a class out of line while nothing can be done for it, and puts it back.
    One that only lacks room is on the `shelves` meanwhile.
    """

    enrol: Callable[[JobClass, Job], Submitter]

    def __init__(self) -> None:
        self.classes: dict[_Signature, JobClass] = {}
        self.has_news = False
        self.of_submitter: dict[Submitter, dict[JobClass, None]] = {}
        self.lineups = {kind: Lineup(kind) for kind in SlotKind}
        self.shelves = Shelves()
        self.arrivals = 0  # of jobs at the head of a class
        self.vacancies = 0  # the times that room has appeared
        self._significant = _ALWAYS_READ
        self._of_cluster: dict[Cluster, tuple[set[str], _Signature] | None] = {}
        self._verdicts: WeakValueDictionary[_Values, Verdicts] = WeakValueDictionary()
        self._own_names: set[str] = set()  # of the attributes in which any job has differed

    def add(self, job: Job, priority: int) -> None:
        signature, gang = self._signature(job), job.cluster.gang
        if gang is not None:
            signature = signature[0], (*signature[1], *self._shape(gang))
        job_class = self.classes.get(signature)
        if job_class is None:
            verdicts = self._verdicts.setdefault(signature[0], Verdicts())
            job_class = self.classes[signature] = JobClass(signature, kind_of(job.ad), verdicts)
            for proc in gang.procs if gang else ():
                fitting = self._signature(proc)[0]
                job_class.parts.append(self._verdicts.setdefault(fitting, Verdicts()))
            self._enrol(job_class, job)
            job_class.waiting_since = self.vacancies
        job.job_class, job.entry = job_class, (-priority, *job.id, job)
        job_class.line.add([job.entry])
        job_class.size += 1
        self._own_names.update(job.ad.own_names())
        job.cluster.classes[job_class] += 1
        if job_class.first() is job.entry:  # further ahead, it may pass a reservation too
            self.arrivals += 1
            job_class.found_no_room_at = None
            self.put_in_line(job_class)

    def add_behind(self, model: Job, jobs: Sequence[Job]) -> None:
        """Later jobs of the model's cluster, with its priority and its `names_read`."""
        job_class = model.job_class
        assert job_class is not None and model.entry is not None
        rank, cluster = model.entry[:2]
        entries = [(rank, cluster, job.id.proc, job) for job in jobs]
        for job, entry in zip(jobs, entries, strict=True):
            job.job_class, job.entry = job_class, entry
            self._own_names.update(job.ad.own_names())
        job_class.line.add(entries)
        job_class.size += len(jobs)
        model.cluster.classes[job_class] += len(jobs)

    def names_read(self) -> list[str]:
        """The attributes from which a job's class follows."""
        return [*self._significant, *_OF_SUBMITTER]

    def remove(self, job: Job) -> None:
        if (job_class := job.job_class) is None:
            return
        loses_spot = job_class in self.shelves.spots and job_class.first() is job.entry
        assert job.entry is not None
        job_class.line.remove(job.entry)
        job.job_class = job.entry = None
        job_class.size -= 1
        job.cluster.classes[job_class] -= 1
        if not job.cluster.classes[job_class]:
            del job.cluster.classes[job_class]
        if loses_spot:
            self.put_in_line(job_class)
        if not job_class.size:
            self.shelves.discard(job_class)
            job_class.entry = job_class.cast = None
            del self.classes[job_class.signature]
            if not self.classes:
                self._own_names.clear()
            del self.of_submitter[job_class.submitter][job_class]
            if not self.of_submitter[job_class.submitter]:
                del self.of_submitter[job_class.submitter]
                for line in self.lineups.values():
                    line.drop(job_class.submitter)

    def enrol_again(self) -> None:
        """Each class may be another submitter's now. All are out of line afterwards."""
        self.of_submitter = {}
        self.lineups = {kind: Lineup(kind) for kind in SlotKind}
        self.shelves = Shelves()
        for job_class in self.classes.values():
            job_class.entry = None
            self._enrol(job_class, job_class.first()[3])

    def forget(self, cluster: Cluster) -> None:
        self._of_cluster.pop(cluster, None)

    def put_in_line(self, job_class: JobClass) -> None:
        if job_class.size and job_class.kind is not None:
            if job_class in self.shelves.spots:
                self.shelves.discard(job_class)
            self.lineups[job_class.kind].put(job_class, len(self.classes))
            self.has_news = True

    def turn_changed(self, submitter: Submitter) -> None:
        self.lineups[SlotKind.PARTITIONABLE].turn_changed(submitter)

    def also_consider(self, names: Iterable[str]) -> Callable[[Cluster], bool] | None:
        """Machines read these job attributes. If any is new, tells the clusters whose idle jobs
        must be added again."""
        if not (new := set(names) - self._significant):
            return None
        self._significant |= new
        self._of_cluster.clear()
        may_differ = not new.isdisjoint(self._own_names)
        return lambda cluster: may_differ or not new.isdisjoint(cluster.ad.own_names())

    def _enrol(self, job_class: JobClass, job: Job) -> None:
        job_class.submitter = self.enrol(job_class, job)
        self.of_submitter.setdefault(job_class.submitter, {})[job_class] = None

    def _signature(self, job: Job) -> _Signature:
        if job.cluster not in self._of_cluster:
            self._of_cluster[job.cluster] = self._describe(job.cluster.ad)
        shared = self._of_cluster[job.cluster]
        if shared and shared[0].isdisjoint(job.ad.own_names()):
            return shared[1]
        own = self._describe(job.ad)
        return own[1] if own else ((("", str(job.id)),), ())

    def _shape(self, gang: Gang) -> _Values:
        ad = gang.leader.ad
        wishes = [ad[name] for name in _OF_GANG if name in ad]
        if len(gang.cluster.jobs) > _MOST_PARTS_COMPARED or any(
            isinstance(wish, Expr) for wish in wishes
        ):
            return (("", str(gang.cluster.id)),)
        parts = ((str(part.size), repr(self._signature(part.job)[0])) for part in gang.parts())
        return *parts, *_values(ad, set(_OF_GANG))

    def _describe(self, ad: ClassAd) -> tuple[set[str], _Signature] | None:
        """The names that matching reads, and their values; None if it may read any."""
        fitting, whose = reads(ad, names=self._significant), reads(ad, names=_OF_SUBMITTER)
        if fitting.dynamic or whose.dynamic:
            return None
        return fitting.my | whose.my, (_values(ad, fitting.my), _values(ad, whose.my))


def _values(ad: ClassAd, names: set[str]) -> _Values:
    return tuple((name, unparse(ad[name])) for name in sorted(names) if name in ad)
