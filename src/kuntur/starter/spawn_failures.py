"""Say why a program could not be started, and whose fault that is."""

import errno

from kuntur.model.jobs import HoldCode
from kuntur.model.tickets import Blame, Cause, Evidence, Who
from kuntur.protocol.starter import Launch
from kuntur.starter import causes
from kuntur.starter.causes import PASSING_ERRORS, describe


class SpawnFailed(Exception):
    def __init__(self, cause: Cause) -> None:
        self.cause = cause


def path_failure(
    launch: Launch,
    reason: str,
    remedy: str,
    code: HoldCode,
    operation: str,
    path: str,
    error: OSError,
) -> SpawnFailed:
    """A fault on a user's own path, which never counts against the machine."""
    blame = Blame.JOB
    if error.errno in PASSING_ERRORS:
        blame, remedy = Blame.UNCLEAR, ""
    elif error.errno == errno.EACCES and not path.startswith(f"{launch.sandbox}/"):
        reason += causes.as_whom(launch.account, launch.why_not_owner)
        if launch.why_not_owner:
            remedy = (
                "Submit again so that its files are transferred: with `should_transfer_files = "
                "YES`, or in any universe by `kuntur submit --spool`. Or let that account use "
                f"{path} and the folders above it."
            )
    evidence = Evidence(operation=operation, path=path, errno=error.errno)
    return SpawnFailed(Cause(Who.SETUP, reason, blame, code, error.errno or 0, evidence, remedy))


def machine_failure(reason: str, remedy: str, path: str | None, error: OSError) -> SpawnFailed:
    evidence = Evidence(operation="create", path=path, errno=error.errno)
    code, subcode = HoldCode.FailedToCreateProcess, error.errno or 0
    return SpawnFailed(Cause(Who.SETUP, reason, Blame.MACHINE, code, subcode, evidence, remedy))


def account_failure(launch: Launch, how: str, blame: Blame) -> SpawnFailed:
    assert launch.account is not None
    name, uid = launch.account.name, launch.account.uid
    reason = f"The job's process failed to become {name} (uid {uid}), {how}"
    remedy = "The machine's owner should check that the worker has all of root's capabilities."
    code = HoldCode.FailedToCreateProcess
    return SpawnFailed(Cause(Who.SETUP, reason, blame, code, remedy=remedy))


def group_failure(error: OSError) -> SpawnFailed:
    place = f" at '{error.filename}'" if error.filename else ""
    reason = f"Failed to set up the job's cgroup{place}: {describe(error)}"
    remedy = "The machine's owner should restart the pool, with KUNTUR_CGROUPS=off if need be."
    return machine_failure(reason, remedy, error.filename, error)
