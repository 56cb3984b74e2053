"""What a workflow says of itself in its job's ad: HTCondor's counts, and who failed or waits."""

from collections.abc import Iterator
from itertools import chain, islice

from msgspec.structs import replace

from kuntur.dag.nodes import JOB_REMOVED, DagStatus, NodeRun, Phase
from kuntur.dag.workflow import Workflow
from kuntur.protocol.dag_account import MOST_FAILED, MOST_NODES, Account, NodeNote, Obstacle, Stage

_LONGEST_ERROR = 600
_MOST_PARENTS = 3
_STAGES: dict[Phase, Stage] = {Phase.PRERUN: "pre", Phase.READY: "submit", Phase.POSTRUN: "post"}


def counts_of(workflow: Workflow) -> dict[str, int]:
    nodes, jobs = workflow.counts, workflow.jobs
    return {
        "DAG_Status": workflow.status.value,
        "DAG_NodesTotal": workflow.total,
        "DAG_NodesDone": nodes[Phase.DONE],
        "DAG_NodesPrerun": nodes[Phase.PRERUN],
        "DAG_NodesQueued": nodes[Phase.SUBMITTED],
        "DAG_NodesPostrun": nodes[Phase.POSTRUN],
        "DAG_NodesHoldrun": workflow.scripts["HOLD"].running,
        "DAG_NodesReady": nodes[Phase.READY],
        "DAG_NodesUnready": nodes[Phase.NOT_READY],
        "DAG_NodesFailed": nodes[Phase.ERROR],
        "DAG_NodesFutile": nodes[Phase.FUTILE],
        "DAG_JobsSubmitted": jobs["submitted"],
        "DAG_JobsIdle": jobs["idle"],
        "DAG_JobsHeld": jobs["held"],
        "DAG_JobsRunning": jobs["running"],
        "DAG_JobsCompleted": jobs["succeeded"],
    }


def account_of(workflow: Workflow, halt_file: str) -> Account:
    first = chain(islice(workflow.with_held_jobs, MOST_NODES), islice(workflow.active, MOST_NODES))
    active = list(dict.fromkeys(first))[:MOST_NODES]
    waiting: list[NodeNote] = []
    if not workflow.is_stopped:
        notes = chain(_throttled(workflow, halt_file), _children(workflow, active))
        waiting = list(islice(notes, MOST_NODES))
    return Account(
        failed=[_failed(run) for run in workflow.failed[:MOST_FAILED]],
        active=[_note(run) for run in active],
        waiting=waiting,
        aborted_by=workflow.aborted_by,
        halted_by=halt_file * (workflow.status is DagStatus.HALTED),
        rescue_file=workflow.rescue_file,
    )


def _note(run: NodeRun, stage: Stage | None = None) -> NodeNote:
    node, attempt = run.node, run.attempt
    stage = stage or _STAGES.get(run.phase, "job")
    script = node.pre if stage == "pre" else node.post if stage == "post" else None
    job = ""
    if attempt and attempt.held:
        job = "{}.{}".format(*next(iter(attempt.held)))
    elif attempt and attempt.clusters:
        job = str(attempt.clusters[0])
    return NodeNote(
        run.name,
        node.where,
        stage,
        job,
        script=script.command[0] if script else "",
        retries=run.retries,
        max_retries=run.max_retries,
    )


def _failed(run: NodeRun) -> NodeNote:
    failure = run.failure
    assert failure is not None
    was_removed = failure.status == JOB_REMOVED
    return replace(
        _note(run, failure.stage),
        job=failure.job,
        status=None if was_removed or failure.stage == "submit" else failure.status,
        was_removed=was_removed,
        error=failure.error[:_LONGEST_ERROR],
        output=failure.output,
    )


def _throttled(workflow: Workflow, halt_file: str) -> Iterator[NodeNote]:
    rules, ready = workflow.rules, workflow.ready

    def note(run: NodeRun, obstacle: Obstacle, limit: int, *names: str) -> NodeNote:
        return replace(_note(run), waits_for=obstacle, limit=limit, names=list(names))

    for kind in ("PRE", "POST"):
        for run in workflow.scripts[kind].some_deferred(MOST_NODES):
            script = run.script(kind)
            yield note(run, "defer", script.defer_seconds if script else 0)
    obstacle = workflow.obstacle()
    for run in ready.some(MOST_NODES):
        if obstacle == "halt":
            yield note(run, obstacle, 0, halt_file)
        elif (category := run.node.category) and ready.is_full(category):
            yield note(run, "category", ready.limits[category], category)
        elif obstacle:
            yield note(run, obstacle, rules.max_jobs if obstacle == "maxjobs" else rules.max_idle)
    for run in workflow.scripts["PRE"].some_queued(MOST_NODES):
        if workflow.is_halted:
            yield note(run, "halt", 0, halt_file)
        elif 0 < rules.max_pre <= workflow.scripts["PRE"].running:
            yield note(run, "maxpre", rules.max_pre)
    if 0 < rules.max_post <= workflow.scripts["POST"].running:
        for run in workflow.scripts["POST"].some_queued(MOST_NODES):
            yield note(run, "maxpost", rules.max_post)


def _children(workflow: Workflow, parents: list[NodeRun]) -> Iterator[NodeNote]:
    """Only the parents given are named, since a search of them all could be long."""
    awaited: dict[NodeRun, dict[str, None]] = {}
    for parent in parents:
        for position in parent.as_parent[:MOST_NODES]:
            for child in workflow.dag.dependencies[position].children[:MOST_NODES]:
                if (run := workflow.runs[child]).phase is Phase.NOT_READY:
                    awaited.setdefault(run, {})[parent.name] = None
    for run, names in awaited.items():
        yield replace(_note(run), waits_for="parents", names=list(names)[:_MOST_PARENTS])
