"""The NODE_STATUS_FILE and the DOT file, in HTCondor's layouts."""

import itertools
import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from kuntur.classad import unparse
from kuntur.dag.nodes import DagStatus, NodeRun, Phase
from kuntur.dag.workflow import Workflow
from kuntur.formats.dag.model import DotFile, StatusFile
from kuntur.formats.text import read_text

_BUSY = (Phase.PRERUN, Phase.SUBMITTED, Phase.POSTRUN)
_ENDINGS = {DagStatus.ABORT: "aborted", DagStatus.RM: "removed"}
_SHAPES = {
    Phase.PRERUN: 'shape=ellipse label="{} (Pre)" style=dotted',
    Phase.SUBMITTED: 'shape=ellipse label="{} (R)" peripheries=2',
    Phase.POSTRUN: 'shape=ellipse label="{} (Post)" style=dotted',
    Phase.DONE: 'shape=ellipse label="{} (Done)" style=bold',
    Phase.ERROR: 'shape=box label="{} (E)"',
}
_IDLE_SHAPE = 'shape=ellipse label="{} (I)"'


def replace_file(path: str, pieces: Iterable[str], *, durable: bool = False) -> None:
    """A reader sees the old file or the new one, whole."""
    draft = Path(f"{path}.tmp")
    with draft.open("w", encoding="utf-8", errors="surrogateescape") as file:
        file.writelines(pieces)
        if durable:
            file.flush()
            os.fsync(file.fileno())
    draft.replace(path)


def write_status(workflow: Workflow, file: StatusFile, note: str = "") -> None:
    replace_file(file.path, _status_ads(workflow, file, note))


def _status_ads(workflow: Workflow, file: StatusFile, note: str) -> Iterator[str]:
    now, is_over = int(time.time()), workflow.exit_status is not None
    counts, held = workflow.counts.copy(), workflow.jobs["held"]
    phase, note = Phase.SUBMITTED, _ENDINGS.get(workflow.status, note)
    if is_over:
        counts[Phase.ERROR] += sum(counts.pop(busy, 0) for busy in _BUSY)
        phase = Phase.ERROR if workflow.exit_status else Phase.DONE
        note = (note or "failed") if workflow.exit_status else "success"
    files = ",\n".join(f"    {unparse(name)}" for name in workflow.dag.files)
    yield _ad(
        "DagStatus",
        f"DagFiles = {{\n{files}\n  }};",
        _time("Timestamp", now),
        f'DagStatus = {phase.value}; /* "STATUS_{phase.name} ({note})" */',
        f"NodesTotal = {workflow.total};",
        f"NodesDone = {counts[Phase.DONE]};",
        f"NodesPre = {counts[Phase.PRERUN]};",
        f"NodesQueued = {counts[Phase.SUBMITTED]};",
        f"NodesPost = {counts[Phase.POSTRUN]};",
        f"NodesReady = {counts[Phase.READY]};",
        f"NodesUnready = {counts[Phase.NOT_READY]};",
        f"NodesFutile = {counts[Phase.FUTILE]};",
        f"NodesFailed = {counts[Phase.ERROR]};",
        f"JobProcsHeld = {held};",
        f"JobProcsIdle = {workflow.jobs['idle'] + held}; /* includes held */",
    )
    yield from (_node_ad(run, is_over) for run in workflow.runs if not run.is_service)
    next_update = 0 if is_over else now + file.seconds
    yield _ad("StatusEnd", _time("EndTime", now), _time("NextUpdate", next_update))


def _node_ad(run: NodeRun, is_over: bool) -> str:
    phase, details = run.phase, ""
    queued = run.attempt.queued if run.attempt else {}
    if is_over and phase in _BUSY:
        phase, details = Phase.ERROR, f"Was STATUS_{phase.name}"
    elif phase is Phase.SUBMITTED:
        details = "not_idle" if "running" in queued.values() else "idle"
    elif phase is Phase.FUTILE:
        details = "Had an ancestor node fail"
    elif run.failure:
        details = run.failure.summary + f" (after {run.retries} node retries)" * bool(run.retries)
    elif run.node.done:
        details = "User defined as DONE"
    return _ad(
        "NodeStatus",
        f"Node = {unparse(run.name)};",
        f'NodeStatus = {phase.value}; /* "STATUS_{phase.name}" */',
        f"StatusDetails = {unparse(details)};",
        f"RetryCount = {run.retries};",
        f"JobProcsQueued = {len(queued)};",
        f"JobProcsHeld = {len(run.attempt.held) if run.attempt else 0};",
    )


def _ad(kind: str, *lines: str) -> str:
    return "\n  ".join(["[", f'Type = "{kind}";', *lines]) + "\n]\n"


def _time(name: str, when: int) -> str:
    return f'{name} = {when}; /* "{time.ctime(when) if when else "none"}" */'


def write_dot(workflow: Workflow, file: DotFile) -> None:
    path = file.path
    if not file.overwrite:
        names = (f"{path}.{number}" for number in itertools.count())
        path = next(name for name in names if not os.path.exists(name))
    replace_file(path, _graph(workflow, read_text(file.header) if file.header else ""))


def _graph(workflow: Workflow, header: str) -> Iterator[str]:
    yield f'digraph DAG {{\n    label="DAGMan Job status at {time.ctime()}";\n\n'
    yield header and header.rstrip("\n") + "\n\n"
    names = [run.name.replace("\\", "\\\\").replace('"', '\\"') for run in workflow.runs]
    for name, run in zip(names, workflow.runs, strict=True):
        if not run.is_service:
            yield f'    "{name}" [{_SHAPES.get(run.phase, _IDLE_SHAPE).format(name)}];\n'
    yield "\n"
    for name, run in zip(names, workflow.runs, strict=True):
        links = (workflow.dag.dependencies[position] for position in run.as_parent)
        for child in dict.fromkeys(child for link in links for child in link.children):
            yield f'    "{name}" -> "{names[child]}";\n'
    yield "}\n"
