"""Turn this process into one of a shared pool's. Not part of the public API."""

import contextlib
import os
import stat
import sys
from collections.abc import Sequence
from http.client import HTTPException
from pathlib import Path
from typing import NoReturn

from kuntur.client import personal
from kuntur.errors import PoolError
from kuntur.formats.config import knobs, load_config
from kuntur.host import systemd
from kuntur.host.endpoints import LocalEndpoint
from kuntur.host.home import Home, Role, replace_file
from kuntur.host.remote import endpoint_of
from kuntur.host.spawning import daemon_command, daemon_environment, spawn, start_lock
from kuntur.protocol import api
from kuntur.protocol.codec import Decoder, MalformedMessage


def server_address(home: Home, given: str | None) -> str:
    if (address := home.saved_address() if given is None else given) is None:
        raise PoolError(
            f"no address is saved in {home.path}",
            remedy="Give one, as in `kuntur server --listen :9618`.",
        )
    return address


def prepare_worker(home: Home, tokens: Sequence[str], settings: Sequence[str]) -> list[str]:
    """`prepare`, and save the tokens."""
    if not tokens and not home.is_joined():
        raise PoolError(
            f"no token is saved in {home.path}",
            remedy="Get one with `kuntur token join` on the server, and give it with --join.",
        )
    servers = {token: endpoint_of(token) for token in map(str.strip, tokens)}
    by_pool = {(server.key, server.name): token for token, server in servers.items()}
    warnings = prepare(home, settings)
    if tokens:
        replace_file(home.servers_file, "".join(f"{token}\n" for token in by_pool.values()), 0o600)
    return warnings


def claim_for_server(home: Home, address: str, settings: Sequence[str]) -> list[str]:
    """`prepare`, and make the home a shared pool's.

    A script that asks whether the server is up yet may have started a personal pool there. One that
    has no job, and that nobody asked for with `kuntur up`, gives way.
    """
    if not _is_personal(home):
        check_vacant(home, "server")
    home.create()
    with start_lock(home):
        gives_way = _is_personal(home) and _is_unused(home)
        warnings = prepare(home, settings, despite_personal_pool=gives_way)
        if not home.is_shared():
            home.save_address(address)  # from here on, no command starts a pool
    if gives_way:
        personal.stop(home)
    if set(load_config(home.path)[knobs.NETWORK_INTERFACE]) - {"*", address.rpartition(":")[0]}:
        warnings.append(
            "NETWORK_INTERFACE applies only to workers. Give the server's address to --listen."
        )
    return warnings


def _is_personal(home: Home) -> bool:
    return not home.is_shared() and not home.is_joined()


def _is_unused(home: Home) -> bool:
    if home.stay_marker.exists():
        return False
    with contextlib.closing(LocalEndpoint(home).connection()) as connection:
        try:
            connection.request("GET", f"{api.PREFIX}/pool")
            status = Decoder[api.PoolStatus](api.PoolStatus)(connection.getresponse().read())
        except (OSError, HTTPException, MalformedMessage):
            return False
    return status.queued == 0


def check_vacant(home: Home, role: Role) -> None:
    if (pid := home.pid(role)) is not None:
        raise PoolError(
            f"a {role} is already running in {home.path}, as process {pid}",
            remedy="Stop it first, or give this one a KUNTUR_HOME of its own.",
        )


def write_units(home: Home, role: Role, folder: Path) -> list[Path]:
    environment = daemon_environment(home)
    kept = {k: v for k, v in environment.items() if k in ("KUNTUR_HOME", "KUNTUR_CONFIG")}
    roles: list[Role] = ["worker", "starter"] if role == "worker" else [role]
    return systemd.write_units(roles, folder, os.path.abspath(sys.argv[0]), kept)


def become(home: Home, role: Role, *options: str) -> NoReturn:
    """A new program, so that no token stays on its command line."""
    if role == "worker":
        _start_starter(home)
    environment = daemon_environment(home)
    os.chdir("/")
    os.execve(sys.executable, daemon_command(home, role, "-", *options), environment)


def prepare(
    home: Home, settings: Sequence[str], *, despite_personal_pool: bool = False
) -> list[str]:
    """Make the home, save the settings, and return the configuration's warnings."""
    home.create()
    is_in_use = not despite_personal_pool and (home.pid("server") or home.pid("starter"))
    if is_in_use and _is_personal(home):
        raise PoolError(
            f"a personal pool is running in {home.path}",
            remedy="Stop it with `kuntur down`, or set KUNTUR_HOME to another folder.",
        )
    # Users pass through it, to the server's socket and to their sandboxes.
    home.path.chmod(home.path.stat().st_mode | stat.S_IXGRP | stat.S_IXOTH)
    os.umask(0o022)  # and their commands read its configuration
    return personal.save_and_check(home, settings)


def _start_starter(home: Home) -> None:
    with start_lock(home) as lock:
        assert lock is not None
        if home.pid("starter") is None:
            spawn(home, "starter", lock)
