"""What the configuration asks of each process's log."""

import logging
import re

from kuntur.errors import ConfigError
from kuntur.formats.config import knobs
from kuntur.host.daemon import Daemon
from kuntur.host.home import Role
from kuntur.host.reloading import LiveConfig
from kuntur.protocol.starter import SetLogging

_FLAGS = {
    "server": (
        knobs.SCHEDD_DEBUG,
        knobs.SHADOW_DEBUG,
        knobs.NEGOTIATOR_DEBUG,
        knobs.COLLECTOR_DEBUG,
    ),
    "worker": (knobs.STARTD_DEBUG,),
    "starter": (knobs.STARTER_DEBUG,),
}
_ROTATION = {
    "server": (knobs.MAX_SCHEDD_LOG, knobs.MAX_NUM_SCHEDD_LOG),
    "worker": (knobs.MAX_STARTD_LOG, knobs.MAX_NUM_STARTD_LOG),
    "starter": (knobs.MAX_STARTER_LOG, knobs.MAX_NUM_STARTER_LOG),
}
# The other flags choose a topic or a line's heading, and many configurations set some of them.
_VERBOSE_FLAG = re.compile(r"(D_)?(FULLDEBUG|ALL|ANY|VERBOSE)(:1)?|\w+:[23]", re.IGNORECASE)


def log_settings(config: LiveConfig, role: Role) -> SetLogging:
    current = config.current
    flags = re.split(r"[\s,|]+", " ".join(current[k] for k in (knobs.ALL_DEBUG, *_FLAGS[role])))
    level = "DEBUG" if any(map(_VERBOSE_FLAG.fullmatch, flags)) else current[knobs.LOG_LEVEL]
    max_bytes, backups = _ROTATION[role]
    return SetLogging(
        str(config.at_start[knobs.LOG]),
        logging.getLevelNamesMapping()[level],
        current[max_bytes],
        current[backups],
    )


def apply_log_settings(daemon: Daemon, config: LiveConfig) -> None:
    wanted = log_settings(config, daemon.role)
    try:
        daemon.configure_logging(wanted.folder, wanted.level, wanted.max_bytes, wanted.backups)
    except OSError as error:
        raise ConfigError(
            f"cannot write the {daemon.role}'s log in {wanted.folder}: {error.strerror}",
            remedy="Make that folder writable, or set LOG to another.",
        ) from None
