"""Knobs of the server and the worker."""

from kuntur.formats.config.knob import boolean, expression, integer, optional, real, text, words

IDLE_POOL_TIMEOUT = real(
    "IDLE_POOL_TIMEOUT",
    900,
    "The seconds without work after which a pool that started on demand exits.",
    minimum=1,
)
PERIODIC_EXPR_INTERVAL = real(
    "PERIODIC_EXPR_INTERVAL",
    5,
    "The seconds between evaluations of jobs' periodic policy. 0 turns it off.",
    minimum=0,
)

START = expression("START", "true", "Which jobs this machine takes. The job is `TARGET`.")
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
MACHINE_MAX_VACATE_TIME = integer(
    "MachineMaxVacateTime",
    600,
    "The most seconds between a job's `kill_sig` and SIGKILL.",
    minimum=0,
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
