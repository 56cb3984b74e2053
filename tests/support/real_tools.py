"""HTCondor's own commands, which judge Kuntur's formats where they are installed."""

import os
from pathlib import Path

import pytest

# With this, a command seeks no pool and looks up no name.
OFFLINE_CONFIG = """\
CONDOR_HOST = 127.0.0.1
NETWORK_INTERFACE = 127.0.0.1
NO_DNS = True
DEFAULT_DOMAIN_NAME = example.org
"""


def real_tool(name):
    """The command's path. Without it, the test is skipped."""
    program = Path(os.environ.get("HTCONDOR_UTILS_BIN", "/absent"), name)
    if not program.exists():
        pytest.skip(f"HTCONDOR_UTILS_BIN does not name a folder with HTCondor's {name}")
    return program
