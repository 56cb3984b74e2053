"""Warn, when a DAG is submitted, of the nodes that look bound to fail.

None is refused: a parent or a PRE script may yet write what is missing, and the rest of the DAG
may be worth running anyway.
"""

import os
import re
from collections.abc import Iterator

from kuntur.errors import SubmitError
from kuntur.formats.dag.jobs import NodeReader
from kuntur.formats.dag.model import Dag, Node, NodeKind

_MOST_READ = 200
_MOST_WARNINGS = 10
_FROM_THE_RUNNER = {"RETRY": 0, "DAG_STATUS": 0, "FAILED_COUNT": 0, "DAGManJobId": 1}
# Reading these would run a command, or read a file that might, before its time.
_RUNS_COMMANDS = re.compile(r"^[ \t:@]*(include|use)\b|\|[ \t]*$", re.IGNORECASE | re.MULTILINE)
_ABSENT = re.compile("does not exist|no such file|is empty", re.IGNORECASE)


def node_warnings(dag: Dag, reader: NodeReader) -> list[str]:
    """One node speaks for all that share its description and folder."""
    later = {child for dependency in dag.dependencies for child in dependency.children}
    seen: set[object] = set()
    warnings: list[str] = []
    for position, node in enumerate(dag.nodes):
        key = (node.directory, node.inline or node.file, node.pre and node.pre.command[0])
        if node.done or key in seen:
            continue
        seen.add(key)
        is_first = position not in later and node.kind is not NodeKind.FINAL
        warnings += _of_node(node, reader, is_first=is_first)
        if len(seen) == _MOST_READ or len(warnings) >= _MOST_WARNINGS:
            break
    return list(dict.fromkeys(warnings))


def _of_node(node: Node, reader: NodeReader, *, is_first: bool) -> Iterator[str]:
    folder = reader.folder(node)
    if is_first and node.pre and not os.access(os.path.join(folder, node.pre.command[0]), os.X_OK):
        program = node.pre.command[0]
        yield f"{node.pre.where}: the PRE script {program} is missing or not executable."
    if node.noop:
        return
    try:
        text = reader.text(node).text
        if node.kind is NodeKind.SUBDAG or _RUNS_COMMANDS.search(text):
            return
        reader.read(node, macros=_FROM_THE_RUNNER).rehearse()
    except SubmitError as fault:
        if (is_first and not node.pre) or not _ABSENT.search(fault.cause):
            place = f"{fault.where}: " if fault.where else ""
            remedy = f" {fault.remedy}" if fault.remedy else ""
            yield f"{place}{fault.cause}, so node {node.name} will fail.{remedy}"
