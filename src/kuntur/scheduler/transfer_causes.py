"""A failed transfer as a cause, with HTCondor's hold code and the start of its hold reason."""

import errno

from kuntur.model.jobs import HoldCode
from kuntur.model.tickets import Blame, Cause, Evidence, Who
from kuntur.model.transfers import TransferFailure
from kuntur.protocol.link import Cargo

_PASSING_FAULTS = {errno.EIO, errno.ESTALE, errno.EMFILE, errno.ENFILE, errno.ENOMEM}
_NO_ROOM = {errno.ENOSPC, errno.EDQUOT, errno.EROFS}


def transfer_cause(cargo: Cargo, failure: TransferFailure, slot: str, access_point: str) -> Cause:
    inputs = cargo is Cargo.INPUTS
    on_machine = failure.sending is not inputs
    here, there = f"execution point {slot}", f"access point {access_point}"
    if not on_machine:
        here, there = there, here
    doing = "sending files to" if failure.sending else "receiving files from"
    verb = "reading from" if failure.sending else "writing to"
    number = f"(errno {failure.errno}) " if failure.errno else ""
    reason = (
        f"Transfer {cargo.removesuffix('s')} files failure at {here} while {doing} {there}. "
        f"Details: {verb} file {failure.path}: {number}{failure.message}"
    )
    if failure.operation == "create":  # the sandbox itself
        blame = Blame.MACHINE
    elif failure.errno in _PASSING_FAULTS or (inputs and on_machine and failure.errno in _NO_ROOM):
        blame = Blame.UNCLEAR
    else:
        blame = Blame.JOB
    evidence = Evidence(operation=failure.operation, path=failure.path, errno=failure.errno or None)
    return Cause(
        Who.TRANSFER, reason, blame, hold_code(cargo, failure.over_limit), failure.errno, evidence
    )


def hold_code(cargo: Cargo, over_limit: bool = False) -> HoldCode:
    if cargo is Cargo.INPUTS:
        return HoldCode.MaxTransferInputSizeExceeded if over_limit else HoldCode.TransferInputError
    if over_limit:
        return HoldCode.MaxTransferOutputSizeExceeded
    return HoldCode.TransferOutputError if cargo is Cargo.OUTPUTS else HoldCode.FailedToCheckpoint
