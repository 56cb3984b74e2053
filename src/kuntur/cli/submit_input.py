"""What `kuntur submit` and `condor_submit` alike take from the process that runs them."""

import contextlib
import os
import re
import sys
from pathlib import Path

from kuntur.cli import output
from kuntur.errors import SubmitError
from kuntur.formats.submit import SubmitText
from kuntur.formats.text import read_stream

DEFINITION = re.compile(r"\s*(\+?[A-Za-z_][\w.]*)\s*=(.*)", re.ASCII | re.DOTALL)  # NAME=VALUE


def standard_input() -> SubmitText:
    if sys.stdin.isatty():
        output.tell("Type a submit description, then Ctrl-D.", "dim")
    return SubmitText(read_stream(sys.stdin.buffer, "<stdin>", error=SubmitError), "<stdin>")


def given_environment() -> dict[str, str]:
    """In the C locale Python sets LC_CTYPE for itself, which `getenv` must not hand to jobs."""
    environ = dict(os.environ)
    with contextlib.suppress(OSError):
        given = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
        environ.pop("LC_CTYPE", None)
        for entry in given:
            if entry.startswith("LC_CTYPE="):
                environ["LC_CTYPE"] = entry.removeprefix("LC_CTYPE=")
    return environ
