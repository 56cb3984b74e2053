"""`condor_chirp` among the shims is the tool that jobs have in LIBEXEC."""

from kuntur.tools.chirp import main

__all__ = ["main"]
