"""Matching skips what it believes cannot start. `kuntur why` looks at all, and must agree."""

import random

import pytest

from kuntur.classad import parse
from kuntur.scheduler.explain.standing import standing_of


def random_job(chance):
    job = {
        "RequestCpus": chance.choice([1, 1, 1, 2, 4]),
        "RequestMemory": chance.choice([128, 128, 1500, 4000]),
        "RequestGPUs": chance.choice([0] * 8 + [1, 2]),
        "RunsFor": chance.randint(0, 6),
        "JobPrio": chance.randint(0, 2),
    }
    if chance.random() < 0.3:
        job["ConcurrencyLimits"] = chance.choice(["x", "x:2", "x:3", parse("TARGET.Net")])
    if chance.random() < 0.5:
        job["AccountingGroup"] = chance.choice(["a.u", "a.x.u", "b.u", "nice-user.u"])
    return job


@pytest.mark.parametrize("seed", range(6))
def test_no_job_that_could_start_is_overlooked_and_all_start_in_the_end(sim, seed):
    chance = random.Random(seed)
    sim.configure(
        *("X_LIMIT = 3", "NET0_LIMIT = 2", "GROUP_NAMES = a, a.x, b", "PRIORITY_HALFLIFE = 20"),
        *("GROUP_QUOTA_a = 6", "GROUP_QUOTA_a.x = 4", "GROUP_QUOTA_DYNAMIC_b = 0.9"),
        f"GROUP_ACCEPT_SURPLUS_a.x = {chance.random() < 0.5}",
        f"GROUP_AUTOREGROUP_b = {chance.random() < 0.5}",
        f"RESERVATION_TIME = {chance.choice([2, 300])}",
    )
    for number in range(chance.randint(1, 3)):
        gpus = {"GPU-0": {}, "GPU-1": {}} if chance.random() < 0.4 else None
        sim.add_worker(cpus=chance.choice([2, 4, 8]), gpus=gpus, Net=f"NET{number % 2}")

    while sim.clock < 20 or sim.running():
        if sim.clock < 20:
            sim.submit(chance.randint(1, 3), owner=chance.choice("abc"), **random_job(chance))
            if chance.random() < 0.1:
                sim.configure(f"X_LIMIT = {chance.randint(2, 4)}")
        sim.advance(1)
        classes = sim.scheduler.queue.idle.classes.values()
        waits = {standing_of(sim.scheduler, each).waits_for for each in classes}
        assert "next" not in waits, f"at second {sim.clock}"

    assert waits <= {"unmatchable", "over_limit"}
