"""Decide what a workflow does next. Nothing here touches a clock, a file or the pool.

A node goes through PRE, its jobs and POST, and the part that ran last decides whether it succeeded.
The caller gives facts to `apply`, performs `effects`, and asks `next_script` and `next_node` what
may start. The state follows from the facts alone: that a script has started is not one, so after a
replay it waits for its turn again. No fact costs more than the edges of the nodes that it ends.
"""

from collections import Counter
from dataclasses import replace
from typing import assert_never

from kuntur.dag import facts
from kuntur.dag.facts import Effect, Fact, JobState, Milestone
from kuntur.dag.nodes import (
    JOB_REMOVED,
    JOB_SKIPPED,
    NOOP_JOB,
    SUBMIT_FAILED,
    Attempt,
    DagStatus,
    Failure,
    NodeRun,
    Phase,
)
from kuntur.dag.rules import Rules
from kuntur.dag.throttles import ReadyNodes, WaitingScripts
from kuntur.formats.dag.model import Dag, ScriptKind
from kuntur.protocol.dag_account import Obstacle, Stage

EXIT_FAILED, EXIT_REMOVED = 1, 2
_UNDER_WAY = (Phase.READY, Phase.PRERUN, Phase.SUBMITTED, Phase.POSTRUN)
_KINDS: tuple[ScriptKind, ...] = ("PRE", "POST", "HOLD")
_OVER = (Phase.DONE, Phase.ERROR)
_BROKEN = -1  # in place of the count of a dependency's parents, once one cannot succeed
_ABORTING = "DAG Abort: DAG is exiting and writing rescue file."
_REMOVED = "DAG Removed: User removed scheduler job from queue."


class Workflow:
    def __init__(self, dag: Dag, rules: Rules) -> None:
        self.dag, self.rules = dag, rules
        self.runs = [NodeRun(node) for node in dag.nodes]
        self.effects: list[Effect] = []
        self.status = DagStatus.OK
        self.exit_status: int | None = None  # set once all is over
        self.is_stopped = False  # nothing but the FINAL node may start
        self.is_halted = False  # set by the caller: no PRE script or job may start
        self.needs_rescue = self.was_removed = False
        self.rescue_file = self.aborted_by = ""
        self.changes = 0
        self.counts = Counter(run.phase for run in self.runs if not run.is_service)
        self.total = self.counts.total()
        self.jobs: Counter[str] = Counter()  # by state; and submitted, succeeded and failed
        self.failed: list[NodeRun] = []
        self.active: dict[NodeRun, None] = {}  # with a job or a script under way, oldest first
        self.with_held_jobs: dict[NodeRun, None] = {}
        self.by_cluster: dict[int, NodeRun] = {}
        self.ready = ReadyNodes(dag.category_limits)
        self.scripts = {kind: WaitingScripts(kind) for kind in _KINDS}
        self._final = next((run for run in self.runs if run.is_final), None)
        self._unmet = [len(dependency.parents) for dependency in dag.dependencies]
        self._abandoned = facts.RemoveJobs([], "")
        self._begin()

    def run_of(self, name: str) -> NodeRun:
        return self.runs[self.dag.positions[name]]

    def apply(self, fact: Fact) -> None:
        """A fact that is old news, or of a node that the DAG no longer has, changes nothing."""
        self.changes += 1
        match fact:
            case facts.JobChanged() | facts.JobEnded() | facts.ClusterEnded():
                if run := self.by_cluster.get(fact.cluster):
                    self._apply_to_jobs(run, fact)
            case (
                facts.Submitting() | facts.Withdrawn() | facts.SubmitFailed() | facts.ScriptEnded()
            ):
                if fact.node in self.dag.positions:
                    self._apply_to_node(self.run_of(fact.node), fact)
            case facts.Removed():
                self._remove()
            case facts.Halted():
                self._say("Exiting because DAG is halted and no jobs or scripts are running")
                self._stop(DagStatus.HALTED, EXIT_FAILED)
            case facts.Rescued():
                self.needs_rescue, self.rescue_file = False, fact.path
            case _:
                assert_never(fact)
        self._see_if_over()

    def resume(self) -> None:
        """After a replay. Of all its effects, only removals may have been cut short."""
        self.effects = [self._abandoned] if self._abandoned.clusters else []
        self.scripts["HOLD"].clear()
        for run in self.active:
            if run.phase is Phase.SUBMITTED:
                self._give_up_if_due(run)

    def next_script(self, now: float) -> tuple[NodeRun, ScriptKind] | None:
        """The caller starts it, and tells of its end."""
        rules = self.rules
        limits = rules.max_pre, rules.max_post, rules.max_hold
        for waiting, limit in zip(self.scripts.values(), limits, strict=True):
            kind = waiting.kind
            if kind == "PRE" and self.is_halted and not self.is_stopped:
                continue
            if run := waiting.take(now, limit):
                if kind != "HOLD":
                    self.active[run] = None
                self._say(f"Running {kind} script of Node {run.name}...")
                self._mark(run, f"{kind}_SCRIPT_STARTED", _job_of(run))
                return run, kind
        return None

    def next_node(self) -> NodeRun | None:
        """The caller answers with `Submitting` or `SubmitFailed`, or gets the same node again."""
        if self.is_stopped:
            final = self._final
            return final if final and final.phase is Phase.READY else None
        return None if self.obstacle() else self.ready.best()

    def obstacle(self) -> Obstacle | None:
        """What keeps all ready nodes from being submitted."""
        if self.is_halted:
            return "halt"
        if 0 < self.rules.max_jobs <= self.counts[Phase.SUBMITTED]:
            return "maxjobs"
        if 0 < self.rules.max_idle <= self.jobs["idle"] + self.jobs["held"]:
            return "maxidle"
        return None

    @property
    def next_due(self) -> float:
        """When a deferred script may run again."""
        scripts = self.scripts.values()
        is_barred = self.is_halted and not self.is_stopped
        return min(each.next_due for each in scripts if not (is_barred and each.kind == "PRE"))

    @property
    def has_halted(self) -> bool:
        """Is it time to say `Halted`?"""
        busy = self.counts[Phase.SUBMITTED] + self.counts[Phase.POSTRUN]
        return self.is_halted and not (self.is_stopped or busy or self.scripts["PRE"].running)

    def _begin(self) -> None:
        for position, dependency in enumerate(self.dag.dependencies):
            for parent in dependency.parents:
                self.runs[parent].as_parent.append(position)
            for child in dependency.children:
                self.runs[child].as_child.append(position)
                self.runs[child].awaited += 1
        done = [run for run in self.runs if run.node.done and not run.is_final]
        for run in done:
            self._move(run, Phase.DONE)
        self._say(f"Number of pre-completed nodes: {len(done)}")
        for run in done:
            self._release_children(run)
        for run in self.runs:
            if run.phase is Phase.NOT_READY and not (run.awaited or run.is_final):
                self._start(run)
        self._see_if_over()

    def _move(self, run: NodeRun, phase: Phase) -> None:
        if run.phase is Phase.SUBMITTED:
            self._forget_jobs(run)
            self.ready.vacate(run)
        if not run.is_service:
            self.counts[run.phase] -= 1
            self.counts[phase] += 1
        run.phase = phase
        run.ticket += 1
        self.active.pop(run, None)

    def _forget_jobs(self, run: NodeRun) -> None:
        attempt = run.current()
        self.jobs.subtract(attempt.queued.values())
        attempt.queued.clear()
        attempt.held.clear()
        self.with_held_jobs.pop(run, None)
        for cluster in attempt.clusters:
            self.by_cluster.pop(cluster, None)

    def _start(self, run: NodeRun) -> None:
        run.attempt = None
        if run.node.save_file is not None and not run.retries:
            self.effects.append(facts.SaveProgress(run.name))
        if run.node.pre:
            self._move(run, Phase.PRERUN)
            self.scripts["PRE"].add(run)
        else:
            self._make_ready(run)

    def _make_ready(self, run: NodeRun, *, first: bool = False) -> None:
        self._move(run, Phase.READY)
        rules = self.rules
        first = first or rules.depth_first or (rules.retry_first and run.retries > 0)
        self.ready.add(run, first=first)

    def _apply_to_node(
        self,
        run: NodeRun,
        fact: facts.Submitting | facts.Withdrawn | facts.SubmitFailed | facts.ScriptEnded,
    ) -> None:
        if isinstance(fact, facts.ScriptEnded) and fact.kind == "HOLD":
            self._script_ended(run, fact)
        elif run.phase in _OVER or (self.is_stopped and not run.is_final):
            return
        elif isinstance(fact, facts.ScriptEnded):
            self._script_ended(run, fact)
        elif isinstance(fact, facts.Submitting):
            self._submitting(run, fact)
        elif isinstance(fact, facts.Withdrawn):
            run.submits -= 1
            self.jobs["submitted"] -= run.current().size
            self._make_ready(run, first=True)
            run.attempt = Attempt(run.current().pre_status)
        else:
            self._say(f"ERROR: Node {run.name} could not be submitted: {fact.error}")
            self._mark(run, "SUBMIT_FAILURE", "-")
            self.ready.pass_turn(run)
            failure = Failure("submit", SUBMIT_FAILED, "Job submit failed", error=fact.error)
            run.current().failure = failure
            self._jobs_ended(run)

    def _submitting(self, run: NodeRun, fact: facts.Submitting) -> None:
        self._move(run, Phase.SUBMITTED)
        run.submits += 1
        self.ready.occupy(run)
        self.active[run] = None
        attempt = run.current()
        attempt.submitting = fact
        attempt.size = sum(cluster.size for cluster in fact.clusters) or 1
        self.jobs["submitted"] += attempt.size
        for cluster in fact.clusters:
            self.by_cluster[cluster.id] = run
            for proc in range(1 if cluster.is_lazy else cluster.size):
                self._set_state(run, (cluster.id, proc), "idle")
        if not fact.clusters:
            self._job_ended(run, NOOP_JOB, 0)

    def _apply_to_jobs(
        self, run: NodeRun, fact: facts.JobChanged | facts.JobEnded | facts.ClusterEnded
    ) -> None:
        attempt = run.current()
        assert attempt.submitting is not None
        size = next(each.size for each in attempt.submitting.clusters if each.id == fact.cluster)
        if isinstance(fact, facts.ClusterEnded):
            for proc in range(size):
                if fact.cluster in self.by_cluster and (fact.cluster, proc) not in attempt.ended:
                    self._job_ended(run, (fact.cluster, proc), None, fact.error)
            return
        job = fact.cluster, min(max(fact.proc, 0), size - 1)
        if job in attempt.ended:
            return
        if isinstance(fact, facts.JobEnded):
            self._job_ended(run, job, fact.status)
        elif attempt.queued.get(job) != fact.state:
            self._set_state(run, job, fact.state)
            if fact.state == "held":
                attempt.holds += 1
                if run.node.hold:
                    self.scripts["HOLD"].add(run)
                if attempt.holds == self.rules.max_job_holds:
                    self._give_up_if_due(run)

    def _set_state(self, run: NodeRun, job: tuple[int, int], state: JobState | None) -> None:
        attempt = run.current()
        if earlier := attempt.queued.pop(job, None):
            self.jobs[earlier] -= 1
        if state:
            attempt.queued[job] = state
            self.jobs[state] += 1
        if state == "held":
            attempt.held[job] = self.with_held_jobs[run] = None
        elif earlier == "held":
            del attempt.held[job]
            if not attempt.held:
                del self.with_held_jobs[run]

    def _job_ended(
        self, run: NodeRun, job: tuple[int, int], status: int | None, error: str = ""
    ) -> None:
        attempt, proc = run.current(), f"proc ({job[0]}.{job[1]}.0)"
        self._set_state(run, job, None)
        attempt.ended[job] = status
        self.jobs["succeeded" if status == 0 else "failed"] += 1
        if status is None:
            summary = f"HTCondor reported ULOG_JOB_ABORTED event for job {proc}"
        else:
            how = f"status {status}" if status > 0 else f"signal {-status}"
            ending = f"failed with {how}" if status else "completed successfully"
            summary = f"Job {proc} {ending}"
            self._say(f"Node {run.name} job {proc} {ending}.")
        is_first_failure = status != 0 and attempt.failure is None
        if is_first_failure:
            code = JOB_REMOVED if status is None else status
            attempt.failure = Failure("job", code, summary, f"{job[0]}.{job[1]}", error)
        if len(attempt.ended) >= attempt.size:
            self._say(f"Node {run.name} job completed")
            name = "JOB_FAILURE" if attempt.failure else "JOB_SUCCESS"
            code = attempt.failure.status if attempt.failure else 0
            self._mark(run, name, str(code))
            self._jobs_ended(run)
        elif is_first_failure:
            if not run.node.post and run.node.abort and run.node.abort.on_exit == status:
                self.effects.append(facts.RemoveJobs(attempt.clusters, _ABORTING))
                self._conclude(run, attempt.failure)
            else:
                self._give_up_if_due(run)

    def _give_up_if_due(self, run: NodeRun) -> None:
        attempt, most = run.current(), self.rules.max_job_holds
        if attempt.failure and self.rules.remove_on_failure:
            reason = f"Node Error: DAG node {run.name} lost its job {attempt.failure.job}."
        elif 0 < most <= attempt.holds:
            reason = f"DAG Limit: node {run.name} was held {most} times (DAGMAN_MAX_JOB_HOLDS)."
        else:
            return
        self.effects.append(facts.RemoveJobs(attempt.clusters, reason))

    def _jobs_ended(self, run: NodeRun) -> None:
        if run.node.post:
            self._move(run, Phase.POSTRUN)
            self.scripts["POST"].add(run)
        else:
            self._conclude(run, run.current().failure)

    def _script_ended(self, run: NodeRun, fact: facts.ScriptEnded) -> None:
        kind, status, node = fact.kind, fact.status, run.node
        waiting, script = self.scripts[kind], run.script(kind)
        waiting.running = max(waiting.running - 1, 0)  # none is running during a replay
        if script and status == script.defer_status:
            self._say(
                f"Deferring {kind} script of node {run.name} for {script.defer_seconds} seconds "
                f"(exit status was {status})..."
            )
            if kind != "HOLD":
                self._move(run, run.phase)
            waiting.defer(run, fact.time + script.defer_seconds)
            return
        how = f"failed with status {status}" if status > 0 else f"died on signal {-status}"
        word = "Node" if kind == "PRE" and status > 0 else "node"
        ending = how if status else "completed successfully."
        self._say(f"{kind} Script of {word} {run.name} {ending}")
        if fact.error:
            self._say(f"ERROR: {fact.error}")
        if kind == "POST":
            self._mark(run, "POST_SCRIPT_TERMINATED", _job_of(run))
        self._mark(run, f"{kind}_SCRIPT_{'FAILURE' if status else 'SUCCESS'}", _job_of(run))
        if kind == "HOLD":
            return
        attempt, failure = run.current(), None
        if status:
            job = attempt.failure.job if attempt.failure else _job_of(run).strip("-")
            stage: Stage = "pre" if kind == "PRE" else "post"
            failure = Failure(stage, status, f"{kind} Script {how}", job, fact.error, fact.output)
        if kind == "POST":
            self._conclude(run, failure)
            return
        attempt.pre_status = status
        if status and status == node.pre_skip:
            self._say(
                f"PRE_SKIP return value {status} indicates we are done (successfully) "
                f"with node {run.name}"
            )
            self._conclude(run, None)
        elif node.abort and node.abort.on_exit == status:
            self._conclude(run, failure)
        elif failure is None:
            self._make_ready(run)
        elif self.rules.always_run_post and node.post:
            attempt.failure = replace(failure, status=JOB_SKIPPED)
            self._jobs_ended(run)
        else:
            self._conclude(run, failure)

    def _conclude(self, run: NodeRun, failure: Failure | None) -> None:
        node, status = run.node, failure.status if failure else 0
        abort = node.abort if node.abort and node.abort.on_exit == status else None
        # A description that cannot be submitted would be no better the next time.
        first = run.current().failure
        is_hopeless = abort or status == node.unless_exit or (first and first.stage == "submit")
        if failure is None:
            self._move(run, Phase.DONE)
            run.attempt = None
            self._release_children(run)
        elif run.retries < run.max_retries and not is_hopeless:
            run.retries += 1
            self._say(f"Retrying node {run.name} (retry #{run.retries} of {run.max_retries})...")
            self._move(run, Phase.NOT_READY)
            self._start(run)
        else:
            if first and first.stage == "submit":
                failure = replace(failure, error=failure.error or first.error)
            self._fail(run, failure)
        if abort:
            part = {"pre": "PRE script", "post": "POST script"}.get(
                failure.stage if failure else ""
            )
            self._say(f"Aborting DAG because we got the ABORT exit value from a {part or 'job'}")
            self.aborted_by = run.name
            code = (status if abort.returns is None else abort.returns) % 256
            self._stop(DagStatus.OK if abort.returns == 0 else DagStatus.ABORT, code)

    def _fail(self, run: NodeRun, failure: Failure) -> None:
        if run.retries < run.max_retries:
            self._say(
                f"Aborting further retries of node {run.name} "
                f"(last attempt returned {failure.status})"
            )
        self._move(run, Phase.ERROR)
        run.attempt, run.failure = None, failure
        if run.is_service:
            return
        self.failed.append(run)
        if self.status is DagStatus.OK:
            self.status = DagStatus.NODE_FAILED
        doomed = [run]
        while doomed:
            for position in doomed.pop().as_parent:
                if self._unmet[position] != _BROKEN:
                    self._unmet[position] = _BROKEN
                    for child in self._children(position):
                        if child.phase is Phase.NOT_READY:
                            self._move(child, Phase.FUTILE)
                            doomed.append(child)

    def _release_children(self, run: NodeRun) -> None:
        for position in run.as_parent:
            if self._unmet[position] == _BROKEN:
                continue
            self._unmet[position] -= 1
            for child in () if self._unmet[position] else self._children(position):
                child.awaited -= 1
                if not child.awaited and child.phase is Phase.NOT_READY:
                    self._start(child)

    def _children(self, position: int) -> list[NodeRun]:
        return [self.runs[child] for child in self.dag.dependencies[position].children]

    def _see_if_over(self) -> None:
        if self.exit_status is not None:
            return
        if not (self.is_stopped or any(self.counts[phase] for phase in _UNDER_WAY)):
            self._stop(self.status, EXIT_FAILED if self.failed else 0)
        elif self._final and self._final.phase in _OVER:
            succeeded = self._final.phase is Phase.DONE
            self._end(0 if succeeded else EXIT_FAILED)

    def _remove(self) -> None:
        was_removed, self.was_removed = self.was_removed, True
        if was_removed or self.exit_status is not None:
            return
        if self.is_stopped:  # so the FINAL node has begun, and goes too
            self.status = DagStatus.RM
            self._abandon(_REMOVED)
            self._end(EXIT_REMOVED)
        else:
            self._stop(DagStatus.RM, EXIT_REMOVED)

    def _stop(self, status: DagStatus, exit_status: int) -> None:
        if self.is_stopped:
            return
        self.is_stopped, self.status, self.needs_rescue = True, status, exit_status != 0
        if exit_status:
            self._say("Aborting DAG...")
        if exit_status or self.aborted_by:
            self._abandon(_REMOVED if status is DagStatus.RM else _ABORTING)
        if self._final:
            self._say("Starting final node...")
            self._start(self._final)
        else:
            self._end(exit_status)

    def _end(self, exit_status: int) -> None:
        self.exit_status = exit_status
        self.needs_rescue |= exit_status != 0 and not self.rescue_file
        if self.by_cluster:
            self._abandon("DAG Completed: its SERVICE nodes are no longer needed.")

    def _abandon(self, reason: str) -> None:
        """Their nodes keep their phases, as in HTCondor: they have not failed."""
        if self.by_cluster:
            self._abandoned = facts.RemoveJobs(list(self.by_cluster), reason)
            self.effects.append(self._abandoned)
        for run in set(self.by_cluster.values()):
            self._forget_jobs(run)
        self.active.clear()
        for waiting in self.scripts.values():
            waiting.clear()
        self.effects.append(facts.KillScripts())

    def _say(self, line: str) -> None:
        self.effects.append(line)

    def _mark(self, run: NodeRun, name: str, detail: str) -> None:
        self.effects.append(Milestone(run.name, name, detail, run.retries))


def _job_of(run: NodeRun) -> str:
    attempt = run.attempt
    return "{}.{}".format(*attempt.last_job) if attempt and attempt.clusters else "-"
