"""A gang starts whole or not at all, whatever restarts or is damaged, on the simulated pool."""

import sqlite3
from contextlib import closing

import pytest
from support.simulation import SimulatedPool

from kuntur.classad import parse
from kuntur.model.jobs import MAX_NODES, Status
from kuntur.model.tickets import Blame
from kuntur.protocol import link
from kuntur.scheduler.gangs.gang import Stage


@pytest.fixture
def sim(sim):
    for _ in range(2):
        sim.add_worker(cpus=2, remote=True)
    return sim


def gang(sim):
    return sim.scheduler.queue.clusters[1].gang


def swallow(worker, kind, instead=None):
    """The worker never gets such messages. Returns what undoes that."""
    machine = worker.machine

    def receive(key, message):
        if not isinstance(message, kind):
            type(machine).from_server(machine, key, message)
        elif instead:
            instead(message)

    machine.from_server = receive
    return lambda: vars(machine).pop("from_server")


def is_all_free(sim):
    slots = [s for worker in sim.scheduler.roster.workers.values() for s in worker.slots.values()]
    return all(slot.free == slot.capacity for slot in slots)


@pytest.mark.parametrize("victim", ["server", "worker", "link"])
def test_restart_at_any_step_of_the_start_costs_nothing(tmp_path, victim):
    stages = set()
    for rounds in range(1, 7):
        (folder := tmp_path / str(rounds)).mkdir()
        sim = SimulatedPool(folder)
        workers = [sim.add_worker(cpus=2, remote=True) for _ in range(2)]
        sim.settle = lambda: None
        first, _ = sim.submit_gang(1, 3, RunsFor=5)
        del sim.settle
        for _ in range(rounds):
            sim.exchange()
        stages.add(gang(sim).stage)
        if victim == "server":
            sim.crash_server()
            sim.start_server()
        else:
            for worker in workers:
                worker.restart() if victim == "worker" else worker.hang_up()
        sim.advance(10)
        assert [(t.attempt, t.exit.code) for t in sim.tickets(first)] == [(1, 0)], sim.story(first)
        numbers = [n for n in sim.event_numbers(first) if n not in (22, 23)]
        assert numbers == [0, *[14] * 4, 1, *[15] * 4, 5] and is_all_free(sim)
        sim.store.close()
    assert stages == {Stage.RESERVING, Stage.STAGING, Stage.LAUNCHING, Stage.RUNNING}


def test_unanswered_offer_is_withdrawn_and_its_late_answer_ignored(sim):
    offers = []
    undo = swallow(sim.workers[1], link.Offer, offers.append)
    (job,) = sim.submit_gang(4)
    sim.advance(11)
    assert gang(sim).last_withdrawal.slot == "slot1@worker1" and is_all_free(sim)
    sim.advance(2)
    for old in offers[:2]:
        late = link.Accepted(old.attempt, "slot1_9@worker1", {}, "/gone", old.serial)
        sim.scheduler.receive(sim.workers[1].link, late)
    assert gang(sim).stage is Stage.RESERVING and len(gang(sim).unready) == 2
    assert sim.event_numbers(job) == [0] and "NumJobMatches" not in sim.ad(job)
    undo()
    sim.advance(30)
    assert [ticket.attempt for ticket in sim.tickets(job)] == [1]


def test_refusals_are_on_record_and_do_not_spin(sim):
    worker, offers = sim.workers[1], []

    def refuse(offer):
        offers.append(offer)
        worker.machine._intake.refuse(worker.machine._peers[sim.key], offer, "not today")

    swallow(worker, link.Offer, refuse)
    (job,) = sim.submit_gang(4)
    sim.advance(60)
    assert 4 <= len(offers) <= 20 and not sim.tickets(job) and not sim.starts
    assert "not today" in gang(sim).last_withdrawal.cause.reason
    assert b"not today" in sim.store.load().records["gang"]["1"]
    assert "on slot1@worker1: the worker refused the job: not today" in sim.why_one(job)[1]


@pytest.mark.parametrize(
    ("lost", "words"), [(link.Confirm, "did not get its inputs"), (link.Go, "did not start")]
)
def test_each_step_has_an_expiry(sim, lost, words):
    sim.scheduler.gangs.configure(0, 30)
    swallow(sim.workers[1], lost)
    (job,) = sim.submit_gang(4, RunsFor=100)
    sim.advance(29)
    assert sim.ad(job)["JobStatus"] == Status.IDLE and bool(sim.nodes(1)) == (lost is link.Go)
    sim.advance(3)
    reason = sim.ad(job)["HoldReason"]
    assert words in reason and "@worker1" in reason and "PARALLEL_START_TIMEOUT" in reason
    assert 1 not in sim.event_numbers(job) and not sim.nodes(1) and is_all_free(sim)


def test_worker_that_goes_away_before_the_start_is_not_awaited_for_a_lease(sim):
    swallow(sim.workers[1], link.Confirm)
    (job,) = sim.submit_gang(4, RunsFor=100)
    sim.workers[1].cut_off()
    sim.add_worker(cpus=2)
    sim.advance(62)
    assert "went away" in sim.tickets(job)[0].cause.reason and len(sim.nodes(1)) == 4


def test_node_that_cannot_start_holds_the_gang_though_node_0_has_succeeded(sim):
    late = []
    undo = swallow(sim.workers[1], link.Go, late.append)
    (job,) = sim.submit_gang(4, RunsFor=1)
    sim.advance(5)
    undo()
    sim.workers[1].starter.fault = Blame.JOB
    sim.workers[1].machine.from_server(sim.key, late[0])
    sim.settle()
    assert sim.ad(job)["HoldReason"].startswith(f"Node {late[0].attempt.node} on slot1_1@worker1")


@pytest.mark.parametrize(
    ("each", "words"),
    [
        ({"MaxHosts": 0}, "MaxHosts of job 1.1 is 0"),
        ({"MaxHosts": parse("1 + 1")}, "not a number"),
        ({"MaxHosts": MAX_NODES}, f"may have {MAX_NODES:,}"),
        ({"MinHosts": 2}, "above its MaxHosts"),
        ({"JobUniverse": 5}, "both parallel jobs and others"),
        ({"ParallelShutdownPolicy": "WAIT_FOR_NONE"}, "no such policy"),
        ({"ParallelShutdownPolicy": parse("WAIT_FOR_ALL")}, "no such policy"),
        ({"SuccessCheckpointExitCode": 85}, "checkpoint_exit_code"),
        ({"WhenToTransferOutput": "ON_EXIT_OR_EVICT"}, "ON_EXIT_OR_EVICT"),
        ({"IsNoopJob": True}, "only some"),
        ({"JobStatus": 5, "HoldReason": "submitted so", "HoldReasonCode": 15}, "submitted so"),
    ],
)
def test_what_cannot_run_as_written_holds_every_proc(sim, each, words):
    procs = sim.submit_gang(1, 1, each=[{}, each])
    assert all(words in sim.ad(job)["HoldReason"] for job in procs) and not sim.starts


def test_other_kinds_of_cluster(sim):
    plain, parallel = sim.submit(each=[{}, {"JobUniverse": 11}])
    assert [sim.ad(job)["JobStatus"] for job in (plain, parallel)] == [Status.RUNNING, Status.HELD]
    skipped = sim.submit_gang(50, 1, IsNoopJob=True)
    assert [sim.ad(job)["JobStatus"] for job in skipped] == [Status.COMPLETED] * 2
    wanting = {"JobUniverse": 5, "WantParallelScheduling": True, "JobMaterializeLimit": 1}
    sim.submit_gang(1, 2, each=[{}, {"MinHosts": 1}], **wanting)
    assert list(sim.nodes(3)) == [0, 1, 2]


@pytest.mark.parametrize("kind", ["gang", "gang-start", "gang-node"])
@pytest.mark.usefixtures("only_sqlite")
def test_damaged_record_stops_the_nodes_and_holds_the_gang(sim, kind):
    procs = sim.submit_gang(1, 3, RunsFor=100)
    sim.crash_server()
    with closing(sqlite3.connect(sim.folder / "queue.db")) as database, database:
        database.execute("update records set data = 'x' where kind = ? and key != '1.0'", [kind])
    sim.start_server()
    sim.advance(2)
    assert all("damaged" in sim.ad(job)["HoldReason"] for job in procs)
    assert not sim.nodes(1) and is_all_free(sim)
    sim.act("release", 1)
    assert len(sim.nodes(1)) == 4
