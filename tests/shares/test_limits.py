import random

import pytest

from kuntur.classad import parse


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ("xsw", 3),
        ("XSW:2", 1),
        ("xsw, xsw", 1),
        ("xsw:0.5", 6),
        ("xsw:0.3", 10),
        ("xsw:-1", 3),
        ("xsw:nan", 3),
        ("other", 5),
        ("other,xsw", 3),
        ("large.any", 7),
        ("large.db", 2),
        ("large", 5),
    ],
)
def test_as_many_jobs_run_as_their_limits_allow(sim, limits, expected):
    sim.configure(
        "XSW_LIMIT = 3",
        "CONCURRENCY_LIMIT_DEFAULT = 5",
        "CONCURRENCY_LIMIT_DEFAULT_LARGE = 7",
        "Large.DB_LIMIT = 2",
    )
    sim.add_worker(cpus=12)

    sim.submit(12, ConcurrencyLimits=limits)

    assert len(sim.running()) == expected


def test_a_limit_blocks_no_other_job_and_why_names_it(sim):
    sim.configure("XSW_LIMIT = 1")
    sim.add_worker(cpus=4)

    first, second = sim.submit(2, ConcurrencyLimits="xsw")
    free = sim.submit(2)

    assert sim.running() == [first, *free]
    answer, text = sim.why_one(second)
    assert answer.waits_for == "limit"
    assert answer.cause == "It waits for the concurrency limit xsw: 1 of 1 is in use."
    assert "kuntur reconfig XSW_LIMIT=2" in text
    progress = sim.progress(second.cluster)
    assert (progress.unmatchable, progress.settled) == (0, False)
    assert progress.delays == ["too little is left of the concurrency limit xsw"]


def test_only_a_vanilla_job_is_said_to_lack_a_machine(sim):
    sim.configure()
    (vanilla,), (local,) = sim.submit(), sim.submit(JobUniverse=12)

    assert sim.progress(vanilla.cluster).delays == ["no machine is connected to the pool"]
    assert sim.progress(local.cluster).delays == []


def test_a_job_that_needs_more_than_there_is_waits_for_an_administrator(sim):
    sim.configure("XSW_LIMIT = 0")
    sim.add_worker()

    (job,) = sim.submit(ConcurrencyLimits="xsw")

    assert sim.why_one(job)[0].waits_for == "over_limit"
    progress = sim.progress(job.cluster)
    assert progress.settled
    assert progress.obstacles == ["it needs 1 of the concurrency limit xsw, which is 0"]
    sim.configure("XSW_LIMIT = 1")
    assert sim.running() == [job]


def test_a_limit_may_depend_on_the_machine(sim):
    sim.configure("NET_A_LIMIT = 1", "NET_B_LIMIT = 2")
    workers = [sim.add_worker(cpus=4, Network=name) for name in ("NET_A", "NET_B", "NET_A")]

    sim.submit(8, ConcurrencyLimits=parse("TARGET.Network"))

    for _ in range(2):
        a, b, also_a = (len(worker.starter.running()) for worker in workers)
        assert (a + also_a, b) == (1, 2)
        sim.advance(10)


def test_a_job_that_is_limited_on_one_machine_takes_room_on_another(sim):
    sim.configure("NET_A_LIMIT = 1")
    sim.add_worker(cpus=2, Network="NET_A")
    sim.add_worker(Network="NET_B")
    lengths = [{"RunsFor": seconds} for seconds in (99, 2, 99)]

    first, _, last = sim.submit(each=lengths, ConcurrencyLimits=parse("TARGET.Network"))

    sim.advance(2)
    assert sim.running() == [first, last]


def test_a_limit_is_shared_fairly(sim):
    sim.configure("XSW_LIMIT = 4")
    sim.add_worker(cpus=8)
    for owner in ("early", "late"):
        sim.submit(20, owner=owner, ConcurrencyLimits="xsw")

    sim.advance(10)

    assert sim.cores_by() == {"early": 2, "late": 2}


def test_no_job_is_evicted_for_one_that_a_limit_keeps_waiting(sim):
    sim.configure("XSW_LIMIT = 1")
    sim.add_worker(cpus=3, Rank=parse("TARGET.Favour"))
    lesser = sim.submit(3, Favour=0, RunsFor=100)

    sim.submit(3, Favour=1, RunsFor=100, ConcurrencyLimits="xsw")
    sim.advance(5)

    assert len(set(lesser) & set(sim.running())) == 2
    assert sum(sim.starts.values()) == 4


def test_max_jobs_running_caps_the_pool(sim):
    sim.configure("MAX_JOBS_RUNNING = 2")
    sim.add_worker(cpus=4)

    *_, last = sim.submit(4)

    assert len(sim.running()) == 2
    assert "MAX_JOBS_RUNNING: 2 of 2" in sim.why_one(last)[0].cause


@pytest.mark.parametrize("seed", range(4))
def test_limits_and_quotas_hold_through_crashes_edits_and_partitions(sim, seed):
    chance = random.Random(seed)
    sim.configure("XSW_LIMIT = 3", "GROUP_NAMES = a", "GROUP_QUOTA_a = 4", "RESERVATION_TIME = 4")
    workers = [sim.add_worker(cpus=4) for _ in range(2)]
    jobs = []
    for _ in range(20):
        units = chance.choice([0, 1, 1, 2, 3])
        jobs += sim.submit_in(
            chance.choice("ab"),
            chance.randint(1, 2),
            owner=chance.choice(["ana", "ben"]),
            ConcurrencyLimits=f"xsw:{units}" * bool(units),
            Units=units,
            RequestCpus=chance.choice([1, 1, 2, 4]),
            RunsFor=chance.randint(1, 6),
            JobLeaseDuration=20,
        )

    for second in range(300):
        worker, luck = chance.choice(workers), chance.random() if second < 40 else 1
        if luck < 0.1:
            sim.crash_server()
            sim.start_server()
        elif luck < 0.2:
            worker.cut_off()
        elif luck < 0.3:
            worker.restart()
        elif luck < 0.5 and (running := sim.running()):
            sim.edit(chance.choice(running), ConcurrencyLimits="", AccountingGroup="b.x")
        else:
            worker.reachable = True
        sim.advance(1)
        ads = sim.running_ads()
        assert sum(ad["Units"] for ad in ads if ad["ConcurrencyLimits"]) <= 3
        assert sum(ad["RequestCpus"] for ad in ads if ad["AccountingGroup"][0] == "a") <= 4
        if not sim.scheduler.queue.size:
            break

    assert {sim.ad(job)["JobStatus"] for job in jobs} == {4}
    assert [limit.in_use for limit in sim.census().limits] == [0]


def test_a_removed_job_that_is_out_of_contact_keeps_its_units(sim):
    sim.configure("XSW_LIMIT = 1")
    lost = sim.add_worker(remote=True)
    removed, waiting = sim.submit(2, ConcurrencyLimits="xsw", RunsFor=99)
    sim.add_worker(remote=True)
    lost.cut_off()

    sim.act("remove", removed)
    sim.advance(5)

    assert sim.why_one(waiting)[0].waits_for == "limit"
    assert f"kuntur rm --force {removed}" in sim.why_one(removed)[1]
