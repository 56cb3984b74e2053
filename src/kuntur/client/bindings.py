"""The requests of `kuntur bindings`. Not part of the public API."""

import hashlib
import os
from pathlib import Path

from kuntur.client.transport import Transport
from kuntur.errors import PoolError
from kuntur.formats import client_config
from kuntur.formats.config import load_config
from kuntur.host.home import default_home, replace_file
from kuntur.protocol.bindings import ROUTE, Listening
from kuntur.protocol.codec import Decoder


def turn_on() -> Path:
    """Returns the path of a configuration for HTCondor's clients."""
    transport = Transport.find()
    transport.keep_pool_running()
    port = transport.call("PUT", ROUTE, None, Decoder[Listening](Listening)).port
    config, folder = load_config(transport.home.path), _folder(transport)
    address, file = folder / "address", folder / "condor_config"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o755)
        replace_file(address, client_config.address_text(config, port), 0o644)
        replace_file(file, client_config.config_text(config, port, address), 0o644)
    except OSError as error:
        raise PoolError(
            f"cannot write the clients' configuration in {folder}: {error.strerror}",
            remedy="Make room there, or for a shared pool set XDG_STATE_HOME to a folder of yours.",
        ) from None
    return file


def turn_off() -> None:
    Transport.find().exchange("DELETE", ROUTE, b"")


def _folder(transport: Transport) -> Path:
    """A configuration can run commands, so it is never in a folder that is another user's."""
    if transport.home.path.stat().st_uid == os.geteuid():
        return transport.home.path / "bindings"
    pool = hashlib.sha256(os.fsencode(transport.home.path)).hexdigest()[:12]
    return default_home() / f"bindings-{pool}"
