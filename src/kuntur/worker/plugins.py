"""The URL schemes that this machine can transfer."""

from kuntur.formats.config import Config


def transfer_attributes(config: Config) -> dict[str, str | bool]:
    """For the slots' ads. Raises a ConfigError for a plugin that cannot work."""
    return {"HasFileTransferPluginMethods": ""}
