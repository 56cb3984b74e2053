import pytest

from kuntur.classad import parse

ENDLESS = 10**6


def stream(count=150, **attributes):
    """They never end all at once."""
    return [{"RunsFor": 3 + n % 4, **attributes} for n in range(count)]


@pytest.mark.parametrize(
    ("small", "large"),
    [
        ({}, {"RequestCpus": 4}),
        ({"RequestMemory": 1024}, {"RequestMemory": 4000}),
        ({}, {"Requirements": parse("TARGET.Cpus >= 4")}),
        ({"RequestGPUs": 1}, {"RequestGPUs": 4}),
        ({"ConcurrencyLimits": "xsw"}, {"ConcurrencyLimits": "xsw:3"}),
        ({"ConcurrencyLimits": "xsw"}, {"ConcurrencyLimits": "xsw:3", "RequestCpus": 4}),
        ({"AccountingGroup": "a"}, {"AccountingGroup": "a", "RequestCpus": 3}),
    ],
)
@pytest.mark.parametrize("owner", ["user", "stranger"])
def test_a_large_job_is_not_starved_by_small_ones(sim, small, large, owner):
    sim.configure("XSW_LIMIT = 3", "GROUP_NAMES = a", "GROUP_QUOTA_a = 3")
    sim.add_worker(cpus=4, gpus={f"GPU-{n}": {} for n in range(4)})
    sim.submit(each=stream(60, **small), owner=owner)
    sim.advance(5)

    (job,) = sim.submit(JobPrio=1, **large)

    assert sim.seconds_until_start(job, 14)
    sim.advance(10)
    assert len(sim.running()) >= 3


def test_nor_by_a_trickle_that_never_fills_the_machine(sim):
    sim.add_worker(cpus=8)
    sim.submit(owner="stranger", RunsFor=3)
    (job,) = sim.submit(RequestCpus=8)

    for _ in range(5):
        sim.advance(2)
        sim.submit(owner="stranger", RunsFor=3)

    assert sim.starts[job] == 1


def test_small_jobs_are_not_starved_by_a_stream_of_large_ones_either(sim):
    sim.configure("PRIORITY_HALFLIFE = 30")
    sim.add_worker(cpus=4)
    sim.submit(40, owner="large", RequestCpus=4, RunsFor=4)
    sim.submit(each=stream(), owner="small")

    used = sim.core_seconds_by(100)

    assert used.total() >= 0.8 * 400
    assert used["large"] == pytest.approx(used["small"], rel=0.35)


def test_only_the_machine_that_will_be_free_soonest_is_reserved(sim):
    slow = sim.add_worker(cpus=4)
    sim.submit(owner="stranger", RunsFor=ENDLESS)
    sim.advance(30)
    others = [sim.add_worker(cpus=4) for _ in range(2)]
    sim.submit(each=stream(), owner="stranger")
    sim.advance(7)

    (job,) = sim.submit(RequestCpus=4)

    while not sim.starts[job]:
        assert sim.clock < 50
        assert len(slow.starter.running()) == 4
        assert max(len(worker.starter.running()) for worker in others) == 4
        sim.advance(1)


def test_an_endless_job_idles_its_machine_only_once(sim):
    sim.configure("RESERVATION_TIME = 5")
    sim.add_worker(cpus=4)
    sim.submit(owner="stranger", RunsFor=ENDLESS)
    sim.submit(each=stream(), owner="stranger")
    (job,) = sim.submit(RequestCpus=4)

    sim.advance(8)
    assert len(sim.running()) == 1
    sim.advance(6)
    sim.submit(owner="third", RequestCpus=4)

    assert sim.core_seconds_by(40) == {"stranger": 160}
    assert "no job in its way ended in time" in sim.why_one(job)[1]


def test_short_jobs_use_reserved_room_until_the_long_one_in_the_way_ends(sim):
    sim.add_worker(cpus=4)
    sim.submit(owner="third", RunsFor=40)
    sim.submit(each=[{"RunsFor": 2 + n % 2} for n in range(90)], owner="stranger")
    (job,) = sim.submit(RequestCpus=4)
    sim.advance(20)

    assert sim.why_one(job)[0].waits_for == "own_reservation"
    assert sim.core_seconds_by(20) == {"third": 20, "stranger": 60}
    sim.advance(3)
    assert sim.running() == [job]


def test_jobs_that_outlast_a_reservation_only_put_off_the_start(sim):
    sim.configure("RESERVATION_TIME = 1")
    sim.add_worker(cpus=2)
    sim.submit(owner="stranger", RunsFor=6)
    for _ in range(30):
        sim.submit(owner="stranger", RunsFor=12)

    (job,) = sim.submit(RequestCpus=2)

    assert sim.seconds_until_start(job, 80) > 12


def test_why_tells_both_sides_of_a_reservation_and_a_removal_ends_it(sim):
    sim.add_worker(cpus=2)
    *_, small = sim.submit(each=[{"RunsFor": 2}, {"RunsFor": 99}, {}], owner="stranger")
    (large,) = sim.submit(RequestCpus=2)
    sim.advance(2)

    answer, text = sim.why_one(small)
    assert answer.waits_for == "reserved"
    assert f"worker0 is reserved for job {large} of user@domain, which needs 2 cores" in text
    assert sim.why_one(large)[0].waits_for == "own_reservation"

    sim.act("remove", large)
    sim.advance(1)
    assert small in sim.running()


def test_a_user_s_higher_priority_passes_that_user_s_own_reservation(sim):
    sim.add_worker(cpus=2)
    sim.submit(each=[{"RunsFor": 2}, {"RunsFor": 99}, {"RequestCpus": 2}, {}])
    sim.advance(2)
    assert len(sim.running()) == 1

    (urgent,) = sim.submit(JobPrio=1)

    assert urgent in sim.running()


def test_what_a_reserved_job_does_not_need_stays_in_use(sim):
    sim.add_worker(cpus=8, gpus={"GPU-0": {}, "GPU-1": {}})
    sim.submit(each=[{"RunsFor": n} for n in (2, 9, 9)], owner="stranger", RequestGPUs=1)
    (large,) = sim.submit(RequestGPUs=2)
    sim.advance(2)

    sim.submit(8, owner="third")

    assert sim.cores_by() == {"stranger": 1, "third": 6}
    assert sim.seconds_until_start(large, 7) == 7


def test_a_job_that_the_machine_ranks_higher_passes_a_reservation(sim):
    sim.add_worker(cpus=2, Rank=parse('TARGET.Owner == "owner"'))
    sim.submit(each=[{"RunsFor": 2}, {"RunsFor": 99}, {}], owner="stranger")
    (large,) = sim.submit(RequestCpus=2)
    sim.advance(2)
    assert sim.why_one(large)[0].waits_for == "own_reservation"

    (favoured,) = sim.submit(owner="owner")

    assert favoured in sim.running()


def test_a_large_job_is_not_starved_by_another_server_s_small_ones(sim):
    other = sim.add_server()
    sim.add_worker(cpus=4, remote=True)
    other.submit(each=stream(60))

    (job,) = sim.submit(RequestCpus=4)

    answer, text = sim.why_one(job)
    assert answer.waits_for == "other_server"
    assert "worker0 runs its jobs on 4 cores" in text
    assert sim.seconds_until_start(job, 14)
    other.store.close()
