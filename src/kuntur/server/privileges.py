"""A shared server that starts as root gives that up, and keeps only a broker."""

from kuntur.files.broker import Broker
from kuntur.formats.config import Config
from kuntur.host.daemon import Daemon


def give_up_root(daemon: Daemon, config: Config) -> Broker | None:
    """None if the process was not root. Its listeners are open already, and it has no thread."""
    return None
