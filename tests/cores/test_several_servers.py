"""One worker, two servers."""

import pytest

from kuntur.errors import KunturError
from kuntur.model.ids import AttemptId
from kuntur.model.slots import Activity
from kuntur.model.tickets import Who
from kuntur.protocol import link
from kuntur.protocol.link import Drain, DrainPace


@pytest.fixture
def other(sim):
    server = sim.add_server()
    yield server
    server.store.close()


def outcomes(server):
    return [entry.outcome for entry in server.scheduler.attempts.match_log]


def race(sim, other, **job):
    """Both servers learn of the free worker, and make their offers, in the same round."""
    jobs = sim.submit(**job), other.submit(**job)
    worker = sim.add_worker(remote=True, gpus={"a": {}}, cpus=job.pop("cpus", 1))
    return worker, *jobs


@pytest.mark.parametrize("job", [{}, {"RequestGPUs": 1, "cpus": 4}])
def test_the_loser_of_a_race_pays_nothing(sim, other, job):
    _, (winner,), (loser,) = race(sim, other, **job)

    assert (sim.running(), other.running()) == ([winner], [])
    assert outcomes(other) == ["offered", "outbid"]
    assert (other.event_numbers(loser), other.tickets(loser)) == ([0], [])
    assert not {"NumShadowStarts", "NumJobMatches", "RemoteHost"} & set(other.ad(loser))

    sim.advance(10)
    assert other.running() == [loser]
    sim.advance(10)
    assert [(t.attempt, t.cause.who) for t in other.tickets(loser)] == [(1, Who.JOB)]
    assert outcomes(other) == ["offered", "outbid", "offered", "accepted"]


def test_each_server_sees_how_much_the_other_holds_but_not_for_whom(sim, other):
    sim.add_worker(cpus=4, remote=True)
    sim.submit(RequestCpus=3, owner="owner")

    (slot,) = other.scheduler.slot_ads()
    assert (slot["Cpus"], slot["OtherServersCpus"]) == (1, 3)
    assert "owner" not in slot.to_old()
    sim.advance(10)
    assert "OtherServersCpus" not in next(other.scheduler.slot_ads())


@pytest.mark.parametrize("static", [False, True])
def test_two_endless_queues_take_turns_on_one_core(sim, other, static):
    sim.add_worker(remote=True, static=static)
    sim.submit(30, RunsFor=2)
    other.submit(30, RunsFor=2)

    sim.advance(40)

    assert sim.starts.total() + other.starts.total() == 21  # the core is never idle
    assert abs(sim.starts.total() - other.starts.total()) <= 1


def test_long_jobs_do_not_crowd_out_the_other_servers_short_ones(sim, other):
    sim.add_worker(cpus=4, remote=True)
    sim.submit(each=[{"RunsFor": 7 + n} for n in range(40)])
    other.submit(200, RunsFor=1)
    sim.advance(10)

    for _ in range(30):
        sim.advance(1)
        assert (len(sim.running()), len(other.running())) == (2, 2)


@pytest.mark.parametrize("already_has", [0, 2])
def test_a_large_job_gets_past_the_other_servers_small_ones(sim, other, already_has):
    sim.add_worker(cpus=8, remote=True)
    if already_has:
        other.submit(already_has, RunsFor=1000)
    sim.submit(each=[{"RunsFor": 3 + n % 7} for n in range(200)])
    (large,) = other.submit(RequestCpus=8 - already_has, RunsFor=5)

    sim.advance(10)
    assert other.starts[large] == 1
    sim.advance(10)
    assert len(sim.running()) == 8 - already_has


def test_room_is_kept_only_briefly_for_a_server_that_does_not_use_it(sim, other):
    worker = sim.add_worker(remote=True)
    _, second = sim.submit(2, RunsFor=3)
    other.submit()
    sim.advance(1)
    worker.partitioned.add(other.key)

    sim.advance(3)
    assert sim.running() == []
    sim.advance(4)
    assert sim.running() == [second]


def test_an_endless_job_does_not_idle_the_machine_for_ever(sim, other):
    sim.add_worker(cpus=2, remote=True)
    sim.submit(RunsFor=10**6)
    other.submit(RequestCpus=2)
    sim.advance(1)
    (small,) = sim.submit()

    sim.advance(590)
    assert not sim.starts[small]
    sim.advance(15)
    assert sim.starts[small]


def test_one_servers_outage_ends_only_its_own_leases_and_frees_its_cores(sim, other):
    worker = sim.add_worker(cpus=2, remote=True)
    (ours,) = sim.submit(RunsFor=100, JobLeaseDuration=20)
    other.submit(RunsFor=100, JobLeaseDuration=20)
    (waiting,) = sim.submit(RunsFor=100)

    other.crash_server()
    sim.advance(25)

    assert (sim.running(), other.running()) == ([ours, waiting], [])
    assert sim.event_numbers(ours) == [0, 1]
    other.start_server()
    sim.advance(250)
    assert other.progress(1).succeeded == 1
    assert worker.machine.is_empty()


def test_a_drain_concerns_only_the_server_that_orders_it_and_outlives_the_worker(sim, other):
    worker = sim.add_worker(cpus=2, remote=True)
    (ours,), (theirs,) = sim.submit(RunsFor=100), other.submit(RunsFor=100)

    sim.scheduler.drain(None, Drain(DrainPace.FAST))
    sim.settle()
    worker.restart()
    (more,) = other.submit()

    assert (sim.running(), other.running()) == ([], [theirs, more])
    assert next(sim.scheduler.slot_ads())["State"] == "Drained"
    sim.scheduler.drain(None, Drain(None))
    sim.advance(10)
    assert sim.running() == [ours]


@pytest.mark.usefixtures("only_sqlite")
def test_a_restored_copy_of_a_queue_is_not_taken_for_the_original(sim):
    sim.crash_server()
    (sim.folder / "server1").mkdir()
    (sim.folder / "server1/queue.db").write_bytes((sim.folder / "queue.db").read_bytes())
    sim.start_server()
    copy = sim.add_server()
    assert copy.store.pool_id == sim.store.pool_id
    worker = sim.add_worker(cpus=2, remote=True)
    (job,), (twin,) = sim.submit(ExitsWith=1), copy.submit(ExitsWith=2, RunsFor=5)

    worker.restart()
    sim.advance(10)

    assert job == twin
    assert (sim.ad(job)["ExitCode"], copy.ad(twin)["ExitCode"]) == (1, 2)
    copy.store.close()


def test_what_a_server_that_is_no_longer_served_left_is_cleared_after_its_lease(sim, other):
    worker = sim.add_worker(remote=True)
    other.submit(RunsFor=1000, JobLeaseDuration=30)
    other.crash_server()

    worker.restart()
    sim.settle()
    worker.machine.serve([sim.key])
    sim.advance(33)

    assert worker.machine.is_empty()
    assert not worker.starter.processes


@pytest.mark.parametrize(
    "nonsense",
    [
        link.Offer(AttemptId(9, 0, 1), "slot1@worker0", {}, 2**61, 20),
        link.ShareCluster(9, {"A": {"expr": "1 +"}}),
        link.Describe(AttemptId(1, 0, 1), {"a\nb": 1}, Activity.BUSY),
    ],
)
def test_one_servers_nonsense_does_not_reach_the_others_jobs(sim, other, nonsense):
    worker = sim.add_worker(cpus=2, remote=True)
    (ours,), _ = sim.submit(), other.submit()

    with pytest.raises(KunturError):
        worker.machine.from_server(other.key, nonsense)
    worker.hang_up(other.key)
    sim.advance(10)

    assert sim.event_numbers(ours) == [0, 1, 5]
