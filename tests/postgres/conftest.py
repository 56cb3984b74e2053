import pytest


@pytest.fixture(autouse=True)
def _choosing_their_own(only_sqlite):
    """These tests say for themselves which pool has which database."""
