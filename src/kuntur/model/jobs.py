"""HTCondor's numbers for a job's status, universe, mail, holds and evictions."""

from enum import IntEnum

NODE_PLACEHOLDER = "#pArAlLeLnOdE#"
"""What `$(Node)` gives in the parallel universe. Each node's number replaces it at run time."""

MAX_NODES = 2048
"""Of one parallel job. Each node is told of all the others, so the cost grows as the square."""


class Status(IntEnum):
    """The values of `JobStatus`."""

    IDLE = 1
    RUNNING = 2
    REMOVED = 3
    COMPLETED = 4
    HELD = 5
    SUSPENDED = 7


class Universe(IntEnum):
    """The values of `JobUniverse`."""

    VANILLA = 5
    SCHEDULER = 7
    PARALLEL = 11
    LOCAL = 12


class Notification(IntEnum):
    """The values of `JobNotification`."""

    NEVER = 0
    ALWAYS = 1
    COMPLETE = 2
    ERROR = 3
    START = 4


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
    SystemPolicy = 26
    SystemPolicyUndefined = 27
    MaxTransferInputSizeExceeded = 32
    MaxTransferOutputSizeExceeded = 33
    JobOutOfResources = 34
    InvalidDockerImage = 35
    FailedToCheckpoint = 36
    SingularityTestFailed = 45
    JobDurationExceeded = 46
    JobExecuteExceeded = 47


OUT_OF_MEMORY, OUT_OF_DISK = 102, 104  # the subcodes of JobOutOfResources


class VacateCode(IntEnum):
    """The values of `VacateReasonCode`: why a job that may run again had to leave its machine."""

    JobPolicyVacate = 1000
    SystemPolicyVacate = 1001
    JobNotStarted = 1003
    UserVacateJob = 1004
    JobShouldRequeue = 1005
    ReconnectFailed = 1008
    StartdPreemptExpression = 1011
    StartdShutdown = 1013
    StartdDraining = 1014
    StartdPreemptingClaimRank = 1018
