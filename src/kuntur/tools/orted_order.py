"""`get_orted_cmd.sh NODE COMMAND...`, which `openmpiscript` gives mpirun in place of ssh.

It leaves the command in the remote spool, where that node's `orted_launcher.sh` waits for it.
"""

from __future__ import annotations

import os
import sys

from .chirp_client import Connection, explain


def order_file(node: str) -> str:
    return f"{os.environ.get('_CONDOR_REMOTE_SPOOL_DIR', '')}/orted_cmd.{node}"


def leave_order(node: str, command: bytes) -> None:
    """Under its name it is whole."""
    chirp, path = Connection(), order_file(node)
    chirp.ask("putfile", f"{path}.new", 0o600, len(command))
    chirp.send(command)
    chirp.result()
    chirp.ask("rename", f"{path}.new", path)
    chirp.close()


def main(arguments: list[str]) -> int:
    if len(arguments) < 2 or not arguments[0].isdigit():
        print("Usage: get_orted_cmd.sh NODE COMMAND...", file=sys.stderr)
        return 1
    try:
        # A daemon that left for the background would let its node end.
        words = [word for word in arguments[1:] if word != "--daemonize"]
        leave_order(arguments[0], os.fsencode(" ".join(words)))
    except OSError as error:
        why = explain(error)
        print(f"get_orted_cmd.sh: cannot reach node {arguments[0]}: {why}", file=sys.stderr)
        return 1
    return 0
