"""What `kuntur why` says of a parallel job, on the simulated pool."""

from kuntur.classad import parse
from kuntur.model.jobs import NODE_PLACEHOLDER
from kuntur.model.tickets import Exit
from kuntur.protocol.codec import encode
from kuntur.scheduler.notification import Letter
from kuntur.scheduler.privacy import outline
from kuntur.scheduler.workers.slot_listing import list_absent
from kuntur.server.mail.text import compose

BUSY = "TotalLoadAvg > 2"
SUSPENDING = {"WANT_SUSPEND": "true", "SUSPEND": BUSY, "CONTINUE": "TotalLoadAvg < 1"}
FOR_ALL = {"ParallelShutdownPolicy": "WAIT_FOR_ALL"}


def why(sim, cluster=1, proc=None):
    (answer,) = sim.explanations((cluster, proc))
    assert NODE_PLACEHOLDER.encode() not in encode(answer)
    return answer


def evidence(answer):
    return "\n".join(line for each in answer.evidence for line in (each.text, *each.details))


def timeline(answer):
    return [line.text for line in answer.timeline]


def two_machines(sim, policy=None, **attributes):
    """Nodes 0 and 1 run on `a`, and node 2 on `b`, which has the policy."""
    sim.add_worker(cpus=2, name="a", remote=True)
    start = parse("(TotalLoadAvg > 2) =!= true")
    second = sim.add_worker(cpus=1, name="b", policy=policy, remote=True, Requirements=start)
    each = [{"Requirements": parse(f'Machine == "{name}"')} for name in "ab"]
    sim.submit_gang(2, 1, each=each, **{"RunsFor": 1000} | attributes)
    return second


def test_suspension_names_the_node_and_its_expression_and_stays_in_the_timeline(sim):
    second = two_machines(sim, SUSPENDING, RunsFor=60)
    running = why(sim)
    assert (running.state, running.count) == ("running", 2)
    assert "its 3 nodes on a and b" in running.cause

    second.load = 5
    sim.advance(10)
    answer = why(sim, proc=1)
    assert answer.state == "suspended"
    assert answer.cause.startswith("Node 2 on slot1_1@b was suspended") and BUSY in answer.cause
    assert [node.state for node in answer.nodes] == ["paused", "paused", "suspended"]
    assert "TotalLoadAvg was 5" in evidence(answer)
    slots = [ad for ad in sim.scheduler.slot_ads() if "JobNode" in ad]
    assert {(ad["JobNode"], ad["Activity"]) for ad in slots} == {(n, "Suspended") for n in range(3)}

    second.load = 0
    sim.advance(90)
    answer = why(sim)
    lines = timeline(answer)
    assert answer.state == "succeeded" and lines[1] == "matched: nodes 0-1 on a; node 2 on b"
    assert lines[3].startswith("node 2 on slot1_1@b suspended: the machine's SUSPEND")
    assert BUSY in lines[3] and lines[4].startswith("node 2 on slot1_1@b continued")


def test_evicted_node_is_named_while_the_job_waits_again(sim):
    second = two_machines(sim, {"PREEMPT": BUSY})
    second.load = 5
    sim.advance(10)

    answer = why(sim)
    assert answer.state == "idle"
    assert "node 2 on slot1_1@b was evicted: the machine's PREEMPT expression" in answer.cause
    assert "Node 0 on slot1_1@a was stopped by Kuntur" in evidence(answer)
    assert [node.stopped for node in answer.nodes] == [True] * 3
    stranger = encode(outline(answer))
    assert b"PREEMPT" not in stranger and b"slot1" not in stranger
    letter = Letter((1, 0), "user@domain", "", "", "")
    body = compose(letter, answer, host="server", domain="", signature="").body
    assert "node 2 on slot1_1@b was evicted" in body and "Node 1 on slot1_2@a" in body

    second.load = 0
    sim.advance(30)
    assert "Attempt 1 ended when node 2 on slot1_1@b was evicted" in evidence(why(sim))


def test_job_that_is_evicted_again_and_again_is_held_in_the_nodes_name(sim):
    two_machines(sim, {"PREEMPT": "time() - JobStart > 1"})
    while why(sim).state != "held" and sim.clock < 3000:
        sim.advance(20)

    answer = why(sim)
    assert answer.state == "held"
    assert "ode 2 on slot1_" in answer.cause and "PREEMPT" in answer.cause
    assert ["kuntur release 1.0 1.1"] in [advice.commands for advice in answer.advice]


def test_node_that_is_killed_comes_before_the_exit_codes_of_the_rest(sim):
    two_machines(sim)
    victim = sim.nodes(1)[2]
    victim.ends_at, victim.exit = sim.clock, Exit(signal=9)
    sim.advance(1)

    answer = why(sim)
    said = f"{answer.cause} {evidence(answer)}".lower()
    assert "node 2 on slot1_1@b was killed by signal 9 (sigkill)" in said
    assert any("node 2 on slot1_1@b was killed by signal 9" in line for line in timeline(answer))


def test_success_says_which_nodes_failed_or_were_stopped(sim):
    sim.add_worker(cpus=44, memory=10**4)
    sim.submit(RunsFor=1)
    sim.submit_gang(
        40, RunsFor=parse("Node == 7 ? 1 : 5"), ExitsWith=parse("Node == 7 ? 3 : 0"), **FOR_ALL
    )
    sim.submit_gang(3, RunsFor=parse("Node == 0 ? 1 : 1000"))
    sim.advance(3)
    assert "node 7 on slot1_9@worker0 ended with exit code 3" in why(sim, 2).cause
    sim.advance(30)

    plain, large, short = sim.explanations(1, 2, 3)
    assert (plain.nodes, large.state, short.state) == (None, "succeeded", "succeeded")
    assert "but node 7 on slot1_9@worker0 ended with exit code 3" in large.cause
    assert "Each of nodes 0-6 and 8-39, on worker0, ended with exit code 0." in evidence(large)
    assert [node.exit_code for node in large.nodes] == [3 * (n == 7) for n in range(40)]
    assert short.cause.endswith("and so nodes 1-2 were stopped.")


def test_failure_names_a_node_that_failed_before_node_0(sim):
    two_machines(sim, RunsFor=parse("Node == 2 ? 1 : 5"), ExitsWith=parse("Node + 1"))
    sim.advance(20)

    answer = why(sim)
    assert answer.state == "failed"
    assert answer.cause == (
        "Node 0 on slot1_1@a ended with exit code 1, "
        "after node 2 on slot1_1@b ended with exit code 3."
    )
    assert answer.advice[0].submit_lines == ["error = $(Cluster).$(Node).err"]


def test_start_is_told_step_by_step(sim):
    sim.submit_gang(3)
    sim.add_worker(cpus=1)
    sim.settle = lambda: None
    sim.add_worker(cpus=2)
    causes = set()
    while sim.exchange():
        causes.add(why(sim).cause)

    assert any("0 of its 3 nodes have a slot, and node 0 on" in cause for cause in causes), causes
    assert any("of its 3 nodes have all inputs" in cause for cause in causes), causes


def test_absent_machine_counts_one_job_and_the_return_names_no_other_node(sim):
    worker = sim.add_worker(cpus=3, name="a", remote=True)
    sim.submit_gang(2, 1, RunsFor=1000)
    worker.cut_off()
    sim.advance(30)
    (absence,) = list_absent(sim.scheduler.attempts, sim.scheduler.queue.now)
    assert absence.jobs == 1

    worker.reachable = True
    sim.advance(5)
    assert "in contact again: the worker connected" in timeline(why(sim))


def test_user_suspends_and_removes_a_job_with_a_node_out_of_contact(sim):
    second = two_machines(sim)
    sim.act("suspend", 1)
    answer = why(sim)
    assert answer.cause.startswith("A user suspended it")
    assert sum("suspended" in line for line in timeline(answer)) == 1
    sim.act("continue", 1)

    second.cut_off()
    sim.advance(30)
    assert why(sim).cause.startswith("Node 2 is out of contact: nothing has been heard from b")

    sim.act("remove", 1)
    sim.advance(5)
    answer = why(sim)
    assert answer.state == "removed" and "until b, which is out of contact" in evidence(answer)
