"""A real runner is killed, held or cut off from its pool, and no node runs twice."""

import json
import os
import random
from pathlib import Path

from support.pools import KNOBS, program, until

from kuntur.client.workflows import RUNNER

CHAIN = ("PARENT A CHILD B", "PARENT B CHILD C")


def test_a_runner_that_is_killed_again_and_again_runs_each_node_once(dags):
    names = [f"n{number}" for number in range(120)]
    links = [
        f"PARENT {parent} CHILD {child}" for parent, child in zip(names, names[8:], strict=False)
    ]
    dag = dags.submit(*links, nodes=names, waiting=names[-1:])

    dice, killed = random.Random(1), None
    for _ in range(6):
        until(lambda: dags.runner_pid() not in (None, killed), "the next runner")  # noqa: B023
        goal = min(len(dags.ran()) + dice.randint(1, 12), len(names))
        until(lambda: len(dags.ran()) >= goal, "progress")  # noqa: B023
        killed = dags.kill_runner()
    dags.let_end(names[-1])

    assert dags.exit_code(dag) == 0
    assert sorted(dags.ran()) == sorted(names)
    assert dags.log().count("STARTING UP") == 7
    assert not {"my.dag.lock", "my.dag.dagman.journal"} & set(os.listdir())


def test_a_request_that_was_journalled_is_repeated_only_if_it_never_arrived(dags):
    dag = dags.submit(*CHAIN, nodes="ABC", waiting="AB")
    journal, api = Path("my.dag.dagman.journal"), dags.pool.api

    def stop_runner():
        api.act("hold", dag)
        until(lambda: dags.runner_pid() is None, "the runner to leave")

    dags.await_start("A")
    stop_runner()
    lines = journal.read_text().splitlines(keepends=True)
    journal.write_text("".join(lines[:2]) + '{"torn')  # as if killed before the answer came
    dags.let_end("A")
    api.act("release", dag)

    dags.await_start("B")
    stop_runner()
    dags.let_end("B")
    job = dags.node(dag, "B")
    dags.pool.finish(job)
    reserved = json.loads(api._transport.exchange("POST", "/clusters", b""))["cluster"]
    never_sent = {"node": "C", "submission": "never-sent", "clusters": [[reserved, 1]]}
    with journal.open("a") as file:
        print(json.dumps({"type": "job_ended", "cluster": job, "proc": 0, "status": 0}), file=file)
        print(json.dumps({"type": "submitting", **never_sent}), file=file)
    api.act("release", dag)

    assert dags.exit_code(dag) == 0
    assert dags.ran() == list("ABC")
    assert dags.node(dag, "C") == reserved


def test_a_dag_outlives_its_server_and_a_restart_of_the_pool(own_dags):
    dags, pool = own_dags, own_dags.pool
    pool.up(*KNOBS)
    dag = dags.submit(*CHAIN, "SCRIPT PRE C step.sh pre", nodes="ABC", waiting=["A", "pre"])
    dags.await_start("A")
    pool.kill("server")
    dags.let_end("A")
    pool.up()
    dags.await_start("pre")
    pool.down()
    dags.let_end("pre")
    pool.up()

    assert dags.exit_code(dag) == 0
    assert dags.ran() == ["A", "B", "pre", "pre", "C"]


def test_a_dag_whose_runner_could_write_no_rescue_file_still_resumes(dags):
    first = dags.submit(*CHAIN, nodes="ABC", waiting="B")
    dags.await_start("B")
    dags.pool.api.act("remove", first, force=True)
    dags.pool.finish(first)
    dags.pool.finish(dags.node(first, "B"))
    dags.let_end("B")

    assert dags.exit_code(dags.submit()) == 0
    assert dags.ran() == list("ABBC")


def test_a_new_runner_adopts_the_jobs_that_an_earlier_one_left(dags):
    gives_up = ("-append", "on_exit_remove = true")
    first = dags.submit(*CHAIN, nodes="ABC", waiting="B", flags=gives_up)
    dags.await_start("B")
    dags.kill_runner()
    dags.pool.finish(first)

    second = dags.submit()
    dags.node(second, "B")
    dags.let_end("B")
    assert dags.exit_code(second) == 0
    assert dags.ran() == list("ABC")


def test_a_dag_that_was_broken_while_it_ran_is_held_until_it_is_mended(dags):
    dag = dags.submit(*CHAIN, nodes="ABC", waiting="A")
    dags.await_start("A")
    text = Path("my.dag").read_text()
    Path("my.dag").write_text(f"{text}PARENT A CHILD Z\n")
    dags.kill_runner()
    dags.await_value(dag, "JobStatus", 5)
    assert "my.dag:6: unknown node Z" in dags.pool.ad(dag)["HoldReason"]

    Path("my.dag").write_text(text)
    dags.let_end("A")
    dags.pool.api.act("release", dag)
    assert dags.exit_code(dag) == 0
    assert dags.ran() == list("ABC")


def test_a_runner_that_is_killed_after_its_work_does_not_start_over(dags):
    # The wrapper dies at the worst moment: the journal is gone, and the pool has no exit status.
    program("wrapper", f"'{RUNNER}' \"$@\"; status=$?; mkdir once && kill -9 $$; exit $status")
    dag = dags.submit(nodes="A", flags=("-dagman", "wrapper"))

    assert dags.exit_code(dag) == 0
    assert dags.log().count("STARTING UP") == 2
    assert dags.ran() == ["A"]


def test_the_journal_of_a_held_runner_cannot_be_forced_away_and_recovery_needs_one(dags):
    def refusal(*flags):
        return dags.pool.run("condor_submit_dag", *flags, "my.dag", check=False).stderr

    dag = dags.submit(*CHAIN, nodes="ABC", waiting="B")
    dags.await_start("B")
    dags.pool.api.act("hold", dag)
    until(lambda: dags.runner_pid() is None, "the runner to leave")
    assert "in the queue already" in refusal("-no_submit", "-force")

    dags.let_end("B")
    dags.pool.api.act("release", dag)
    assert dags.exit_code(dag) == 0
    assert dags.ran() == list("ABC")
    assert "no run was cut off" in refusal("-DoRecovery", "-update_submit")
