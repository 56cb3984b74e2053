"""Knobs that describe this machine, and where Kuntur keeps its files on it."""

from kuntur.formats.config.knob import boolean, integer, label, path, text, words

LOCAL_DIR = path("LOCAL_DIR", "$(KUNTUR_HOME)", "The root of the pool's folders.", restart=True)
LOG = path("LOG", "$(LOCAL_DIR)/log", "The folder for the pool's own logs.", restart=True)
SPOOL = path("SPOOL", "$(LOCAL_DIR)/spool", "The folder for the server's state.", restart=True)
EXECUTE = path("EXECUTE", "$(LOCAL_DIR)/execute", "The folder for jobs' sandboxes.", restart=True)

LOCAL_CONFIG_DIR = words(
    "LOCAL_CONFIG_DIR", "", "Folders of more configuration, read after the `KUNTUR_CONFIG` file."
)
LOCAL_CONFIG_FILE = text(
    "LOCAL_CONFIG_FILE", "", "Files to read after those folders, or a command that ends in a pipe."
)
REQUIRE_LOCAL_CONFIG_FILE = boolean(
    "REQUIRE_LOCAL_CONFIG_FILE", True, "Whether a missing `LOCAL_CONFIG_FILE` is an error."
)
LOCAL_CONFIG_DIR_EXCLUDE_REGEXP = text(
    "LOCAL_CONFIG_DIR_EXCLUDE_REGEXP",
    r"^[.#]|(~|\.(pl|py|sh|bak|orig|swp|rpmsave|rpmnew|dpkg-old|dpkg-dist|cfsaved))$",
    "Names to skip in a folder of configuration.",
)

FULL_HOSTNAME = label(
    "FULL_HOSTNAME", "$(DETECTED_FULL_HOSTNAME)", "This machine's name in the pool.", restart=True
)
HOSTNAME = label(
    "HOSTNAME", "$(DETECTED_HOSTNAME)", "This machine's name without its domain.", restart=True
)
UID_DOMAIN = label(
    "UID_DOMAIN", "$(FULL_HOSTNAME)", "Machines that agree on it share accounts.", restart=True
)
FILESYSTEM_DOMAIN = label(
    "FILESYSTEM_DOMAIN", "$(FULL_HOSTNAME)", "Machines that agree on it share users' files."
)

ARCH = text("ARCH", "$(DETECTED_ARCH)", "The kind of processor, such as `X86_64`.")
OPSYS = text("OPSYS", "$(DETECTED_OPSYS)", "The operating system: `LINUX`.")
OPSYSANDVER = text(
    "OPSYSANDVER", "$(DETECTED_OPSYSANDVER)", "The distribution and release, such as `Debian12`."
)
OPSYSNAME = text("OPSYSNAME", "$(DETECTED_OPSYSNAME)", "The distribution, such as `Debian`.")
OPSYSSHORTNAME = text("OPSYSSHORTNAME", "$(DETECTED_OPSYSNAME)", "The distribution's short name.")
OPSYSLONGNAME = text(
    "OPSYSLONGNAME", "$(DETECTED_OPSYSLONGNAME)", "The distribution's own description of itself."
)
OPSYSMAJORVER = integer(
    "OPSYSMAJORVER", "$(DETECTED_OPSYSMAJORVER)", "The distribution's major release."
)
OPSYSVER = integer("OPSYSVER", "$(DETECTED_OPSYSVER)", "100 times the major, plus the minor.")

COUNT_HYPERTHREAD_CPUS = boolean(
    "COUNT_HYPERTHREAD_CPUS", True, "Whether `DETECTED_CPUS` counts hardware threads or cores."
)
NUM_CPUS = integer(
    "NUM_CPUS", "$(DETECTED_CPUS_LIMIT)", "The cores that this machine offers to jobs.", minimum=0
)
MEMORY = integer(
    "MEMORY", "$(DETECTED_MEMORY)", "The MiB of memory that this machine offers to jobs.", minimum=1
)
