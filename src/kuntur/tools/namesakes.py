"""LIBEXEC is first on a job's PATH, and must not hide the whole command of a tool's name."""

from __future__ import annotations

import os
import sys


def hand_over(arguments: list[str], ability: str) -> int:
    """Become the next such command on the PATH, or else say what this one can do."""
    folder, name = os.path.split(sys.argv[0])
    for other in os.get_exec_path():
        is_libexec = other == folder or os.path.isdir(os.path.join(other, "kuntur_tools"))
        try:
            if not is_libexec:
                os.execv(os.path.join(other, name), [name, *arguments])
        except OSError:
            continue
    print(
        f"{name}: inside a job, this command can only do `{name} {ability}`\n"
        "For the rest, put the folder that `kuntur shims` wrote on the job's PATH.",
        file=sys.stderr,
    )
    return 1
