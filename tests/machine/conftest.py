import os

import pytest
from support import nvidia
from support.pools import PersonalPool
from support.probes import request

from kuntur.formats.config import load_config
from kuntur.host.home import Home
from kuntur.host.reloading import LiveConfig
from kuntur.worker.discovery import Hardware, describe_machine
from kuntur.worker.posts import Duty, post_of


@pytest.fixture
def tools(tmp_path, monkeypatch):
    """The only folder on the PATH, so that this machine's own GPUs and runtimes play no part."""
    folder = tmp_path / "tools"
    folder.mkdir()
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return folder


@pytest.fixture
def describe(tmp_path, tools):
    """The settings of a machine with 8 cores, 8000 MiB and 8 GiB of disk. `lines` start at 2."""

    def describe(*lines):
        folder = tmp_path / "config.d"
        folder.mkdir(exist_ok=True)
        (folder / "base").write_text("NUM_CPUS = 8\nMEMORY = 8000\nDISK = 8388608\n")
        (folder / "site").write_text(os.linesep.join(["NETWORK_HOSTNAME = host", *lines, ""]))
        live = LiveConfig(lambda: load_config(tmp_path, subsystem="STARTD", environ={}))
        post = post_of(Home(tmp_path), Duty.PERSONAL)
        return describe_machine(live, Hardware(tmp_path / "execute"), post.pool_home, post)

    return describe


@pytest.fixture(scope="session")
def _machine_pool(tmp_path_factory):
    pool = PersonalPool(tmp_path_factory.mktemp("machine"))
    nvidia.install(pool.shims, nvidia.T4, nvidia.A100, nvidia.OTHER_A100)
    pool.environ.pop("CUDA_VISIBLE_DEVICES", None)
    yield from pool.kept_up()


@pytest.fixture
def machine(_machine_pool, folder, monkeypatch):
    """Give a running pool with 4 cores and 3 GPUs these settings alone, and return it."""
    pool = _machine_pool
    # A call to the API starts a worker that is missing, which must find the same GPUs.
    monkeypatch.setenv("PATH", pool.environ["PATH"])
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    def configure(*lines):
        base = ["NUM_CPUS = 4", "MEMORY = 4096", "POLLING_INTERVAL = 1"]
        (pool.home.path / "config.d").mkdir(exist_ok=True)
        (pool.home.path / "config.d/test").write_text("\n".join([*base, *lines, ""]))
        status, answer = request(pool, "POST", "/pool/reconfigure")
        assert status == 200, answer
        return pool

    yield configure
    pool.empty_queue()
