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

_MOST_DESCRIPTIONS = 200
_MOST_REPEATS = 50
_MOST_WARNINGS = 10
_FROM_THE_RUNNER = {"RETRY": 0, "DAG_STATUS": 0, "FAILED_COUNT": 0, "DAGManJobId": 1}
# Reading these would run a command, or read a file that might, before its time.
_RUNS_COMMANDS = re.compile(r"^[ \t:@]*(include|use)\b|\|[ \t]*$", re.IGNORECASE | re.MULTILINE)
_ABSENT = re.compile("does not exist|no such file|is empty", re.IGNORECASE)


def node_warnings(dag: Dag, reader: NodeReader) -> list[str]:
    later = {child for dependency in dag.dependencies for child in dependency.children}
    warnings: dict[tuple[str | None, str], str] = {}
    for position in _sample(dag):
        node = dag.nodes[position]
        is_first = position not in later and node.kind is not NodeKind.FINAL
        for fault in _faults(node, reader, is_first=is_first):
            place = f"{fault.where or node.where}: node {node.name} will fail"
            text = f"{place}: {fault.cause}. {fault.remedy or ''}".rstrip()
            warnings.setdefault((fault.where, fault.cause), text)
        if len(warnings) >= _MOST_WARNINGS:
            break
    return list(warnings.values())


def _sample(dag: Dag) -> list[int]:
    """The first node of each description, and then some that differ from it by their VARS."""
    firsts: dict[object, int] = {}
    repeats = []
    for position, node in enumerate(dag.nodes):
        key = (
            node.directory,
            node.inline or node.file,
            node.noop,
            node.pre and node.pre.command[0],
        )
        if not node.done and firsts.setdefault(key, position) != position and node.variables:
            repeats.append(position)
    return list(firsts.values())[:_MOST_DESCRIPTIONS] + repeats[:_MOST_REPEATS]


def _faults(node: Node, reader: NodeReader, *, is_first: bool) -> Iterator[SubmitError]:
    if is_first and node.pre:
        program = node.pre.command[0]
        if not os.access(os.path.join(reader.folder(node), program), os.X_OK):
            cause = f"its PRE script {program} is missing or not executable"
            yield SubmitError(cause, where=node.pre.where, remedy="Check its path and its mode.")
    if node.noop:
        return
    try:
        text = reader.text(node).text
        if node.kind is not NodeKind.SUBDAG and not _RUNS_COMMANDS.search(text):
            reader.read(node, macros=_FROM_THE_RUNNER).rehearse()
    except SubmitError as fault:
        if (is_first and not node.pre) or not _ABSENT.search(fault.cause):
            yield fault
