"""What can happen to a job, one record for each kind of entry in HTCondor's job event log.

Events are stored in the database, sent over the API and handed to users, so a field may be added,
with a default, but never renamed or removed. `number` is HTCondor's number for the kind.
"""

from enum import IntEnum
from typing import ClassVar

import msgspec

from kuntur.model.ids import JobId


class Usage(msgspec.Struct, frozen=True, omit_defaults=True):
    """CPU seconds that a job used, and the bytes that its file transfers moved."""

    user_cpu: float = 0.0
    system_cpu: float = 0.0
    bytes_sent: int = 0  # by the job: its outputs
    bytes_received: int = 0  # by the job: its inputs


NO_USAGE = Usage()


class Resource(msgspec.Struct, frozen=True, omit_defaults=True):
    """A row of the "Partitionable Resources" table. None leaves a cell blank.

    `name` is Cpus, Disk (KiB), Memory (MiB), Gpus, a custom resource, or TimeExecute or
    TimeSlotBusy, which have only a usage, in seconds.
    """

    name: str
    usage: float | None = None
    request: float | None = None
    allocated: float | None = None
    assigned: str = ""  # the ids of the devices, separated by commas


class ExecutionTag(msgspec.Struct, frozen=True):
    """HTCondor's summary of who ended an attempt, and how: the `ToE` of a job's ad."""

    who: str
    how: str
    how_code: int
    when: float


class Event(msgspec.Struct, frozen=True, omit_defaults=True, tag_field="type"):
    """What all events share. `time` is in seconds since the epoch."""

    number: ClassVar[int]

    job: JobId
    time: float


class Submitted(Event, frozen=True, tag="submitted"):
    """The job entered the queue. `host` is the server's address, such as `<127.0.0.1:9618>`."""

    number = 0

    host: str
    notes: str = ""  # `submit_event_notes`; for a workflow's job, "DAG Node: NAME"
    user_notes: str = ""
    warnings: str = ""


class Executing(Event, frozen=True, tag="executing"):
    """The job's program started. `properties` maps names, such as Cpus, to ClassAd text."""

    number = 1

    host: str
    slot: str = ""
    properties: dict[str, str] = {}


class Evicted(Event, frozen=True, tag="evicted"):
    """An attempt ended and the job did not.

    `requeued` says that the program ended by itself, with `exit_code` or `signal`, and that the
    job's policy sent it back to the queue.
    """

    number = 4

    reason: str = ""
    code: int = 0
    subcode: int = 0
    usage: Usage = NO_USAGE
    resources: tuple[Resource, ...] = ()
    checkpointed: bool = False
    requeued: bool = False
    exit_code: int = 0
    signal: int | None = None
    core_file: str = ""


class Terminated(Event, frozen=True, tag="terminated"):
    """The job ended for good: by `signal` if that is set, and otherwise with `exit_code`."""

    number = 5

    exit_code: int = 0
    signal: int | None = None
    core_file: str = ""
    usage: Usage = NO_USAGE  # of the last attempt
    total_usage: Usage = NO_USAGE  # of all attempts
    resources: tuple[Resource, ...] = ()
    exited_at: float | None = None  # when the program ended of its own accord, if it did


class ImageSize(Event, frozen=True, tag="image_size"):
    """A new measurement of the job's memory."""

    number = 6

    image_size_kb: int
    memory_usage_mb: int | None = None
    resident_set_size_kb: int | None = None
    proportional_set_size_kb: int | None = None


class ShadowException(Event, frozen=True, tag="shadow_exception"):
    """An attempt failed for a reason other than the job's program."""

    number = 7

    message: str
    bytes_sent: int = 0
    bytes_received: int = 0


class Generic(Event, frozen=True, tag="generic"):
    """A line of text, such as a job writes with `condor_chirp ulog`."""

    number = 8

    info: str


class Aborted(Event, frozen=True, tag="aborted"):
    """The job was removed."""

    number = 9

    reason: str = ""
    tag: ExecutionTag | None = None  # if the removal ended an attempt


class Suspended(Event, frozen=True, tag="suspended"):
    """The job's processes were stopped where they are."""

    number = 10

    processes: int = 1


class Unsuspended(Event, frozen=True, tag="unsuspended"):
    """The job's processes run again."""

    number = 11


class Held(Event, frozen=True, tag="held"):
    """The job was put on hold. The fields are its HoldReason, HoldReasonCode and its SubCode."""

    number = 12

    reason: str = ""
    code: int = 0
    subcode: int = 0


class Released(Event, frozen=True, tag="released"):
    """The job was released from a hold."""

    number = 13

    reason: str = ""


class NodeExecuting(Event, frozen=True, tag="node_executing"):
    """One node of a parallel job started. See `Executing`."""

    number = 14

    node: int
    host: str
    slot: str = ""
    properties: dict[str, str] = {}


class NodeTerminated(Event, frozen=True, tag="node_terminated"):
    """One node of a parallel job ended. See `Terminated`."""

    number = 15

    node: int
    exit_code: int = 0
    signal: int | None = None
    core_file: str = ""
    usage: Usage = NO_USAGE
    total_usage: Usage = NO_USAGE
    resources: tuple[Resource, ...] = ()


class PostScriptTerminated(Event, frozen=True, tag="post_script_terminated"):
    """The POST script of a workflow's node ended."""

    number = 16

    exit_code: int = 0
    signal: int | None = None
    dag_node: str = ""


class RemoteError(Event, frozen=True, tag="remote_error"):
    """The machine reported a fault, or only a message if it is not `critical`."""

    number = 21

    host: str
    message: str
    daemon: str = "starter"
    critical: bool = True
    code: int = 0
    subcode: int = 0


class Disconnected(Event, frozen=True, tag="disconnected"):
    """The server lost touch with the machine at `host`, where the job may still be running."""

    number = 22

    slot: str
    host: str
    reason: str


class Reconnected(Event, frozen=True, tag="reconnected"):
    """The server is in touch with the running job again."""

    number = 23

    slot: str
    host: str
    starter_host: str = ""  # where it differs from `host`


class ReconnectFailed(Event, frozen=True, tag="reconnect_failed"):
    """The machine stayed away for too long, so the job will be tried again."""

    number = 24

    slot: str
    reason: str


class JobAdInformation(Event, frozen=True, tag="job_ad_information"):
    """Values from the job's ad (`job_ad_information_attrs`), as names and ClassAd text."""

    number = 28

    attributes: dict[str, str] = {}


class ClusterSubmitted(Event, frozen=True, tag="cluster_submitted"):
    """A cluster that makes its jobs as they are needed was submitted. `job.proc` is -1."""

    number = 35

    host: str
    notes: str = ""
    user_notes: str = ""


class Completion(IntEnum):
    """How far a cluster had come in making its jobs."""

    ERROR = -1
    INCOMPLETE = 0
    COMPLETE = 1
    PAUSED = 2


class ClusterRemoved(Event, frozen=True, tag="cluster_removed"):
    """Such a cluster left the queue, having made `jobs` jobs from `items` items."""

    number = 36

    jobs: int = 0
    items: int = 0
    completion: Completion = Completion.COMPLETE
    notes: str = ""


class ClusterPaused(Event, frozen=True, tag="cluster_paused"):
    """Such a cluster stopped making jobs. `pause_code` 1 means that it was held."""

    number = 37

    reason: str = ""
    pause_code: int = 1
    hold_code: int = 0


class ClusterResumed(Event, frozen=True, tag="cluster_resumed"):
    """Such a cluster makes jobs again."""

    number = 38

    reason: str = ""


class TransferStage(IntEnum):
    """A step in moving a job's files."""

    INPUT_QUEUED = 1
    INPUT_STARTED = 2
    INPUT_FINISHED = 3
    OUTPUT_QUEUED = 4
    OUTPUT_STARTED = 5
    OUTPUT_FINISHED = 6


class FileTransfer(Event, frozen=True, tag="file_transfer"):
    """A transfer of the job's files reached `stage`."""

    number = 40

    stage: TransferStage
    host: str = ""
    queue_seconds: int | None = None


JobEvent = (
    Submitted
    | Executing
    | Evicted
    | Terminated
    | ImageSize
    | ShadowException
    | Generic
    | Aborted
    | Suspended
    | Unsuspended
    | Held
    | Released
    | NodeExecuting
    | NodeTerminated
    | PostScriptTerminated
    | RemoteError
    | Disconnected
    | Reconnected
    | ReconnectFailed
    | JobAdInformation
    | ClusterSubmitted
    | ClusterRemoved
    | ClusterPaused
    | ClusterResumed
    | FileTransfer
)
