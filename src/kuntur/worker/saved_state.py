"""What a worker leaves in its home for the next: its key, its drains, its keys for servers."""

import contextlib
import logging
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from kuntur.files import kernel
from kuntur.host.endpoints import Endpoint
from kuntur.host.home import Home, replace_file
from kuntur.machine.peers import Badge
from kuntur.protocol import link
from kuntur.protocol.codec import Decoder, MalformedMessage, encode

T = TypeVar("T")


def badge_of(home: Home, name: str) -> Badge:
    """The name and the place are part of the secret, so that a copy of a home is a new worker."""
    path = home.run / "worker.key"
    if not (path.exists() and (secret := path.read_text(errors="replace").strip())):
        replace_file(path, secret := secrets.token_hex(32), 0o600)
    boot = ""
    with contextlib.suppress(OSError):
        boot = kernel.boot_id()[:13]
    return Badge(name, ascii((secret, name, str(home.path.resolve()))), boot)


def drains_of(home: Home) -> dict[str, link.Drain]:
    return _recall(home.run / "worker.drains", dict[str, link.Drain])


def keep_drains(home: Home, drains: dict[str, link.Drain]) -> None:
    _keep(home.run / "worker.drains", drains)


def name_servers(home: Home, servers: Sequence[Endpoint]) -> dict[str, Endpoint]:
    """Give each server a key that it keeps through new tokens and addresses.

    A pool and a restored copy of it have one id, and are told apart by their addresses.
    """
    path = home.run / "worker.servers"
    before = _recall(path, dict[str, str])
    places = {f"{server.key} {server.name}": server for server in servers}
    keys = {place: before[place] for place in places if place in before}
    for place, server in places.items():
        if place not in keys:
            is_taken = server.key in keys.values()
            keys[place] = f"{server.key}-{secrets.token_hex(4)}" if is_taken else server.key
    if keys != before:
        _keep(path, keys)
    return {keys[place]: server for place, server in places.items()}


def _recall(path: Path, shape: type[dict[str, T]]) -> dict[str, T]:
    try:
        return Decoder[dict[str, T]](shape)(path.read_bytes())
    except FileNotFoundError:
        return {}
    except (OSError, MalformedMessage) as error:
        logging.warning("ignoring %s, which cannot be read: %s", path, error)
        return {}


def _keep(path: Path, record: dict[str, Any]) -> None:
    try:
        if record:
            replace_file(path, encode(record).decode(), 0o600)
        else:
            path.unlink(missing_ok=True)
    except OSError as error:
        logging.warning("cannot write %s for the next worker: %s", path, error.strerror)
