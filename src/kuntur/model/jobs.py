"""HTCondor's numbers for a job's status, universe and hold reason."""

from enum import IntEnum


class Status(IntEnum):
    """The values of `JobStatus`."""

    IDLE = 1
    RUNNING = 2
    REMOVED = 3
    COMPLETED = 4
    HELD = 5


class Universe(IntEnum):
    """The values of `JobUniverse`."""

    VANILLA = 5
    SCHEDULER = 7
    PARALLEL = 11
    LOCAL = 12


class HoldCode(IntEnum):
    """The values of `HoldReasonCode`, under the names that `NumHoldsByReason` gives them."""

    Unspecified = 0
    UserRequest = 1
    JobPolicy = 3
    JobPolicyUndefined = 5
    FailedToCreateProcess = 6
    UnableToOpenOutput = 7
    UnableToOpenInput = 8
    TransferOutputError = 12
    TransferInputError = 13
    IwdError = 14
    SubmittedOnHold = 15
    MissedDeferredExecutionTime = 20
    StartdHeldJob = 21
    UnableToInitUserLog = 22
    MaxTransferInputSizeExceeded = 32
    MaxTransferOutputSizeExceeded = 33
    FailedToCheckpoint = 36
    JobDurationExceeded = 46
    JobExecuteExceeded = 47
