import os
import shutil
import subprocess
from pathlib import Path

import pytest
from support.pools import PersonalPool

_CONFIG = """
CONDOR_HOST = 127.0.0.1
NETWORK_INTERFACE = 127.0.0.1
NO_DNS = True
DEFAULT_DOMAIN_NAME = example.org
"""


@pytest.fixture(scope="session")
def htcondor(tmp_path_factory):
    """Runs one of HTCondor's own commands, with no pool behind it."""
    folder = os.environ.get("HTCONDOR_UTILS_BIN")
    if not folder or not Path(folder, "condor_q").exists():
        pytest.skip("HTCONDOR_UTILS_BIN does not name the bin folder of htcondor-utils")
    config = tmp_path_factory.mktemp("htcondor") / "config"
    config.write_text(_CONFIG)
    environ = os.environ | {"CONDOR_CONFIG": str(config)}

    def run(name, *words):
        command = [Path(folder, name), *words]
        return subprocess.run(command, env=environ, capture_output=True, text=True, timeout=60)

    return run


@pytest.fixture(scope="session")
def no_pool(tmp_path_factory):
    """The commands, for tests in which they must not start a pool or even make its home."""
    pool = PersonalPool(tmp_path_factory.mktemp("no-pool"))
    shutil.rmtree(pool.home.path, ignore_errors=True)  # which may name a database
    pool.run("kuntur", "shims", pool.shims)
    yield pool
    assert not pool.home.path.exists()
