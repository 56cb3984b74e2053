"""Which job runs next, and on how much of the machine."""

from pathlib import Path

import pytest
from support.pools import PersonalPool
from support.probes import Gate, submit_script, wait_until_running

from kuntur.classad import parse

TRUE = "executable = /bin/true"
CAPACITY = {"Cpus": 4, "Memory": 4096, "Disk": 8 * 2**20}


@pytest.fixture(scope="module")
def _common_pool(tmp_path_factory):
    pool = PersonalPool(tmp_path_factory.mktemp("small"))
    yield from pool.kept_up(
        "NUM_CPUS=4",
        "MEMORY=4096",
        "DISK=8388608",
        "MAX_RUNNING_LOCAL_JOBS=2",
        "MAX_RUNNING_SCHEDULER_JOBS=3",
        "START=TARGET.Project =!= MY.Banned",
        'Banned="mining"',
        "STARTD_ATTRS=Banned",
    )


def occupy(pool, settings, count=1, running=1):
    """Submit jobs that run until the gate opens."""
    gate = Gate()
    job = submit_script(pool, gate.script, settings, count, name="occupy.sh")
    wait_until_running(pool, job, running)
    return gate, job


@pytest.mark.parametrize(
    ("settings", "obstacle"),
    [
        ('+Project = "mining"', "the machine's requirement"),
        ('requirements = Banned == "fishing"', 'Banned is "mining"'),
        ("request_cpus = 5", "Cpus is 4"),
        ("request_memory = 5GB", "Memory is 4096"),
        ("request_disk = 9GB", "Disk is 8388608"),
        ("request_gpus = 1", "GPUs is 0"),
    ],
)
def test_a_job_that_fits_no_machine_says_why(pool, settings, obstacle):
    progress = pool.api.wait(pool.submit(f"{TRUE}\n{settings}\nqueue"), timeout=30)

    assert (progress.idle, progress.unmatchable) == (1, 1)
    assert obstacle in progress.obstacles[0]


def test_the_machine_tells_jobs_of_one_cluster_apart_and_sees_edits(pool):
    job = pool.submit(f'{TRUE}\n+Project = "$(name)"\nqueue name in mining, physics, mining')
    assert pool.api.wait(job, timeout=30).succeeded == 1

    pool.api.edit(f"{job}.2", {"Project": parse('strcat("bio", "logy")')})

    assert pool.api.wait(job, timeout=30).succeeded == 2
    assert [ad["ProcId"] for ad in pool.api.query(job)] == [0]


def test_a_changed_knob_lets_a_waiting_job_start(pool):
    job = pool.submit(f'{TRUE}\n+Project = "mining"\nqueue')
    assert pool.api.wait(job, timeout=30).unmatchable == 1

    pool.up('Banned="fishing"')
    try:
        assert pool.api.wait(job, timeout=30).succeeded == 1
    finally:
        pool.up('Banned="mining"')


@pytest.mark.parametrize(
    ("settings", "room"),
    [
        ("request_cpus = 2", 2),
        ("request_memory = 1300", 2),  # three would fit, were it not rounded up to 1408
        ("request_disk = 2.5GB", 3),
    ],
)
def test_no_resource_is_given_out_twice(pool, settings, room):
    gate, job = occupy(pool, settings, count=6, running=room)

    progress, (parent, *dynamic) = pool.api.wait(job, timeout=0), pool.api.slots()

    assert (progress.running, progress.idle, len(dynamic)) == (room, 6 - room, room)
    for name, total in CAPACITY.items():
        assert parent[name] + sum(slot[name] for slot in dynamic) == total
    gate.open()
    assert pool.api.wait(job, timeout=60).succeeded == 6
    assert {name: pool.api.slots()[0][name] for name in CAPACITY} == CAPACITY


def test_a_mix_of_sizes_never_uses_more_cores_than_there_are(pool):
    script = "echo $OMP_NUM_THREADS >> cores; sleep 0.02; echo -$OMP_NUM_THREADS >> cores"
    job = submit_script(pool, script, "request_cpus = 1 + $(Process) % 4", count=60)

    assert pool.api.wait(job, timeout=60).succeeded == 60
    changes = [int(change) for change in Path("cores").read_text().split()]
    assert max(sum(changes[:end]) for end in range(len(changes))) == 4


def test_small_jobs_go_past_one_that_has_no_room_yet(pool):
    gate, _ = occupy(pool, "request_cpus = 2")
    large = pool.submit(f"{TRUE}\nrequest_cpus = 3\nqueue")

    assert pool.api.wait(pool.submit(f"{TRUE}\nqueue 5"), timeout=30).succeeded == 5
    assert not pool.api.wait(large, timeout=0).settled
    gate.open()
    assert pool.finish(large)["ExitCode"] == 0


def test_jobs_start_in_order_of_priority_and_then_of_id(pool):
    gate, _ = occupy(pool, "request_cpus = 4")
    settings = (
        "request_cpus = 4\narguments = $(Process)\npriority = $CHOICE(Process, 0, 5, -1, 5, 0)"
    )
    job = submit_script(pool, "echo $1 >> order", settings, count=5)
    pool.api.edit(f"{job}.4", {"JobPrio": 9})

    gate.open()
    pool.finish(job)

    assert Path("order").read_text().split() == ["4", "1", "3", "0", "2"]


@pytest.mark.parametrize(("universe", "room"), [("local", 2), ("scheduler", 3)])
def test_local_and_scheduler_jobs_have_a_capacity_of_their_own(pool, universe, room):
    gate, job = occupy(pool, f"universe = {universe}", count=5, running=room)

    assert pool.finish(pool.submit(f"{TRUE}\nrequest_cpus = 4\nqueue"))["ExitCode"] == 0
    assert pool.api.wait(job, timeout=0).idle == 5 - room
    gate.open()
    assert pool.api.wait(job, timeout=60).succeeded == 5
