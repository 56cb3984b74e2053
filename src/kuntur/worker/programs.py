"""Ask a program of the site's for a report, such as `nvidia-smi`, which a sick driver may hang."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Sequence

from kuntur.errors import KunturError


def output_of(command: Sequence[str], seconds: float) -> str:
    """Raises a KunturError whose cause goes on from the command: "exited with status 2"."""
    try:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="surrogateescape",
            start_new_session=True,
        )
    except OSError as error:
        raise KunturError(f"cannot be run: {error.strerror}") from None
    try:
        output, complaint = process.communicate(timeout=seconds)
    except subprocess.TimeoutExpired:
        with contextlib.suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
        # A process that is stuck in a driver does not die, so the wait for it is bounded too.
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.communicate(timeout=1)
        raise KunturError(f"gave no answer in {seconds:g} seconds") from None
    if process.returncode:
        said = " ".join(f"{output} {complaint}".split())[-300:]
        raise KunturError(f"exited with status {process.returncode}" + (said and f": {said}"))
    return output
