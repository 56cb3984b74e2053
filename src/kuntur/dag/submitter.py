"""Get each ready node into the queue exactly once.

Its clusters and the submission's id reach the disk before the request leaves. If the answer never
comes, the same request is made again, and the pool takes it at most once.
"""

import os
import time

from kuntur.client.transport import Unreachable
from kuntur.dag.facts import Fact, SubmitFailed, Submitting, Withdrawn
from kuntur.dag.journal import Arrived, Journal
from kuntur.dag.link import Link
from kuntur.dag.logs import DebugLog
from kuntur.dag.node_jobs import Describer, NodeJobs
from kuntur.dag.nodes import NodeRun, Phase
from kuntur.dag.plan import Plan
from kuntur.dag.workflow import Workflow
from kuntur.errors import KunturError, PoolError, SubmitError
from kuntur.formats.config import knobs

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.1, 10.0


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
        self._refusals = 0
        self._pause = _FIRST_PAUSE_SECONDS

    def submit(self, run: NodeRun) -> None:
        self._log.say(f"Submitting HTCondor Node {run.name} job(s)...")
        if run.node.noop:
            self._record(Submitting(run.name))
            return
        try:
            self._send(run, None)
        except Unreachable:
            if run.phase is Phase.SUBMITTED:
                self.settle(run)
            else:
                self._back_off()
        except PoolError as error:
            if run.phase is Phase.SUBMITTED:
                self._record(Withdrawn(run.name))
            self._refused(run, error)
        except KunturError as error:
            self._fail(run, error)

    def settle(self, run: NodeRun) -> None:
        """For a node whose request may or may not have been carried out."""
        submitting = run.current().submitting
        assert submitting is not None
        while not self._has_arrived(submitting):
            try:
                self._send(run, submitting)
            except Unreachable:
                continue
            except KunturError:
                if self._has_arrived(submitting):
                    break
                self._record(Withdrawn(run.name))
            return
        self._journal.add(Arrived())

    def _send(self, run: NodeRun, earlier: Submitting | None) -> None:
        description = self._describer.describe(self._workflow, run)
        jobs = NodeJobs(description, earlier.clusters if earlier else ())
        submission = earlier.submission if earlier else os.urandom(16).hex()

        def before_sending() -> None:
            fact = Submitting(run.name, submission, tuple(jobs.made))
            if earlier is None:
                self._record(fact)
                self._journal.sync()
            elif fact != earlier:
                raise SubmitError("the node's description has changed")

        sent = self._link.submit(jobs, submission, before_sending)
        self._journal.add(Arrived())
        for cluster, size in sent.sizes.items():
            self._log.say(f"\t{size} job(s) submitted to cluster {cluster}.")
        self._log.say(f"\tassigned HTCondor ID ({jobs.made[0].id}.0.0)")
        self._log.warn(sent.warnings)
        self._move_on()

    def _has_arrived(self, submitting: Submitting) -> bool:
        first = [submitting.clusters[0].id]
        return any(self._link.ads_of(first, ["ProcId"], ended=ended) for ended in (False, True))

    def _refused(self, run: NodeRun, error: PoolError) -> None:
        """A limit such as MAX_JOBS_PER_OWNER lifts as the DAG's other jobs end."""
        self._refusals += not self._workflow.counts[Phase.SUBMITTED]
        if self._refusals >= self._most_refusals:
            self._fail(run, error)
        else:
            self.refusal = f"the pool does not take node {run.name} yet: {error.cause}"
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
        self.refusal, self._refusals, self._pause = "", 0, _FIRST_PAUSE_SECONDS
        self.not_before = time.monotonic() + self._delay

    def hurry(self) -> None:
        """A job has ended, so a pool that was full may have room."""
        if self.refusal:
            self.not_before = 0.0

    def _record(self, fact: Fact) -> None:
        self._journal.add(fact)
        self._workflow.apply(fact)
