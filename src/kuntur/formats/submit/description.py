"""A description that has been read, and the clusters of jobs that it stands for."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby, islice

from kuntur.classad import ClassAd
from kuntur.errors import SubmitError
from kuntur.formats.config import knobs
from kuntur.formats.submit.draft import ClusterFacts, JobDraft
from kuntur.formats.submit.jobs import JobMaker
from kuntur.formats.submit.queue_statement import Batch
from kuntur.formats.submit.setting import Setting
from kuntur.formats.submit.unused import unused_warnings
from kuntur.model.jobs import Universe

_REHEARSED_STATEMENTS = 10
_REHEARSED_JOBS = 100
_ANOTHER_GANG = (
    "this is a parallel job of its own, because `executable` changed. For unlike nodes of one job, "
    "write `executable = $(program)` once, and set `program` before each queue statement."
)


@dataclass(frozen=True, slots=True)
class ClusterPlan:
    id: int
    ad: ClassAd
    """All of the first job's attributes but ProcId."""
    procs: Iterator[ClassAd]
    """Each has `ad` as its base, and holds ProcId and what differs; UNDEFINED masks the base."""
    size: int = 0
    """How many jobs there will be."""


class Description:
    """Made by `read_submit`. Iterating over its jobs may still raise SubmitError."""

    def __init__(
        self, setting: Setting, batches: list[Batch], warnings: list[str], used: set[str]
    ) -> None:
        self._setting = setting
        self._batches = [batch for batch in batches if batch.size]
        self._reading_warnings = warnings
        self._job_warnings: dict[tuple[str, str], str] = {}
        self._used = used

    @property
    def job_count(self) -> int:
        return sum(batch.size for batch in self._batches)

    @property
    def warnings(self) -> list[str]:
        """Each names its place. The list is complete once every job has been made."""
        found = [*self._reading_warnings, *self._job_warnings.values()]
        if self._setting.config[knobs.WARN_ON_UNUSED_SUBMIT_FILE_MACROS]:
            definitions = dict.fromkeys(chain.from_iterable(b.definitions for b in self._batches))
            found += unused_warnings(list(definitions), self._used)
        return list(dict.fromkeys(found))

    def clusters(self, new_cluster: Callable[[], int]) -> Iterator[ClusterPlan]:
        """As in HTCondor, a new cluster starts where the text of `executable` changes."""
        was_gang = False
        for _, group in groupby(self._batches, key=_executable_text):
            batches = list(group)
            cluster_id = new_cluster()
            jobs = self._jobs(cluster_id, batches)
            first = next(jobs)
            assert first.base is not None
            is_gang = first.get("JobUniverse") == Universe.PARALLEL.value
            if is_gang and was_gang:
                self._job_warnings["", "gangs"] = f"{batches[0].where}: {_ANOTHER_GANG}"
            was_gang = is_gang
            size = sum(batch.size for batch in batches)
            yield ClusterPlan(cluster_id, first.base, chain([first], jobs), size)

    def rehearse(self) -> None:
        """Make the first jobs, to find faults before a real cluster id is asked for."""
        fault = self._first_fault(cluster_id=1)
        # A fault that changes with the id, as in `initialdir = run$(Cluster)`, may not be one.
        again = fault and self._first_fault(cluster_id=2)
        if fault and again and fault.cause == again.cause:
            raise fault
        self._job_warnings.clear()

    def _first_fault(self, cluster_id: int) -> SubmitError | None:
        try:
            for _, group in groupby(self._batches[:_REHEARSED_STATEMENTS], key=_executable_text):
                deque(self._jobs(cluster_id, list(group), _REHEARSED_JOBS), maxlen=0)
        except SubmitError as fault:
            return fault
        return None

    def _jobs(
        self, cluster_id: int, batches: list[Batch], most_of_each: int | None = None
    ) -> Iterator[ClassAd]:
        facts = ClusterFacts(cluster_id, sum(batch.size for batch in batches))
        draft, maker, first_proc = None, None, 0
        for batch in batches:
            if draft is None or maker is None or not maker.go_on(batch):
                earlier = draft
                cluster = None if earlier is None else earlier.cluster
                draft = JobDraft(self._setting, batch, facts, cluster, self._job_warnings)
                if earlier is not None:
                    draft.first_node = earlier.first_node
                    self._note_used(earlier)
                maker = JobMaker(draft, batch, cluster_id)
            yield from islice(maker.jobs(first_proc), most_of_each)
            first_proc += batch.size
        if draft is not None:
            self._note_used(draft)

    def _note_used(self, draft: JobDraft) -> None:
        self._used.update(filter(draft.table.was_used, map(str.lower, draft.defined_names)))


def _executable_text(batch: Batch) -> set[tuple[str, str]]:
    spelled = ((each.name.lower(), each.value) for each in batch.definitions)
    return {(name, value) for name, value in spelled if name in ("executable", "cmd")}
