"""How a gang that runs comes to its end, on the simulated pool."""

import pytest

from kuntur.classad import parse
from kuntur.model.jobs import NODE_PLACEHOLDER, HoldCode, Status, VacateCode
from kuntur.model.tickets import Exit, Usage, Who
from kuntur.protocol import link
from kuntur.protocol.api import Outcome

BUSY = "TotalLoadAvg > 2"
SUSPENDING = {"WANT_SUSPEND": "true", "SUSPEND": BUSY, "CONTINUE": "TotalLoadAvg < 1"}
PREEMPTING = {"PREEMPT": BUSY, "WANT_VACATE": "true"}
FOR_ALL = {"ParallelShutdownPolicy": "WAIT_FOR_ALL"}


def spread(sim, *counts, policy=None, **attributes):
    """A gang of three nodes, each on a worker of its own. Returns its procs and those workers."""
    for _ in range(3):
        sim.add_worker(policy=policy, remote=True)
    procs = sim.submit_gang(*(counts or (3,)), **{"RunsFor": 100} | attributes)
    by_name = {worker.settings.name: worker for worker in sim.workers}
    return procs, [by_name[node.last.worker] for node in sim.scheduler.queue.clusters[1].gang.nodes]


def end(sim, node, **how):
    process = sim.nodes(1)[node]
    process.ends_at, process.exit = sim.clock, Exit(**how)
    sim.settle()


def paused(sim):
    return [process.paused for process in sim.nodes(1).values()]


def status(sim, *jobs):
    (common,) = {sim.ad(job)["JobStatus"] for job in jobs}
    return common


def restart_server(sim):
    sim.crash_server()
    sim.start_server()
    sim.settle()


def test_node_0_ends_the_job_and_every_status_is_kept(sim):
    procs, _ = spread(
        sim, 2, 1, Args=f"n{NODE_PLACEHOLDER}", Both=parse(f'strcat("{NODE_PLACEHOLDER}", "!")')
    )
    ads = [process.ad for process in sim.nodes(1).values()]
    assert [(ad["Args"], ad.evaluate("Both"), ad["ProcId"]) for ad in ads] == [
        ("n0", "0!", 0),
        ("n1", "1!", 0),
        ("n2", "2!", 1),
    ]
    assert len({(ad["EnteredCurrentStatus"], ad["AllRemoteHosts"]) for ad in ads}) == 1
    assert [sim.ad(job)["RemoteHosts"].count("@") for job in procs] == [2, 1]
    assert sim.ad(procs[1])["CurrentHosts"] == 3

    end(sim, 1, code=3)
    sim.advance(5)
    assert status(sim, *procs) == Status.RUNNING
    end(sim, 0, code=5)
    sim.advance(3)

    assert status(sim, *procs) == Status.COMPLETED
    assert [(sim.ad(job)["ExitCode"], sim.ad(job)["NumFailedNodes"]) for job in procs] == [
        (5, 1)
    ] * 2
    assert sim.event_numbers(procs[0]) == [0, 14, 14, 14, 1, 15, 15, 15, 5]
    (ticket,) = sim.tickets(procs[0])
    assert [(each.exit.code, each.cause.who) for each in ticket.nodes] == [
        (5, Who.JOB),
        (3, Who.JOB),
        (0, Who.GANG),
    ]
    assert [each.node for each in sim.tickets(procs[1])[0].nodes] == [2]
    assert not [kind for kind in sim.store.load().records if kind.startswith("gang")]


def test_wait_for_all_outlasts_node_0_but_not_a_kill(sim):
    (job,), _ = spread(sim, **FOR_ALL)
    end(sim, 0, code=0)
    sim.advance(5)
    assert list(sim.nodes(1)) == [1, 2]
    end(sim, 2, signal=9)
    assert list(sim.nodes(1)) == [0, 1, 2]
    sim.advance(100)
    killed, whole = sim.tickets(job)
    assert killed.cause.reason.startswith(f"Node 2 on {killed.nodes[2].slot}: ")
    assert "signal 9" in killed.cause.reason
    assert [each.cause.who for each in whole.nodes] == [Who.JOB] * 3


def test_crash_completes_the_job_with_its_signal(sim):
    (job,), _ = spread(sim)
    end(sim, 1, signal=11)
    assert (status(sim, job), sim.ad(job)["ExitSignal"]) == (Status.COMPLETED, 11)
    assert sim.tickets(job)[0].node == 1


@pytest.mark.parametrize("code", [0, 1])
def test_kill_that_is_reported_after_the_exit_that_it_caused_comes_first(sim, code):
    (job,), workers = spread(sim)
    workers[2].cut_off()
    end(sim, 2, signal=9)
    sim.advance(2)
    end(sim, 0, code=code)
    sim.advance(5)
    restart_server(sim)
    assert not sim.nodes(1) and status(sim, job) == Status.RUNNING
    workers[2].reachable = True
    sim.advance(1)
    assert (sim.tickets(job)[0].node, sim.ad(job)["NumJobStarts"]) == (2, 2)


def test_kill_after_node_0_has_exited_changes_nothing(sim):
    (job,), _ = spread(sim)
    end(sim, 0, code=0)
    sim.advance(1)
    end(sim, 2, signal=9)
    sim.advance(2)
    assert (status(sim, job), sim.ad(job)["ExitCode"]) == (Status.COMPLETED, 0)


def test_preemption_dooms_the_gang_as_it_begins_and_restarts_are_bounded(sim):
    sim.scheduler.gangs.configure(2, 3600)
    (job,), workers = spread(sim, policy=PREEMPTING, JobMaxVacateTime=20)
    sim.nodes(1)[1].ad["IgnoresSignals"] = True
    workers[1].load = 3
    sim.advance(3)
    assert list(sim.nodes(1)) == [1], "the others are stopped while it still vacates"
    sim.advance(40)

    first, *later = sim.tickets(job)
    assert (first.node, first.cause.evidence.expression) == (1, BUSY)
    assert [each.exit for each in first.nodes] == [Exit(0), Exit(signal=9), Exit(0)]
    assert (len(later), status(sim, job)) == (2, Status.HELD)
    reason = sim.ad(job)["HoldReason"]
    assert "PARALLEL_MAX_RESTARTS" in reason and f"@{workers[1].settings.name}: " in reason
    assert BUSY in reason and 5 not in sim.event_numbers(job)

    workers[1].load = 0
    sim.act("release", job)
    sim.advance(101)
    assert status(sim, job) == Status.COMPLETED


def test_lost_node_is_first_though_node_0_failed_before_its_lease_ran_out(sim):
    (job,), workers = spread(sim, JobLeaseDuration=20)
    sim.advance(3)
    for worker in workers[1:]:
        worker.cut_off()
    workers[2].reachable = True
    sim.advance(3)
    assert "JobDisconnectedDate" in sim.ad(job)
    end(sim, 0, code=1)
    sim.add_worker()
    sim.advance(15)
    assert list(sim.nodes(1)) == [1], "no new attempt while it may still run"
    sim.advance(15)
    (ticket,) = sim.tickets(job)
    assert (ticket.node, ticket.cause.hold_code) == (1, VacateCode.ReconnectFailed)
    assert [n for n in sim.event_numbers(job) if n not in (14, 15)] == [0, 1, 22, 24, 4, 1]


def test_overlapping_suspensions_are_one_for_the_gang(sim):
    procs, workers = spread(sim, 1, 2, policy=SUSPENDING)
    for node, load, expected in [(1, 3, True), (2, 3, True), (1, 0, True), (2, 0, False)]:
        workers[node].load = load
        sim.advance(2)
        restart_server(sim)
        workers[0].restart()
        sim.settle()
        assert paused(sim) == [expected] * 3
        assert status(sim, *procs) == (Status.SUSPENDED if expected else Status.RUNNING)
    sim.advance(110)
    (ticket,) = sim.tickets(procs[0])
    changes = [m for m in ticket.moments if m.what.startswith("Claimed")]
    assert [(m.node, m.what) for m in changes] == [
        (1, "Claimed/Suspended"),
        (2, "Claimed/Suspended"),
        (1, "Claimed/Busy"),
        (2, "Claimed/Busy"),
    ]
    assert changes[1].cause.evidence.expression == BUSY
    assert [n for n in sim.event_numbers(procs[0]) if n in (10, 11)] == [10, 11]
    assert sim.ad(procs[1])["TotalSuspensions"] == 1


def test_node_that_was_cut_off_is_held_when_it_returns(sim):
    (job,), workers = spread(sim, policy=SUSPENDING)
    workers[2].cut_off()
    workers[0].load = 3
    sim.advance(2)
    assert paused(sim) == [True, True, False]
    workers[2].reachable = True
    sim.advance(1)
    assert paused(sim) == [True] * 3
    end(sim, 1, signal=9)
    assert sim.tickets(job)[0].node == 1
    assert [n for n in sim.event_numbers(job) if n not in (14, 15)][:6] == [0, 1, 22, 10, 23, 4]


def test_users_actions_on_one_proc_reach_all(sim):
    procs, _ = spread(sim, 1, 2)
    both, last = Outcome(changed=2), procs[1]
    assert sim.act("suspend", last) == both
    assert paused(sim) == [True] * 3 and status(sim, *procs) == Status.SUSPENDED
    assert sim.act("suspend", 1) == Outcome(already=2)
    assert sim.act("continue", 1) == both
    assert paused(sim) == [False] * 3
    for _ in range(7):
        assert sim.act("vacate", last) == both
    assert status(sim, *procs) == Status.RUNNING, "a user's vacate is no setback"
    assert [m.what for m in sim.tickets(procs[0])[0].moments] == [
        "Claimed/Suspended",
        "Claimed/Busy",
    ]
    assert sim.act("hold", last) == both
    assert not sim.nodes(1) and status(sim, *procs) == Status.HELD
    assert sim.act("release", last) == both
    assert len(sim.nodes(1)) == 3
    assert sim.act("remove", last) == both
    assert not sim.nodes(1) and not sim.scheduler.queue.clusters
    numbers = [n for n in sim.event_numbers(procs[0]) if n not in (14, 15)]
    assert numbers == [0, 1, 10, 11, *[4, 1] * 7, 4, 12, 13, 1, 4, 9]


def test_forced_removal_waits_for_no_machine(sim):
    _, workers = spread(sim)
    workers[1].cut_off()
    sim.act("remove", 1)
    assert sim.scheduler.queue.clusters
    sim.act("remove", 1, force=True)
    assert not sim.scheduler.queue.clusters
    workers[1].reachable = True
    sim.advance(1)
    assert not sim.nodes(1)


def test_edit_reaches_the_nodes_and_keeps_procs_unlike(sim):
    procs, _ = spread(sim, 1, 2, policy={"PREEMPT": 'TARGET.Leaver =?= "2"'})
    assert sim.edit(procs[1], RequestMemory=256, JobPrio=7) == Outcome(changed=1)
    assert [(sim.ad(job)["RequestMemory"], sim.ad(job)["JobPrio"]) for job in procs] == [
        (128, 7),
        (256, 7),
    ]
    sim.edit(1, Leaver=NODE_PLACEHOLDER)
    sim.advance(1)
    assert sim.tickets(procs[0])[0].node == 2


def test_policies_act_on_the_whole_gang(sim):
    again = parse("NumJobCompletions > 7")
    procs, _ = spread(sim, 1, 2, each=[{}, {"OnExitRemove": again}], RunsFor=1)
    sim.advance(10)
    assert status(sim, *procs) == Status.COMPLETED and len(sim.tickets(procs[0])) == 8

    procs = sim.submit_gang(1, 2, each=[{}, {"AllowedExecuteDuration": 3}])
    sim.advance(6)
    assert {sim.ad(job)["HoldReasonCode"] for job in procs} == {HoldCode.JobExecuteExceeded}
    assert not sim.nodes(2) and sim.event_numbers(procs[0])[-2:] == [1, 12]

    (job,) = sim.submit_gang(3, PeriodicVacate=True)
    sim.advance(10)
    assert status(sim, job) == Status.HELD and len(sim.tickets(job)) == 6


def test_only_the_proc_that_ran_out_of_memory_asks_for_more(sim):
    growing = {
        "TransformOnEvict": "RequestMemory",
        "TransformBody_RequestMemory": "SET RequestMemory 512",
    }
    procs, _ = spread(sim, 1, 2, each=[{}, {"UsesMemory": 300}], **growing)
    sim.advance(2)
    assert [sim.ad(job)["RequestMemory"] for job in procs] == [128, 512]
    assert status(sim, *procs) == Status.RUNNING


def test_cpu_time_is_summed_and_memory_is_the_largest_nodes(sim):
    procs, workers = spread(sim, 2, 1)
    for node in sim.scheduler.queue.clusters[1].gang.nodes:
        for seconds in (1, 5):
            usage = Usage(seconds, 0, 100_000 + node.node)
            sim.scheduler.receive(workers[node.node].link, link.Measured(node.attempt_id(), usage))
    sim.settle()
    assert [(sim.ad(job)["RemoteUserCpu"], sim.ad(job)["ImageSize"]) for job in procs] == [
        (15, 100_001),
        (5, 100_002),
    ]
    assert sim.event_numbers(procs[0]).count(6) == 1
