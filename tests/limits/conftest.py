"""Each test runs twice: with the best mechanism that this machine has, and without cgroups."""

import pytest
from support.pools import KNOBS, PersonalPool

MODES = {"best": "", "tracking": "off"}


@pytest.fixture(scope="session", params=MODES)
def mode(request):
    return request.param


@pytest.fixture(scope="session")
def _common_pool(mode, tmp_path_factory):
    pool = PersonalPool(tmp_path_factory.mktemp("pool"))
    pool.environ["KUNTUR_CGROUPS"] = MODES[mode]
    yield from pool.kept_up(*KNOBS)


@pytest.fixture
def own_pool(own_pool, mode):
    own_pool.environ["KUNTUR_CGROUPS"] = MODES[mode]
    return own_pool
