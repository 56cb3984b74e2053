"""What a workflow's runner says of its nodes, for `kuntur why`. It is JSON in the runner's ad."""

from typing import Literal

from msgspec import Struct

ATTRIBUTE = "DAG_Account"
# The lists are cut short. The `DAG_Nodes*` attributes have the full counts.
MOST_FAILED = 100
MOST_NODES = 8  # in each of the others

Stage = Literal["pre", "submit", "job", "post"]
Obstacle = Literal[
    "parents", "maxjobs", "maxidle", "category", "maxpre", "maxpost", "defer", "halt"
]


class NodeNote(Struct, frozen=True, omit_defaults=True):
    node: str
    where: str = ""  # the file and line that declare it
    stage: Stage = "job"  # which part failed, runs or waits
    job: str = ""  # `12.3`: the job that failed or is held. `12`: the node's cluster.
    script: str = ""  # the program, at the stages pre and post
    status: int | None = None  # of the part that failed: its exit code, or minus its signal
    was_removed: bool = False  # the job failed by being removed
    error: str = ""  # why the submit failed, with file and line, or why the script did not start
    output: str = ""  # the end of what a failed script wrote
    retries: int = 0  # made so far
    max_retries: int = 0
    waits_for: Obstacle | None = None
    limit: int = 0  # the throttle's value, or the seconds of a DEFER
    names: list[str] = []  # the first parents that have not ended, the category, or the halt file


class Account(Struct, frozen=True, omit_defaults=True):
    failed: list[NodeNote] = []  # for good, in the order of their failure
    active: list[NodeNote] = []  # with a job or a script under way: held ones, then the oldest
    waiting: list[NodeNote] = []  # those that are throttled, then children of the active ones
    error: str = ""  # why the workflow could not start or go on, with file and line
    aborted_by: str = ""  # the node that met its ABORT-DAG-ON
    halted_by: str = ""  # the halt file, if that ended it
    rescue_file: str = ""  # once one is written
    resumed_from: str = ""  # the rescue file that it read
