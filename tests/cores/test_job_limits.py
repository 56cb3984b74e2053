import pytest

from kuntur.errors import PoolError
from kuntur.scheduler.admission import JobLimits


def test_each_owner_has_a_limit_that_ended_jobs_free(sim):
    sim.scheduler.admission.limits = JobLimits(per_owner=5)
    jobs = sim.submit(4)
    with pytest.raises(PoolError, match="would exceed MAX_JOBS_PER_OWNER"):
        sim.submit(2)
    sim.submit(5, owner="second")
    sim.act("remove", jobs[0])
    sim.submit(2)
    assert sim.scheduler.queue.size == 10


@pytest.mark.parametrize(
    ("limits", "knob"),
    [(JobLimits(total=5), "MAX_JOBS_SUBMITTED"), (JobLimits(per_submission=2), "PER_SUBMISSION")],
)
def test_a_submission_past_a_limit_queues_nothing(sim, limits, knob):
    sim.submit(3, owner="first")
    sim.scheduler.admission.limits = limits
    with pytest.raises(PoolError, match=knob):
        sim.submit(3, owner="second")
    assert sim.scheduler.queue.size == 3


def test_jobs_that_are_yet_to_be_admitted_count(sim, monkeypatch):
    sim.scheduler.admission.limits = JobLimits(per_owner=5)
    monkeypatch.setattr(sim, "settle", lambda: None)
    sim.submit(4)
    assert sim.scheduler.queue.size == 0
    with pytest.raises(PoolError, match="MAX_JOBS_PER_OWNER"):
        sim.submit(2)


def test_a_factory_is_not_refused_but_makes_jobs_as_there_is_room(sim):
    admission, queue = sim.scheduler.admission, sim.scheduler.queue
    admission.limits = JobLimits(per_owner=4)
    plain = sim.submit(2, RunsFor=1)
    large = sim.submit(12, RunsFor=1, JobMaterializeLimit=100)
    assert queue.size == 4
    assert admission.is_starved(queue.clusters[large[0].cluster])
    sim.add_worker(cpus=2)
    for _ in range(30):
        admission.retry_starved()
        sim.advance(1)
        assert queue.size <= 4
    assert [sim.ad(job)["JobStatus"] for job in plain + large] == [4] * 14
