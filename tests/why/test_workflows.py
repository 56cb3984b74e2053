"""DAGs in a simulated pool: their removal, and their explanations. The runners only sleep."""

import msgspec
import pytest
from support.simulation import SimulatedWorker

from kuntur.classad import ClassAd, parse
from kuntur.model.ids import Target
from kuntur.model.jobs import Status
from kuntur.model.slots import SlotKind
from kuntur.model.tickets import Exit
from kuntur.protocol import api
from kuntur.protocol.dag_account import Account, NodeNote
from kuntur.scheduler.privacy import Privacy, outline

FOR_EVER = 10**6


@pytest.fixture
def sim(sim):
    sim.add_worker(cpus=2)
    local = SimulatedWorker(sim, "beside", {"Jobs": 9}, {}, {}, SlotKind.SCHEDULER, False)
    sim.workers.append(local)
    sim.settle()
    return sim


def runner(sim, **attributes):
    cluster = sim.scheduler.admission.reserve() + 1
    usual = {
        "JobUniverse": 7,
        "Cmd": "/bin/condor_dagman",
        "Arguments": "-f -Dag flow.dag",
        "Requirements": True,
        "RunsFor": FOR_EVER,
        "OtherJobRemoveRequirements": f"DAGManJobId =?= {cluster}",
    }
    return sim.submit(**usual | attributes)[0]


def node(sim, dag, name, **attributes):
    usual = {"DAGManJobId": dag.cluster, "DAGNodeName": name, "RunsFor": FOR_EVER}
    return sim.submit(**usual | attributes)[0]


def publish(sim, dag, account=None, **counts):
    attributes = {f"DAG_Nodes{what}": number for what, number in counts.items()}
    sim.edit(dag, DAG_Account=msgspec.json.encode(account or Account()).decode(), **attributes)


def queued(sim):
    return [job.id for job in sim.scheduler.queue.select([])]


@pytest.mark.parametrize("road", ["user", "force", "policy", "held"])
def test_nodes_go_with_their_dag_by_any_road_and_through_sub_dags(sim, road):
    dag = runner(sim, PeriodicRemove=parse("Late =?= true"))
    inner = runner(sim, DAGManJobId=dag.cluster, DAGNodeName="inner")
    nodes = [
        node(sim, dag, "running"),
        node(sim, dag, "held", JobStatus=5),
        node(sim, dag, "factory", count=50, JobMaterializeLimit=2, RequestCpus=9),
        node(sim, inner, "deep", RequestCpus=9),
    ]
    others = [node(sim, dag, "foreign", owner="other"), *sim.submit(RunsFor=FOR_EVER)]

    if road == "held":
        sim.act("hold", dag)
    if road == "policy":
        sim.edit(dag, Late=True)
    else:
        sim.act("remove", dag, force=road == "force")
    sim.advance(3)

    assert queued(sim) == others
    assert {sim.ad(job)["JobStatus"] for job in [dag, inner, *nodes]} == {Status.REMOVED}
    assert sim.progress(nodes[2].cluster).total == 2
    assert sim.ad(nodes[0])["RemoveReason"] == (
        f"removed because <OtherJobRemoveRequirements = DAGManJobId =?= {dag.cluster}> "
        f"fired when job ({dag}) was removed"
    )
    assert sim.why_one(nodes[3])[0].cause == f"It was removed along with its DAG, job {inner}."
    assert not sim.scheduler.queue.workflows.nodes(("user@domain", dag.cluster))


def test_only_the_final_node_runs_after_a_removal_even_across_a_crash(sim):
    dag = runner(sim, IgnoresSignals=True)
    sim.act("remove", dag)
    late, final = node(sim, dag, "late", count=4), node(sim, dag, "last", DAGNodeIsFinal=True)
    sim.crash_server()
    sim.start_server()
    sim.advance(610)  # past the time that other jobs have to leave
    later = node(sim, dag, "later")
    assert queued(sim) == sim.running() == [dag, final]
    assert sim.starts[late] == sim.starts[later] == 0

    sim.act("remove", dag, force=True)
    node(sim, dag, "last", DAGNodeIsFinal=True)
    assert queued(sim) == []


def test_a_long_removal_is_finished_after_a_crash(sim):
    dag = runner(sim, JobStatus=5)
    node(sim, dag, "many", count=400, RequestCpus=9)
    list(sim.scheduler.actions.act([Target(*dag)], None, api.Act(action="remove"), "user"))
    sim.store.commit(sim.scheduler.take_changes())
    assert 1 < len(queued(sim)) < 400
    sim.crash_server()
    sim.start_server()
    sim.settle()
    assert queued(sim) == []


def test_any_constraint_will_do_and_a_broken_one_removes_nothing(sim):
    red, blue = sim.submit(each=[{"Team": "red"}, {"Team": "blue"}], RequestCpus=9)
    (foreign,) = sim.submit(Team="red", RequestCpus=9, owner="other")
    for text in ("Team ==", 'Team == "red"'):
        assert red in queued(sim)
        sim.act("remove", *sim.submit(OtherJobRemoveRequirements=text))
    assert queued(sim) == [blue, foreign]


def test_a_killed_runner_is_started_again_and_keeps_the_pool_awake(sim):
    leaves = parse("ExitSignal =?= 11 || (ExitCode =!= undefined && ExitCode <= 2)")
    dag = runner(sim, OnExitRemove=leaves)
    held = node(sim, dag, "A", JobStatus=5)
    (process,) = sim.workers[1].starter.running()
    process.ends_at, process.exit = sim.clock, Exit(signal=9)
    for _ in range(3):
        sim.advance(1)
        assert not sim.scheduler.is_at_rest()
    assert (sim.starts[dag], queued(sim)) == (2, [dag, held])


def test_failed_nodes_are_grouped_by_their_own_causes(sim):
    dag = runner(sim, RunsFor=9, ExitsWith=1)
    jobs = [node(sim, dag, f"fit{n}", RunsFor=1, ExitsWith=3) for n in range(7)]
    notes = [NodeNote(f"fit{n}", job=str(job), status=3, retries=2) for n, job in enumerate(jobs)]
    notes += [
        NodeNote("check", "flow.dag:4", "pre", script="check.sh", status=-9, output="no data\n"),
        NodeNote("typo", stage="submit", error="typo.sub:2: `quue` is no command"),
        NodeNote("lost", job="900.0", status=7),
    ]
    publish(sim, dag, Account(notes, rescue_file="flow.dag.rescue001"), Total=30, Failed=10)
    sim.edit(dag, DAG_NodesFutile=15, DAG_NodesDone=5)
    sim.advance(10)

    answer, text = sim.why_one(dag)

    assert answer.state == "failed"
    assert [each.cause for each in answer.dag.causes] == [
        "Nodes fit0, fit1, fit2, fit3, fit4 and 2 more failed after 2 retries: the program ended "
        "with exit code 3.",
        "Node check failed: its PRE script check.sh was killed by signal 9 (SIGKILL).",
        "Node typo failed: its job could not be submitted: typo.sub:2: `quue` is no command.",
        "Node lost failed: its job ended with exit code 7.",
    ]
    assert answer.cause == answer.dag.causes[0].cause
    assert "Of its 30 nodes: 5 done, 10 failed, 15 cannot run because of that." in text
    assert "no data" in text
    assert "flow.dag.rescue001" in answer.advice[-1].text
    assert answer.advice[-1].commands == ["kuntur run flow.dag"]
    assert f"is node fit0 of the DAG {dag.cluster}" in sim.why_one(jobs[0])[1]


def test_a_dag_is_stuck_when_only_held_and_unmatchable_nodes_are_left(sim):
    dag = runner(sim)
    inner = runner(sim, DAGManJobId=dag.cluster, DAGNodeName="inner")
    held, busy = node(sim, inner, "H"), node(sim, dag, "busy", RunsFor=2)
    node(sim, dag, "huge", RequestMemory=10**6)
    sim.act("hold", held, reason="not today")
    publish(sim, inner, Total=1, Queued=1)
    kept = Account(waiting=[NodeNote("next", waits_for="category", limit=1, names=["big"])])
    publish(sim, dag, kept, Total=4, Queued=3, Ready=1)

    answer, _ = sim.why_one(dag)
    assert [(each.nodes, each.state, each.waits_for) for each in answer.dag.causes] == [
        (["inner/H"], "held", None),
        (["huge"], "idle", "unmatchable"),
        (["busy"], "running", None),
        (["next"], "waiting", "category"),
    ]
    assert answer.cause.startswith(f"Node inner/H (job {held}) is held: ")
    assert "not today" in answer.cause
    assert [f"kuntur release {held}"] in [each.commands for each in answer.advice]
    assert not answer.dag.is_stuck

    sim.advance(3)
    assert busy not in queued(sim)
    assert not sim.why_one(dag)[0].dag.is_stuck  # the runner has yet to say what follows
    publish(sim, dag, kept, Total=4, Done=1, Queued=2, Ready=1)
    assert sim.why_one(dag)[0].dag.is_stuck
    sim.act("release", held)
    assert not sim.why_one(dag)[0].dag.is_stuck
    sim.act("hold", dag)
    assert sim.why_one(dag)[0].cause.startswith("The DAG's runner itself is held.")


def test_nodes_that_a_throttle_keeps_back_are_all_counted(sim):
    dag = runner(sim)
    notes = [NodeNote(name, stage="submit", waits_for="maxjobs", limit=2) for name in "AB"]
    publish(sim, dag, Account(waiting=notes), Total=900, Ready=900)
    assert sim.why_one(dag)[0].cause == (
        "Nodes A, B and 898 more wait: `-maxjobs` allows 2 in the queue at a time."
    )


def test_a_failed_sub_dag_is_opened_and_an_unreadable_dag_says_why(sim):
    dag, inner, unread = (runner(sim, RunsFor=3, ExitsWith=1) for _ in range(3))
    job = node(sim, inner, "B", RunsFor=1, ExitsWith=4)
    publish(sim, unread, Account(error="flow.dag:3: there is no node Q"))
    publish(sim, inner, Account([NodeNote("B", job=str(job)), NodeNote("loop", job=str(dag))]))
    publish(sim, dag, Account([NodeNote("S", job=str(inner)), NodeNote("U", job=str(unread))]))
    sim.advance(4)
    causes = [each.cause for each in sim.why_one(dag)[0].dag.causes]
    assert f"Node S/B (job {job}) failed: the program ended with exit code 4." in causes
    assert "failed: its DAG cannot be run: flow.dag:3: there is no node Q." in causes[-1]
    assert sim.why_one(unread)[0].cause == "The DAG cannot be run: flow.dag:3: there is no node Q."


def test_an_account_opens_no_other_users_job_and_is_not_shown_to_others(sim):
    dag = runner(sim)
    (foreign,) = sim.submit(owner="other", JobStatus=5, HoldReason="a secret")
    node(sim, dag, "a secret", owner="other")
    publish(sim, dag, Account([NodeNote("mine", job=str(foreign), status=1)]), Total=2)
    answer, text = sim.why_one(dag)
    assert "a secret" not in text
    assert "mine" in text
    assert "mine" not in repr(outline(answer))
    assert "DAG_Account" not in Privacy().job_view(sim.ad(dag), ClassAd())
    for garbled in ("[1", '{"failed": [{"node": "x", "job": "zz"}]}', 7):
        sim.edit(dag, DAG_Account=garbled)
        assert sim.why_one(dag)[0].dag.total == 2
