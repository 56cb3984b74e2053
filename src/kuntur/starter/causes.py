"""The causes for which the starter itself ends a job."""

import errno
import math
import os

from kuntur.model.accounts import Account
from kuntur.model.jobs import OUT_OF_DISK, OUT_OF_MEMORY, HoldCode
from kuntur.model.tickets import Blame, Cause, Evidence, Exit, Who

# After these a start may well work elsewhere or later, so they are not the job's fault.
PASSING_ERRORS = {errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.EIO, errno.ESTALE}

SHUT_DOWN = Cause(Who.MACHINE, "The starter was shut down")
LEASE_EXPIRED = Cause(
    Who.LEASE,
    "The job's lease ran out while its machine could not reach the server",
    Blame.UNCLEAR,
    remedy="To ride out longer breaks, raise `job_lease_duration`.",
)
STARTER_DIED = Cause(
    Who.MACHINE, "The starter died, and the job's processes were killed", Blame.UNCLEAR
)
NO_ACCOUNT = Cause(
    Who.SETUP,
    "The worker gave the job no account, and a shared pool runs no job as root",
    Blame.MACHINE,
    HoldCode.FailedToCreateProcess,
    remedy="The machine's owner should restart the worker.",
)


def describe(error: OSError) -> str:
    return f"{error.strerror} (errno {error.errno})"


def killed_while_paused(pid: int, name: str, number: int) -> Cause:
    which = f"{pid} ({name})" if name else pid
    reason = f"Its process {which} was killed by signal {number} while the job was suspended"
    return Cause(Who.JOB, reason)


def as_whom(account: Account | None, why_not_owner: str) -> str:
    """To follow the reason for a path that was denied."""
    if not why_not_owner:
        return f". The job runs as {account.name}" if account else ""
    name = account.name if account else "the worker's account"
    return f". The job runs as {name} and not as its owner, since {why_not_owner}"


def over_memory(who: Who, limit_mib: int, peak_kib: int) -> Cause:
    """Scripts look for the first two sentences, which are HTCondor's, whatever set the limit."""
    peak_mib = math.ceil(peak_kib / 1024)
    request = f"request_memory = {_ample(limit_mib, peak_mib, step=64)}"
    return Cause(
        who,
        f"Job has gone over cgroup memory limit of {limit_mib} megabytes. "
        f"Last measured usage: {peak_mib} megabytes.  Consider resubmitting with {request}.",
        Blame.JOB,
        HoldCode.JobOutOfResources,
        OUT_OF_MEMORY,
        Evidence(values={"memory limit": f"{limit_mib} MB", "peak memory": f"{peak_mib} MB"}),
        f"Ask for more, such as `{request}`, or set `retry_request_memory`. "
        "A job that was cut short may need more than was measured.",
    )


def over_disk(limit_kib: int, used_kib: int) -> Cause:
    request = f"request_disk = {_ample(limit_kib, used_kib, step=1024) // 1024}MB"
    limit, used = (f"{kib / 1024:.2f} MB" for kib in (limit_kib, used_kib))
    return Cause(
        Who.MACHINE,
        f"Job has exceeded allocated disk ({limit}). Its sandbox holds {used}. "
        f"Consider resubmitting with {request}.",
        Blame.JOB,
        HoldCode.JobOutOfResources,
        OUT_OF_DISK,
        Evidence(values={"disk limit": limit, "disk used": used}),
        f"Ask for more, such as `{request}`. Inputs and files in $TMPDIR count too.",
    )


def full_disk(execute: str, ending: Exit | None, used_kib: int) -> Cause:
    """The job kept to its own limit, so the disk lacked the room that the machine had promised."""
    used = f"{used_kib / 1024:.2f} MB"
    return Cause(
        Who.MACHINE,
        f"The disk under the job's sandbox, at '{execute}', was full: "
        f"{os.strerror(errno.ENOSPC)} (errno {errno.ENOSPC}). The program {ending}, "
        f"but what it wrote may be incomplete. Its sandbox holds {used}",
        Blame.UNCLEAR,
        HoldCode.JobOutOfResources,
        OUT_OF_DISK,
        Evidence(values={"disk used": used}, operation="write", path=execute, errno=errno.ENOSPC),
        "Give each job a `request_disk` that covers its use. The machine's owner should make "
        "room there, or raise RESERVED_DISK.",
    )


def machine_out_of_memory(limit_mib: int | None, peak_kib: int) -> Cause:
    values = {"peak memory": f"{math.ceil(peak_kib / 1024)} MB"}
    standing = "The job had no memory limit of its own"
    if limit_mib is not None:
        values["memory limit"] = f"{limit_mib} MB"
        standing = f"The job was within its own limit of {limit_mib} megabytes"
    return Cause(
        Who.KERNEL,
        "The kernel killed one of the job's processes because the machine, or a cgroup around "
        f"the pool, ran out of memory. {standing}",
        Blame.UNCLEAR,
        HoldCode.JobOutOfResources,
        evidence=Evidence(values=values),
        remedy="Give each job a `request_memory` that covers its use, so that fewer run at once, "
        "or lower the machine's MEMORY to what is really free.",
    )


def _ample(limit: int, used: int, *, step: int) -> int:
    return math.ceil(max(2 * limit, 1.25 * used) / step) * step
