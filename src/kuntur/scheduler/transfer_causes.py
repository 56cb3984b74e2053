"""A failed transfer as a cause, with HTCondor's hold code and the start of its hold reason."""

import errno

from kuntur.formats.transfer_lists import url_method
from kuntur.model.jobs import HoldCode
from kuntur.model.tickets import Blame, Cause, Evidence, Exit, Who
from kuntur.model.transfers import TransferFailure
from kuntur.protocol.link import Cargo

_PASSING_FAULTS = {errno.EIO, errno.ESTALE, errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EAGAIN}
_NO_ROOM = {errno.ENOSPC, errno.EDQUOT, errno.EROFS}
_URL_REMEDIES = {
    "download": "See that the machine can fetch that URL, or correct it and submit again",
    "upload": "See that the machine can write to that URL, or correct it and submit again",
}


def transfer_cause(cargo: Cargo, failure: TransferFailure, slot: str, access_point: str) -> Cause:
    if failure.operation in _URL_REMEDIES:
        return _url_cause(failure, slot)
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


def _url_cause(failure: TransferFailure, slot: str) -> Cause:
    is_input = failure.operation == "download"
    cargo, doing = (Cargo.INPUTS, "downloading") if is_input else (Cargo.OUTPUTS, "uploading to")
    reason = (
        f"Transfer {cargo.removesuffix('s')} files failure at execution point {slot} using "
        f"protocol {url_method(failure.path)}. Details: {doing} {failure.path}: {failure.message}"
    )
    return Cause(
        Who.TRANSFER,
        reason,
        Blame.UNCLEAR if failure.may_work_elsewhere else Blame.JOB,
        hold_code(cargo, failure.over_limit),
        failure.errno,
        Evidence(operation=failure.operation, path=failure.path),
        "" if failure.over_limit else _URL_REMEDIES[failure.operation],
    )


def hold_code(cargo: Cargo, over_limit: bool = False) -> HoldCode:
    if cargo is Cargo.INPUTS:
        return HoldCode.MaxTransferInputSizeExceeded if over_limit else HoldCode.TransferInputError
    if over_limit:
        return HoldCode.MaxTransferOutputSizeExceeded
    return HoldCode.TransferOutputError if cargo is Cargo.OUTPUTS else HoldCode.FailedToCheckpoint


def owes_outputs(cause: Cause, ending: Exit | None, *, is_node: bool) -> bool:
    """Does a failed transfer of the outputs take the place of this cause?

    A node that was killed lacks them for that reason, and its gang must hear the reason.
    """
    if cause.who is Who.JOB:
        return not (is_node and ending and ending.signal)
    return is_node and is_finished_for_gang(cause)


def is_finished_for_gang(cause: Cause) -> bool:
    """Was the node stopped only because its gang had finished?"""
    return cause.who is Who.GANG and not cause.is_eviction
