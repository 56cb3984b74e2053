"""Shares, quotas and limits on a real pool, as its users and its administrator see them."""

import json

import pytest
from support.pools import until
from support.shared_pools import shared_pool

KNOBS = ("UID_DOMAIN=pool.test", "GROUP_NAMES=physics", "GROUP_QUOTA_physics=1", "XSW_LIMIT=1")


@pytest.fixture(scope="module")
def pool(open_folder):
    with shared_pool(open_folder, *KNOBS) as pool:
        pool.add_worker("UID_DOMAIN=pool.test", "NUM_CPUS=4")
        yield pool
        assert pool.complaints() == []


def submit(pool, user, lines):
    user.write(user.home / "sleep.sub", f"executable = /bin/sleep\narguments = 600\n{lines}\n")
    return pool.run_as(user, "kuntur", "submit", "sleep.sub")


def shares(pool):
    return json.loads(pool.run("kuntur", "users", "--json").stdout)


def in_use(pool):
    return {user["name"].partition("@")[0]: user["in_use"] for user in shares(pool)["users"]}


def test_users_see_what_holds_their_jobs_and_an_administrator_changes_it(pool, two_users):
    owner, stranger = two_users
    submit(pool, owner, "accounting_group = Physics\nqueue 2")
    invented = submit(
        pool, stranger, "concurrency_limits = XSW\naccounting_group_user = x\nqueue 2"
    )

    assert f"so it is charged to {stranger.name}@pool.test" in invented.stderr
    assert in_use(pool) == {f"physics.{owner.name}": 1, stranger.name: 1}
    assert "quota of the group physics: 1 of 1" in pool.run_as(owner, "kuntur", "why").stdout
    assert pool.api.why("2.1")[0].waits_for == "limit"
    table = pool.run_as(stranger, "kuntur", "users").stdout
    assert ["xsw", "1", "1", "1"] in [line.split() for line in table.splitlines()]

    change = ("kuntur", "users", stranger.name, "--set-factor", "5")
    refused = pool.run_as(stranger, *change, check=False)
    assert refused.returncode == 1
    assert "ADMINISTRATOR" in refused.stderr
    pool.run(*change)
    pool.run("kuntur", "reconfig", "XSW_LIMIT=2")
    until(lambda: pool.api.wait(2, timeout=0).running == 2, "the second licensed job")

    pool.server.kill()
    pool.start_server()

    after = shares(pool)
    assert [user["factor"] for user in after["users"]] == [5, 1000]
    assert [(limit["in_use"], limit["maximum"]) for limit in after["limits"]] == [(2, 2)]
    assert [group["in_use"] for group in after["groups"]] == [1, 2]
