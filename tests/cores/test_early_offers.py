"""The next jobs wait on the worker for the room of brief ones, and a wrong guess costs nothing."""

import pytest

from kuntur.protocol import link

BRIEF, LONG = {"RunsFor": 0}, {"RunsFor": 100}


def guess_wrong(sim, **worker):
    """A program that has always been brief now holds the one core, and the next jobs wait."""
    worker = sim.add_worker(cpus=1, **worker)
    sim.submit(each=[BRIEF] * 10)
    running, *waiting = sim.submit(each=[LONG, BRIEF, BRIEF, BRIEF])
    assert sim.running() == [running]
    assert worker.machine.early_offers() == 2
    return worker, running, waiting


def ran_once(sim, job):
    return sim.event_numbers(job) == [0, 1, 5] and len(sim.tickets(job)) == sim.starts[job] == 1


def test_a_program_that_has_not_been_brief_is_offered_no_room_ahead(sim):
    worker = sim.add_worker(cpus=1)
    sim.submit(each=[BRIEF] * 10)

    sim.submit(each=[LONG] * 3, Cmd="/bin/other")

    assert worker.machine.early_offers() == 0


def test_a_flood_of_brief_jobs_runs_in_order_and_each_once(sim):
    worker = sim.add_worker(cpus=2)
    order, launch = [], worker.starter.handle
    worker.starter.handle = lambda message: (order.append(message), launch(message))

    jobs = sim.submit(each=[BRIEF] * 60)

    launched = [int(each.key.split(".")[1]) for each in order if hasattr(each, "program")]
    assert launched == list(range(60))
    assert all(ran_once(sim, job) for job in jobs)


def test_jobs_that_wait_in_vain_go_to_another_machine_with_no_trace(sim):
    worker, running, waiting = guess_wrong(sim)

    sim.add_worker()
    sim.advance(1)

    assert worker.machine.early_offers() == 0
    assert sim.running() == [running]
    assert all(ran_once(sim, job) for job in waiting)
    assert {sim.ad(job)["LastRemoteHost"].partition("@")[2] for job in waiting} == {"worker1"}


def test_a_job_that_outranks_those_that_were_handed_back_goes_first(sim):
    guess_wrong(sim)
    sim.advance(1)

    (urgent,) = sim.submit(JobPrio=10, RunsFor=50)
    sim.advance(100)

    assert sim.running() == [urgent]


@pytest.mark.parametrize(("action", "status"), [("hold", 5), ("remove", 3)])
def test_a_job_that_waits_on_the_worker_can_be_held_or_removed_at_once(sim, action, status):
    _, _, (first, *others) = guess_wrong(sim)

    sim.act(action, first)

    assert sim.ad(first)["JobStatus"] == status
    sim.advance(101)
    assert sim.starts[first] == 0
    assert all(ran_once(sim, job) for job in others)


@pytest.mark.parametrize("remote", [False, True])
@pytest.mark.parametrize("victim", ["worker", "server"])
def test_early_offers_that_are_lost_in_a_crash_were_never_attempts(sim, victim, remote):
    worker, running, waiting = guess_wrong(sim, remote=remote)

    if victim == "worker":
        worker.restart()
    else:
        sim.crash_server()
        sim.start_server()
    sim.advance(102)

    assert sim.starts[running] == 1
    assert all(ran_once(sim, job) for job in waiting)


def test_a_worker_cannot_hand_back_an_ordinary_offer(sim):
    worker = sim.add_worker(remote=True)
    worker.partitioned.add(sim.key)
    (job,) = sim.submit()
    queued = sim.scheduler.queue.find(job)
    answer = link.HandedBack(queued.attempt_id(), queued.attempt.serial)

    with pytest.raises(link.Breach, match="not early"):
        sim.scheduler.receive(worker.link, answer)
