"""Knobs of the worker: its policy, its slots and resources, and what its jobs start with."""

from typing import Any

from kuntur.formats.config.knob import (
    Knob,
    boolean,
    expression,
    integer,
    optional,
    real,
    text,
    words,
)

START = expression("START", "true", "Which jobs a slot takes. The job is `TARGET`.")
RANK = optional(
    expression("RANK", "", "How much a slot prefers a job. A higher rank preempts a lower one.")
)
IS_OWNER = expression("IS_OWNER", "false", "Whether an idle slot is its owner's, and takes no job.")
WANT_SUSPEND = expression(
    "WANT_SUSPEND", "false", "Whether a running job is tested by `SUSPEND`, and not by `PREEMPT`."
)
SUSPEND = expression("SUSPEND", "false", "When to stop a job's processes for a while.")
CONTINUE = expression("CONTINUE", "true", "When a suspended job goes on.")
PREEMPT = expression("PREEMPT", "false", "When to evict a job, once its retirement is over.")
WANT_VACATE = expression(
    "WANT_VACATE", "true", "Whether an evicted job gets its `kill_sig` before SIGKILL."
)
KILL = expression("KILL", "false", "When to stop waiting for an evicted job, and send SIGKILL.")
WANT_HOLD = expression("WANT_HOLD", "false", "Whether a job that `PREEMPT` evicts is held.")
WANT_HOLD_REASON = optional(expression("WANT_HOLD_REASON", "", "The `HoldReason` of that hold."))
WANT_HOLD_SUBCODE = optional(
    expression("WANT_HOLD_SUBCODE", "", "The `HoldReasonSubCode` of that hold.")
)
MAX_JOB_RETIREMENT_TIME = expression(
    "MaxJobRetirementTime", "0", "The seconds that a job may run in all before it can be evicted."
)
MACHINE_MAX_VACATE_TIME = expression(
    "MachineMaxVacateTime",
    "$(MaxVacateTime)",
    "The most seconds between a job's `kill_sig` and SIGKILL. `MaxVacateTime` is 600.",
)
POLLING_INTERVAL = real(
    "POLLING_INTERVAL", 5, "The seconds between evaluations of the machine's policy.", minimum=1
)

NUM_SLOTS = optional(
    integer("NUM_SLOTS", "", "The number of equal slots, where no type has any.", minimum=0)
)
NUM_SLOTS_TYPE = integer("NUM_SLOTS_TYPE_<N>", 0, "The number of slots of type N.", minimum=0)
SLOT_TYPE = text(
    "SLOT_TYPE_<N>", "auto", "What each slot of type N has, such as `cpus=2, memory=25%`."
)
SLOT_TYPE_PARTITIONABLE = optional(
    boolean(
        "SLOT_TYPE_<N>_PARTITIONABLE",
        "",
        "Whether a slot of type N is cut to fit each job. If unset, only those of `NUM_SLOTS` are.",
    )
)
SLOT_TYPE_OVERRIDE = text(
    "SLOT_TYPE_<N>_<name>", "", "A policy knob, `STARTD_ATTRS` or an attribute, for type N alone."
)
SLOT_OVERRIDE = text(
    "SLOT<N>_<name>", "", "A policy knob, `STARTD_ATTRS` or an attribute, for slot N alone."
)

MACHINE_RESOURCE_NAMES = words(
    "MACHINE_RESOURCE_NAMES", "", "If set, the only resources to offer beyond the standard three."
)
MACHINE_RESOURCE_INVENTORY = text(
    "MACHINE_RESOURCE_INVENTORY_<name>", "", "A command that prints an ad with `Detected<name>`."
)
MACHINE_RESOURCE = text(
    "MACHINE_RESOURCE_<name>", "", "A resource for `request_<name>`: an amount, or a list of ids."
)
OFFLINE_MACHINE_RESOURCE = text(
    "OFFLINE_MACHINE_RESOURCE_<name>", "", "The ids, or the amount, to keep from jobs."
)
ENVIRONMENT_FOR_ASSIGNED = text(
    "ENVIRONMENT_FOR_Assigned<name>",
    "",
    "Variables that list a job's devices, each as `NAME` or `NAME=/pattern/replacement/`.",
)
STARTD_DETECT_GPUS = text(
    "STARTD_DETECT_GPUS",
    "-properties $(GPU_DISCOVERY_EXTRA)",
    "Options for the discovery of GPUs. `false` or nothing turns it off.",
)

STARTD_ATTRS = words("STARTD_ATTRS", "", "Names of configuration macros to put in the slot's ad.")
DISK = optional(
    integer("DISK", "", "The KiB of disk to offer. If unset, what is free in `EXECUTE`.", minimum=1)
)
RESERVED_MEMORY = integer("RESERVED_MEMORY", 0, "The MiB of memory to keep from jobs.", minimum=0)
RESERVED_DISK = integer("RESERVED_DISK", 0, "The MiB of disk to keep from jobs.", minimum=0)
MODIFY_REQUEST_EXPR_REQUESTCPUS = expression(
    "MODIFY_REQUEST_EXPR_REQUESTCPUS", "RequestCpus", "How a request for cores is rounded up."
)
MODIFY_REQUEST_EXPR_REQUESTMEMORY = expression(
    "MODIFY_REQUEST_EXPR_REQUESTMEMORY",
    "quantize(RequestMemory, {128})",
    "How a request for memory is rounded up.",
)
MODIFY_REQUEST_EXPR_REQUESTDISK = expression(
    "MODIFY_REQUEST_EXPR_REQUESTDISK",
    "quantize(RequestDisk, {1024})",
    "How a request for disk is rounded up.",
)
MAX_RUNNING_LOCAL_JOBS = integer(
    "MAX_RUNNING_LOCAL_JOBS", 200, "The most local universe jobs to run at once.", minimum=0
)
MAX_RUNNING_SCHEDULER_JOBS = integer(
    "MAX_RUNNING_SCHEDULER_JOBS", 200, "The most scheduler universe jobs to run at once.", minimum=0
)

STARTER_JOB_ENVIRONMENT = text(
    "STARTER_JOB_ENVIRONMENT", "", "Variables for every job, written as for `environment`."
)
JOB_INHERITS_STARTER_ENVIRONMENT = boolean(
    "JOB_INHERITS_STARTER_ENVIRONMENT", False, "Whether jobs get the worker's own environment."
)
STARTER_NUM_THREADS_ENV_VARS = words(
    "STARTER_NUM_THREADS_ENV_VARS",
    "CUBACORES GOMAXPROCS JULIA_NUM_THREADS MKL_NUM_THREADS NUMEXPR_NUM_THREADS OMP_NUM_THREADS "
    "OMP_THREAD_LIMIT OPENBLAS_NUM_THREADS PYTHON_CPU_COUNT ROOT_MAX_THREADS "
    "TF_LOOP_PARALLEL_ITERATIONS TF_NUM_THREADS",
    "Variables that are set to the number of cores that a job was given.",
)

WORKER_POLICY: tuple[Knob[Any], ...] = (
    IS_OWNER,
    WANT_SUSPEND,
    SUSPEND,
    CONTINUE,
    PREEMPT,
    WANT_VACATE,
    KILL,
    WANT_HOLD,
    WANT_HOLD_REASON,
    WANT_HOLD_SUBCODE,
    MAX_JOB_RETIREMENT_TIME,
    MACHINE_MAX_VACATE_TIME,
)
"""The expressions that only the worker evaluates."""

PER_SLOT: tuple[Knob[Any], ...] = (
    START,
    RANK,
    *WORKER_POLICY,
    MODIFY_REQUEST_EXPR_REQUESTCPUS,
    MODIFY_REQUEST_EXPR_REQUESTMEMORY,
    MODIFY_REQUEST_EXPR_REQUESTDISK,
)
"""The expressions that a slot or a slot type may set for itself."""
