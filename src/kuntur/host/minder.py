"""Start a shared server's companion, the worker of its local and scheduler universe jobs.

Those jobs run as their owners, and the server is no longer root by the time one is submitted. So
this small process stays root, and all that the server can ask of it is to start the companion.
"""

import os
import sys

from kuntur.errors import KunturError
from kuntur.host.home import Home
from kuntur.host.spawning import spawn, start_lock


def _start_companion(home: Home) -> None:
    home.create()
    with start_lock(home) as lock:
        assert lock is not None
        if home.pid("starter") is None:
            spawn(home, "starter", lock)
        if home.pid("worker") is None:
            spawn(home, "worker", lock, "companion")


def main() -> None:
    home = Home(sys.argv[1]).companion()
    # A joined worker may share the server's home, and with it these two folders.
    os.environ.update(_CONDOR_LOG=f"{home.path}/log", _CONDOR_EXECUTE=f"{home.path}/execute")
    while os.read(0, 4096):
        try:
            _start_companion(home)
        except (KunturError, OSError) as error:
            print(f"cannot start the worker for local jobs: {error}", file=sys.stderr)


if __name__ == "__main__":
    main()
