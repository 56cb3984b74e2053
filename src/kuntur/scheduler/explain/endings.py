"""Explain a job that has finished or was removed, from its last ticket."""

import re
import signal
from collections.abc import Sequence

from kuntur.formats import words
from kuntur.model.tickets import Cause, Exit, Ticket, Who
from kuntur.protocol.why import Finding
from kuntur.scheduler.explain import tickets as told
from kuntur.scheduler.explain.diagnosis import (
    Command,
    Diagnosis,
    Remedy,
    expression_findings,
    in_sentence,
    sentence,
    shortened,
)
from kuntur.scheduler.explain.site import removed_by_site
from kuntur.scheduler.jobs import Job

_OUT_OF_MEMORY = "That often means that the machine ran out of memory. Set `request_memory`."
_HINTS = {
    Exit(code=126): Remedy("Exit code 126 often means that a command was not executable."),
    Exit(code=127): Remedy(
        "Exit code 127 often means that a command was not found. A job does not get your PATH "
        "without this line, and a login shell (`bash -l`) resets it:",
        submit_lines=["getenv = PATH"],
    ),
    Exit(code=137): Remedy(f"Exit code 137 is how a shell reports SIGKILL. {_OUT_OF_MEMORY}"),
    Exit(signal=signal.SIGKILL.value): Remedy(f"Kuntur did not send it. {_OUT_OF_MEMORY}"),
    Exit(signal=signal.SIGSEGV.value): Remedy("The program used memory that was not its own."),
    Exit(signal=signal.SIGILL.value): Remedy("It may have been built for a newer processor."),
}
_KEEP_STDERR = Remedy(
    "Its stderr was not kept. To see why it fails, add this line and submit again:",
    submit_lines=["error = $(Cluster).$(Process).err"],
)
_KEEP_EACH_STDERR = Remedy(
    "That node's stderr was not kept. To keep every node's, submit again with:",
    submit_lines=["error = $(Cluster).$(Node).err"],
)
_WITH_ANOTHER = re.compile(r"removed because <\w+ = (.*)> fired when job \((\S+)\) was removed")
_MISSING_FILE = re.compile("No such file|No module named")
_MISSING_PROGRAM = re.compile(r"\./\S+: (?:not found|No such file)")  # not for PATH to find
_NOT_SENT = Remedy(
    "It ran in a sandbox, which had only its `executable`, `input` and `transfer_input_files`. If "
    "it missed a file or folder of yours, list that, use it by its bare name, and submit again:",
    submit_lines=["transfer_input_files = NAME, ..."],
)
_NOT_THE_OWNER = Remedy(
    "If it was denied a file that you can open, it ran under another account, as it may in a "
    "shared pool. Then list that file, use it by its bare name, and submit again:",
    submit_lines=["transfer_input_files = NAME, ..."],
)


def exit_of(job: Job, now: float) -> Exit:
    if job.ad.get("ExitBySignal") is True:
        return Exit(signal=job.integer("ExitSignal", 0, now))
    return Exit(code=job.integer("ExitCode", 0, now))


def last_cause(job: Job, what: str) -> Cause | None:
    return next((m.cause for m in reversed(job.moments) if m.what == what), None)


def succeeded(job: Job, tickets: Sequence[Ticket], now: float) -> Diagnosis:
    if not tickets:
        return Diagnosis("It is a `noop_job`, so it was completed without being run.")
    cause = f"The program {told.how_it_exited(exit_of(job, now))}."
    return Diagnosis(cause, [*told.run_findings(job, tickets[-1]), *aftermath(job, now)])


def failed(job: Job, tickets: Sequence[Ticket], now: float) -> Diagnosis:
    status = exit_of(job, now)
    expected = job.integer("JobSuccessExitCode", 0, now)
    remark = f", where `success_exit_code` is {expected}" if expected else ""
    evidence = [
        finding
        for ticket in tickets[-1:]
        for finding in (*told.stderr_findings(job, ticket, now), *told.run_findings(job, ticket))
    ]
    stderr = tickets[-1].stderr_tail if tickets else ""
    remedies = failure_remedies(job, status, stderr, now)
    remedies = remedies or [Remedy("Fix the cause, then submit again.")]
    cause = f"The program {told.how_it_exited(status)}{remark}."
    return Diagnosis(cause, [*evidence, *aftermath(job, now)], remedies)


def failure_remedies(job: Job, status: Exit, stderr: str, now: float) -> list[Remedy]:
    hint = _sandbox_hint(job, status, stderr) or _HINTS.get(Exit(status.code, status.signal))
    keep = _KEEP_STDERR if job.cluster.gang is None else _KEEP_EACH_STDERR
    return [*filter(None, [hint]), *([keep] if told.stderr_path(job, now) is None else [])]


def _sandbox_hint(job: Job, status: Exit, stderr: str) -> Remedy | None:
    """For the job that works in its own folder, and fails once its files have to travel."""
    if "TransferInFinished" not in job.ad:
        return None
    last_lines = "\n".join(stderr.splitlines()[-3:])
    if Exit(status.code, status.signal) in _HINTS:
        return _NOT_SENT if _MISSING_PROGRAM.search(last_lines) else None
    if _MISSING_FILE.search(last_lines):
        return _NOT_SENT
    return _NOT_THE_OWNER if "Permission denied" in last_lines else None


def removed(job: Job, tickets: Sequence[Ticket], now: float) -> Diagnosis:
    found, attempt = _removal(job, tickets, now), job.attempt
    if attempt is None or attempt.lost_at is None:
        return found
    text = (
        f"It stays in the queue until {attempt.worker}, which is out of contact, has stopped it, "
        f"or else its lease ends, in {words.duration(attempt.given_up_at - now)}."
    )
    remedy = Remedy("To take it out without waiting:", [Command("kuntur rm --force")])
    return found._replace(evidence=[Finding(text), *found.evidence], remedies=[remedy])


def _removal(job: Job, tickets: Sequence[Ticket], now: float) -> Diagnosis:
    reason = job.text("RemoveReason", now) or "no reason was given"
    cause = last_cause(job, "removed") or Cause(Who.USER, reason)
    by_policy = cause.who is Who.POLICY
    evidence = expression_findings(cause.evidence)
    if held := job.text("LastHoldReason", now):
        evidence.append(Finding(sentence(f"It had been held: {in_sentence(held)}")))
    for ticket in tickets[-1:]:
        evidence += [f for f in told.stderr_findings(job, ticket, now) if f.tail]
        evidence += told.run_findings(job, ticket)
    if job.attempt is not None:
        evidence.append(Finding(f"It is still being stopped on {job.attempt.worker}."))
    elif not job.integer("NumJobStarts", 0, now):
        evidence.append(Finding("Its program never started."))
    if cause.evidence and cause.evidence.knob:
        return removed_by_site(cause, evidence)
    if by_policy:
        remedy = "If that was too strict, change `periodic_remove` and submit again."
        return Diagnosis(
            sentence(f"Its own policy removed it: {in_sentence(reason)}"),
            evidence,
            [Remedy(remedy)],
        )
    if other := _WITH_ANOTHER.fullmatch(reason):
        whose = "its DAG, job" if "DAGManJobId" in other[1] else "job"
        text = f"That job's OtherJobRemoveRequirements is `{shortened(other[1])}`."
        return Diagnosis(
            f"It was removed along with {whose} {other[2]}.", [Finding(text), *evidence]
        )
    return Diagnosis(sentence(f"A user removed it: {reason}"), evidence)


def aftermath(job: Job, now: float) -> list[Finding]:
    findings = []
    if (starts := job.integer("NumJobStarts", 0, now)) > 1:
        findings.append(Finding(f"It was started {words.count(starts, 'time')} in all."))
    if job.id.proc in job.cluster.jobs:
        findings.append(Finding("It stays in the queue because of `leave_in_queue`."))
    return findings
