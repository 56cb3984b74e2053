"""A workflow as its files describe it: splices expanded, names resolved, and no cycle in it.

Nodes refer to each other by their positions in `Dag.nodes`. Paths are as the user wrote them, so
a relative one starts from the node's `directory`, and that from the folder where the DAG runs.
"""

from dataclasses import dataclass, field
from enum import Enum
from typing import Literal, NamedTuple

ScriptKind = Literal["PRE", "POST", "HOLD"]


class NodeKind(Enum):
    JOB = "JOB"
    SUBDAG = "SUBDAG"  # `file` is a DAG file, which has a runner of its own
    FINAL = "FINAL"
    SERVICE = "SERVICE"


class Script(NamedTuple):
    command: tuple[str, ...]  # the program and its arguments, with `$JOB` and such still in them
    where: str
    defer_status: int | None = None  # after this status, it runs again in `defer_seconds`
    defer_seconds: int = 0
    debug_file: str | None = None  # gets the streams that `debug_streams` names
    debug_streams: Literal["STDOUT", "STDERR", "ALL"] = "ALL"


class Variable(NamedTuple):
    """One of VARS. `+Attr` is spelled `My.Attr`, and `$(JOB)` is still in the value."""

    name: str
    value: str
    append: bool | None  # defined after the description's own lines; None leaves it to a knob


class InlineText(NamedTuple):
    """A submit description inside a DAG file. Nodes that share one share this object."""

    text: str
    file: str
    first_line: int


class Abort(NamedTuple):
    on_exit: int
    returns: int | None  # the DAG's exit status, if not the node's


@dataclass(slots=True, eq=False)
class Node:
    name: str
    kind: NodeKind
    where: str  # FILE:LINE
    file: str  # the submit file or DAG file; the description's name if it is `inline`
    inline: InlineText | None = None
    directory: str = ""
    noop: bool = False
    done: bool = False
    afresh: bool = False  # a sub-DAG that -force has yet to reach, whose rescue files are stale
    variables: tuple[Variable, ...] = ()
    pre: Script | None = None
    post: Script | None = None
    hold: Script | None = None
    pre_skip: int | None = None
    retries: int = 0
    retries_left: int | None = None  # from a rescue file
    unless_exit: int | None = None
    abort: Abort | None = None
    priority: int = 0  # its own, without the DAG's or its parents'
    category: str | None = None
    save_file: str | None = None  # SAVE_POINT_FILE: where to save progress as it first starts


class Dependency(NamedTuple):
    """Every child waits for every parent. Count it down as one, or the cost is their product.

    Neither side is empty or repeats a node, but two dependencies may link the same pair.
    """

    parents: tuple[int, ...]
    children: tuple[int, ...]
    where: str


class StatusFile(NamedTuple):
    path: str
    seconds: int = 60  # the least time between two updates
    always_update: bool = False


class DotFile(NamedTuple):
    path: str
    update: bool = False
    overwrite: bool = True
    header: str | None = None  # a file whose lines go at the top of the graph


@dataclass(slots=True)
class Dag:
    files: tuple[str, ...]
    nodes: list[Node] = field(default_factory=list)  # FINAL and SERVICE too; in no dependency
    positions: dict[str, int] = field(default_factory=dict)  # by name
    dependencies: list[Dependency] = field(default_factory=list)
    category_limits: dict[str, int] = field(default_factory=dict)  # MAXJOBS
    status_file: StatusFile | None = None
    dot_file: DotFile | None = None
    jobstate_log: str | None = None
    config_file: str | None = None  # absolute
    config_where: str | None = None
    # These three go into the runner's own submit file.
    job_attributes: list[tuple[str, str]] = field(default_factory=list)
    env_get: list[str] = field(default_factory=list)
    env_set: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    @property
    def final(self) -> Node | None:
        return next((node for node in self.nodes if node.kind is NodeKind.FINAL), None)
