import pytest
from support.simulation import SimulatedPool


@pytest.fixture
def sim(tmp_path):
    pool = SimulatedPool(tmp_path)
    yield pool
    pool.store.close()
