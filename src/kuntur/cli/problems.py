"""Group the jobs that did not succeed by cause, and say what can be done about each group."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal, TextIO

from msgspec import Struct

from kuntur.classad import ClassAd
from kuntur.cli import job_files, jobs, output, words
from kuntur.model.ids import JobId
from kuntur.model.jobs import HoldCode

HOLD_ATTRIBUTES = ("HoldReason", "HoldReasonCode", "HoldReasonSubCode")
ATTRIBUTES = (*jobs.ENDING, *HOLD_ATTRIBUTES, *job_files.ATTRIBUTES, "RemoveReason")

Kind = Literal["failed", "held", "removed", "unmatchable"]

_GROUPS_SHOWN = 5  # of each kind
_STDERRS_READ = 100
_STDERRS_SHOWN = 3
_IDS_IN_A_COMMAND = 6
_ASKED_FOR = (HoldCode.UserRequest, HoldCode.SubmittedOnHold)
_HINTS = {
    "exit code 127": "That often means a command was not found. `getenv = PATH` passes on yours.",
    "killed by signal 9 (SIGKILL)": "That often means the machine ran out of memory.",
}
_PATH_OR_NUMBER = re.compile(r"/\S+|\d+")


class Stderr(Struct, frozen=True):
    job: JobId
    path: str
    tail: list[str]


class Problem(Struct, frozen=True):
    """Jobs in one state for one cause. Reasons that differ only in paths and numbers are one."""

    kind: Kind
    jobs: list[JobId]
    cause: str  # as the first job has it
    remedy: str = ""
    stderr: list[Stderr] = []
    causes_vary: bool = False


def diagnose(ads: Iterable[ClassAd]) -> list[Problem]:
    """The problems among these jobs, the largest first."""
    groups: defaultdict[tuple[object, ...], list[ClassAd]] = defaultdict(list)
    for ad in ads:
        match state := jobs.state(ad):
            case "failed":
                groups[state, _ending(ad)].append(ad)
            case "held":
                codes = ad.integer("HoldReasonCode", 0), ad.integer("HoldReasonSubCode", 0)
                groups[state, codes, _pattern(ad.string("HoldReason", ""))].append(ad)
            case "removed":
                groups[state, _pattern(ad.string("RemoveReason", ""))].append(ad)
    describe = {"failed": _failed, "held": _held, "removed": _removed}
    problems = [
        describe[str(key[0])](sorted(members, key=jobs.job_id)) for key, members in groups.items()
    ]
    return sorted(problems, key=lambda problem: (-len(problem.jobs), problem.jobs[0]))


def unmatchable(ids: Sequence[JobId], obstacles: Sequence[str]) -> Problem:
    remedy = _choices(
        ("To see what there is", "kuntur status"),
        ("To give the pool more", "kuntur up KNOB=VALUE"),
        ("To withdraw the request", _command("rm", ids, "JobStatus == 1")),
    )
    return Problem("unmatchable", sorted(ids), "\n".join(obstacles), remedy)


def _choices(*choices: tuple[str, str]) -> str:
    width = max(len(purpose) for purpose, _ in choices) + len(":  ")
    return "\n".join(f"{purpose}:".ljust(width) + command for purpose, command in choices)


def _pattern(text: str) -> str:
    return _PATH_OR_NUMBER.sub("#", text)


def _ending(ad: ClassAd) -> str:
    if signal := jobs.fatal_signal(ad):
        return f"killed by {signal}"
    expected = ad.integer("JobSuccessExitCode", 0)
    remark = f" (success_exit_code is {expected})" if expected else ""
    return f"exit code {ad.integer('ExitCode', 0)}{remark}"


def _failed(ads: Sequence[ClassAd]) -> Problem:
    ids = list(map(jobs.job_id, ads))
    cause = _ending(ads[0])
    remedy = _HINTS.get(cause, "Fix the cause, then submit again.")
    if job_files.stream(ads[0], "Err") is None:
        keep = "To see why, keep stderr: add `error = $(Cluster).$(Process).err` to the file."
        remedy = f"{remedy}\n{keep}" if cause in _HINTS else keep
    return Problem("failed", ids, cause, remedy, _distinct_stderrs(ads))


def _held(ads: Sequence[ClassAd]) -> Problem:
    ids = list(map(jobs.job_id, ads))
    code = ads[0].integer("HoldReasonCode", 0)
    chosen = f"HoldReasonCode == {code}"
    release, remove = _command("release", ids, chosen), _command("rm", ids, chosen)
    advice = f"To let {_them(ids)} run" if code in _ASKED_FOR else "Once that is fixed"
    remedy = _choices((advice, release), (f"To remove {_them(ids)}", remove))
    # A policy's hold often follows a run that went wrong. Otherwise the file may be an old one.
    stderr = _distinct_stderrs(ads) if code == HoldCode.JobPolicy else []
    cause, vary = _reason(ads, "HoldReason")
    return Problem("held", ids, cause, remedy, [each for each in stderr if each.tail], vary)


def _removed(ads: Sequence[ClassAd]) -> Problem:
    cause, vary = _reason(ads, "RemoveReason")
    return Problem("removed", list(map(jobs.job_id, ads)), cause, causes_vary=vary)


def _reason(ads: Sequence[ClassAd], attribute: str) -> tuple[str, bool]:
    reasons = [ad.string(attribute, "no reason was given") for ad in ads]
    return reasons[0], len(set(reasons)) > 1


def _distinct_stderrs(ads: Sequence[ClassAd]) -> list[Stderr]:
    """One exit code often hides several errors, which the last lines of stderr tell apart."""
    found: dict[str, Stderr] = {}
    for ad in ads[:_STDERRS_READ]:
        if (path := job_files.stream(ad, "Err")) is None:
            continue
        try:
            tail = job_files.tail(path)
        except OSError:
            continue
        found.setdefault(_pattern("".join(tail[-1:])), Stderr(jobs.job_id(ad), path, tail))
    telling = [stderr for stderr in found.values() if stderr.tail]
    return (telling or list(found.values()))[:_STDERRS_SHOWN]


def _them(ids: Sequence[JobId]) -> str:
    return words.agree(len(ids), "it", "them" if len(ids) <= _IDS_IN_A_COMMAND else "all such jobs")


def _command(action: str, ids: Sequence[JobId], constraint: str) -> str:
    """For a few jobs it names them. For many, it takes those of their clusters that are alike."""
    if len(ids) <= _IDS_IN_A_COMMAND:
        return " ".join(["kuntur", action, *map(str, ids)])
    clusters = map(str, sorted({job.cluster for job in ids}))
    return " ".join(["kuntur", action, *clusters, f"-c '{constraint}'"])


def as_data(problem: Problem) -> dict[str, object]:
    return {
        "kind": problem.kind,
        "jobs": list(map(str, problem.jobs)),
        "cause": problem.cause,
        "stderr": [
            {"job": str(each.job), "path": each.path, "tail": each.tail} for each in problem.stderr
        ],
    }


def show(problems: Sequence[Problem], stream: TextIO) -> None:
    for kind in ("failed", "held", "unmatchable", "removed"):
        groups = [problem for problem in problems if problem.kind == kind]
        for problem in groups[:_GROUPS_SHOWN]:
            output.write(stream, f"\n{_headline(problem)}", "red" if kind == "failed" else "yellow")
            output.write(stream, "\n".join(_details(problem, stream)))
        if rest := [job for problem in groups[_GROUPS_SHOWN:] for job in problem.jobs]:
            listing = "q -a ClusterId,ProcId,HoldReason" if kind == "held" else "history"
            output.write(
                stream,
                f"\n{words.count(len(rest), 'more job')} {kind} for other reasons: "
                f"{words.job_ranges(rest)}\n  See `kuntur {listing}`.",
            )


def _headline(problem: Problem) -> str:
    number = len(problem.jobs)
    what = {
        "failed": f"failed, {problem.cause}",
        "held": words.agree(number, "is held", "are held"),
        "removed": words.agree(number, "was removed", "were removed"),
        "unmatchable": words.agree(number, "fits no machine", "fit no machine"),
    }[problem.kind]
    return f"{words.count(number)} {what}: {words.job_ranges(problem.jobs)}"


def _details(problem: Problem, stream: TextIO) -> list[str]:
    causes = [] if problem.kind == "failed" else problem.cause.split("\n")
    if problem.causes_vary:
        causes[0] = f"For example, {problem.jobs[0]}: {causes[0]}"
    lines = [output.wrapped(stream, cause, "  ") for cause in causes]
    for stderr in problem.stderr:
        name = f"stderr of {stderr.job} ({output.printable(words.short_path(stderr.path))})"
        lines.append(f"  The {name} ends:" if stderr.tail else f"  The {name} is empty.")
        lines += [f"    | {line}" for line in stderr.tail]
    return lines + [f"  {line}" for line in problem.remedy.splitlines()]
