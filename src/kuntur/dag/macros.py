"""The values that a workflow gives to its nodes' scripts and submit descriptions."""

from collections import Counter

from kuntur.dag.nodes import Attempt, NodeRun, Phase
from kuntur.dag.workflow import Workflow
from kuntur.formats.dag.model import Script, ScriptKind

_LONGEST_PARENT_NAMES = 2000


def script_command(
    workflow: Workflow, run: NodeRun, kind: ScriptKind, script: Script, dag_id: int
) -> list[str]:
    """A macro is a whole word, in any case. An unknown one stays as it is."""
    counts = workflow.counts
    values: dict[str, object] = {
        "$JOB": run.name,
        "$NODE": run.name,
        "$RETRY": run.retries,
        "$MAX_RETRIES": run.max_retries,
        "$DAGID": dag_id,
        "$DAG_STATUS": workflow.status.value,
        "$NODE_COUNT": workflow.total,
        "$QUEUED_COUNT": counts[Phase.SUBMITTED],
        "$DONE_COUNT": counts[Phase.DONE],
        "$FAILED_COUNT": counts[Phase.ERROR],
        "$FUTILE_COUNT": counts[Phase.FUTILE],
    }
    if kind != "PRE":
        values |= _of_jobs(run.attempt or Attempt())
    return [str(values.get(word.upper(), word)) for word in script.command]


def _of_jobs(attempt: Attempt) -> dict[str, object]:
    statuses = [status for _, status in sorted(attempt.ended.items())]
    tally = sorted(Counter(status for status in statuses if status is not None).items())
    cluster, proc = attempt.last_job
    return {
        "$JOBID": f"{cluster}.{proc}",
        "$CLUSTERID": cluster,
        "$JOB_COUNT": attempt.size,
        "$JOB_ABORT_COUNT": statuses.count(None),
        "$RETURN": attempt.failure.status if attempt.failure else 0,
        "$SUCCESS": attempt.failure is None,
        "$PRE_SCRIPT_RETURN": attempt.pre_status,
        "$EXIT_CODES": ",".join(str(status) for status, _ in tally),
        "$EXIT_CODE_COUNTS": ",".join(f"{status}:{count}" for status, count in tally),
        "$EXIT_CODE_LIST": ",".join("" if status is None else str(status) for status in statuses),
    }


def parent_names(workflow: Workflow, run: NodeRun) -> str:
    """Empty if there are too many, as in HTCondor."""
    dag, length = workflow.dag, -1
    parents: set[int] = set()
    for position in run.as_child:
        for parent in dag.dependencies[position].parents:
            if parent not in parents:
                parents.add(parent)
                length += len(dag.nodes[parent].name) + 1
                if length > _LONGEST_PARENT_NAMES:
                    return ""
    return ",".join(dag.nodes[parent].name for parent in sorted(parents))
