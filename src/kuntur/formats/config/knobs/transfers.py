"""Knobs of file transfer."""

from kuntur.formats.config.knob import boolean, expression, integer, optional, path, real, words

MAX_CONCURRENT_UPLOADS = integer(
    "MAX_CONCURRENT_UPLOADS",
    100,
    "The most jobs to which the server sends inputs at once. 0: no limit.",
    minimum=0,
)
MAX_CONCURRENT_DOWNLOADS = integer(
    "MAX_CONCURRENT_DOWNLOADS",
    100,
    "The most jobs from which the server takes outputs or checkpoints at once. 0: no limit.",
    minimum=0,
)
MAX_TRANSFER_INPUT_MB = expression(
    "MAX_TRANSFER_INPUT_MB",
    "-1",
    "The most MiB that the server sends a job with no `max_transfer_input_mb`. -1: no limit.",
)
MAX_TRANSFER_OUTPUT_MB = expression(
    "MAX_TRANSFER_OUTPUT_MB",
    "-1",
    "The most MiB that it takes from a job with no `max_transfer_output_mb`. -1: no limit.",
)
MAX_TRANSFER_OUTPUT_FILES = integer(
    "MAX_TRANSFER_OUTPUT_FILES",
    100_000,
    "The most files and folders in a job's outputs, or in its checkpoint.",
    minimum=2,
)
MAX_CHECKPOINT_MB = integer(
    "MAX_CHECKPOINT_MB", 102_400, "The most MiB in one checkpoint in the spool.", minimum=0
)
TRANSFER_STALL_TIMEOUT = real(
    "TRANSFER_STALL_TIMEOUT",
    60,
    "The seconds of silence from the server, or a web server, after which a worker tries again.",
    minimum=2,
    maximum=86_400,
)
INPUT_CACHE_DIR = path(
    "INPUT_CACHE_DIR",
    "$(LOCAL_DIR)/cache",
    "The folder in which a shared pool's worker keeps inputs for later jobs.",
    restart=True,
)
INPUT_CACHE_MB = optional(
    integer(
        "INPUT_CACHE_MB",
        "",
        "The most MiB in that cache. Unset: a fifth of the room on its disk. 0: no cache.",
        minimum=0,
    )
)
ENABLE_URL_TRANSFERS = boolean(
    "ENABLE_URL_TRANSFERS", True, "Whether the machine transfers files from and to URLs."
)
FILETRANSFER_PLUGINS = words(
    "FILETRANSFER_PLUGINS", "", "Programs that transfer URLs. For one scheme, the last wins."
)
STARTER_DISABLE_USER_SUPPLIED_TRANSFER_PLUGINS = boolean(
    "STARTER_DISABLE_USER_SUPPLIED_TRANSFER_PLUGINS",
    False,
    "Whether the machine refuses to run a job's own `transfer_plugins`.",
)
MAX_FILE_TRANSFER_PLUGIN_LIFETIME = integer(
    "MAX_FILE_TRANSFER_PLUGIN_LIFETIME",
    72_000,
    "The most seconds for one run of a plugin, or one transfer of an http or https URL.",
    minimum=1,
    maximum=2**21,
)
URL_TRANSFER_RETRIES = integer(
    "URL_TRANSFER_RETRIES",
    4,
    "How often an http or https transfer is repeated after a fault that may pass.",
    minimum=0,
    maximum=100,
)
