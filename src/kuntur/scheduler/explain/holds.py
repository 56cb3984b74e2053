"""Explain a held job, from the cause of its hold and the ticket of the attempt that led to it."""

import errno
import posixpath
import re
from collections.abc import Iterable, Sequence

from kuntur.formats.submit import values
from kuntur.formats.transfer_lists import split_file_list
from kuntur.model.jobs import OUT_OF_DISK, HoldCode
from kuntur.model.tickets import Cause, Exit, Ticket, Who
from kuntur.protocol.why import Finding
from kuntur.scheduler.accounting import mebibytes
from kuntur.scheduler.damage import UNREADABLE, is_set_aside
from kuntur.scheduler.explain import tickets as told
from kuntur.scheduler.explain.diagnosis import (
    GIVE_UP,
    IN_PLACE,
    RELEASE,
    Diagnosis,
    Remedy,
    amount,
    capitalized,
    edit,
    expression_findings,
    in_sentence,
    request_line,
    sentence,
    shortened,
)
from kuntur.scheduler.explain.endings import failure_remedies, last_cause
from kuntur.scheduler.explain.site import held_by_site
from kuntur.scheduler.jobs import Job, Phase
from kuntur.scheduler.workers.roster import Slot

_ERROR_FROM = re.compile(r"^Error from \S+: ")
_SUGGESTED = re.compile(r"request_(?:memory|disk) = (\d+ ?[KMGT]?B?)")
_OUTPUT_FOLDER = "Make the folder of that file, or let yourself write to it, then:"
_IMAGE = "Put a readable, whole image at that place, or correct its name, then:"
_IN_SANDBOX = "Have the program leave a plain file or folder there that it can read itself, then:"
_AS_SPOOLED = Remedy(
    "It was spooled, so a release runs the program and inputs as they were submitted. If you "
    "change one, submit again instead."
)
_MENDED_IN_FILES = (
    HoldCode.FailedToCreateProcess,
    HoldCode.UnableToOpenInput,
    HoldCode.TransferOutputError,
    HoldCode.TransferInputError,
    HoldCode.MaxTransferInputSizeExceeded,
    HoldCode.MaxTransferOutputSizeExceeded,
    HoldCode.InvalidDockerImage,
    HoldCode.FailedToCheckpoint,
    HoldCode.SingularityTestFailed,
)

# What comes before `kuntur release`.
REMEDIES: dict[int, str] = {
    HoldCode.Unspecified: "Once that is mended:",
    HoldCode.UserRequest: "To let it run:",
    HoldCode.JobPolicy: "If the job should run again as it is:",
    HoldCode.JobPolicyUndefined: "Simplify that expression with condor_qedit, then:",
    HoldCode.FailedToCreateProcess: "See that the `executable` exists and can be run, then:",
    HoldCode.UnableToOpenOutput: _OUTPUT_FOLDER,
    HoldCode.UnableToOpenInput: "Put a readable file where `input` says, then:",
    HoldCode.TransferOutputError: _OUTPUT_FOLDER,
    HoldCode.TransferInputError: "Put a readable file there, then:",
    HoldCode.IwdError: "Make the folder that `initialdir` names, then:",
    HoldCode.SubmittedOnHold: "To let it run:",
    HoldCode.StartdHeldJob: "That is the machine's policy. Once the job keeps to it:",
    HoldCode.UnableToInitUserLog: _OUTPUT_FOLDER,
    HoldCode.SystemPolicy: "That is the pool's policy. Once the job keeps to it:",
    HoldCode.SystemPolicyUndefined: "Mend the job's attributes with condor_qedit, then:",
    HoldCode.MaxTransferInputSizeExceeded: "Make the inputs fit `max_transfer_input_mb`, then:",
    HoldCode.MaxTransferOutputSizeExceeded: "Make the outputs fit `max_transfer_output_mb`, then:",
    HoldCode.JobOutOfResources: "Raise `request_memory` or `request_disk` with condor_qedit, then:",
    HoldCode.InvalidDockerImage: _IMAGE,
    HoldCode.FailedToCheckpoint: "Have the program write its `transfer_checkpoint_files`, then:",
    HoldCode.SingularityTestFailed: _IMAGE,
}
_OF_FILES = (
    HoldCode.UnableToOpenOutput,
    HoldCode.TransferOutputError,
    HoldCode.TransferInputError,
    HoldCode.UnableToInitUserLog,
)
_NO_ROOM = {
    errno.ENOSPC: "Free some space on that disk, or have an administrator do so, then:",
    errno.EDQUOT: "Free some of your quota on that disk, or have it raised, then:",
}
# The hold for an event log has no subcode.
_IN_WORDS = {errno.ENOSPC: "No space left on device", errno.EDQUOT: "Disk quota exceeded"}
# Holds that a release alone would only bring back: the command to change, and its attribute.
TIME_LIMITS = {
    HoldCode.JobDurationExceeded: ("allowed_job_duration", "AllowedJobDuration"),
    HoldCode.JobExecuteExceeded: ("allowed_execute_duration", "AllowedExecuteDuration"),
    HoldCode.MissedDeferredExecutionTime: ("deferral_window", "DeferralWindow"),
}


def held(job: Job, tickets: Sequence[Ticket], slots: Iterable[Slot], now: float) -> Diagnosis:
    reason = job.text("HoldReason", now) or "no reason was given"
    code, subcode = (job.integer(f"HoldReason{n}", 0, now) for n in ("Code", "SubCode"))
    cause = last_cause(job, "held") or Cause(Who.USER, reason, hold_code=code)
    released_at = max((m.when for m in job.moments if m.what == "released"), default=0.0)
    ticket = next((t for t in tickets[-1:] if t.offered_at >= released_at), None)
    if is_set_aside(reason):
        found = _set_aside(job, reason)
    elif cause.evidence and cause.evidence.knob:
        found = held_by_site(cause, told.run_findings(job, ticket) if ticket else ())
    elif ticket and told.exhausted(cause):
        found = _out_of_resources(job, cause, ticket, slots, now)
    elif ticket and ticket.exit and told.is_missing_output(cause):
        found = _missing_output(job, cause, ticket, ticket.exit, now)
    else:
        found = _other(job, cause, ticket, now)
    codes = {"HoldReasonCode": str(code), "HoldReasonSubCode": str(subcode)}
    text = f"Its hold code is {code}" + f", subcode {subcode}" * bool(subcode)
    evidence = [*found.evidence, Finding(f"{text}.", values=codes)]
    if job.ad.get("IsSpooled") is True and code in _MENDED_IN_FILES:
        found = found._replace(remedies=[*found.remedies, _AS_SPOOLED])
    if job.phase is Phase.HELD_BRIEFLY:
        evidence.append(Finding("Its own policy, or the pool's, is about to release or remove it."))
    return Diagnosis(found.cause, evidence, [*found.remedies, GIVE_UP])


def _set_aside(job: Job, reason: str) -> Diagnosis:
    kept = Finding("The damaged bytes are kept in the server's database; see docs/upkeep.md.")
    if UNREADABLE in job.ad:
        remedy = Remedy("It cannot run as it is. Submit it again, or have the record mended.")
    else:
        remedy = Remedy("What it should do is known, so it can run from the start:", [RELEASE])
    return Diagnosis(sentence(reason), [kept], [remedy])


def _other(job: Job, cause: Cause, ticket: Ticket | None, now: float) -> Diagnosis:
    reason = _ERROR_FROM.sub("", cause.reason)
    evidence = expression_findings(cause.evidence)
    match cause.hold_code:
        case HoldCode.UserRequest:
            text = f"A user held it: {reason}"
        case HoldCode.SubmittedOnHold:
            text = "It was submitted on hold, by `hold = true`"
        case HoldCode.JobPolicy:
            text = f"Its own policy held it: {in_sentence(reason)}"
        case HoldCode.StartdHeldJob:
            text = f"The machine's policy held it: {in_sentence(reason)}"
        case _ if fault := told.file_fault(cause):
            text = capitalized(fault)
            evidence.append(Finding(f"In full: {sentence(shortened(cause.reason))}"))
        case _:
            text = capitalized(reason)
    if ticket is not None and cause.hold_code != HoldCode.UserRequest:
        if ticket.exit and ticket.cause.who in (Who.JOB, Who.TRANSFER):
            evidence.append(Finding(f"The program {told.how_it_exited(ticket.exit)}."))
        evidence += [each for each in told.stderr_findings(job, ticket, now) if each.tail]
        evidence += told.run_findings(job, ticket)
    return Diagnosis(sentence(text), evidence, _remedies(job, cause, now))


def _remedies(job: Job, cause: Cause, now: float) -> list[Remedy]:
    if cause.hold_code in TIME_LIMITS:
        command, attribute = TIME_LIMITS[HoldCode(cause.hold_code)]
        seconds = job.integer(attribute, 0, now)
        if cause.hold_code == HoldCode.MissedDeferredExecutionTime:
            seconds = int(now) - job.integer("DeferralTime", 0, now) + 1800
        seconds = max(2 * seconds, 60)
        return [
            Remedy("Submit again with more time:", submit_lines=[f"{command} = {seconds}"]),
            Remedy(IN_PLACE, [edit(attribute, str(seconds)), RELEASE]),
        ]
    if cause.remedy:
        then = "" if "release" in cause.remedy else " Then:"
        return [Remedy(sentence(cause.remedy) + then, [RELEASE])]
    text = REMEDIES.get(cause.hold_code, REMEDIES[HoldCode.Unspecified])
    if cause.hold_code in _OF_FILES:
        text = next((t for n, t in _NO_ROOM.items() if _is_error(cause, n)), text)
    if text == _OUTPUT_FOLDER and cause.evidence and cause.evidence.operation == "read":
        text = _IN_SANDBOX
    remedies = [Remedy(text, [RELEASE])]
    if cause.hold_code == HoldCode.TransferInputError and cause.hold_subcode == errno.ENOENT:
        remedies.append(Remedy("Or correct its name in the submit file, and submit again."))
    return remedies


def _is_error(cause: Cause, number: int) -> bool:
    return cause.hold_subcode == number or cause.reason.endswith(_IN_WORDS[number])


def _missing_output(job: Job, cause: Cause, ticket: Ticket, status: Exit, now: float) -> Diagnosis:
    """After a crash, the missing file is only a symptom, so it comes second."""
    path = cause.evidence.path or "" if cause.evidence else ""
    listed = split_file_list(job.text("TransferOutput", now))
    named = (name for name in listed if path.endswith(f"/{posixpath.normpath(name)}"))
    name = next(named, posixpath.basename(path))
    stderr, run = told.stderr_findings(job, ticket, now), told.run_findings(job, ticket)
    exited = f"The program {told.how_it_exited(status)}"
    if status.signal is None and status.code == job.integer("JobSuccessExitCode", 0, now):
        return Diagnosis(
            f"{exited}, but did not make {name}, which `transfer_output_files` names.",
            [*(each for each in stderr if each.tail), *run],
            [
                Remedy(
                    f"Have the program write {name} in the folder it starts in, then:", [RELEASE]
                ),
                Remedy("Or correct `transfer_output_files`, and submit again."),
            ],
        )
    symptom = Finding(f"So {name}, which `transfer_output_files` names, is missing.")
    remedies = [
        *failure_remedies(job, status, ticket.stderr_tail, now),
        Remedy("Fix what made the program fail, then run it again:", [RELEASE]),
    ]
    cause_text = f"{exited} before it had written its results."
    return Diagnosis(cause_text, [*stderr, symptom, *run], remedies)


def _out_of_resources(
    job: Job, cause: Cause, ticket: Ticket, slots: Iterable[Slot], now: float
) -> Diagnosis:
    if cause.hold_subcode == OUT_OF_DISK:
        resource, unit, peak = "Disk", values.KIB, ticket.usage.disk_kib
    else:
        resource, unit, peak = "Memory", values.MIB, mebibytes(ticket.usage.peak_memory_kib)
    limit, noun = ticket.granted.get(resource, 0), resource.lower()
    # Whoever enforced the limit has put a request in the hold's reason. Keep to that one.
    suggested = _SUGGESTED.search(f"{cause.remedy} {cause.reason}")
    more = (suggested and values.size(suggested[1], unit)) or 2 * max(peak, limit)
    asked = amount(resource, job.integer(f"Request{resource}", limit, now))
    if resource in job.text("DefaultRequests", now):
        text = f"The submit file has no `request_{noun}`, so the job got the default, {asked}"
    else:
        text = f"It asked for {asked} with `request_{noun}`"
    if asked != amount(resource, limit):
        text += f", and its slot has {amount(resource, limit)}"
    figures = {f"Peak{resource}": str(peak), f"{resource}Limit": str(limit)}
    evidence = [
        Finding(f"{text}. It was stopped, so it may need more than its peak.", values=figures),
        *(each for each in told.stderr_findings(job, ticket, now) if each.tail),
    ]
    return Diagnosis(
        f"It ran out of {noun}: it reached {amount(resource, peak)}, "
        f"and its limit is {amount(resource, limit)}.",
        evidence,
        _ask_for_more(resource, more, limit, slots),
    )


def _ask_for_more(resource: str, more: int, limit: int, slots: Iterable[Slot]) -> list[Remedy]:
    most = max((slot.capacity.get(resource, 0) for slot in slots), default=more)
    if most <= limit:
        return [Remedy(f"No machine has more {resource.lower()}, so the job has to do with less.")]
    text = "Submit again with" + " the most that any machine has" * (most < more)
    return [
        Remedy(f"{text}:", submit_lines=[request_line(resource, min(more, most))]),
        Remedy(IN_PLACE, [edit(f"Request{resource}", str(min(more, most))), RELEASE]),
    ]
