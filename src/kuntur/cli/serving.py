"""`kuntur server`, `kuntur worker` and the hidden `kuntur starter`."""

import os
import sys
from pathlib import Path

import click

from kuntur.cli import output
from kuntur.client import serving
from kuntur.client.locating import service_home
from kuntur.host.home import Home, Role

_settings = click.argument("settings", metavar="[KNOB=VALUE]...", nargs=-1)
_units = click.option(
    "--units",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Do not run: save the arguments, and write systemd units to DIR.",
)


@click.command("server")
@click.option(
    "--listen",
    "address",
    metavar="ADDRESS",
    help="HOST:PORT, [IPV6]:PORT, or :PORT for every address of this machine.",
)
@_units
@_settings
def server(address: str | None, units: Path | None, settings: tuple[str, ...]) -> None:
    """Run the server of a shared pool, in the foreground.

    Its state is in KUNTUR_HOME, which for root is /var/lib/kuntur unless you set it. The address
    and the settings are saved there, so the next start needs no arguments.

    \b
    Examples:
      kuntur server --listen :9618
      kuntur server --listen :9618 --units /etc/systemd/system
    """
    home = service_home("server")
    address = serving.server_address(home, address)
    if units is None:
        earlier = home.saved_address() or ""
        output.warn(serving.claim_for_server(home, address, settings))
        serving.become(home, "server", address, earlier)
    output.warn(serving.prepare(home, settings))
    _install(home, "server", units)
    home.save_address(address)


@click.command("worker")
@click.option(
    "--join",
    "tokens",
    metavar="TOKEN",
    multiple=True,
    help="From `kuntur token join` on the server; once for each server. With -, read from stdin.",
)
@_units
@_settings
def worker(tokens: tuple[str, ...], units: Path | None, settings: tuple[str, ...]) -> None:
    """Offer this machine to a shared pool, in the foreground.

    Its state is in KUNTUR_HOME, which for root is /var/lib/kuntur unless you set it. The tokens and
    the settings are saved there, so the next start needs no arguments. New tokens replace all
    those that were saved.

    \b
    Examples:
      kuntur worker --join TOKEN
      kuntur worker --join TOKEN --join OTHER NUM_CPUS=8    serve two pools with 8 cores
      kuntur worker --join TOKEN --units /etc/systemd/system
    """
    home = service_home("worker")
    if units is None:
        serving.check_vacant(home, "worker")
    given = [token for token in tokens if token != "-"]
    if "-" in tokens:
        given += sys.stdin.read().split() or [""]
    output.warn(serving.prepare_worker(home, given, settings))
    if units is None:
        serving.become(home, "worker", "joined")
    _install(home, "worker", units)


@click.command("starter", hidden=True)
def starter() -> None:
    """Run a worker's starter in the foreground, for a service manager."""
    serving.become(service_home("starter"), "starter")


def _install(home: Home, role: Role, units: Path) -> None:
    for path in serving.write_units(home, role, units):
        output.say(f"Wrote {path}.")
    control = "systemctl" if os.geteuid() == 0 else "systemctl --user"
    output.say(f"Start it with: {control} daemon-reload && {control} enable --now kuntur-{role}")
