"""Move a pool to PostgreSQL. Not part of the public API."""

import subprocess
from collections.abc import Iterator

from kuntur.client import personal
from kuntur.client.transport import Transport
from kuntur.errors import PoolError
from kuntur.formats.config import knobs, load_config
from kuntur.formats.config.saving import save_settings
from kuntur.formats.macros.template import escaped
from kuntur.host.home import Home
from kuntur.host.spawning import daemon_command, daemon_environment, start_lock


def migrate(url: str) -> Iterator[str]:
    """Yields what to tell the user. The server does it, since root must not open its files."""
    transport = Transport.find()
    home, knob = transport.home, knobs.DATABASE_URL.name
    if transport.is_remote:
        raise PoolError(
            "a pool cannot be moved through a token",
            remedy="Run this on the server's machine, with the server's KUNTUR_HOME.",
        )
    home.create()
    environment = daemon_environment(home) | {f"_CONDOR_{knob}": escaped(url)}
    if not load_config(home.path, environ=environment)[knobs.DATABASE_URL]:
        raise PoolError("the URL is empty", remedy="Write postgresql://USER@HOST/DATABASE.")
    with start_lock(home):
        was_running = _stop_server(home)
        command = daemon_command(home, "server", "-", "--move")
        done = subprocess.run(command, env=environment, cwd="/", capture_output=True, text=True)
        if not done.returncode:
            save_settings(home.path, [f"{knob}={environment[f'_CONDOR_{knob}']}"])
    if was_running:
        transport.start_pool()
    if done.returncode:
        raise PoolError(f"nothing was moved: {done.stderr.strip().removeprefix('ERROR: ')}")
    yield done.stdout.strip()
    yield f"{knob} is saved." + " Start the server again." * home.is_shared()


def _stop_server(home: Home) -> bool:
    if (pid := home.pid("server")) is None:
        return False
    if home.is_shared():
        raise PoolError(
            f"the server in {home.path} is running, as process {pid}",
            remedy="Stop it first. Running jobs go on until it is back.",
        )
    personal.stop_role(home, "server")
    return True
