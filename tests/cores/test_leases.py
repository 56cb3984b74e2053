"""Partitions, restarts and clocks, between a server and workers on other machines."""

import pytest
from support.simulation import EPOCH

from kuntur.classad import parse
from kuntur.machine.machine import Machine
from kuntur.model.tickets import Who
from kuntur.protocol import link
from kuntur.scheduler.explain.timeline import timeline
from kuntur.scheduler.workers.contacts import StaleLink, Twin


def partition(sim, worker, seconds):
    worker.partitioned.add(sim.key)
    sim.advance(seconds)
    worker.partitioned.clear()
    sim.settle()


def test_a_silent_partition_shorter_than_the_lease_is_noticed_and_survived(sim):
    worker = sim.add_worker(remote=True)
    (job,) = sim.submit(RunsFor=40, JobLeaseDuration=20)
    sim.advance(5)

    worker.partitioned.add(sim.key)
    sim.advance(8)
    ad = sim.ad(job)
    assert (ad["JobStatus"], ad["LastJobLeaseRenewal"]) == (2, EPOCH + 5)
    assert EPOCH + 5 < ad["JobDisconnectedDate"] < EPOCH + 25 < ad["JobLeaseExpiration"]
    partition(sim, worker, 10)
    assert "JobDisconnectedDate" not in ad
    sim.advance(20)

    assert sim.event_numbers(job) == [0, 1, 22, 23, 5]
    assert (ad["NumJobReconnects"], ad["NumJobStarts"]) == (1, 1)
    lost = sim.events(job)[2]
    assert (lost.slot, lost.host) == ("slot1_1@worker0", "<10.0.0.1:0>")


def test_a_job_that_ends_during_a_partition_is_reported_once_and_in_order(sim):
    worker = sim.add_worker(remote=True)
    (job,) = sim.submit(RunsFor=20)
    queued = sim.scheduler.queue.find(job)

    partition(sim, worker, 100)

    assert sim.event_numbers(job) == [0, 1, 22, 23, 5]
    lines = timeline(queued, sim.tickets(job), EPOCH + sim.clock)
    assert [(line.when - EPOCH, line.text.split(":")[0]) for line in lines[3:]] == [
        (0, "out of contact"),
        (20, "ended after 20s"),
        (100, "in contact again"),
    ]


@pytest.mark.parametrize("seconds", [22, 60])  # before and after the server gives up
@pytest.mark.parametrize("lease", [20, 0, parse("4 * 5")])
def test_past_the_lease_the_reconnection_fails(sim, seconds, lease):
    worker = sim.add_worker(remote=True)
    (job,) = sim.submit(RunsFor=30, JobLeaseDuration=lease)

    partition(sim, worker, seconds)
    sim.advance(31)

    assert sim.event_numbers(job) == [0, 1, 22, 24, 4, 1, 5], sim.story(job)
    assert sim.events(job)[3].reason.endswith("JobLeaseDuration (20 seconds) expired")
    assert worker.machine.is_empty()


def test_contact_is_lost_before_the_lease_ends_though_the_server_was_down(sim):
    sim.add_worker(remote=True)
    (job,) = sim.submit(RunsFor=100, JobLeaseDuration=20)
    sim.advance(5)

    sim.crash_server()
    sim.advance(60)
    sim.start_server()
    sim.advance(5)

    lines = timeline(sim.scheduler.queue.find(job), sim.tickets(job), EPOCH + sim.clock)
    assert [line.text.split()[0] for line in lines[2:6]] == ["started", "out", "ended", "matched"]


def test_losing_and_regaining_contact_alternate_through_restarts_of_both_sides(sim):
    worker = sim.add_worker(remote=True)
    (job,) = sim.submit(RunsFor=100)

    worker.restart()
    sim.settle()
    worker.cut_off()
    sim.settle()
    for _ in range(3):
        sim.crash_server()
        sim.start_server()
        sim.settle()
    worker.reachable = True
    sim.advance(1)
    sim.crash_server()
    sim.start_server()
    sim.advance(100)

    assert sim.event_numbers(job) == [0, 1, *[22, 23] * 3, 5]
    assert sim.events(job)[-3].reason.startswith("Local schedd and job shadow died")


def test_a_machine_that_rebooted_has_not_got_the_job(sim):
    worker = sim.add_worker(remote=True)
    (job,) = sim.submit()

    worker.reboot()
    sim.advance(11)

    assert sim.event_numbers(job) == [0, 1, 22, 24, 4, 1, 5]
    assert sim.events(job)[3].reason == "Job not found at execution machine"


def test_an_offer_to_a_worker_that_has_vanished_does_not_cost_a_lease(sim):
    gone = sim.add_worker(remote=True)
    gone.partitioned.add(sim.key)
    sim.advance(3)
    (job,) = sim.submit()
    sim.add_worker(remote=True)

    sim.advance(11)

    assert sim.running() == [job]
    sim.advance(10)
    assert [ticket.cause.who for ticket in sim.tickets(job)] == [Who.JOB]


def test_an_attempt_that_a_killed_worker_had_not_launched_goes_on_under_the_next(sim):
    worker = sim.add_worker(remote=True)
    (job,) = sim.submit(DeferralTime=EPOCH + 10, DeferralWindow=5)

    for _ in range(6):
        worker.restart()
        sim.advance(1)
    sim.advance(15)

    assert sim.event_numbers(job) == [0, 1, 5]
    assert (len(sim.tickets(job)), sim.ad(job)["NumShadowStarts"]) == (1, 1)


def test_a_deferred_job_does_not_start_once_its_lease_is_over(sim):
    far = sim.add_worker(remote=True)
    (job,) = sim.submit(DeferralTime=EPOCH + 50, DeferralWindow=5, JobLeaseDuration=20)
    sim.add_worker(remote=True)

    partition(sim, far, 70)

    assert sim.starts[job] == 1
    assert far.machine.is_empty()


def test_a_suspended_job_is_killed_at_the_end_of_its_lease(sim):
    far = sim.add_worker(remote=True)
    (job,) = sim.submit(JobLeaseDuration=20)
    sim.act("suspend", job)
    sim.add_worker(remote=True)

    partition(sim, far, 40)

    assert sim.event_numbers(job) == [0, 1, 10, 22, 24, 4, 1, 5]


@pytest.mark.parametrize("noticed", [True, False])
def test_force_gets_a_job_that_is_out_of_contact_out_of_the_queue(sim, noticed):
    far = sim.add_worker(remote=True)
    (job,) = sim.submit(RunsFor=1000)
    far.partitioned.add(sim.key)
    sim.advance(15 * noticed)

    sim.act("remove", job, force=True)
    sim.advance(15 * (not noticed))

    assert sim.scheduler.queue.find(job) is None
    assert sim.event_numbers(job)[-1] == 9
    partition(sim, far, 0)
    assert sim.running() == []
    assert far.machine.is_empty()


def test_a_hello_that_a_later_link_has_overtaken_changes_nothing(sim):
    worker = sim.add_worker(remote=True)
    worker.hang_up()
    delayed = worker.machine.hello(sim.key), sim.scheduler.accept(worker.address)
    (job,) = sim.submit()

    with pytest.raises(StaleLink):
        sim.scheduler.connect(*delayed)

    sim.advance(10)
    assert sim.event_numbers(job) == [0, 1, 5]


def test_a_copy_of_a_running_machine_is_turned_away(sim):
    worker = sim.add_worker(remote=True)
    (job,) = sim.submit()
    copy = Machine(worker.settings, worker.badge._replace(boot="another"))

    with pytest.raises(Twin, match=r"delete run/worker\.key"):
        sim.scheduler.connect(copy.hello(sim.key), sim.scheduler.accept("<10.0.0.9:0>"))

    sim.advance(10)
    assert sim.event_numbers(job) == [0, 1, 5]


def test_all_that_was_ever_said_can_be_said_again(sim):
    worker = sim.add_worker(cpus=2, remote=True)
    orders, reports = [], []
    for side, method, said in (
        (worker.machine, "from_server", orders),
        (sim.scheduler, "receive", reports),
    ):
        hear = getattr(side, method)
        setattr(side, method, lambda *what, h=hear, s=said: (s.append((h, what)), h(*what)))
    jobs = sim.submit(4, RunsFor=4)
    sim.act("suspend", jobs[0])
    sim.act("continue", jobs[0])
    sim.scheduler.drain(None, link.Drain(link.DrainPace.PEACEFUL))
    sim.settle()
    sim.scheduler.drain(None, link.Drain(None))

    for _ in range(10):
        sim.advance(1)
        for hear, what in [*orders, *reports]:
            hear(*what)

    assert [sim.event_numbers(job) for job in jobs] == [[0, 1, 10, 11, 5]] + [[0, 1, 5]] * 3
    assert sim.starts.total() == 4


def test_a_result_is_kept_long_past_the_lease_but_not_for_ever(sim):
    worker = sim.add_worker(remote=True)
    worker.machine.keeps_results_for = 100
    sim.submit(JobLeaseDuration=20)
    sim.crash_server()

    sim.advance(95)
    assert not worker.machine.is_empty()
    sim.advance(10)
    assert worker.machine.is_empty()
    sim.start_server()


def test_workers_on_one_host_keep_their_names_through_restarts(sim):
    workers = [sim.add_worker(remote=True, name="node") for _ in range(3)]
    jobs = sim.submit(3)

    sim.crash_server()
    sim.workers.reverse()
    for worker in workers:
        worker.restart()
    sim.start_server()
    sim.advance(10)

    assert [worker.link.name for worker in workers] == ["node", "node_2", "node_3"]
    assert {sim.ad(job)["LastRemoteHost"] for job in jobs} == {
        "slot1_1@node",
        "slot1_1@node_2",
        "slot1_1@node_3",
    }
    assert sim.starts.total() == 3


@pytest.mark.parametrize("error", [8, -8, 3600, -3600])
def test_a_workers_clock_shows_nowhere(sim, error):
    policy = {"PREEMPT": "TARGET.NumJobStarts =?= undefined && time() - TARGET.QDate >= 9"}
    worker = sim.add_worker(remote=True, policy=policy)
    worker.clock_error = error
    worker.restart()
    sim.settle()
    sim.advance(1)
    (slot,) = sim.scheduler.slot_ads()
    assert (slot["EnteredCurrentState"], slot["MyCurrentTime"]) == (EPOCH, EPOCH + 1)

    recent = parse("time() - QDate < 60 && TARGET.EnteredCurrentState <= time()")
    (job,) = sim.submit(DeferralTime=EPOCH + 5, DeferralWindow=9, Requirements=recent)
    sim.advance(5)
    assert worker.starter.running()[0].ad["JobCurrentStartDate"] == EPOCH + 1
    sim.advance(20)

    times = [(t.offered_at, t.started_at, t.when) for t in sim.tickets(job)]
    assert [[when - EPOCH for when in each] for each in times] == [[1, 5, 10], [10, 10, 20]]
