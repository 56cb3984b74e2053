from support.simulation import EPOCH

from kuntur.classad import parse
from kuntur.model.ids import JobId

RUNAWAY = 'regexp("^(a|aa)+$", "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaab")'


def test_a_job_released_while_it_is_being_stopped_waits_for_that_to_end(sim):
    sim.add_worker(cpus=2)
    (job,) = sim.submit(RunsFor=1000, IgnoresSignals=True, JobMaxVacateTime=30)

    sim.act("hold", job)
    sim.act("release", job)
    sim.advance(29)
    assert sim.starts[job] == 1
    sim.advance(1)

    assert sim.starts[job] == 2
    assert sim.event_numbers(job) == [0, 1, 4, 12, 13, 1]


def test_periodic_release_undoes_a_policy_hold_but_never_a_users(sim):
    by_user, by_policy = sim.submit(
        each=[{}, {"PeriodicHold": parse("NumHolds =?= undefined")}],
        PeriodicRelease=parse("time() - EnteredCurrentStatus > 10"),
    )
    sim.act("hold", by_user)

    sim.advance(5)
    assert sim.ad(by_policy)["JobStatus"] == 5
    sim.advance(10)

    assert [sim.ad(job)["JobStatus"] for job in (by_user, by_policy)] == [5, 1]
    assert dict(sim.ad(by_policy)["NumHoldsByReason"]) == {"JobPolicy": 1}


def test_a_wait_outlasts_a_hold_that_is_about_to_be_released_but_not_for_ever(sim):
    sim.add_worker()
    sim.scheduler.periodic_interval = 5
    (job,) = sim.submit(RunsFor=1, OnExitHold=True, PeriodicRelease=True)

    while not sim.progress(job.cluster).settled:
        sim.advance(1)
        assert sim.clock < 100

    assert sim.ad(job)["NumHolds"] == 6


def test_a_policy_that_does_not_read_the_clock_is_evaluated_only_when_the_job_changes(sim):
    (job,) = sim.submit(PeriodicHold=parse("Trouble =?= true"))
    sim.advance(2)

    before = sim.steps
    sim.advance(30)
    assert sim.steps == before

    sim.edit(job, Trouble=True)
    sim.advance(1)
    assert sim.ad(job)["JobStatus"] == 5


def test_policy_sees_the_run_time_of_earlier_attempts_and_of_the_present_one(sim):
    sim.add_worker()
    (job,) = sim.submit(RunsFor=1000, PeriodicRemove=parse("RemoteWallClockTime > 100"))
    sim.advance(60)
    sim.act("hold", job)
    sim.advance(200)
    sim.act("release", job)

    sim.advance(35)
    assert (sim.ad(job)["JobStatus"], sim.ad(job)["RemoteWallClockTime"]) == (2, 60)
    sim.advance(10)

    assert sim.ad(job)["JobStatus"] == 3
    assert 100 < sim.ad(job)["RemoteWallClockTime"] <= 105


def test_runaway_expressions_hold_their_own_jobs_and_no_others(sim):
    sim.add_worker()
    unmatched = sim.submit(20, Requirements=parse(RUNAWAY))
    unruly = sim.submit(20, Requirements=False, PeriodicRemove=parse(RUNAWAY))
    (healthy,) = sim.submit()

    sim.advance(10)

    assert {sim.ad(job)["HoldReasonCode"] for job in unmatched + unruly} == {5}
    assert sim.ad(healthy)["JobStatus"] == 4


def test_a_deferred_job_is_not_running_until_its_time(sim):
    sim.add_worker()
    (job,) = sim.submit(DeferralTime=EPOCH + 20)

    sim.advance(19)
    assert (sim.ad(job)["JobStatus"], sim.progress(job.cluster).starting) == (1, 1)
    sim.advance(1)

    assert sim.ad(job)["JobCurrentStartExecutingDate"] == EPOCH + 20


def test_a_deferred_job_that_finds_no_slot_within_its_window_is_held(sim):
    sim.add_worker()
    sim.submit(RunsFor=30)

    late, missed = sim.submit(
        each=[{"DeferralWindow": 60}, {"DeferralWindow": 5}], DeferralTime=EPOCH + 10
    )
    sim.advance(30)

    assert sim.running() == [late]
    assert sim.ad(missed)["HoldReasonCode"] == 20


def test_a_limited_cluster_goes_on_where_it_was_after_a_restart_and_keeps_edits(sim):
    sim.add_worker(cpus=8)
    jobs = sim.submit(each=[{"Item": n} for n in range(8)], JobMaterializeLimit=2)
    sim.advance(10)
    sim.edit(jobs[0].cluster, Note="edited")

    sim.crash_server()
    sim.start_server()
    sim.advance(5)
    assert sim.running() == jobs[2:4]
    sim.advance(30)

    assert [sim.ad(job)["Item"] for job in jobs] == list(range(8))
    assert [sim.ad(job).get("Note") for job in jobs] == [None] * 2 + ["edited"] * 6
    assert sim.progress(jobs[0].cluster).succeeded == 8
    assert sim.event_numbers(JobId(jobs[0].cluster, -1)) == [35, 36]


def test_removing_by_constraint_ends_a_limited_cluster_only_if_it_covers_all_that_is_left(sim):
    jobs = sim.submit(each=[{"Item": n} for n in range(6)], JobMaterializeLimit=2)
    cluster = jobs[0].cluster

    sim.act("remove", constraint="Item < 3")
    assert (sim.progress(cluster).removed, sim.progress(cluster).idle) == (2, 4)
    sim.act("remove", constraint="Item >= 0")

    assert (sim.progress(cluster).removed, sim.progress(cluster).idle) == (4, 0)
    assert sim.scheduler.queue.clusters == {}
