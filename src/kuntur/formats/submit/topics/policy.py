"""When a job is held, released, retried, stopped or removed."""

import signal

from kuntur.classad import any_of, parse, unparse
from kuntur.formats.config import knobs
from kuntur.formats.submit import values
from kuntur.formats.submit.declare import Command, Kind, Topic
from kuntur.formats.submit.draft import JobDraft
from kuntur.formats.submit.topics.program import universe
from kuntur.formats.words import shortened
from kuntur.model.jobs import HoldCode, Status, Universe
from kuntur.model.signals import signal_name, signal_number

TOPIC = Topic("Job policy")
add = TOPIC.add


def _expression(name: str, help_line: str, attribute: str) -> Command:
    return add(name, help_line, attribute, Kind.EXPRESSION)


HOLD = add("hold", "Queue the job as held.")
_expression("periodic_hold", "Hold the job when this is true.", "PeriodicHold")
_expression("periodic_hold_reason", "The reason for that hold.", "PeriodicHoldReason")
_expression("periodic_hold_subcode", "The subcode for that hold.", "PeriodicHoldSubCode")
_expression("periodic_release", "Release the held job when this is true.", "PeriodicRelease")
_expression("periodic_remove", "Remove the job when this is true.", "PeriodicRemove")
_expression("periodic_vacate", "Evict the job when this is true.", "PeriodicVacate")
_expression("on_exit_hold", "Hold the job if this is true at its end.", "OnExitHold")
_expression("on_exit_hold_reason", "The reason for that hold.", "OnExitHoldReason")
_expression("on_exit_hold_subcode", "The subcode for that hold.", "OnExitHoldSubCode")
ON_EXIT_REMOVE = add("on_exit_remove", "Run it again if this is false at its end.", "OnExitRemove")
MAX_RETRIES = add("max_retries", "How many times to run a failed job again.", "JobMaxRetries")
RETRY_UNTIL = add("retry_until", "An exit code or a condition that stops the retries.")
SUCCESS_CODE = add("success_exit_code", "The exit code that means success.", "JobSuccessExitCode")
add(
    "checkpoint_exit_code",
    "The exit code that means: save my checkpoint and start me again.",
    "SuccessCheckpointExitCode",
    Kind.INTEGER,
)
_expression(
    "allowed_job_duration", "Seconds for one attempt, with transfers.", "AllowedJobDuration"
)
_expression("allowed_execute_duration", "Seconds for one run of it.", "AllowedExecuteDuration")
_expression("leave_in_queue", "Keep the ended job queued while this is true.", "LeaveJobInQueue")
KILL_SIG = add("kill_sig", "The signal that asks the job to stop.", "KillSig")
REMOVE_KILL_SIG = add("remove_kill_sig", "That signal, for a removal.", "RemoveKillSig")
HOLD_KILL_SIG = add("hold_kill_sig", "That signal, for a hold.", "HoldKillSig")
add("kill_sig_timeout", "Seconds from that signal to SIGKILL.", "KillSigTimeout", Kind.INTEGER)
_expression("job_max_vacate_time", "The same, as an expression.", "JobMaxVacateTime")
_expression(
    "want_graceful_removal",
    "Give a removed job the time that an evicted one has.",
    "WantGracefulRemoval",
)
_expression(
    "max_job_retirement_time",
    "Seconds that the job may run on once it is preempted.",
    "MaxJobRetirementTime",
)
LEASE = _expression(
    "job_lease_duration", "Seconds that the job runs on without the server.", "JobLeaseDuration"
)

_SHORTEST_LEASE = 20


def set_status(job: JobDraft) -> None:
    held = job.boolean(HOLD, False)
    job.set("JobStatus", (Status.HELD if held else Status.IDLE).value)
    if held:
        job.set("HoldReason", "submitted on hold at user's request")
        job.set("HoldReasonCode", HoldCode.SubmittedOnHold.value)


def set_retries(job: JobDraft) -> None:
    retries, success = job.integer(MAX_RETRIES), job.integer(SUCCESS_CODE)
    until, remove = job.text(RETRY_UNTIL), job.text(ON_EXIT_REMOVE)
    if retries is None and success is None and until is None:
        job.copy_expression(ON_EXIT_REMOVE)
        return
    if retries is None:
        retries = job.config[knobs.DEFAULT_JOB_MAX_RETRIES]
    job.set("JobMaxRetries", retries)
    if not job.has("OnExitHold"):
        job.set("OnExitHold", False)
    if success is not None:
        job.set("JobSuccessExitCode", success)
    endings = [
        "NumJobCompletions > JobMaxRetries",
        f"ExitCode =?= {0 if success is None else 'JobSuccessExitCode'}",
    ]
    if until is not None:
        endings.append(_futility(job, until))
    if remove is not None:
        endings.append(unparse(job.parse(ON_EXIT_REMOVE, remove)))
    job.set("OnExitRemove", any_of(*map(parse, endings)))


def _futility(job: JobDraft, text: str) -> str:
    condition = job.parse(RETRY_UNTIL, text)
    code = None if values.names_in(condition) else values.integer(text)
    return unparse(condition) if code is None else f"ExitCode =?= {code}"


def set_signals(job: JobDraft) -> None:
    if universe(job) is not Universe.VANILLA:
        job.set("KillSig", "SIGTERM")
    for command in (KILL_SIG, REMOVE_KILL_SIG, HOLD_KILL_SIG):
        if text := job.text(command):
            job.set(command.attribute, _signal_name(job, command, text.strip().upper()))


def _signal_name(job: JobDraft, command: Command, text: str) -> str:
    if text in signal.Signals.__members__:
        return text
    if name := signal_name(signal_number(text) or 0):
        return name
    cause = f"there is no signal called `{shortened(text)}`"
    raise job.error(command, cause, "Write a name like `SIGTERM`, or its number.")


def set_policy_defaults(job: JobDraft) -> None:
    if not job.has("LeaveJobInQueue"):
        job.set("LeaveJobInQueue", False)
    if job.has("SuccessCheckpointExitCode"):
        job.set("WantFTOnCheckpoint", True)
    lease = job.get("JobLeaseDuration")
    if lease is None and universe(job) in (Universe.VANILLA, Universe.PARALLEL):
        if default := job.config[knobs.JOB_DEFAULT_LEASE_DURATION]:
            job.set("JobLeaseDuration", job.parse(LEASE, default))
    elif isinstance(lease, int | float) and 0 < lease < _SHORTEST_LEASE:
        job.warn(LEASE, f"the lease is raised to {_SHORTEST_LEASE} seconds, the shortest allowed.")
        job.set("JobLeaseDuration", _SHORTEST_LEASE)
