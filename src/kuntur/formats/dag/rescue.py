"""Rescue files and save files, which list the nodes that a run need not repeat."""

import contextlib
import os
import re
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from kuntur.errors import SubmitError
from kuntur.formats.dag.model import Dag, NodeKind
from kuntur.formats.dag.options import DagOptions
from kuntur.formats.dag.sources import MAX_DAG_BYTES, read_statements
from kuntur.formats.dag.words import Words
from kuntur.formats.text import read_text
from kuntur.formats.words import shortened

_AFRESH = "# Sub-DAG to start afresh: "


def rescue_name(options: DagOptions, number: int) -> str:
    return options.beside(f"{'_multi' * (len(options.files) > 1)}.rescue{number:03}")


def rescue_files(options: DagOptions, cwd: Path) -> dict[int, Path]:
    first = cwd / rescue_name(options, 1)
    pattern = re.compile(re.escape(first.name[:-3]) + "([0-9]{3})")
    with contextlib.suppress(OSError):
        matches = filter(None, map(pattern.fullmatch, os.listdir(first.parent)))
        return {int(match[1]): first.with_name(match[0]) for match in matches}
    return {}


def retire_rescue_files(options: DagOptions, cwd: Path) -> None:
    """All but those up to the one that the run was told to start from."""
    for number, file in rescue_files(options, cwd).items():
        if not 0 < number <= options.rescue_from:
            file.replace(f"{file}.old")


def rescue_number(options: DagOptions, cwd: Path, *, automatic: bool) -> int:
    """Of the rescue file that a new run starts from, or 0. `automatic` is the knob's value."""
    numbers = rescue_files(options, cwd)
    if options.rescue_from:
        if options.rescue_from not in numbers:
            raise SubmitError(
                f"-dorescuefrom {options.rescue_from} specified, but rescue DAG file "
                f"{rescue_name(options, options.rescue_from)} does not exist!",
                remedy=f"The last is number {max(numbers)}." if numbers else "There is none.",
            )
        return options.rescue_from
    if options.force or named_start(options):
        return 0
    is_automatic = automatic if options.auto_rescue is None else options.auto_rescue
    return max(numbers, default=0) if is_automatic else 0


def named_start(options: DagOptions) -> str:
    """The file of -RescueFile or -load_save, or nothing."""
    if options.load_save:
        return options.save_path(options.load_save)
    return options.rescue_file or ""


def apply_rescue(dag: Dag, name: str, cwd: Path) -> None:
    statements = read_statements(name, os.fspath(cwd), None)
    lines = read_text(cwd / name, limit=MAX_DAG_BYTES, error=SubmitError).splitlines()
    afresh = {line.removeprefix(_AFRESH) for line in lines if line.startswith(_AFRESH)}
    for node in dag.nodes:
        node.afresh = node.name in afresh
    for statement in statements:
        words = Words(statement)
        if words.keyword not in ("DONE", "RETRY"):
            cause = f"a rescue file cannot hold {words.keyword}"
            raise words.fault(cause, "Move the line to the DAG file.")
        node_name = words.take("a node")
        if node_name not in dag.positions:
            dag.warnings.append(
                f"{words.where}: the DAG has no node {shortened(node_name)} any more."
            )
            continue
        node = dag.nodes[dag.positions[node_name]]
        if words.keyword == "DONE":
            node.done = node.kind is not NodeKind.FINAL
        else:
            node.retries_left = words.integer("the number of retries", 0)


def rescue_text(
    dag: Dag,
    done: Sequence[str],
    failed: Sequence[str],
    afresh: Iterable[str],
    retries_left: Iterable[tuple[str, int]],
) -> str:
    """Tools read the counts in its comments."""
    lines = [
        f"# Rescue DAG file, created after running\n#   the {dag.files[0]} DAG file",
        time.strftime("# Created %m/%d/%Y %H:%M:%S UTC", time.gmtime()),
        "# Rescue DAG version: 2.0.1 (partial)",
        "#",
        f"# Total number of Nodes: {sum(n.kind is not NodeKind.SERVICE for n in dag.nodes)}",
        f"# Nodes premarked DONE: {len(done)}",
        f"# Nodes that failed: {len(failed)}",
        f"#   {''.join(f'{name},' for name in failed)}<ENDLIST>",
        *(_AFRESH + name for name in afresh),
        "",
        *(f"DONE {name}" for name in done),
        *(f"RETRY {name} {left}" for name, left in retries_left),
    ]
    return "\n".join([*lines, ""])
