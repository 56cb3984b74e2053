"""Knobs of Chirp, and of the tools that jobs find on a worker."""

from kuntur.formats.config.knob import boolean, integer, path, text, words

LIBEXEC = path(
    "LIBEXEC",
    "$(LOCAL_DIR)/libexec",
    "The folder into which Kuntur writes tools for jobs, such as `condor_chirp`.",
    restart=True,
)

ENABLE_CHIRP = boolean("ENABLE_CHIRP", True, "Whether this machine gives jobs Chirp at all.")
ENABLE_CHIRP_IO = boolean("ENABLE_CHIRP_IO", True, "Whether jobs may reach files through Chirp.")
ENABLE_CHIRP_UPDATES = boolean(
    "ENABLE_CHIRP_UPDATES", True, "Whether jobs may use `get_job_attr`, `set_job_attr` and `ulog`."
)
ENABLE_CHIRP_DELAYED = boolean(
    "ENABLE_CHIRP_DELAYED", True, "Whether jobs may use `set_job_attr_delayed`."
)
CHIRP_DELAYED_UPDATE_PREFIX = words(
    "CHIRP_DELAYED_UPDATE_PREFIX",
    "Chirp*",
    "The attributes that `set_job_attr_delayed` may set. `*` stands for any text.",
)
CHIRP_DELAYED_UPDATE_MAX_ATTRS = integer(
    "CHIRP_DELAYED_UPDATE_MAX_ATTRS",
    100,
    "The most attributes that one job may set with `set_job_attr_delayed`.",
    minimum=0,
)
MAX_REMOTE_SPOOL_MB = integer(
    "MAX_REMOTE_SPOOL_MB",
    64,
    "The MiB that a parallel job may keep in `_CONDOR_REMOTE_SPOOL_DIR`.",
    minimum=0,
)

OPENMPI_INSTALL_PATH = text(
    "OPENMPI_INSTALL_PATH",
    "$(DETECTED_OPENMPI)",
    "For `openmpiscript`: the folder that holds Open MPI's `bin/mpirun`.",
)
OPENMPI_EXCLUDE_NETWORK_INTERFACES = text(
    "OPENMPI_EXCLUDE_NETWORK_INTERFACES",
    "docker0,virbr0",
    "For `openmpiscript`: the interfaces that Open MPI must not use.",
)
