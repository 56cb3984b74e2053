"""Knobs that shape what a submit description means."""

from kuntur.formats.config import knob

DEFAULT_UNIVERSE = knob.text(
    "DEFAULT_UNIVERSE", "vanilla", "The universe of a job that names none."
)
JOB_DEFAULT_REQUESTCPUS = knob.text(
    "JOB_DEFAULT_REQUESTCPUS", "1", "The cores of a job with no request_cpus."
)
JOB_DEFAULT_REQUESTMEMORY = knob.text(
    "JOB_DEFAULT_REQUESTMEMORY", "128", "The memory, in MiB, of a job with no request_memory."
)
JOB_DEFAULT_REQUESTDISK = knob.text(
    "JOB_DEFAULT_REQUESTDISK",
    "MAX({1024, (TransferInputSizeMB+1) * 1.25}) * 1024",
    "The disk, in KiB, of a job with no request_disk.",
)
JOB_DEFAULT_REQUESTGPUS = knob.text(
    "JOB_DEFAULT_REQUESTGPUS", "", "The GPUs of a job with no request_gpus."
)
JOB_DEFAULT_LEASE_DURATION = knob.text(
    "JOB_DEFAULT_LEASE_DURATION", "2400", "The lease, in seconds, of a job that asks for none."
)
DEFAULT_JOB_MAX_RETRIES = knob.integer(
    "DEFAULT_JOB_MAX_RETRIES",
    2,
    "The retries of a job that has retry_until or success_exit_code, but no max_retries.",
    minimum=0,
)
APPEND_REQUIREMENTS = knob.text(
    "APPEND_REQUIREMENTS", "", "A condition that is added to every job's requirements."
)
DEFAULT_RANK = knob.text("DEFAULT_RANK", "", "The rank of a job that has none.")
APPEND_RANK = knob.text("APPEND_RANK", "", "An expression that is added to every job's rank.")
SUBMIT_ATTRS = knob.words(
    "SUBMIT_ATTRS", "", "Names of configuration macros to put in every job's ad."
)
SUBMIT_DEFAULT_SHOULD_TRANSFER_FILES = knob.text(
    "SUBMIT_DEFAULT_SHOULD_TRANSFER_FILES",
    "IF_NEEDED",
    "YES, NO or IF_NEEDED, for a job with no should_transfer_files.",
)
SUBMIT_ALLOW_GETENV = knob.boolean(
    "SUBMIT_ALLOW_GETENV", True, "Whether a job may copy the whole of its submitter's environment."
)
SUBMIT_SKIP_FILECHECKS = knob.boolean(
    "SUBMIT_SKIP_FILECHECKS",
    True,
    "If false, a missing input or output folder is an error at submit time, not a warning.",
)
WARN_ON_UNUSED_SUBMIT_FILE_MACROS = knob.boolean(
    "WARN_ON_UNUSED_SUBMIT_FILE_MACROS", True, "Whether to warn of submit lines that nothing reads."
)
MAX_JOBS_PER_SUBMISSION = knob.integer(
    "MAX_JOBS_PER_SUBMISSION", 10_000_000, "The most jobs that one submit may make.", minimum=1
)
NICE_USER_ACCOUNTING_GROUP_NAME = knob.text(
    "NICE_USER_ACCOUNTING_GROUP_NAME", "nice-user", "The accounting group of nice_user jobs."
)
CONTAINER_SHARED_FS = knob.words(
    "CONTAINER_SHARED_FS", "/cvmfs", "Folders on every machine, whose images are not transferred."
)
