import pytest
from support.sharing import SharingPool


@pytest.fixture
def sim(tmp_path):
    pool = SharingPool(tmp_path)
    yield pool
    pool.store.close()
