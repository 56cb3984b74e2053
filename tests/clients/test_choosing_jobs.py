"""The ways in which a Python program may say which jobs, action or state it means."""

import pytest

HELD = "executable = /bin/true\nhold = true\nqueue 2"


def test_a_list_may_mix_submissions_and_ids(pool):
    first, second, _ = (pool.api.submit(text=HELD) for _ in range(3))
    last = pool.submit(HELD)

    assert pool.api.wait([first, second, f"{last}.1"], timeout=0).held == 5
    assert [each.count for each in pool.api.why([first], states="held")] == [2]


def test_an_unknown_action_or_state_is_a_mistake_in_the_call(pool):
    with pytest.raises(ValueError, match="no action 'rm': choose among hold"):
        pool.api.act("rm", 1)
    with pytest.raises(ValueError, match="no state 'hold'"):
        pool.api.why(1, states=["hold"])
