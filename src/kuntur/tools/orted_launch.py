"""`orted_launcher.sh`, which `openmpiscript` runs on each node: become Open MPI's daemon."""

from __future__ import annotations

import contextlib
import errno
import os
import signal
import sys
import time
from typing import NoReturn

from .chirp_client import Connection, explain
from .orted_order import leave_order, order_file

_LONGEST_PAUSE = 1.0
_LONELY_LOOKS = 5
_PASSING = (errno.ENOENT, errno.EAGAIN, errno.ECONNRESET, errno.EPIPE, errno.ETIMEDOUT)


def main(arguments: list[str]) -> int:
    node = os.environ.get("_CONDOR_PROCNO", "")
    if arguments or not node.isdigit() or not os.path.exists(os.getenv("_CONDOR_CHIRP_CONFIG", "")):
        print(
            "orted_launcher.sh: openmpiscript needs `universe = parallel`, and a machine with "
            "ENABLE_CHIRP. `executable = kuntur-mpirun` needs no Chirp.",
            file=sys.stderr,
        )
        return 1
    try:
        command = _await_order(node)
    except OSError as error:
        why = explain(error)
        print(f"orted_launcher.sh: cannot learn what to start: {why}", file=sys.stderr)
        return 1
    return _become(command) if command else 0


def _become(command: bytes) -> NoReturn:
    # Ranks begin in HOME where node 0's folder is out of reach, and their program lies here.
    environment = dict(os.environ, HOME=os.getcwd())
    # Or the nodes of one machine would take each other's shared memory for their own.
    scratch = environment.get("_CONDOR_SCRATCH_DIR", ".")
    environment.setdefault("OMPI_MCA_btl_vader_backing_directory", scratch)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execve("/bin/sh", [b"sh", b"-c", command], environment)


def _await_order(node: str) -> bytes:
    """Empty if mpirun has ended without needing this node."""
    pause, lonely = 0.05, 0
    while True:
        try:
            with contextlib.closing(Connection()) as chirp:
                return chirp.ask_for_data("getfile", order_file(node))
        except OSError as error:
            if error.errno not in _PASSING:
                raise
        lonely = lonely + 1 if node == "0" and _is_only_child() else 0
        if lonely == _LONELY_LOOKS:
            for other in range(1, int(os.environ.get("_CONDOR_NPROCS", "1"))):
                leave_order(str(other), b"")
            return b""
        time.sleep(pause)
        pause = min(pause * 1.3, _LONGEST_PAUSE)


def _is_only_child() -> bool:
    """On node 0 the script waits for us after mpirun, even if that failed before it asked."""
    parent, own = str(os.getppid()).encode(), str(os.getpid())
    for pid in os.listdir("/proc"):
        if pid.isdigit() and pid != own:
            with contextlib.suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb") as file:
                if file.read().rpartition(b")")[2].split()[1] == parent:
                    return False
    try:
        with open(f"/proc/{os.getppid()}/stat", "rb") as file:
            return file.read().rpartition(b")")[2].split()[0] == b"S"
    except OSError:
        return True
