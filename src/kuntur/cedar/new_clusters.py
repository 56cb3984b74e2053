"""The clusters of a transaction, as the client made their ads, and as a submit sends them on."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from kuntur.classad import ClassAd, Expr, Value
from kuntur.errors import PoolError
from kuntur.formats import client_config
from kuntur.formats.config import Config
from kuntur.formats.submit import ClusterPlan
from kuntur.formats.submit.attribute_layers import is_same
from kuntur.formats.submit.digest import read_digest


@dataclass
class NewCluster:
    id: int
    ad: ClassAd = field(default_factory=ClassAd)
    procs: list[ClassAd] = field(default_factory=list)
    factory: tuple[int, str] | None = None  # its limit and its submit digest
    items: list[str] | None = None

    def add_proc(self) -> None:
        self.procs.append(ClassAd({"ProcId": len(self.procs)}, base=self.ad))

    def ad_of(self, proc: int) -> ClassAd | None:
        return self.ad if proc < 0 else self.procs[proc] if proc < len(self.procs) else None

    def set(self, proc: int, name: str, value: Value | Expr) -> None:
        if (ad := self.ad_of(proc)) is None:
            raise PoolError(f"{name} was set in job {self.id}.{proc}, which was never made")
        if name.lower() != "procid":
            ad[name] = value


class Submission:
    """A `JobSource` whose clusters have their ids."""

    def __init__(
        self, clusters: list[NewCluster], config: Config, spend: Callable[[int], None]
    ) -> None:
        self.warnings: list[str] = []
        self._clusters = clusters
        self._config = config
        self._spend = spend

    def clusters(self, _: Callable[[], int]) -> Iterator[ClusterPlan]:
        for new in self._clusters:
            new.ad["ClusterId"] = new.id
            if new.factory is None:
                _share_first(new)
                plan = ClusterPlan(new.id, new.ad, map(_own, new.procs), len(new.procs))
            elif new.procs:
                raise PoolError(f"cluster {new.id} has both a factory and jobs of its own")
            else:
                limit, digest = new.factory
                plan = read_digest(digest, new.items, new.ad, limit, self._config)
                plan = ClusterPlan(plan.id, plan.ad, self._metered(plan.procs), plan.size)
            client_config.note_default_requests(plan.ad)
            yield plan

    def _metered(self, jobs: Iterator[ClassAd]) -> Iterator[ClassAd]:
        """A few lines of digest can stand for more than the disk would hold."""
        for job in jobs:
            self._spend(len(job.to_old(own=True)))
            yield job


def _share_first(new: NewCluster) -> None:
    """Clients say some things of each job, which the server would rather hear of the cluster."""
    for name, value in new.procs[0].own_items():
        if name != "ProcId" and name not in new.ad and all(name in job for job in new.procs):
            new.ad[name] = value


def _own(job: ClassAd) -> ClassAd:
    assert job.base is not None
    for name, value in job.own_items():
        if is_same(value, job.base.get(name)):
            del job[name]
    return job
