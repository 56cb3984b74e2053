"""`OtherJobRemoveRequirements`: a removed job takes others of its user's along, as a DAG its nodes.

The removed job stays in the queue until that is done, so a server that crashed does it again.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from kuntur.classad import Expr, is_true, parse, unparse
from kuntur.errors import KunturError
from kuntur.model.jobs import Status
from kuntur.model.tickets import Cause, Who
from kuntur.scheduler.admission import Admission
from kuntur.scheduler.jobs import Cluster, Job
from kuntur.scheduler.lifecycle import REMOVES_OTHERS, Lifecycle
from kuntur.scheduler.queue import Queue
from kuntur.scheduler.workflow_index import DAG_ID, Key

_NODES_OF = re.compile(rf"[(\s]*{DAG_ID}\s*(?:=\?=|==|is)\s*([0-9]{{1,18}})[)\s]*", re.IGNORECASE)
_STEPS_BEFORE_COMMIT = 300  # so that a small DAG and its nodes go at the same instant
_REMEMBERED = 1000  # DAGs. A runner's last submit arrives within moments of its end.


class _Order(NamedTuple):
    job: Job
    cause: Cause


class Removals:
    def __init__(self, queue: Queue, lifecycle: Lifecycle, admission: Admission) -> None:
        self._queue = queue
        self._lifecycle = lifecycle
        self._admission = admission
        self._sweeps: deque[tuple[Job, Iterator[None]]] = deque()
        self._removed_dags: dict[Key, _Order] = {}
        lifecycle.on_removed = self._begin

    def resume(self, removed: Iterable[Job]) -> None:
        self._queue.workflows.arrivals.clear()
        for job in removed:
            if REMOVES_OTHERS in job.ad:
                self._begin(job, is_repeat=True)

    def has_work(self) -> bool:
        return bool(self._sweeps or self._queue.workflows.arrivals)

    def step(self) -> None:
        index = self._queue.workflows
        arrivals, index.arrivals = index.arrivals, []
        for job in arrivals:
            order = self._removed_dags.get(index.key_of(job) or ("", 0))
            if order and not _is_awaited(job, order.job):
                self._remove(job, order.cause)
        if self._sweeps:
            job, steps = self._sweeps.popleft()
            try:
                next(steps)
            except StopIteration:
                self._end(job)
            else:
                self._sweeps.append((job, steps))

    def hurry(self) -> None:
        for _ in range(_STEPS_BEFORE_COMMIT):
            if not self.has_work():
                return
            self.step()

    def _begin(self, job: Job, *, is_repeat: bool = False) -> None:
        text = job.text(REMOVES_OTHERS, self._queue.now) or unparse(job.ad[REMOVES_OTHERS])
        reason = (
            f"removed because <{REMOVES_OTHERS} = {text}> fired when job ({job.id}) was removed"
        )
        order = _Order(job, Cause(Who.USER, reason))
        if usual := _NODES_OF.fullmatch(text):
            key = job.cluster.user, int(usual[1])
            if key[1] == job.id.cluster:
                self._removed_dags[key] = order
                if len(self._removed_dags) > _REMEMBERED:
                    del self._removed_dags[next(iter(self._removed_dags))]
            steps = self._remove_nodes(order, key, self._queue.workflows.nodes(key), is_repeat)
        else:
            steps = self._remove_matching(order, text)
        self._queue.removing_others[job] += 1
        self._sweeps.append((job, steps))

    def _end(self, job: Job) -> None:
        self._queue.removing_others[job] -= 1
        if not self._queue.removing_others[job]:
            del self._queue.removing_others[job]
            if job.departure is None:
                self._queue.retire(job)

    def _remove_nodes(
        self, order: _Order, key: Key, nodes: list[Job], is_repeat: bool
    ) -> Iterator[None]:
        # Those with a slot go last, or the others would start in the slots that they free.
        for node in sorted(nodes, key=lambda node: node.attempt is not None):
            is_later = is_repeat and self._is_later(node.cluster, order.job, or_equal=True)
            if not (is_later and _is_awaited(node, order.job)):
                self._remove(node, order.cause)
            yield
        while any(_is_arriving(cluster, key) for cluster in self._queue.stirred):
            yield

    def _remove_matching(self, order: _Order, text: str) -> Iterator[None]:
        try:
            constraint = parse(text)
        except KunturError:
            return
        for cluster in list(self._queue.clusters.values()):
            if cluster.user == order.job.cluster.user and not self._is_later(cluster, order.job):
                for job in list(cluster.jobs.values()):
                    if self._meets(job, constraint):
                        self._remove(job, order.cause)
                    yield
            yield

    def _meets(self, job: Job, constraint: Expr) -> bool:
        try:
            return is_true(constraint.evaluate(job.ad, now=self._queue.now))
        except KunturError:
            return False

    def _is_later(self, cluster: Cluster, removed: Job, *, or_equal: bool = False) -> bool:
        removed_at = removed.integer("EnteredCurrentStatus", 0, self._queue.now)
        return cluster.ad.integer("QDate", 0) + or_equal > removed_at

    def _remove(self, job: Job, cause: Cause) -> None:
        if job.departure is not None or job.status is Status.REMOVED:
            return
        cluster = job.cluster
        if cluster.is_factory() and cluster.admitted < cluster.size:
            self._admission.cancel(cluster)
        if job.status is not Status.COMPLETED:
            self._lifecycle.remove(job, cause)


def _is_awaited(node: Job, runner: Job) -> bool:
    """A removed DAG still runs its FINAL node, if its runner is there to see to that."""
    is_alive = runner.attempt is not None and not runner.attempt.is_forced
    return is_alive and node.ad.get("DAGNodeIsFinal") is True


def _is_arriving(cluster: Cluster, key: Key) -> bool:
    return cluster.admitted < cluster.size and (cluster.user, cluster.ad.get(DAG_ID)) == key
