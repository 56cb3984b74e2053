import os
import shutil
import subprocess

import pytest
from support.pools import PersonalPool
from support.real_tools import OFFLINE_CONFIG, real_tool


@pytest.fixture(scope="session")
def htcondor(tmp_path_factory):
    """Runs one of HTCondor's own commands, with no pool behind it."""
    config = tmp_path_factory.mktemp("htcondor") / "config"
    config.write_text(OFFLINE_CONFIG)
    environ = os.environ | {"CONDOR_CONFIG": str(config)}

    def run(name, *words):
        command = [real_tool(name), *words]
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
