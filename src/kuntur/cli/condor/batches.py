"""`condor_q`'s default table: a line for each cluster, DAG or batch name."""

from collections import Counter
from collections.abc import Iterable

from kuntur.classad import ClassAd
from kuntur.cli.condor.fields import date
from kuntur.cli.condor.flags import Arguments
from kuntur.cli.condor.output import Printer, print_table
from kuntur.cli.condor.tables import Column
from kuntur.cli.condor.workflow_jobs import READS, key_of, runner_key_of
from kuntur.client.requests import Run
from kuntur.model.ids import JobId
from kuntur.model.jobs import Status
from kuntur.model.kinds import is_runner

_READS = [
    *("ClusterId", "ProcId", "Owner", "JobBatchName", "QDate", "JobStatus"),
    *("TotalSubmitProcs", "JobMaterializeNextProcId", "DAG_NodesDone", *READS),
]
_COLUMNS = (
    Column("OWNER"),
    Column("BATCH_NAME", 11),
    Column("  SUBMITTED"),
    *(Column(heading, 6, right=True) for heading in ("DONE", "RUN ", "IDLE", "HOLD", "TOTAL")),
    Column("JOB_IDS"),
)
_HOLD_COLUMN = 6


class _Batch:
    """Counts jobs, which come in order of id. A DAG's DONE and TOTAL count nodes."""

    def __init__(self, first: ClassAd) -> None:
        self.submitted = first.integer("QDate", 0)
        self.statuses: Counter[int] = Counter()
        self.first = self.last = _job_id(first)
        self.sizes: dict[int, int] = {}
        self.made: dict[int, int] = {}  # fewer than the size, while a cluster is still making jobs
        self.plain_jobs = self.nodes = self.nodes_done = 0

    def add(self, ad: ClassAd, *, is_node: bool) -> None:
        count = ad.length if isinstance(ad, Run) else 1
        if is_runner(ad):
            self.nodes += count * ad.integer("DAG_NodesTotal", 0)
            self.nodes_done += count * ad.integer("DAG_NodesDone", 0)
            if ad.get("JobStatus") != Status.HELD:  # which its owner must get to see
                return
        first = _job_id(ad)
        self.last = JobId(first.cluster, first.proc + count - 1)
        if not self.statuses:
            self.first = first
        self.statuses[ad.integer("JobStatus", 0)] += count
        if not is_node and not is_runner(ad):
            self.plain_jobs += count
            size = self.sizes[self.last.cluster] = ad.integer("TotalSubmitProcs", 0)
            self.made[self.last.cluster] = ad.integer("JobMaterializeNextProcId", size)

    def cells(self, whole_clusters: bool) -> list[str]:
        done = max(sum(self.made.values()) - self.plain_jobs, 0) if whole_clusters else 0
        idle = self.statuses[Status.IDLE] + self.statuses[Status.SUSPENDED]  # as HTCondor counts
        queued = [self.statuses[Status.RUNNING], idle, self.statuses[Status.HELD]]
        counts = [done + self.nodes_done, *queued, sum(self.sizes.values()) + self.nodes]
        return [date(self.submitted), *(str(n) if n > 0 else "_" for n in counts), self._span()]

    def _span(self) -> str:
        if self.first.cluster != self.last.cluster:
            return f"{self.first} ... {self.last}"
        return str(self.first) if self.first == self.last else f"{self.first}-{self.last.proc}"


def batch_table(arguments: Arguments, *, whole_clusters: bool) -> Printer:
    """Only with `whole_clusters` is a job that is not listed known to be done."""

    def print_batches(ads: Iterable[ClassAd]) -> None:
        batches: dict[tuple[str, str], _Batch] = {}
        of_runner: dict[tuple[str, int], _Batch] = {}
        for ad in ads:
            if (batch := of_runner.get(runner_key_of(ad))) is None:
                if (key := (ad.string("Owner", "???"), _name(ad))) not in batches:
                    batches[key] = _Batch(ad)
                batch = batches[key]
            batch.add(ad, is_node=runner_key_of(ad) in of_runner)
            if is_runner(ad):
                of_runner[key_of(ad)] = batch
        columns = list(_COLUMNS)
        rows = [[*key, *batch.cells(whole_clusters)] for key, batch in batches.items()]
        if rows and not any(batch.statuses[Status.HELD] for batch in batches.values()):
            del columns[_HOLD_COLUMN]
            for cells in rows:
                del cells[_HOLD_COLUMN]
        print_table(columns, rows, arguments)

    return Printer(_READS, print_batches)


def _name(ad: ClassAd) -> str:
    cluster = ad.integer("ClusterId", 0)
    dag = cluster if is_runner(ad) else ad.integer("DAGManJobId", 0)
    return ad.string("JobBatchName", "") or (f"DAG: {dag}" if dag else f"ID: {cluster}")


def _job_id(ad: ClassAd) -> JobId:
    return JobId(ad.integer("ClusterId", 0), ad.integer("ProcId", 0))
