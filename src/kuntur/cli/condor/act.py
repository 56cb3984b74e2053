"""`condor_hold`, `condor_release` and `condor_rm`.

As in HTCondor, jobs named by their full ids form one request and get a line each; clusters, owners
and constraints form another, with one line. A request succeeds if it changed any job.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from kuntur.classad import ClassAd
from kuntur.cli.condor.flags import WORD, Arguments, Flag, Syntax
from kuntur.cli.condor.launch import complain
from kuntur.cli.condor.selection import CONSTRAINT, Selection, target_in
from kuntur.cli.condor.user import User
from kuntur.client.pool import Pool, connect
from kuntur.model.ids import parse_target
from kuntur.model.jobs import HoldCode, Status
from kuntur.protocol.api import Action, Outcome


class _Verb(NamedTuple):
    command: str
    action: Action
    done: str
    purpose: str
    foresee: Callable[[ClassAd], Outcome]
    flags: tuple[Flag, ...] = ()
    missing: str = ""


_CHANGED, _ALREADY, _WRONG_STATUS = Outcome(changed=1), Outcome(already=1), Outcome(wrong_status=1)


def _foresee_hold(job: ClassAd) -> Outcome:
    if job["JobStatus"] in (Status.COMPLETED, Status.REMOVED):
        return _WRONG_STATUS
    by_user = job["JobStatus"] == Status.HELD and job.get("HoldReasonCode") == HoldCode.UserRequest
    return _ALREADY if by_user else _CHANGED


_HOLD = _Verb(
    "condor_hold",
    "hold",
    "held",
    "Stop jobs, and keep them from starting until they are released.",
    _foresee_hold,
    flags=(Flag("subcode", 1, "N", "record N as HoldReasonSubCode"),),
)
_RELEASE = _Verb(
    "condor_release",
    "release",
    "released",
    "Let held jobs run again.",
    lambda job: _CHANGED if job["JobStatus"] == Status.HELD else _WRONG_STATUS,
)
_REMOVE = _Verb(
    "condor_rm",
    "remove",
    "marked for removal",
    "Stop jobs, and take them out of the queue.",
    lambda job: _ALREADY if job["JobStatus"] == Status.REMOVED else _CHANGED,
    missing="forcex transfer",
)


def _main(verb: _Verb, words: list[str]) -> int:
    syntax = _syntax(verb)
    arguments = syntax.parse(words)
    operands, constraints = arguments.values(WORD), arguments.values("constraint")
    if "all" in arguments and (operands or constraints):
        raise syntax.misuse("can't mix -all with other constraints")
    if not (operands or constraints or "all" in arguments):
        raise syntax.misuse("You did not specify any jobs")
    targets = {word: target_in(word) for word in operands}
    ids = list(dict.fromkeys(str(t) for t in targets.values() if t and t.proc is not None))
    groups = [word for word, target in targets.items() if not target or target.proc is None]
    if ids and constraints:
        # HTCondor acts on the ids and on all that meets the constraint, which nobody expects.
        raise syntax.misuse("-constraint cannot be used with a job's full id; test ProcId in it")
    selection = Selection.of(groups, constraints)

    request = _Request(connect(), verb, arguments)
    succeeded = not ids or request.on_jobs(ids)
    if groups or not ids:
        succeeded &= request.on_groups(selection, _describe(groups, constraints))
    return 0 if succeeded else 1


class _Request:
    def __init__(self, pool: Pool, verb: _Verb, arguments: Arguments) -> None:
        self._pool = pool
        self._verb = verb
        self._user = User(pool)
        reason = given.value if (given := arguments.last("reason")) else f"via {verb.command}"
        self._act = partial(
            pool.act,
            verb.action,
            reason=f"{reason} (by user {self._user.name})",
            subcode=arguments.integer("subcode") or 0,
        )

    def on_jobs(self, ids: list[str]) -> bool:
        # One request, so that no later job starts in the slot that an earlier one frees. It only
        # counts its results, so who got which is worked out from the state just before.
        foreign = self._user.foreign(map(parse_target, ids))
        own = [job for job in ids if parse_target(job) not in foreign]
        foreseen = self._foresee(own) if len(own) > 1 else {}
        outcome = self._act(own)
        if outcome.changed == len(own):
            foreseen = dict.fromkeys(own, _CHANGED)
        elif len(own) == 1:
            foreseen = {own[0]: outcome}
        if not outcome.changed:
            complain("")
        for job in ids:
            result = foreseen.get(job, Outcome())
            if result.changed and outcome.changed:
                print(f"Job {job} {self._verb.done}")
            elif parse_target(job) in foreign:
                complain(f"Permission denied to {self._verb.action} job {job}")
            else:
                complain(self._refusal(job, result))
        if foreign:
            complain(self._user.denial(foreign.values()))
        return outcome.changed > 0

    def on_groups(self, selection: Selection, description: str) -> bool:
        foreign = self._user.foreign(selection.targets)
        own = selection.jobs and [str(each) for each in selection.targets if each not in foreign]
        succeeded = self._on_groups(selection, own, description)
        if foreign:
            clusters = ", ".join(map(str, foreign))
            complain(f"Permission denied to {self._verb.action} the jobs in cluster {clusters}")
            complain(self._user.denial(foreign.values()))
        return succeeded

    def _on_groups(self, selection: Selection, own: list[str] | None, description: str) -> bool:
        if self._act(own, constraint=selection.constraint).changed:
            print(f"All jobs{description} have been {self._verb.done}")
            return True
        mine = self._user.is_limited and not selection.owners
        queued = self._pool.query(attributes=["ProcId"], limit=1, mine=mine)
        if not selection.targets and not list(queued):
            complain(f"{self._verb.command}:0:There are no jobs in the queue")
            return True
        complain(f"\nCouldn't find/{self._verb.action} all jobs{description}")
        return False

    def _foresee(self, ids: list[str]) -> dict[str, Outcome]:
        names = ["ClusterId", "ProcId", "JobStatus", "HoldReasonCode"]
        jobs = self._pool.query(ids, attributes=names)
        return {f"{job['ClusterId']}.{job['ProcId']}": self._verb.foresee(job) for job in jobs}

    def _refusal(self, job: str, outcome: Outcome) -> str:
        if outcome.already:
            return f"Job {job} already {self._verb.done}"
        if not outcome.wrong_status:
            return f"Job {job} not found"
        if self._verb is _RELEASE:
            return f"Job {job} not held to be released"
        return f"Invalid result for job {job}\nIt has already completed or been removed."


def _describe(groups: list[str], constraints: list[str]) -> str:
    """HTCondor's words for the jobs of these clusters or owners that meet the constraints."""
    targets = [target_in(word) for word in groups]
    if len(groups) == 1 and not constraints:
        return f" in cluster {targets[0]}" if targets[0] else f' of user "{groups[0]}"'
    choices = [
        f"ClusterId == {target}" if target else f'Owner == "{word}"'
        for word, target in zip(groups, targets, strict=True)
    ]
    parts = [*constraints, " || ".join(choices)] if choices else constraints
    if len(parts) > 1:
        parts = [f"({part})" for part in parts]
    return f" matching constraint ({' && '.join(parts)})" if parts else ""


def _syntax(verb: _Verb) -> Syntax:
    return Syntax(
        verb.command,
        "[CLUSTER | CLUSTER.PROC | OWNER]...",
        verb.purpose,
        [
            CONSTRAINT,
            Flag("all", 1, "", "every job in the queue that you may change"),
            Flag("reason", 1, "TEXT", "record why"),
            *verb.flags,
        ],
        missing=f"name pool addr long totals held hold debug version {verb.missing}",
        examples=["12.3", "12 -reason 'wrong input'", "-constraint 'NumJobStarts > 3'"],
    )


hold = partial(_main, _HOLD)
release = partial(_main, _RELEASE)
remove = partial(_main, _REMOVE)
