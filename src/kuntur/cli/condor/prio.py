"""`condor_prio`. As in HTCondor it is silent, and a job that it cannot change is no failure."""

import re
from collections import deque
from collections.abc import Iterator

from kuntur.cli.condor.addressing import POOL_FLAGS, check_pool
from kuntur.cli.condor.flags import WORD, Arguments, Flag, Given, Syntax
from kuntur.cli.condor.launch import complain
from kuntur.cli.condor.output import plain_id
from kuntur.cli.condor.selection import Selection
from kuntur.cli.condor.user import User
from kuntur.client.pool import Pool, connect

SYNTAX = Syntax(
    "condor_prio",
    "[+N | -N] [CLUSTER | CLUSTER.PROC | OWNER]...",
    "Set the priority of jobs, or raise or lower it by N. Of your jobs, the highest starts first.",
    [
        Flag("p", 1, "N", "set it to N"),
        Flag("all", 1, "", "every job in the queue"),
        *POOL_FLAGS,
    ],
    missing="",
    examples=["-p 10 12.3", "+5 12", "-1 -a"],
)

_STEP = "step"


def main(words: list[str]) -> int:
    arguments = Arguments(_scan(deque(words)))
    priority, step = arguments.integer("p"), arguments.integer(_STEP)
    if priority is None and step is None:
        raise SYNTAX.misuse("You must specify a new priority or priority adjustment.")
    selection = Selection.of(arguments.values(WORD))
    check_pool(arguments)
    if "all" in arguments:
        selection = Selection.of([])
    elif WORD not in arguments:
        complain("condor_prio: no job was named, so none was changed")
        return 0

    pool = connect()
    chosen, priorities = _survey(pool, selection)
    if priority is not None:
        pool.edit(chosen, {"JobPrio": priority}, constraint=selection.constraint)
    elif step:
        # In this order, no job is moved onto a priority that has yet to be moved.
        for old in sorted(priorities, reverse=step > 0):
            constraint = f"({selection.constraint or 'true'}) && JobPrio == {old}"
            pool.edit(chosen, {"JobPrio": old + step}, constraint=constraint)
    return 0


def _scan(words: deque[str]) -> Iterator[Given]:
    rest = SYNTAX.scan(words)
    while words:
        if re.match(r"[+-]\d", words[0]):
            yield Given(_STEP, (words.popleft(),))
        else:
            yield next(rest)


def _survey(pool: Pool, selection: Selection) -> tuple[list[str] | None, set[int]]:
    """Report what cannot be changed. Returns the rest of the ids, and the jobs' priorities."""
    user = User(pool)
    names = ["ClusterId", "ProcId", "JobPrio", "User"]
    seen, foreign, priorities = set(), set(), set()
    for job in pool.query(selection.jobs, constraint=selection.constraint, attributes=names):
        seen.add(plain_id(job))
        if user.known and user.is_limited and job.get("User") != user.known.user:
            complain(f"Couldn't set new priority for {plain_id(job)}.")
            foreign.add(job["ClusterId"])
        else:
            priorities.add(job.integer("JobPrio", 0))
    for target in selection.targets:
        if target.proc is not None and str(target) not in seen:
            complain(f"Couldn't retrieve current priority for {target}.")
    own = [str(target) for target in selection.targets if target.cluster not in foreign]
    return selection.jobs and own, priorities
