import random

import pytest
from support.simulation import EPOCH, SimulatedPool

from kuntur.classad import parse
from kuntur.model.ids import JobId
from kuntur.model.tickets import Who

pytestmark = pytest.mark.usefixtures("either_database")

ACTIONS = ["hold", "hold", "release", "remove", "suspend", "continue", "vacate"]
RESTLESS = {
    "WANT_SUSPEND": "TARGET.ProcId % 2 == 0",
    "SUSPEND": "TotalJobSuspendTime == 0 && time() - JobStart > 3",
    "CONTINUE": "time() - EnteredCurrentActivity > 2",
    "PREEMPT": "TARGET.NumJobStarts =?= undefined && time() - JobStart > 10",
    "MachineMaxVacateTime": "5",
}


def test_a_job_that_ends_while_the_server_is_down_is_not_run_again(sim):
    sim.add_worker()
    (job,) = sim.submit(RunsFor=60)

    sim.crash_server()
    sim.advance(200)
    sim.start_server()
    sim.settle()

    assert sim.event_numbers(job) == [0, 1, 5], sim.story(job)
    assert sim.starts[job] == 1
    assert sim.ad(job)["RemoteWallClockTime"] == 60
    assert [ticket.when for ticket in sim.tickets(job)] == [EPOCH + 60]


def test_a_restarted_worker_takes_over_its_jobs_and_their_cores(sim):
    worker = sim.add_worker()
    first, second = sim.submit(2)

    worker.restart()
    sim.advance(5)
    assert sim.running() == [first]
    sim.advance(5)

    assert sim.running() == [second]
    assert sim.event_numbers(first) == [0, 1, 5]


def test_past_its_lease_a_job_is_killed_before_it_runs_elsewhere(sim):
    far = sim.add_worker()
    (job,) = sim.submit(RunsFor=100, JobLeaseDuration=30)
    sim.add_worker()

    far.cut_off()
    sim.advance(31)
    assert sim.running() == []
    sim.advance(10)
    assert sim.running() == [job]
    far.reachable = True
    sim.advance(100)

    assert [ticket.cause.who for ticket in sim.tickets(job)] == [Who.LEASE, Who.JOB]
    assert sim.event_numbers(job) == [0, 1, 22, 24, 4, 1, 5]
    assert far.machine.is_empty()


def test_a_new_server_waits_a_whole_lease_before_it_gives_up_on_a_worker(sim):
    far = sim.add_worker()
    (job,) = sim.submit(RunsFor=1000, JobLeaseDuration=30)
    far.cut_off()
    sim.advance(25)

    sim.crash_server()
    sim.start_server()
    sim.advance(30)
    assert sim.tickets(job) == []
    sim.advance(10)

    assert [ticket.cause.who for ticket in sim.tickets(job)] == [Who.LEASE]


def test_a_removal_reaches_a_worker_that_was_out_of_contact(sim):
    far = sim.add_worker()
    (job,) = sim.submit(RunsFor=1000)
    far.cut_off()

    sim.act("remove", job)
    assert sim.running() == [job]
    far.reachable = True
    sim.advance(1)

    assert sim.running() == []
    assert sim.event_numbers(job) == [0, 1, 4, 9]


def test_a_job_that_machines_keep_losing_is_held(sim):
    worker = sim.add_worker()
    (job,) = sim.submit()

    for _ in range(5):
        worker.reboot()
        sim.settle()

    assert sim.ad(job)["JobStatus"] == 5
    assert sim.ad(job)["HoldReason"].startswith("5 attempts in a row went wrong")


def test_an_evicted_job_that_exits_with_0_has_not_succeeded(sim):
    worker = sim.add_worker()
    (job,) = sim.submit()

    worker.machine.shut_down(fast=False)
    sim.settle()

    (ticket,) = sim.tickets(job)
    assert (ticket.exit.code, ticket.cause.who) == (0, Who.MACHINE)
    assert sim.ad(job)["JobStatus"] == 1
    assert worker.machine.is_done()


@pytest.mark.parametrize(
    "seed", [0, 1, 2, *(pytest.param(n, marks=pytest.mark.long) for n in range(3, 25))]
)
def test_through_random_faults_each_job_ends_once_and_each_attempt_has_a_ticket(tmp_path, seed):
    chance = random.Random(seed)
    sim = SimulatedPool(tmp_path)
    workers = [
        sim.add_worker(cpus=chance.randint(2, 4), gpus={"a": {}, "b": {}}, **manner)
        for manner in ({}, {"policy": RESTLESS}, {"Rank": parse("TARGET.ClusterId")})
    ]
    jobs: list[JobId] = []
    for _ in range(3):
        shapes = [
            {
                "RunsFor": chance.randint(0, 30),
                "RequestCpus": chance.randint(1, 2),
                "RequestGPUs": chance.randint(0, 1),
            }
            for _ in range(8)
        ]
        limit = {"JobMaterializeLimit": 4} if chance.random() < 0.5 else {}
        jobs += sim.submit(
            each=shapes, JobLeaseDuration=20, IgnoresSignals=chance.random() < 0.5, **limit
        )

    for _ in range(400):
        worker = chance.choice(workers)
        match chance.randrange(60):
            case 0 if sim.scheduler:
                sim.crash_server()
            case 1 | 2 | 3 | 4 | 5 | 6 if not sim.scheduler:
                sim.start_server()
            case 7 | 8:
                worker.restart()
            case 9:
                worker.reboot()
            case 10 | 11:
                worker.cut_off()
            case 12 | 13:
                worker.reachable = True
            case 14 | 15 | 16 | 17 | 18 if sim.scheduler:
                sim.act(chance.choice(ACTIONS), chance.choice(jobs))
            case number if number < 40:
                sim.tick()
        sim.exchange()  # one round only, so that faults strike with messages under way
        sim.check_invariants()

    if not sim.scheduler:
        sim.start_server()
    for worker in workers:
        worker.reachable = True
    sim.advance(1)
    while sim.scheduler.queue.clusters:
        sim.act("release", constraint="true")
        sim.act("continue", constraint="true")
        sim.advance(20)
        assert sim.clock < 3000, f"jobs are stuck: {sim.scheduler.queue.select([])}"

    for job in jobs:
        numbers, tickets = sim.event_numbers(job), sim.tickets(job)
        assert numbers.count(0) == numbers.count(5) + numbers.count(9) == 1, sim.story(job)
        assert numbers[-1] in (5, 9), sim.story(job)
        assert sim.ad(job).get("NumJobStarts", 0) <= sim.starts[job] <= len(tickets), sim.story(job)
    assert all(worker.machine.is_empty() for worker in workers)
    sim.store.close()
