"""What a ticket says, in words."""

import errno
import posixpath

from kuntur.formats import words
from kuntur.formats.transfer_lists import parse_remaps
from kuntur.formats.transfer_plan import NO_FILE, is_shared
from kuntur.model import signals
from kuntur.model.jobs import NODE_PLACEHOLDER, OUT_OF_DISK, OUT_OF_MEMORY, HoldCode
from kuntur.model.tickets import Cause, Exit, Ticket, Who
from kuntur.protocol.why import Finding
from kuntur.scheduler.explain.diagnosis import amount, in_sentence, shortened
from kuntur.scheduler.jobs import Job

_TAIL_LINES = 8
_EXHAUSTED = {OUT_OF_MEMORY: "Memory", OUT_OF_DISK: "Disk"}
_FAULTS = {
    errno.ENOENT: "does not exist",
    errno.EACCES: "may not be opened (permission denied)",
    errno.EISDIR: "is a folder",
    errno.ENOTDIR: "lies under something that is not a folder",
    errno.ENOSPC: "is on a full disk",
    errno.EDQUOT: "is over the disk quota",
    errno.EROFS: "is on a read-only disk",
}


def how_it_exited(exit_status: Exit) -> str:
    if exit_status.signal is None:
        return f"ended with exit code {exit_status.code or 0}"
    return f"was killed by {signals.described(exit_status.signal)}"


def ending(ticket: Ticket) -> str:
    """How an attempt ended, for a line of the timeline."""
    cause = ticket.cause
    status = how_it_exited(ticket.exit).removeprefix("ended with ") if ticket.exit else ""
    status = status.removeprefix("was ")
    if cause.who is Who.JOB and status:
        return status
    if resource := exhausted(cause):
        limit = amount(resource, ticket.granted.get(resource, 0))
        return f"ran out of {resource.lower()} at its limit of {limit}"
    fault = file_fault(cause)
    if is_missing_output(cause) and status and cause.evidence:
        return f"{status}, leaving no {posixpath.basename(cause.evidence.path or 'output')}"
    if cause.who is Who.TRANSFER and status:
        return f"{status}; then {fault or in_sentence(shortened(cause.reason))}"
    reason = fault or in_sentence(shortened(cause.reason))
    return f"evicted ({reason})" if cause.is_eviction else reason


def exhausted(cause: Cause) -> str | None:
    """The resource of which the job used more than its slot had, if that is the cause."""
    is_over = cause.hold_code == HoldCode.JobOutOfResources
    return _EXHAUSTED.get(cause.hold_subcode) if is_over else None


def file_fault(cause: Cause) -> str | None:
    """Such as `the input file /data/a does not exist`, for the failed transfer of one file."""
    evidence = cause.evidence
    if cause.who is not Who.TRANSFER or not (evidence and evidence.path):
        return None
    if (fault := _FAULTS.get(evidence.errno or 0)) is None:
        return None
    if cause.hold_code == HoldCode.TransferInputError:
        return f"the input file {evidence.path} {fault}"
    if is_missing_output(cause):
        return f"the output file {posixpath.basename(evidence.path)} was not there"
    kind = "output" if cause.hold_code == HoldCode.TransferOutputError else "checkpoint"
    return f"the {kind} file {evidence.path} {fault}"


def is_missing_output(cause: Cause) -> bool:
    return (
        cause.hold_code == HoldCode.TransferOutputError
        and cause.hold_subcode == errno.ENOENT
        and "failure at execution point" in cause.reason
    )


def refusal(ticket: Ticket) -> str:
    return shortened(in_sentence(ticket.cause.reason.removeprefix("The worker refused the job: ")))


def stderr_path(job: Job, now: float) -> str | None:
    def text(name: str) -> str:
        return job.text(f"MATCH_EXP_{name}", now) or job.text(name, now)

    if (name := text("Err")) in ("", NO_FILE) or is_shared(job.ad, "Err"):
        return None
    was_transferred = "TransferOutFinished" in job.ad and job.ad.get("StreamErr") is not True
    remaps = parse_remaps(text("TransferOutputRemaps")) if was_transferred else {}
    return posixpath.join(text("Iwd"), remaps.get(name, name))


def stderr_findings(job: Job, ticket: Ticket, now: float) -> list[Finding]:
    path = stderr_path(job, now)
    whose = str(job.id)
    if ticket.nodes or ticket.node is not None:
        whose = f"node {ticket.node or 0} of {job.id}"
        path = path and path.replace(NODE_PLACEHOLDER, str(ticket.node or 0))
    # Of a line that a progress bar wrote over and over, only the end was ever to be seen.
    lines = (line.rstrip().rpartition("\r")[2] for line in ticket.stderr_tail.split("\n"))
    tail = [shortened(line) for line in lines if line][-_TAIL_LINES:]
    if ticket.started_at is None or (path is None and not tail):
        return []
    if not tail and ticket.exit is None:
        return []  # nobody was there to read it
    text = f"The stderr of {whose} {'ends:' if tail else 'is empty.'}"
    return [Finding(text, job=str(job.id), path=path, tail=tail)]


def run_findings(job: Job, ticket: Ticket) -> list[Finding]:
    """Where the attempt ran, for how long, and what it used."""
    if ticket.started_at is None:
        return []
    usage = ticket.usage
    used = [f"{words.fine_duration(usage.cpu_seconds)} of CPU"]
    if usage.peak_memory_kib:
        used.append(f"{amount('Memory', usage.peak_memory_kib / 1024)} of memory")
    took = words.fine_duration(ticket.when - ticket.started_at)
    who, where = f"Job {job.id}", ticket.worker
    if ticket.nodes:
        machines = len({each.worker for each in ticket.nodes})
        who, where = "It", f"{machines:,} machines" if machines > 1 else where
    elif ticket.node is not None:
        who = f"Node {ticket.node}"
    return [Finding(f"{who} ran for {took} on {where}, using {words.series(used)}.")]
