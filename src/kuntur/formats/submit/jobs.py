"""Make the ads of a queue statement's jobs, redoing for each only the steps that it changes."""

from collections.abc import Iterator

from kuntur.classad import UNDEFINED, ClassAd
from kuntur.classad.ad import Stored
from kuntur.errors import SubmitError
from kuntur.formats.submit.attribute_layers import NAMES, Layer, is_same
from kuntur.formats.submit.catalog import steps_for
from kuntur.formats.submit.draft import JobDraft, Step
from kuntur.formats.submit.queue_statement import Batch
from kuntur.formats.submit.setting import LIVE_PROCESS, LIVE_ROW, LIVE_STEP
from kuntur.formats.submit.topics.transfer import SKIP_FILECHECKS
from kuntur.formats.text import MIB
from kuntur.formats.words import byte_size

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
        self._active = self._steps  # those that can be due while only `_unstable` ones change
        self._unstable: set[str] = set()
        self._size = 0
        self._differences: ClassAd | None = None  # the last job's, from its cluster's ad
        self._inherited: dict[str, Stored | None] = {}
        # The steps for a cluster's first job do some things that those for later ones do not.
        self._may_go_on = draft.cluster is not None

    def go_on(self, batch: Batch) -> bool:
        """Take up the next queue statement, if it only gives the same names new values."""
        draft, before = self._draft, self._batch
        if (
            not self._may_go_on
            or draft.first_node
            or batch.variables != before.variables
            or len(batch.definitions) != len(before.definitions)
        ):
            return False
        pairs = zip(batch.definitions, before.definitions, strict=True)
        new = [(each, old) for each, old in pairs if each is not old]
        if any(each.name != old.name for each, old in new):
            return False
        self._batch = batch
        altered = draft.go_on(batch.where, [each for each, _ in new])
        for layer, _ in self._steps:
            if not altered.isdisjoint(layer.commands):
                layer.differs_by_job = True
        self._active = self._steps
        return SKIP_FILECHECKS.name not in altered  # which the checks do not read as a command

    def jobs(self, first_proc: int) -> Iterator[ClassAd]:
        live, layers = self._draft.live, self._draft.layers
        variables = [name.lower() for name in self._batch.variables]
        proc, differences = first_proc, self._differences
        for row_number, fields in self._batch.rows():
            live[LIVE_ROW] = str(row_number)
            live.update(zip(variables, fields, strict=True))
            for repetition in range(self._batch.count):
                live[LIVE_STEP], live[LIVE_PROCESS] = str(repetition), str(proc)
                changed: set[str] = set()
                self._run(self._active, changed)
                if differences is None:
                    differences = self._differences = ClassAd(base=self._cluster())
                    for name in differences:
                        changed.add(name.lower())
                        layers.spellings.setdefault(name.lower(), name)
                elif self._active is self._steps and proc > first_proc:
                    self._narrow(changed)
                differences["ProcId"] = proc
                if changed:
                    self._record(changed - _NOT_THE_USERS, differences)
                yield differences.copy()
                proc += 1

    def _run(self, steps: list[tuple[Layer, Step]], changed: set[str]) -> None:
        """Run those that are due, and note the attributes that may differ from the last job's."""
        draft, layers = self._draft, self._draft.layers
        for layer, step in steps:
            if not (
                layer.differs_by_job
                or not changed.isdisjoint(layer.reads)
                or (layer.aspects and layers.has_new_aspect(layer, changed))
            ):
                continue
            earlier, self._size = layer.values, self._size - layer.size
            layer.values, layer.reads, layer.aspects = {}, set(), []
            layer.differs_by_job, layer.size = False, 0
            draft.layer = layer
            step(draft)
            layers.compare(layer, earlier, changed)
            self._size += layer.size
            if self._size > MAX_JOB_SIZE:
                raise SubmitError(
                    f"one job's commands pass the limit of {byte_size(MAX_JOB_SIZE)}",
                    where=self._batch.where,
                    remedy="Keep bulky data in files, and name the files instead.",
                )
            if steps is self._active is not self._steps and not changed <= self._unstable:
                self._active = self._steps
                self._run(self._steps[layer.position + 1 :], changed)
                return

    def _narrow(self, changed: set[str]) -> None:
        self._unstable |= changed
        self._active = [
            (layer, step)
            for layer, step in self._steps
            if layer.differs_by_job or layer.depends_on(self._unstable)
        ]

    def _cluster(self) -> ClassAd:
        draft = self._draft
        if draft.cluster is None:
            draft.cluster = ClassAd({"ClusterId": self._cluster_id})
            for key, name in draft.layers.spellings.items():
                if key not in _NOT_THE_USERS and (value := draft.layers.top(key)) is not None:
                    draft.cluster[name] = value
        return draft.cluster

    def _record(self, keys: set[str], differences: ClassAd) -> None:
        layers, inherited = self._draft.layers, self._inherited
        for key in sorted(keys):
            if key not in inherited:
                inherited[key] = self._cluster().get(key)
            value, shared = layers.top(key), inherited[key]
            if value is None and shared is not None:
                value = UNDEFINED
            if value is None or (value == shared and is_same(value, shared)):
                differences.pop(key, None)
            else:
                differences[layers.spellings[key]] = value
