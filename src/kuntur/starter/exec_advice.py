"""Advice on a failed `exec`, in or out of a container.

The errno alone misleads: a script that exists can give "No such file".
"""

import os

HEAD_BYTES = 256
TOO_LONG = "Its arguments and environment are too long; pass them in a file"
NOT_EXECUTABLE = "Make it executable with chmod +x"


def what_is_missing(head: bytes, *, no_loader: str, no_interpreter: str) -> str:
    """For a program that exists, from its first bytes. `no_interpreter` has {} for the path."""
    first_line = head.partition(b"\n")[0]
    if not first_line.startswith(b"#!"):
        return no_loader
    if first_line.endswith(b"\r"):
        return "The script has Windows line endings; convert it with dos2unix"
    return no_interpreter.format(os.fsdecode(b"".join(first_line[2:].split()[:1])))
