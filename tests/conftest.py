"""What all tests share: real pools, seeded property tests, and skips that CI counts as failures."""

import os
import socket
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# It is a plugin, and `support.pools` imports it before pytest does.
pytest.register_assert_rewrite("support.databases")

from support.pools import KNOBS, NO_CONTAINERS, PersonalPool  # noqa: E402

pytest_plugins = ["support.accounts", "support.databases", "support.shared_pools"]

# Looking for container runtimes would slow every pool's start. tests/containers turns it back on.
os.environ.update(NO_CONTAINERS)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


# Other people's files are not in the repository, and a whole HTCondor takes minutes to install.
EXCUSES = ("there is no corpus", "run `benchmarks/htcondor install`")


def _fail_if_skipped(report):
    is_excused = report.skipped and any(words in str(report.longrepr) for words in EXCUSES)
    if report.skipped and not is_excused and os.environ.get("KUNTUR_TEST_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"skipped, though everything should be installed: {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_if_skipped((yield))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty current folder."""
    path = tmp_path / "work"
    path.mkdir()
    monkeypatch.chdir(path)
    return path


@pytest.fixture(scope="session")
def _common_pool(tmp_path_factory):
    """Behind `pool`. A folder or a module that needs other settings defines its own."""
    pool = PersonalPool(tmp_path_factory.mktemp("pool"))
    yield from pool.kept_up(*KNOBS)


@pytest.fixture
def pool(_common_pool, folder):
    """A running pool that tests share in turn. Its queue is empty; its history is not."""
    yield _common_pool
    _common_pool.empty_queue()


@pytest.fixture
def default_pool(folder):
    """The pool of a user who names no home, at a path as long as a long host name makes it."""
    with tempfile.TemporaryDirectory(dir="/tmp") as user:
        state = Path(user, "a-long-way-down-to-the-state-folder")
        pool = PersonalPool(Path(user), state / "kuntur" / socket.gethostname().partition(".")[0])
        del pool.environ["KUNTUR_HOME"]
        pool.environ |= {"HOME": user, "XDG_STATE_HOME": str(state)}
        pool.up(*KNOBS)
        yield pool
        pool.down()


@pytest.fixture
def own_pool(tmp_path, folder):
    """A pool that has never run, for a test that configures, stops or breaks it."""
    pool = PersonalPool(tmp_path)
    yield pool
    pool.down()
