"""A node's jobs: its submit description, with all that the DAG adds to it."""

import os
from dataclasses import replace
from pathlib import Path

from kuntur.classad import ClassAd, unparse
from kuntur.client.workflows import prepare_dag
from kuntur.dag.facts import Cluster
from kuntur.dag.macros import parent_names
from kuntur.dag.nodes import NodeRun, Phase
from kuntur.dag.plan import Plan
from kuntur.dag.workflow import Workflow
from kuntur.errors import SubmitError
from kuntur.formats.config import knobs
from kuntur.formats.dag import NodeKind
from kuntur.formats.dag.jobs import NodeReader
from kuntur.formats.dag.runner_job import literal
from kuntur.formats.submit import ClusterPlan, Description
from kuntur.model.kinds import is_factory, is_parallel


def cluster_of(plan: ClusterPlan) -> Cluster:
    return Cluster(plan.id, 1 if is_parallel(plan.ad) else plan.size, is_factory(plan.ad))


class Describer:
    def __init__(self, plan: Plan, runner: ClassAd, home: Path) -> None:
        """`runner` is the ad of the DAG's own job, whose batch and group the nodes share."""
        self._plan, self._home = plan, home
        own, dag_id = plan.knobs, runner.integer("ClusterId", 0)
        self._environ = dict(os.environ)
        if own.file:  # for the sub-DAGs that name none
            self._environ[f"_CONDOR_{knobs.DAGMAN_CONFIG_FILE.name}"] = own.file
        append_vars = own[knobs.DAGMAN_DEFAULT_APPEND_VARS]
        self._reader = NodeReader(
            plan.config, cwd=plan.cwd, environ=self._environ, append_vars=append_vars
        )
        self._records_retry = "retry" in own[knobs.DAGMAN_NODE_RECORD_INFO].lower()
        self._macros = {
            "DAGManJobId": str(dag_id),
            "batch_name": literal(runner.string("JobBatchName", "")),
            "batch_id": literal(runner.string("JobBatchId", "")),
        }
        if group := runner.string("AcctGroup", ""):
            self._macros["accounting_group"] = literal(group)
        if user := runner.string("AcctGroupUser", ""):
            self._macros["accounting_group_user"] = literal(user)
        self._lines = [
            f"My.DAGManJobId = {dag_id}",
            f"dagman_log = {literal(os.fspath(plan.cwd / plan.options.beside('.nodes.log')))}",
        ]
        if own[knobs.DAGMAN_SUPPRESS_JOB_LOGS]:
            self._lines.append("log =")
        if plan.is_on(plan.options.suppress_notification, knobs.DAGMAN_SUPPRESS_NOTIFICATION):
            self._lines.append("notification = never")

    def describe(self, workflow: Workflow, run: NodeRun) -> Description:
        node, parents = run.node, parent_names(workflow, run)
        macros = self._macros | {
            "RETRY": str(run.retries),
            "DAG_STATUS": str(workflow.status.value),
            "FAILED_COUNT": str(workflow.counts[Phase.ERROR]),
            "DAG_PARENT_NAMES": literal(parents),
            "My.DAGParentNodeNames": _string(parents),
        }
        if priority := node.priority + self._plan.priority:
            macros["priority"] = str(priority)
        if self._records_retry and run.retries:
            macros["My.DAGManNodeRetry"] = str(run.retries)
        lines = [
            *self._lines,
            f"My.DAGNodeName = {_string(node.name)}",
            f"submit_event_notes = DAG Node: {literal(node.name)}",
            *["My.DAGNodeIsFinal = true"] * run.is_final,
            *["My.DAGNodeIsService = true"] * run.is_service,
        ]
        file = self._prepare_subdag(run, priority) if node.kind is NodeKind.SUBDAG else None
        description = self._reader.read(node, macros=macros, append=lines, file=file)
        self._check_count(description.job_count, run)
        return description

    def _prepare_subdag(self, run: NodeRun, priority: int) -> str:
        outer, dag = self._plan.options, self._plan.dag
        # A retry goes on from the rescue file that the first try left, even under -force.
        is_first = run.submits == (run.phase is Phase.SUBMITTED)
        inner = replace(
            outer.for_subdag(run.node.file),
            priority=priority or None,
            force=run.node.afresh and is_first,
            include_env=(*outer.include_env, *dag.env_get, *dag.env_set),
        )
        folder = self._reader.folder(run.node)
        prepare_dag(inner, self._plan.config, cwd=folder, environ=self._environ, home=self._home)
        return inner.beside(".condor.sub")

    def _check_count(self, jobs: int, run: NodeRun) -> None:
        if not jobs:
            remedy = "Give it one, or mark the node NOOP."
            raise SubmitError(f"{run.node.file} queues no job", remedy=remedy)
        if jobs > 1 and self._plan.knobs[knobs.DAGMAN_PROHIBIT_MULTI_JOBS]:
            cause = f"{run.node.file} queues {jobs} jobs, which DAGMAN_PROHIBIT_MULTI_JOBS forbids"
            raise SubmitError(cause, remedy="Give each job a node.")


def _string(text: str) -> str:
    return literal(unparse(text, old=True))
