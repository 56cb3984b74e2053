"""Where a parallel job's nodes go, how it keeps its room, and what `kuntur why` says meanwhile."""

import itertools
import random
from collections import Counter

import pytest
from support.sharing import SharingPool

from kuntur.classad import parse
from kuntur.model.slots import SlotKind
from kuntur.protocol.link import SlotAdvert
from kuntur.scheduler.gangs.placing.roles import Role
from kuntur.scheduler.matching.prospects import Prospect


@pytest.fixture
def sim(tmp_path):
    pool = SharingPool(tmp_path)
    yield pool
    for server in pool.servers.values():
        server.store.close()


def machines_of(sim, job):
    """By node."""
    found = {
        process.ad["Node"]: worker.settings.name
        for worker in sim.workers
        for process in worker.starter.running()
        if process.launch.lessor == sim.key and process.ad["ClusterId"] == job.cluster
    }
    return [found[node] for node in sorted(found)]


def keep_busy(sim, cores, **attributes):
    """Small jobs that never end together, and many more behind them."""
    sim.submit(each=[{"RunsFor": 2 + n} for n in range(cores)], **attributes)
    sim.submit(20 * cores, RunsFor=cores + 1, **attributes)


def test_nodes_go_on_few_machines_unless_rank_says_otherwise(sim):
    for cpus in (2, 2, 4):
        sim.add_worker(cpus=cpus, Speed=10 - cpus)
    (close,) = sim.submit_gang(4, RunsFor=1)
    assert machines_of(sim, close) == ["worker2"] * 4
    sim.advance(2)
    (fast,) = sim.submit_gang(4, Rank=parse("TARGET.Speed"))
    assert machines_of(sim, fast) == ["worker0", "worker0", "worker1", "worker1"]


def test_each_node_gets_a_gpu_that_suits_it(sim):
    sim.add_worker(cpus=4, gpus={"fast": {"Capability": 9}, "slow": {"Capability": 6}})
    choosy = {"RequireGPUs": parse("Capability > 8")}
    first, _ = sim.submit_gang(1, 1, each=[{}, choosy], RequestGPUs=1)
    nodes = sim.nodes(first.cluster)
    assert [nodes[n].ad["AssignedGPUs"] for n in (0, 1)] == ["slow", "fast"]


def test_unlike_nodes_are_placed_on_static_slots_whenever_they_can_be(sim):
    for number in range(5):
        sim.add_worker(static=True, Number=number)
    chance, placed = random.Random(1), 0
    for _ in range(16):
        choices = [chance.sample(range(5), chance.randint(1, 3)) for _ in range(5)]
        tests = [" || ".join(f"TARGET.Number == {n}" for n in each) for each in choices]
        job, *_ = sim.submit_gang(*[1] * 5, each=[{"Requirements": parse(t)} for t in tests])
        is_possible = any(len(set(each)) == 5 for each in itertools.product(*choices))
        assert bool(machines_of(sim, job)) == is_possible, choices
        assert bool(sim.progress(job.cluster).unmatchable) != is_possible
        placed += is_possible
        sim.act("remove", job.cluster)
    assert 3 < placed < 13


def test_unlike_nodes_are_packed_tightly(sim):
    sim.add_worker(cpus=7)
    sim.add_worker(cpus=7)
    job, _ = sim.submit_gang(2, 4, each=[{"RequestCpus": 3}, {"RequestCpus": 2}])
    assert Counter(machines_of(sim, job)) == {"worker0": 3, "worker1": 3}


def test_nodes_stay_within_a_scheduling_group(sim):
    for cpus, group in ((3, "a"), (2, "b"), (2, "b")):
        sim.add_worker(cpus=cpus, ParallelSchedulingGroup=group)
    (job,) = sim.submit_gang(4, WantParallelSchedulingGroups=True, RunsFor=1)
    assert set(machines_of(sim, job)) == {"worker1", "worker2"}
    sim.advance(2)
    (large,) = sim.submit_gang(5, WantParallelSchedulingGroups=True)
    assert "the largest has room for only 4" in sim.why_one(large)[0].cause
    (lax,) = sim.submit_gang(
        5, WantParallelSchedulingGroups=True, PreferParallelSchedulingGroup=True
    )
    assert len(machines_of(sim, lax)) == 5


@pytest.mark.parametrize("owner", ["user", "other"])
def test_small_jobs_do_not_starve_it(sim, owner):
    for _ in range(3):
        sim.add_worker(cpus=2)
    sim.submit(each=[{"RunsFor": 2 + n} for n in range(6)], owner=owner)
    (gang,) = sim.submit_gang(6)
    small = sim.submit(100, owner=owner, RunsFor=7)
    sim.advance(3)
    answer, text = sim.why_one(gang)
    assert answer.waits_for == "own_reservation"
    assert answer.cause.startswith("It needs 6 nodes at once, and 2 of 6 have room. The other 4")
    assert "2 on worker0, 2 on worker1 and 2 on worker2" in text
    answer, text = sim.why_one(small[0])
    assert answer.waits_for == "reserved" and f"parallel job {gang}" in text
    assert sim.seconds_until_start(gang, 10) == 4


def test_its_reservation_moves_to_room_that_comes_first_and_off_a_machine_that_leaves(sim):
    workers = [sim.add_worker() for _ in range(4)]
    sim.submit(each=[{"RunsFor": seconds} for seconds in (1000, 2, 4, 8)])
    (gang,) = sim.submit_gang(2, RequestMemory=256)
    sim.submit(20, RunsFor=9)
    sim.advance(3)
    workers[1].cut_off()
    assert sim.seconds_until_start(gang, 10) == 5
    assert sorted(machines_of(sim, gang)) == ["worker2", "worker3"]


def test_its_reservation_lapses_behind_a_long_job_and_returns_when_that_ends(sim):
    sim.configure("RESERVATION_TIME = 5")
    sim.add_worker(cpus=2)
    sim.add_worker(cpus=2)
    sim.submit(RunsFor=20)
    (gang,) = sim.submit_gang(4)
    sim.submit(100, RunsFor=3)
    assert len(sim.running()) == 1
    sim.advance(6)
    assert len(sim.running()) == 4
    assert "no job in its way ended in time" in sim.why_one(gang)[1]
    assert sim.seconds_until_start(gang, 18) >= 14


def test_two_gangs_go_one_after_the_other_and_let_others_have_their_turn(sim):
    sim.add_worker(cpus=2)
    sim.add_worker(cpus=2)
    sim.submit(each=[{"RunsFor": n} for n in (1, 2, 3, 4)], owner="cy")
    (first,) = sim.submit_gang(3, owner="ana", RunsFor=5)
    (second,) = sim.submit_gang(4, owner="ben", RunsFor=5)
    sim.submit(100, owner="cy", RunsFor=3)
    sim.advance(2)
    answer, _ = sim.why_one(second)
    assert answer.waits_for == "other_gang" and f"parallel job {first}" in answer.cause
    assert sim.seconds_until_start(first, 2) == 1
    sim.seconds_until_start(second, 10)
    for _ in range(10):
        sim.submit_gang(4, owner="ben", RunsFor=3)
    used = sim.core_seconds_by(30)
    assert used["ben"] >= 36 and used["cy"] >= 36, used


def test_one_that_can_never_fit_blocks_nobody_and_is_told_what_would(sim):
    sim.add_worker(cpus=4)
    sim.add_worker(cpus=2)
    (gang,) = sim.submit_gang(4, RequestCpus=2)
    _, unlike = sim.submit_gang(1, 2, each=[{}, {"RequestMemory": 9000}])
    sim.submit(6)
    assert len(sim.running()) == 6
    answer, _ = sim.why_one(gang)
    assert answer.waits_for == "unmatchable" and "has room for only 3" in answer.cause
    lines = [line for advice in answer.advice for line in advice.submit_lines]
    assert lines == ["machine_count = 3", "request_cpus = 1"]
    answer, _ = sim.why_one(unlike)
    assert f"nodes 1 to 2 (job {unlike}): it asks for 8.8 GiB" in answer.cause
    assert answer.advice[0].submit_lines == ["request_memory = 3968MB"]  # node 0 takes 128
    progress = sim.progress(unlike.cluster)
    assert progress.settled and progress.unmatchable == 2
    sim.add_worker(cpus=2)
    sim.seconds_until_start(gang, 11)


def test_every_node_counts_against_limits_and_the_job_once_as_running(sim):
    sim.configure("XSW_LIMIT = 3", "MAX_JOBS_RUNNING = 4")
    sim.add_worker(cpus=16)
    (never,) = sim.submit_gang(4, ConcurrencyLimits="xsw")
    assert sim.why_one(never)[0].waits_for == "over_limit"
    sim.submit(each=[{"RunsFor": n} for n in (2, 3, 4)], ConcurrencyLimits="xsw")
    (gang,) = sim.submit_gang(3, ConcurrencyLimits="xsw")
    sim.submit(30, ConcurrencyLimits="xsw", RunsFor=3)
    assert sim.why_one(gang)[0].waits_for == "limit"
    assert sim.seconds_until_start(gang, 10) == 4
    (wide,) = sim.submit_gang(8)
    assert len(machines_of(sim, wide)) == 8
    assert sim.user("user").in_use == 11


def test_pilots_are_counted_for_every_node_that_it_will_have(sim):
    sim.submit_gang(6, each=[{"MinHosts": 1}])
    room = {"Cpus": 2, "Memory": 4096, "Disk": 10**6}
    advert = SlotAdvert("slot1", SlotKind.PARTITIONABLE, {"Requirements": True}, room)
    (job_class,) = sim.scheduler.queue.idle.classes.values()
    assert Prospect("pilot", advert, 3600, is_sketch=False).chance(job_class, 0).share == 3


def test_a_dedicated_machines_rank_evicts_just_enough_and_only_if_that_helps(sim):
    rank = parse('Scheduler =?= "DedicatedScheduler@server"')
    sim.add_worker(cpus=3, Rank=rank)
    sim.add_worker(cpus=1)
    small = sim.submit(4, RunsFor=1000)
    (large,) = sim.submit_gang(4)
    (gang,) = sim.submit_gang(2)
    sim.advance(2)
    assert not any(map(sim.tickets, small))
    sim.act("remove", large)
    sim.seconds_until_start(gang, 3)
    assert sum(len(sim.tickets(job)) for job in small) == 2


def test_rank_takes_a_lone_job_before_a_node(sim):
    sim.add_worker(cpus=2, Rank=parse("TARGET.Favoured =?= true"))
    sim.add_worker(cpus=1, Rank=parse("TARGET.Favoured =?= true"))
    (gang,) = sim.submit_gang(2, RunsFor=1000)
    (lone,) = sim.submit(RunsFor=1000)
    (favourite,) = sim.submit(Favoured=True)
    sim.seconds_until_start(favourite, 3)
    assert sim.tickets(lone) and not sim.tickets(gang)


def test_gangs_of_two_servers_that_offer_at_once_both_run(sim):
    other = sim.add_server()
    workers = [sim.add_worker(cpus=2) for _ in range(2)]
    settle, sim.settle, other.settle = sim.settle, lambda: None, lambda: None
    gangs = [server.submit_gang(4, RunsFor=3)[0] for server in (sim, other)]
    sim.settle = other.settle = settle
    # Each server's offers reach a different worker first.
    held = []
    for server in (sim, other):
        while server.scheduler.has_work():
            server.scheduler.work()
        late = workers[server is sim].links[server.key]
        messages = server.scheduler.queue.changes.messages
        held.append([each for each in messages if each[0] is late])
        messages[:] = [each for each in messages if each[0] is not late]
        server.take_turn()
    for server, messages in zip((sim, other), held, strict=True):
        server.scheduler.queue.changes.messages += messages
    settle()
    for server in (sim, other):
        assert any(entry.outcome == "outbid" for entry in server.scheduler.attempts.match_log)
    assert sorted(len(server.running()) for server in (sim, other)) == [0, 4]
    sim.advance(3)
    assert (sim.starts[gangs[0]], other.starts[gangs[1]]) == (1, 1)


@pytest.mark.parametrize("stream", ["small jobs", "gangs"])
def test_another_servers_stream_does_not_starve_it_nor_is_starved(sim, stream):
    other = sim.add_server()
    for _ in range(2):
        sim.add_worker(cpus=2)
    if stream == "gangs":
        for _ in range(20):
            other.submit_gang(3, RunsFor=4)
    else:
        keep_busy(other, 4)
    sim.advance(1)
    gangs = [sim.submit_gang(4, RunsFor=3)[0] for _ in range(6)]
    assert sim.why_one(gangs[0])[0].waits_for == "other_server"
    sim.seconds_until_start(gangs[0], 8)
    before = other.starts.total()
    sim.seconds_until_start(gangs[3], 40)
    assert other.starts.total() >= before + (3 if stream == "gangs" else 6)


def test_it_gets_its_turn_where_its_server_has_the_most_cores(sim):
    other = sim.add_server()
    sim.add_worker(cpus=8)
    sim.submit(RequestCpus=6, RunsFor=1000)
    keep_busy(other, 2)
    (gang,) = sim.submit_gang(2)
    assert sim.seconds_until_start(gang, 8) >= 3


def test_it_is_next_after_another_servers_gang_that_outlasts_its_reservation(sim):
    other = sim.add_server()
    sim.configure("RESERVATION_TIME = 3")
    for _ in range(2):
        sim.add_worker(cpus=2)
    other.submit_gang(4, RunsFor=12)
    (gang,) = sim.submit_gang(4)
    sim.advance(1)
    other.submit_gang(4, RunsFor=12)
    sim.advance(5)
    assert "no job in its way ended in time" in sim.why_one(gang)[1]
    assert sim.seconds_until_start(gang, 10) == 6


def test_a_waiting_gang_costs_an_event_no_look_at_every_machine(sim, monkeypatch):
    for _ in range(30):
        sim.add_worker(cpus=2)
    sim.submit(each=[{"RunsFor": 2 + n // 2} for n in range(60)])
    (gang,) = sim.submit_gang(60)
    sim.submit(10)
    sim.advance(3)
    looks, at_most = [], Role.at_most
    monkeypatch.setattr(Role, "at_most", lambda *args: looks.append(1) or at_most(*args))
    sim.advance(25)
    assert 0 < len(looks) <= 4 * 25
    sim.seconds_until_start(gang, 5)
