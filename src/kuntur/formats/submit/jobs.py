"""Make the ads of one queue statement's jobs, redoing for each only the steps that it changes."""

from collections.abc import Iterator

from kuntur.classad import UNDEFINED, ClassAd
from kuntur.errors import SubmitError
from kuntur.formats.submit.attribute_layers import NAMES, Layer, is_same
from kuntur.formats.submit.catalog import steps_for
from kuntur.formats.submit.draft import JobDraft
from kuntur.formats.submit.queue_statement import Batch
from kuntur.formats.submit.setting import LIVE_PROCESS, LIVE_ROW, LIVE_STEP
from kuntur.formats.text import MIB, describe_size

MAX_JOB_SIZE = 16 * MIB
_NOT_THE_USERS = frozenset([NAMES, "clusterid", "procid"])


class JobMaker:
    """If `draft.cluster` is None, the first job's attributes become the cluster's ad."""

    def __init__(self, draft: JobDraft, batch: Batch, cluster_id: int) -> None:
        self._draft = draft
        self._batch = batch
        self._cluster_id = cluster_id
        steps = steps_for(draft.defined_names)
        self._steps = [(Layer(at, differs_by_job=True), step) for at, step in enumerate(steps)]
        self._size = 0

    def jobs(self, first_proc: int) -> Iterator[ClassAd]:
        live, layers = self._draft.live, self._draft.layers
        variables = [name.lower() for name in self._batch.variables]
        proc = first_proc
        differences = None
        for row_number, fields in self._batch.rows():
            live[LIVE_ROW] = str(row_number)
            live.update(zip(variables, fields, strict=True))
            for repetition in range(self._batch.count):
                live[LIVE_STEP], live[LIVE_PROCESS] = str(repetition), str(proc)
                changed = self._run_steps()
                if differences is None:
                    cluster = self._cluster()
                    differences = ClassAd(base=cluster)
                    for name in cluster:
                        changed.add(name.lower())
                        layers.spellings.setdefault(name.lower(), name)
                differences["ProcId"] = proc
                self._record(changed - _NOT_THE_USERS, cluster, differences)
                yield differences.copy()
                proc += 1

    def _run_steps(self) -> set[str]:
        """Returns the attributes that may differ from the last job's."""
        draft = self._draft
        changed: set[str] = set()
        for layer, step in self._steps:
            if layer.differs_by_job or not changed.isdisjoint(layer.reads):
                earlier, self._size = layer.values, self._size - layer.size
                layer.values, layer.differs_by_job, layer.size = {}, False, 0
                draft.layer = layer
                step(draft)
                draft.layers.compare(layer, earlier, changed)
                self._size += layer.size
                if self._size > MAX_JOB_SIZE:
                    raise SubmitError(
                        f"one job's commands pass the limit of {describe_size(MAX_JOB_SIZE)}",
                        where=self._batch.where,
                        remedy="Keep bulky data in files, and name the files instead.",
                    )
        return changed

    def _cluster(self) -> ClassAd:
        draft = self._draft
        if draft.cluster is None:
            draft.cluster = ClassAd({"ClusterId": self._cluster_id})
            for key, name in draft.layers.spellings.items():
                if key not in _NOT_THE_USERS and (value := draft.layers.top(key)) is not None:
                    draft.cluster[name] = value
        return draft.cluster

    def _record(self, keys: set[str], cluster: ClassAd, differences: ClassAd) -> None:
        layers = self._draft.layers
        for key in sorted(keys):
            value, inherited = layers.top(key), cluster.get(key)
            if value is None and inherited is not None:
                value = UNDEFINED
            if value is None or is_same(value, inherited):
                differences.pop(key, None)
            else:
                differences[layers.spellings[key]] = value
