"""The commands that hold, release, remove, suspend, continue and vacate jobs.

As in HTCondor, jobs named by their full ids form one request and get a line each; clusters, owners
and constraints form another, with one line. A request succeeds if it changed any job.
"""

import re
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from kuntur.classad import ClassAd
from kuntur.cli.condor.addressing import ADDRESS, POOL_FLAGS, check_pool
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
    wording: str = ""  # HTCondor's for the action, where that is not its name
    unfit: str = ""  # follows the id of a job in the wrong status
    force: bool = False
    only: str = ""  # a constraint that the command adds to the user's

    @property
    def deed(self) -> str:
        return self.wording or self.action


_CHANGED, _ALREADY, _WRONG_STATUS = Outcome(changed=1), Outcome(already=1), Outcome(wrong_status=1)


def _foresee_hold(job: ClassAd) -> Outcome:
    if job["JobStatus"] in (Status.COMPLETED, Status.REMOVED):
        return _WRONG_STATUS
    by_user = job["JobStatus"] == Status.HELD and job.get("HoldReasonCode") == HoldCode.UserRequest
    return _ALREADY if by_user else _CHANGED


def _only_if(*statuses: Status) -> Callable[[ClassAd], Outcome]:
    return lambda job: _CHANGED if job["JobStatus"] in statuses else _WRONG_STATUS


_HOLD = _Verb(
    "condor_hold",
    "hold",
    "held",
    "Stop jobs, and keep them from starting until they are released.",
    _foresee_hold,
)
_RELEASE = _Verb(
    "condor_release",
    "release",
    "released",
    "Let held jobs run again.",
    _only_if(Status.HELD),
    unfit="not held to be released",
)
_REMOVE = _Verb(
    "condor_rm",
    "remove",
    "marked for removal",
    "Stop jobs, and take them out of the queue.",
    lambda job: _ALREADY if job["JobStatus"] == Status.REMOVED else _CHANGED,
    flags=(
        Flag("forcex", 1, "", "drop jobs that were removed already, and still linger"),
        Flag("held", 3, "", "of the jobs chosen, only those that are held", aliases=(("hold", 2),)),
    ),
    missing="transfer",
)
_SUSPEND = _Verb(
    "condor_suspend",
    "suspend",
    "suspended",
    "Pause running jobs. They keep their slots.",
    _only_if(Status.RUNNING),
    unfit="not running to be suspended",
)
_CONTINUE = _Verb(
    "condor_continue",
    "continue",
    "continued",
    "Let suspended jobs go on.",
    _only_if(Status.SUSPENDED),
    unfit="not running to be continued",
)
_VACATE = _Verb(
    "condor_vacate_job",
    "vacate",
    "vacated",
    "Stop running jobs, and let them start again wherever there is room.",
    _only_if(Status.RUNNING, Status.SUSPENDED),
    flags=(Flag("fast", 1, "", "kill them without warning"),),
    unfit="not running to be vacated",
)
_IS_REMOVED = f"JobStatus == {Status.REMOVED:d}"
_FORCED_BY = {
    "forcex": _REMOVE._replace(
        done="removed locally (remote state unknown)",
        foresee=_only_if(Status.REMOVED),
        unfit="not in `X' state to be forcibly removed",
        force=True,
        only=_IS_REMOVED,
    ),
    "fast": _VACATE._replace(
        done="fast-vacated",
        wording="fast-vacate",
        unfit="not running to be fast-vacated",
        force=True,
    ),
}
_REMOVE_HELD = _REMOVE._replace(
    foresee=_only_if(Status.HELD),
    unfit="not held to be removed",
    only=f"JobStatus == {Status.HELD:d}",
)
_LINGERING_SECONDS = 30  # how long HTCondor might still have listed a job that has left here


def _main(verb: _Verb, words: list[str]) -> int:
    syntax = _syntax(verb)
    arguments = syntax.parse(words)
    if forced := arguments.last(*_FORCED_BY):
        verb = _FORCED_BY[forced.name]
    if "held" in arguments:
        if forced:
            raise syntax.misuse("-held cannot be used with -forcex")
        verb = _REMOVE_HELD
    operands, constraints = arguments.values(WORD), arguments.values("constraint")
    if "all" in arguments and (operands or constraints):
        raise syntax.misuse("can't mix -all with other constraints")
    if not (operands or constraints or arguments.last("all", "held")):
        raise syntax.misuse("You did not specify any jobs")
    # Such as `$cluster.$proc` with nothing in the second, which must not hit the whole cluster.
    if cut := next((word for word in operands if re.fullmatch(r"\s*\d+\.\s*", word)), None):
        raise syntax.misuse(f"{cut!r} lacks a job's number; leave out the dot for the cluster")
    if arguments.integer("subcode") and verb is not _HOLD:
        complain("WARNING: -subcode is recorded only for a hold")
    targets = {word: target_in(word) for word in operands}
    ids = list(dict.fromkeys(str(t) for t in targets.values() if t and t.proc is not None))
    groups = [word for word, target in targets.items() if not target or target.proc is None]
    if ids and constraints:
        # HTCondor acts on the ids and on all that meets the constraint, which nobody expects.
        raise syntax.misuse("-constraint cannot be used with a job's full id; test ProcId in it")
    selection = Selection.of(groups, constraints)

    check_pool(arguments)
    request = _Request(connect(), verb, arguments)
    succeeded = not ids or request.on_jobs(ids)
    if groups or not ids:
        described = [*constraints, verb.only] if "held" in arguments else constraints
        succeeded &= request.on_groups(selection, _describe(groups, described))
    return 0 if succeeded else 1


class _Request:
    def __init__(self, pool: Pool, verb: _Verb, arguments: Arguments) -> None:
        self._pool = pool
        self._verb = verb
        self._user = User(pool)
        reason = given.value if (given := arguments.last("reason")) else f"via {verb.command}"
        self._is_forcex = "forcex" in arguments
        self._with_totals = "totals" in arguments
        self._request = partial(
            pool.act,
            verb.action,
            reason=f"{reason} (by user {self._user.name})",
            subcode=arguments.integer("subcode") or 0,
            force=verb.force,
        )

    def _act(self, jobs: list[str] | None, constraint: str | None = None) -> Outcome:
        if self._verb.only:
            constraint = f"{self._verb.only} && ({constraint or 'true'})"
        outcome = self._request(jobs, constraint=constraint)
        if self._is_forcex and jobs and constraint and not outcome.changed:
            return Outcome(changed=len(self._just_left(jobs, constraint)))
        return outcome

    def _print_totals(self, outcomes: list[Outcome], *, denied: int, absent: int = 0) -> None:
        if self._with_totals:
            print(
                f"{sum(each.changed for each in outcomes)} Succeeded, 0 Failed, "
                f"{absent} Not Found, {sum(each.wrong_status for each in outcomes)} Bad Status, "
                f"{sum(each.already for each in outcomes)} Already Done, {denied} Permission Denied"
            )

    def _just_left(self, jobs: list[str] | None, constraint: str) -> list[ClassAd]:
        """Scripts run `condor_rm X; condor_rm -forcex X`, and Kuntur is done in between."""
        since = int(time.time()) - _LINGERING_SECONDS
        return list(
            self._pool.history(
                jobs,
                constraint=f"{constraint} && EnteredCurrentStatus >= {since}",
                attributes=["ClusterId", "ProcId", "JobStatus"],
                mine=self._user.is_limited,
            )
        )

    def on_jobs(self, ids: list[str]) -> bool:
        # One request, so that no later job starts in the slot that an earlier one frees. It only
        # counts its results, so who got which is worked out from the state just before.
        foreign = self._user.foreign(map(parse_target, ids))
        own = [job for job in ids if parse_target(job) not in foreign]
        foresees = len(own) > 1 or bool(self._verb.only)
        foreseen = self._foresee(own) if foresees else {}
        outcome = self._act(own)
        if outcome.changed == len(own):
            foreseen = dict.fromkeys(own, _CHANGED)
        elif own and not foresees:
            foreseen = {own[0]: outcome}
        absent = sum(foreseen.get(job, Outcome()) == Outcome() for job in own)
        self._print_totals(list(foreseen.values()), denied=len(foreign), absent=absent)
        if not outcome.changed:
            complain("")
        for job in ids:
            result = foreseen.get(job, Outcome())
            if result.changed and outcome.changed:
                print(f"Job {job} {self._verb.done}")
            elif parse_target(job) in foreign:
                deed = "force removal of" if self._is_forcex else self._verb.deed
                complain(f"Permission denied to {deed} job {job}")
            else:
                complain(self._refusal(job, result))
        if foreign:
            complain(self._user.denial(foreign.values()))
        return outcome.changed > 0

    def on_groups(self, selection: Selection, description: str) -> bool:
        foreign = self._user.foreign(selection.targets)
        own = selection.jobs and [str(each) for each in selection.targets if each not in foreign]
        outcome = self._act(own, constraint=selection.constraint)
        self._print_totals([outcome], denied=len(foreign))
        succeeded = self._report(selection, outcome, description)
        if foreign:
            clusters = ", ".join(map(str, foreign))
            complain(f"Permission denied to {self._verb.deed} the jobs in cluster {clusters}")
            complain(self._user.denial(foreign.values()))
        return succeeded

    def _report(self, selection: Selection, outcome: Outcome, description: str) -> bool:
        if outcome.changed:
            print(f"All jobs{description} have been {self._verb.done}")
            return True
        mine = self._user.is_limited and not selection.owners
        queued = self._pool.query(attributes=["ProcId"], limit=1, mine=mine)
        if not selection.targets and not list(queued):
            complain(f"{self._verb.command}:0:There are no jobs in the queue")
            return True
        complain(f"\nCouldn't find/{self._verb.deed} all jobs{description}")
        return False

    def _foresee(self, ids: list[str]) -> dict[str, Outcome]:
        names = ["ClusterId", "ProcId", "JobStatus", "HoldReasonCode"]
        jobs = list(self._pool.query(ids, attributes=names))
        if self._is_forcex and len(jobs) < len(ids):
            jobs += self._just_left(ids, _IS_REMOVED)
        return {f"{job['ClusterId']}.{job['ProcId']}": self._verb.foresee(job) for job in jobs}

    def _refusal(self, job: str, outcome: Outcome) -> str:
        if not (outcome.already or outcome.wrong_status):
            return f"Job {job} not found"
        if self._verb.unfit:
            return f"Job {job} {self._verb.unfit}"
        if outcome.already:
            return f"Job {job} already {self._verb.done}"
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
            Flag("subcode", 1, "N", "for a hold, record N as HoldReasonSubCode"),
            Flag("totals", 2, "", "also count the results"),
            *verb.flags,
            *POOL_FLAGS,
            ADDRESS,
        ],
        missing=f"long debug {verb.missing}",
        examples=["12.3", "12 -reason 'wrong input'", "-constraint 'NumJobStarts > 3'"],
    )


hold = partial(_main, _HOLD)
release = partial(_main, _RELEASE)
remove = partial(_main, _REMOVE)
suspend = partial(_main, _SUSPEND)
resume = partial(_main, _CONTINUE)
vacate = partial(_main, _VACATE)
