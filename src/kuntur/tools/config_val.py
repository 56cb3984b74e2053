"""`condor_config_val NAME...` inside a job: the settings of the machine that runs it."""

from __future__ import annotations

import errno
import os
import sys

from .chirp_client import Connection, explain
from .namesakes import hand_over


def main(arguments: list[str]) -> int:
    needs_worker = any(name.lower() != "libexec" for name in arguments)
    has_worker = os.path.exists(os.environ.get("_CONDOR_CHIRP_CONFIG", ""))
    if not arguments or any(word[:1] == "-" for word in arguments) or needs_worker > has_worker:
        return hand_over(arguments, "NAME...")
    status = 0
    for name in arguments:
        try:
            print(_look_up(name), flush=True)
        except OSError as error:
            why = explain(error)
            is_unset = error.errno == errno.ENOENT
            print(f"Not defined: {name}" if is_unset else f"{name}: {why}", file=sys.stderr)
            status = 1
    return status


def _look_up(name: str) -> str:
    if name.lower() == "libexec":
        return os.path.dirname(sys.argv[0])
    for variable, value in os.environ.items():
        if variable.lower() == f"_condor_{name.lower()}" and value:
            return value
    return os.fsdecode(Connection().ask_for_data("kuntur_config", name))
