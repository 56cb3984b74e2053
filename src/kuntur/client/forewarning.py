"""Ask the pool, in one request, whether any machine can run the jobs that were just submitted."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from kuntur.classad import ClassAd
from kuntur.client.submitting import JobSource
from kuntur.client.transport import Transport
from kuntur.errors import PoolError
from kuntur.formats.submit import ClusterPlan
from kuntur.model.ids import JobId
from kuntur.protocol.codec import Decoder
from kuntur.protocol.why import Sample

_MOST_KINDS = 32
_DEMANDS = ("Request", "Require", "GPUs")


class Sampler:
    """Passes a description's jobs on. It keeps one of each of the first kinds of request, and of
    the rest those that ask for the most."""

    def __init__(self, source: JobSource) -> None:
        self._source = source
        self._kinds: dict[tuple[object, ...], tuple[JobId, ClassAd]] = {}
        self._counts: dict[tuple[object, ...], int] = {}
        self._largest: dict[str, tuple[float, JobId, ClassAd]] = {}

    @property
    def warnings(self) -> list[str]:
        return self._source.warnings

    def clusters(self, new_cluster: Callable[[], int]) -> Iterator[ClusterPlan]:
        for plan in self._source.clusters(new_cluster):
            yield replace(plan, procs=self._sampled(plan))

    def ask(self, transport: Transport) -> list[str]:
        samples = [
            Sample(job, ad.to_wire(own=True), self._counts[kind])
            for kind, (job, ad) in self._kinds.items()
        ]
        samples += (Sample(job, ad.to_wire(own=True), 1) for _, job, ad in self._largest.values())
        decode = Decoder[list[str]](list[str])
        try:
            return transport.call("POST", "/jobs/warnings", samples, decode, repeatable=False)
        except PoolError:
            return []  # the jobs are queued, and that must not look like a failure

    def _sampled(self, plan: ClusterPlan) -> Iterator[ClassAd]:
        for proc, ad in enumerate(plan.procs):
            demands = [item for item in ad.own_items() if item[0].startswith(_DEMANDS)]
            kind = plan.id, str(demands) if demands else ""
            if kind in self._counts:
                self._counts[kind] += 1
            elif len(self._kinds) < _MOST_KINDS:
                self._kinds[kind], self._counts[kind] = (JobId(plan.id, proc), ad), 1
            else:
                for name, value in demands:
                    if isinstance(value, int) and value > self._largest.get(name, (0,))[0]:
                        self._largest[name] = value, JobId(plan.id, proc), ad
            yield ad
