"""Knobs of spooled files, and of the size of users' queues."""

from kuntur.formats.config import knob

MAX_JOBS_PER_OWNER = knob.optional(
    knob.integer(
        "MAX_JOBS_PER_OWNER",
        "",
        "The most jobs that one user may have queued. Unset: 100,000 in a shared pool, and no "
        "limit in a personal one.",
        minimum=0,
    )
)
MAX_JOBS_SUBMITTED = knob.integer(
    "MAX_JOBS_SUBMITTED", 2**31 - 1, "The most jobs in the queue. 0 stops all submits.", minimum=0
)
MAX_SUBMISSION_MB = knob.integer(
    "MAX_SUBMISSION_MB",
    256,
    "In a shared pool, the most MiB of ads in one user's submits and jobs yet to be made.",
    minimum=1,
)
MAX_JOB_AD_KB = knob.integer(
    "MAX_JOB_AD_KB",
    1024,
    "In a shared pool, the most KiB in a cluster's ad, or in what one job adds to it.",
    minimum=1,
)
MAX_SPOOL_MB_PER_USER = knob.integer(
    "MAX_SPOOL_MB_PER_USER", 102_400, "The most MiB of spooled files for one user.", minimum=0
)
MAX_SPOOL_FILES_PER_USER = knob.integer(
    "MAX_SPOOL_FILES_PER_USER",
    1_000_000,
    "The most spooled files and folders for one user.",
    minimum=0,
)
SPOOL_RETENTION = knob.integer(
    "SPOOL_RETENTION",
    10 * 24 * 3600,
    "Seconds that a spooled cluster's outputs wait to be fetched, once it has left the queue.",
    minimum=0,
)
SPOOL_RETENTION_AFTER_FETCH = knob.integer(
    "SPOOL_RETENTION_AFTER_FETCH",
    30,
    "Seconds that they stay after the last of them was fetched.",
    minimum=0,
)
SPOOL_UPLOAD_TIMEOUT = knob.integer(
    "SPOOL_UPLOAD_TIMEOUT",
    300,
    "Seconds that a submit may be silent before the inputs that it has sent are deleted.",
    minimum=1,
)
