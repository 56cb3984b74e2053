"""The remote shell that mpirun calls as `shell HOST WORDS`. It hands the hub its streams."""

from __future__ import annotations

import marshal
import os
import socket
import struct
import sys

from . import FOLDER_VARIABLE

FAILED = 255  # as with ssh


def main(arguments: list[str]) -> int:
    if FOLDER_VARIABLE not in os.environ or len(arguments) < 2:
        sys.stderr.write("kuntur-mpi-shell: this is a part of kuntur-mpirun. Run that instead.\n")
        return FAILED
    with socket.socket(socket.AF_UNIX) as hub:
        try:
            hub.connect(f"{os.environ[FOLDER_VARIABLE]}/hub")
            streams = (socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("3i", 0, 1, 2))
            hub.sendmsg([b"\0"], [streams])
            hub.sendall(marshal.dumps((arguments[0], " ".join(arguments[1:]))))
            status = hub.recv(1)
        except OSError as error:
            sys.stderr.write(f"kuntur-mpirun: cannot reach the job's nodes: {error}\n")
            return FAILED
    return status[0] if status else FAILED
