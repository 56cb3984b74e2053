"""The invariants hold through every storm, and afterwards every job finishes."""

from collections import Counter

from simulator.scenario import SEEDS, run_seed


def test_pool_weathers_the_storm(pytestconfig):
    """With -vv, four times as many."""
    seeds = SEEDS if pytestconfig.get_verbosity() > 1 else SEEDS // 4
    counts = sum(map(run_seed, range(seeds)), Counter())

    # Or the storm has gone soft, and proves nothing.
    assert all(counts[f"ended by {who}"] for who in ("job", "lease", "machine", "user"))
    assert all(counts[f"event {number:03}"] for number in (10, 11, 14, 15, 22, 23, 24))
    assert counts["gangs' starts"] > counts["gangs"] > 0
    assert counts["waits for room"] > counts["offers handed back"] > 0


def test_a_seed_decides_everything():
    assert run_seed(7) == run_seed(7) != run_seed(8)
