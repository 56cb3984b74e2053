"""A shared pool's server has given up root, which its pilots must allow for."""

import os
import shutil

import pytest

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root's server changes its account")


def test_the_server_stops_without_an_error(new_shared_pool):
    pool = new_shared_pool()

    pool.server.process.terminate()

    assert pool.server.process.wait(60) == 0, pool.server.output.read_text()


@pytest.mark.skipif(not shutil.which("sbatch"), reason="Slurm is not installed")
def test_an_account_without_a_name_gets_no_pilots(new_shared_pool):
    pool = new_shared_pool("CONDOR_IDS=60607.60607")

    refused = pool.run("kuntur", "pilots", "add", "slurm", check=False)

    assert refused.returncode and "uid 60607 has no name" in refused.stderr
