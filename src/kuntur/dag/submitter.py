"""Get each ready node into the queue exactly once, several in one request where that is possible.

Their clusters and the submission's id reach the disk before the request leaves. If the answer never
comes, each node is sent again under the same ids, and the pool takes it at most once.
"""

import os
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from kuntur.client.transport import Unreachable
from kuntur.dag.facts import Cluster, Fact, SubmitFailed, Submitting, Withdrawn
from kuntur.dag.journal import Arrived, Journal
from kuntur.dag.link import Link
from kuntur.dag.logs import DebugLog
from kuntur.dag.node_jobs import Describer, cluster_of
from kuntur.dag.nodes import NodeRun, Phase
from kuntur.dag.plan import Plan
from kuntur.dag.workflow import Workflow
from kuntur.errors import KunturError, PoolError, SubmitError
from kuntur.formats.config import knobs
from kuntur.formats.submit import ClusterPlan

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 1.0, 10.0
_FULL = {"MAX_JOBS_PER_OWNER": True, "MAX_JOBS_SUBMITTED": False}  # are only the user's counted?
_MOST_NODES = 32  # in one request
_GATHERING_SECONDS = 0.1  # so that news never waits for long


@dataclass(slots=True)
class _Request:
    """A `JobSource` that makes its jobs as they are asked for."""

    submission: str
    make: Callable[["_Request"], Iterator[ClusterPlan]]
    warnings: list[str] = field(default_factory=list)
    nodes: list[Submitting] = field(default_factory=list)  # those that are whole
    unfinished: NodeRun | None = None

    def clusters(self, new_cluster: Callable[[], int]) -> Iterator[ClusterPlan]:
        return self.make(self)


class Submitter:
    def __init__(
        self,
        plan: Plan,
        workflow: Workflow,
        describer: Describer,
        link: Link,
        journal: Journal,
        log: DebugLog,
    ) -> None:
        self.not_before = 0.0  # on the monotonic clock
        self.refusal = ""  # why the pool will not take the next node, while it is offered again
        self._workflow, self._describer = workflow, describer
        self._link, self._journal, self._log = link, journal, log
        self._delay = plan.knobs[knobs.DAGMAN_SUBMIT_DELAY]
        self._most_refusals = plan.knobs[knobs.DAGMAN_MAX_SUBMIT_ATTEMPTS]
        self._most_nodes = 1 if self._delay else _MOST_NODES
        self._reserved: deque[int] = deque()
        self._refusals = 0
        self._awaits_room = False
        self._pause = _FIRST_PAUSE_SECONDS

    def submit(self, first: NodeRun) -> None:
        if first.node.noop:
            self._log.submitted(noop := Submitting(first.name))
            self._record(noop)
            return
        request = _Request(os.urandom(16).hex(), self._gather)
        try:
            sent = self._link.submit(request, request.submission, self._journal.sync)
        except Unreachable:
            self.settle(request.nodes)
            self._back_off()
        except KunturError as error:
            for fact in reversed(request.nodes):
                self._record(Withdrawn(fact.node))
            if isinstance(error, PoolError):
                self._refused(request, error)
            elif request.unfinished:
                self._fail(request.unfinished, error)
        else:
            self._journal.add(Arrived())
            for fact in request.nodes:
                self._log.submitted(fact)
            self._log.warn(sent.warnings)
            self._move_on()

    def settle(self, doubtful: Sequence[Submitting]) -> None:
        """For nodes whose request may or may not have been carried out."""
        for fact in doubtful:
            while fact.clusters[0].id in self._workflow.by_cluster and not self._has_arrived(fact):
                try:
                    self._repeat(fact)
                    break
                except Unreachable:
                    continue
                except KunturError:
                    if not self._has_arrived(fact):
                        self._record(Withdrawn(fact.node))
        self._journal.add(Arrived())

    def hurry(self) -> None:
        """A job has ended, so a pool that was full may have room."""
        if self._awaits_room:
            self.not_before = 0.0

    def _gather(self, request: _Request) -> Iterator[ClusterPlan]:
        deadline = time.monotonic() + _GATHERING_SECONDS
        while (run := self._workflow.next_node()) and not run.node.noop:
            request.unfinished, made = run, list[Cluster]()
            try:
                description = self._describer.describe(self._workflow, run)
                for plan in description.clusters(self._new_cluster):
                    made.append(cluster_of(plan))
                    yield plan
            except KunturError as error:
                if made or isinstance(error, PoolError):  # the request is spoilt
                    raise
                self._fail(run, error)
            else:
                request.warnings += description.warnings
                request.nodes.append(Submitting(run.name, request.submission, tuple(made)))
                self._record(request.nodes[-1])
            request.unfinished = None
            if len(request.nodes) >= self._most_nodes or time.monotonic() > deadline:
                return

    def _repeat(self, fact: Submitting) -> None:
        def make(_: _Request) -> Iterator[ClusterPlan]:
            ids, made = (cluster.id for cluster in fact.clusters), []
            description = self._describer.describe(self._workflow, self._workflow.run_of(fact.node))
            for plan in description.clusters(lambda: next(ids, 0)):
                made.append(cluster_of(plan))
                yield plan
            if tuple(made) != fact.clusters:
                raise SubmitError("the node's description has changed")

        self._link.submit(_Request(fact.submission, make), fact.submission, self._journal.sync)
        self._log.submitted(fact)

    def _new_cluster(self) -> int:
        if not self._reserved:
            wanted = min(self._workflow.counts[Phase.READY], self._most_nodes)
            self._reserved += self._link.reserve(max(wanted, 1))
        return self._reserved.popleft()

    def _has_arrived(self, fact: Submitting) -> bool:
        first = [fact.clusters[0].id]
        return any(self._link.ads_of(first, ["ProcId"], ended=ended) for ended in (False, True))

    def _refused(self, request: _Request, error: PoolError) -> None:
        self._reserved.clear()  # they may have expired
        self._most_nodes = 1
        suspects = [self._workflow.run_of(fact.node) for fact in request.nodes]
        suspects += filter(None, [request.unfinished])
        if len(suspects) != 1:
            return
        mine = _FULL.get(error.cause.rpartition(" ")[2])
        self._awaits_room = mine is not None and self._link.sees_passing_jobs(mine=mine)
        self._refusals += not self._awaits_room
        if self._refusals >= self._most_refusals:
            self._fail(suspects[0], error)
        else:
            self.refusal = f"the pool does not take node {suspects[0].name} yet: {error.cause}"
            self._log.warn([f"the pool does not take a node yet: {error.cause}"])
            self._back_off()

    def _fail(self, run: NodeRun, error: KunturError) -> None:
        error.where = error.where or run.node.where
        self._record(SubmitFailed(run.name, str(error).replace("\n", ". ")))
        self._move_on()

    def _back_off(self) -> None:
        self.not_before = time.monotonic() + self._pause
        self._pause = min(2 * self._pause, _LONGEST_PAUSE_SECONDS)

    def _move_on(self) -> None:
        if not (self._delay or self.refusal):
            self._most_nodes = min(2 * self._most_nodes, _MOST_NODES)
        self.refusal, self._refusals, self._awaits_room = "", 0, False
        self._pause = _FIRST_PAUSE_SECONDS
        self.not_before = time.monotonic() + self._delay

    def _record(self, fact: Fact) -> None:
        self._journal.add(fact)
        self._workflow.apply(fact)
