import pytest
from support.upkeep import KeptPool

from kuntur.classad import parse
from kuntur.scheduler.policies.rulings import Step
from kuntur.scheduler.policies.site_policy import Rule, SitePolicy

RUNAWAY = parse(f'regexp("^(a|aa)+$", "{"a" * 60}b")')


@pytest.fixture
def sim(tmp_path):
    pool = KeptPool(tmp_path)
    yield pool
    pool.store.close()


def set_policy(sim, **conditions):
    sim.scheduler.queue.site = SitePolicy(
        Rule(f"SYSTEM_PERIODIC_{verb}", Step[verb], parse(text))
        for verb, text in conditions.items()
    )


def test_a_new_policy_holds_jobs_that_were_queued_before_it(sim):
    big, small = sim.submit(each=[{"RequestMemory": 9000}, {}])
    sim.advance(3)

    set_policy(sim, HOLD="RequestMemory > 8000")
    sim.advance(1)

    assert (sim.ad(big)["HoldReasonCode"], sim.ad(small)["JobStatus"]) == (26, 1)
    assert sim.ad(big)["HoldReason"] == (
        "The system macro SYSTEM_PERIODIC_HOLD expression 'RequestMemory > 8000' evaluated to TRUE"
    )
    assert "SYSTEM_PERIODIC_HOLD is `RequestMemory > 8000`" in sim.why(big)
    assert "RequestMemory was 9000" in sim.why(big)


def test_the_site_sees_the_run_time_of_the_present_attempt(sim):
    set_policy(sim, HOLD="RemoteWallClockTime > 20")
    sim.add_worker()
    (job,) = sim.submit(RunsFor=1000)

    sim.advance(19)
    assert sim.ad(job)["JobStatus"] == 2
    sim.advance(4)

    assert sim.ad(job)["HoldReasonCode"] == 26


def test_a_jobs_own_hold_comes_before_the_sites(sim):
    set_policy(sim, HOLD="true")
    sim.add_worker()
    (job,) = sim.submit(PeriodicHold=True)

    assert sim.ad(job)["HoldReasonCode"] == 3


def test_the_site_releases_any_hold_but_a_users(sim):
    set_policy(sim, RELEASE="true")
    by_user, by_policy = sim.submit(each=[{}, {"PeriodicHold": parse("NumHolds =?= undefined")}])
    sim.act("hold", by_user)
    sim.advance(3)

    assert [sim.ad(job)["JobStatus"] for job in (by_user, by_policy)] == [5, 1]
    assert "SYSTEM_PERIODIC_RELEASE" in sim.ad(by_policy)["ReleaseReason"]


def test_the_site_evicts_and_removes_running_jobs(sim):
    set_policy(
        sim,
        VACATE="NumJobStarts == 1",
        REMOVE="JobStatus == 2 && time() - EnteredCurrentStatus > 5",
    )
    sim.add_worker()
    (job,) = sim.submit(RunsFor=1000)
    sim.advance(10)

    assert sim.event_numbers(job) == [0, 1, 4, 1, 9]
    assert sim.tickets(job)[0].cause.hold_code == 1001
    assert "The pool's policy removed it" in sim.why(job)
    assert "periodic_remove" not in sim.why(job)


def test_the_site_is_asked_when_a_job_exits(sim):
    set_policy(sim, HOLD="ExitCode =?= 3")
    sim.add_worker()
    (job,) = sim.submit(RunsFor=1, ExitsWith=3)
    sim.advance(2)

    assert sim.ad(job)["HoldReasonCode"] == 26


@pytest.mark.parametrize(
    "own",
    [
        {},
        {"PeriodicRelease": True},
        {"PeriodicHold": RUNAWAY},
        {"Big": RUNAWAY},
        {"Big": parse("error")},
        {"CurrentTime": 0},
    ],
    ids=lambda own: "-".join(own),
)
def test_a_job_that_the_site_would_hold_never_starts(sim, own):
    set_policy(sim, HOLD="Big && CurrentTime > 1000")
    sim.add_worker()
    (job,) = sim.submit(RunsFor=0, **{"Big": True} | own)
    sim.advance(3)
    sim.act("release", job)

    assert sim.starts[job] == 0
    assert sim.ad(job)["JobStatus"] == 5


@pytest.mark.parametrize(
    "own",
    [
        {"PeriodicHold": True, "PeriodicRelease": True},
        {"PeriodicHold": True, "PeriodicRelease": RUNAWAY},
        {"PeriodicHold": RUNAWAY, "PeriodicRemove": RUNAWAY},
    ],
)
def test_a_busy_policy_of_its_own_does_not_save_a_job_from_removal(sim, own):
    set_policy(sim, REMOVE="time() - QDate > 3")
    (job,) = sim.submit(**own)
    sim.advance(6)

    assert sim.ad(job)["JobStatus"] == 3


def test_idle_jobs_cost_nothing_under_a_policy_for_held_ones(sim):
    set_policy(sim, REMOVE="JobStatus == 5 && time() - EnteredCurrentStatus > 20")
    held, *_ = sim.submit(50)
    sim.act("hold", held)
    sim.advance(2)

    assert [job.id for job in sim.scheduler.queue.watched] == [held]
    sim.advance(20)
    assert sim.ad(held)["JobStatus"] == 3
