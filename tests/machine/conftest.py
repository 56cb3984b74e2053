import os

import pytest

from kuntur.formats.config import load_config
from kuntur.host.home import Home
from kuntur.host.reloading import LiveConfig
from kuntur.worker.discovery import Hardware, describe_machine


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
        return describe_machine(live, Hardware(tmp_path / "execute"), Home(tmp_path))

    return describe
