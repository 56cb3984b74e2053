"""The invariants hold through every storm, and afterwards every job finishes."""

from collections import Counter

import pytest

from simulator.scenario import SEEDS, run_seed

AT_A_TIME = 60


@pytest.mark.parametrize("first", range(0, SEEDS, AT_A_TIME))
def test_pool_weathers_the_storm(first):
    counts = sum(map(run_seed, range(first, first + AT_A_TIME)), Counter())

    # Or the storm has gone soft, and proves nothing.
    assert all(counts[f"ended by {who}"] for who in ("job", "lease", "machine", "user"))
    assert all(counts[f"event {number:03}"] for number in (10, 11, 14, 15, 22, 23, 24))
    assert counts["gangs' starts"] > counts["gangs"] > 0
    assert counts["waits for room"] > counts["offers handed back"] > 0


def test_a_seed_decides_everything():
    assert run_seed(7) == run_seed(7) != run_seed(8)
