"""Write down which nodes are done, in a rescue file or at a SAVE_POINT_FILE."""

import os

from kuntur.dag.nodes import Phase
from kuntur.dag.plan import Plan
from kuntur.dag.snapshots import replace_file
from kuntur.dag.workflow import Workflow
from kuntur.formats.config import knobs
from kuntur.formats.dag.rescue import rescue_files, rescue_name, rescue_text


def write_rescue(plan: Plan, workflow: Workflow) -> str:
    """Gives its name, or nothing if none is wanted. Past the highest number, that is replaced."""
    last = max(rescue_files(plan.options, plan.cwd), default=0)
    if not (number := min(last + 1, plan.knobs[knobs.DAGMAN_MAX_RESCUE_NUM])):
        return ""
    name = rescue_name(plan.options, number)
    replace_file(name, [_text(plan, workflow)], durable=True)
    return name


def write_save_point(plan: Plan, workflow: Workflow, name: str) -> None:
    os.makedirs(os.path.dirname(name), exist_ok=True)
    if os.path.exists(name):
        os.replace(name, f"{name}.old")
    replace_file(name, [_text(plan, workflow)])


def _text(plan: Plan, workflow: Workflow) -> str:
    runs = [run for run in workflow.runs if not (run.is_final or run.is_service)]
    done = [run.name for run in runs if run.phase is Phase.DONE]
    retries_left = []
    if not plan.knobs[knobs.DAGMAN_RESET_RETRIES_UPON_RESCUE]:
        retries_left = [(r.name, r.max_retries - r.retries) for r in runs if r.node.retries]
    failed = [run.name for run in workflow.failed]
    afresh = [run.name for run in runs if run.node.afresh and not run.submits]
    return rescue_text(plan.dag, done, failed, afresh, retries_left)
