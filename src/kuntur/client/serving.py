"""Turn this process into a shared pool's server or worker. Not part of the public API."""

import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from kuntur.host.home import Home, Role


def become_server(address: str) -> NoReturn:
    home = Home()
    home.create()
    home.shared_marker.touch()
    _become(home, "server", address)


def become_worker(tokens: Sequence[str]) -> NoReturn:
    home = Home()
    home.create()
    home.servers_file.write_text("\n".join(tokens))
    _become(home, "worker", "joined")


def _become(home: Home, role: Role, option: str) -> NoReturn:
    command = [sys.executable, "-P", "-m", f"kuntur.{role}", str(home.path), "-", option]
    os.execv(sys.executable, command)
