"""Real runners, in what the scenarios cannot show: throttles, halts, refusals and explanations."""

from pathlib import Path

from support.pools import KNOBS, program, until


def why(dags, dag):
    return dags.pool.run("kuntur", "why", dag).stdout


def test_a_throttle_is_named_by_why_and_can_be_raised_while_the_dag_runs(dags):
    dag = dags.submit("PRIORITY C 9", nodes="ABC", waiting="ABC", flags=("-maxjobs", "1"))
    dags.await_start("C")
    until(lambda: "`-maxjobs` allows 1" in why(dags, dag))
    assert dags.ran() == ["C"]

    dags.pool.run("condor_qedit", dag, "DAGMan_MaxJobs", "3")
    dags.await_start(*"ABC")
    dags.pool.run("condor_rm", dag)
    assert dags.pool.finish(dag)["DAG_Status"] == 4
    assert dags.pool.ad(dag)["DAG_NodesFailed"] == 0


def test_maxidle_counts_the_jobs_that_wait(dags):
    Path("held.sub").write_text("executable = /bin/true\nhold = true\nqueue 2\n")
    dag = dags.submit("JOB A held.sub", "JOB B step.sub", flags=("-maxidle", "2"))
    until(lambda: "`-maxidle` allows 2" in why(dags, dag))
    assert dags.ran() == []
    dags.pool.api.act("release", dags.node(dag, "A"))
    assert dags.exit_code(dag) == 0
    assert dags.ran() == ["B"]


def test_a_halted_dag_lets_its_jobs_end_and_leaves_a_rescue_file(dags):
    dag = dags.submit("PARENT A CHILD B", nodes="AB", waiting="A")
    dags.await_start("A")
    Path("my.dag.halt").touch()
    dags.let_end("A")
    assert (dags.exit_code(dag), dags.pool.ad(dag)["DAG_Status"]) == (1, 6)
    assert "It was halted, because someone made the file" in dags.pool.api.why(dag)[0].cause
    assert dags.exit_code(dags.submit()) == 0
    assert dags.ran() == ["A", "B"]


def test_a_faulty_node_fails_with_its_file_and_line_and_the_others_run(dags):
    Path("bad.sub").write_text("executable = /bin/true\nrequest_memory = lots of\nqueue\n")
    Path("late.sub").write_text("executable = /bin/true\nrank = $(item)\nqueue in (1, 2+)\n")
    lines = "JOB B bad.sub", "RETRY B 5", "JOB C step.sub", "SCRIPT PRE C absent.sh"
    dag = dags.submit(*lines, "JOB D late.sub", "JOB E step.sub", nodes="A")
    assert dags.exit_code(dag) == 1
    assert sorted(dags.ran()) == ["A", "E"]
    answer = why(dags, dag)
    assert "bad.sub:2" in answer
    assert "late.sub:2" in answer
    assert "my.dag:5" in answer
    assert "absent.sh" in answer


def test_a_dag_that_is_broken_by_the_time_it_starts_says_where(dags):
    dag = dags.submit(nodes="A", flags=("-append", "hold = true"))
    Path("my.dag").write_text("JOB A step.sub\nPARENT A CHILD A\n")
    dags.pool.api.act("release", dag)
    assert dags.exit_code(dag) == 1
    assert "my.dag:2" in why(dags, dag)
    assert not Path("my.dag.dagman.journal").exists()


def test_an_abort_with_any_status_ends_the_runner_for_good(dags):
    Path("A.fail").touch()
    dag = dags.submit("ABORT-DAG-ON A 1 RETURN 42", nodes="A")
    assert dags.exit_code(dag) == 42
    assert dags.ran() == ["A"]


def test_a_script_is_deferred_and_may_write_the_nodes_file_and_a_save_point_is_loaded(dags):
    program("pre.sh", "echo try $1; mkdir once 2>/dev/null && exit 4; cp step.sub made.sub")
    script = "SCRIPT DEFER 4 0 DEBUG pre.log STDOUT PRE B pre.sh $JOB"
    lines = "JOB B made.sub", script, "PARENT A CHILD B", "SAVE_POINT_FILE B b.save"
    assert dags.exit_code(dags.submit(*lines, nodes="A")) == 0
    assert Path("pre.log").read_text().count("try B") == 2

    assert dags.exit_code(dags.submit(flags=("-load_save", "b.save"))) == 0
    assert dags.ran() == list("ABB")


def test_nodes_may_be_lazy_or_parallel_or_of_several_clusters_and_have_any_name(dags):
    step = Path("step.sub").read_text().removesuffix("queue\n")
    Path("lazy.sub").write_text(f"{step}max_materialize = 2\nqueue 5\n")
    Path("gang.sub").write_text(f"{step}universe = parallel\nmachine_count = 2\nqueue\n")
    Path("two.sub").write_text(f"{step}queue\nexecutable = ./step.sh\nqueue\n")
    lines = "JOB año lazy.sub", "JOB $x gang.sub", "JOB a.b two.sub", "PARENT año $x a.b CHILD Z"
    dag = dags.submit(*lines, nodes="Z")
    assert dags.exit_code(dag) == 0
    *earlier, last = dags.ran()
    assert (earlier.count("año"), earlier.count("a.b"), last) == (5, 2, "Z")
    assert dags.pool.ad(dags.node(dag, "Z"))["DAGParentNodeNames"] == "año,$x,a.b"


def test_a_vanilla_node_that_asks_for_parallel_scheduling_ends_as_one_job(dags):
    step = Path("step.sub").read_text().removesuffix("queue\n")
    Path("gang.sub").write_text(f"{step}+WantParallelScheduling = true\nqueue 2\n")
    dag = dags.submit("JOB G gang.sub", "PARENT G CHILD Z", nodes="Z")
    assert dags.exit_code(dag) == 0
    assert dags.ran() == list("GGZ")


def test_a_pool_that_is_full_delays_a_node_and_one_that_can_never_fit_fails(own_dags):
    dags = own_dags
    dags.pool.up(*KNOBS, "MAX_JOBS_PER_OWNER=2", "DAGMAN_MAX_SUBMIT_ATTEMPTS=3")
    Path("big.sub").write_text("executable = /bin/true\nqueue 5\n")
    dag = dags.submit("JOB big big.sub", "PARENT A B CHILD big", nodes="AB", waiting="A")
    until(lambda: "does not take node B yet" in why(dags, dag))
    dags.let_end("A")
    assert dags.exit_code(dag) == 1
    assert dags.ran() == ["A", "B"]
    assert "MAX_JOBS_PER_OWNER" in why(dags, dag)


def test_a_node_waits_for_room_that_jobs_outside_its_dag_take(own_dags):
    dags = own_dags
    dags.pool.up(*KNOBS, "MAX_JOBS_PER_OWNER=2", "DAGMAN_MAX_SUBMIT_ATTEMPTS=1")
    other = dags.pool.submit("executable = /bin/true\nhold = true\nqueue")
    dag = dags.submit(nodes="A")
    until(lambda: "does not take node A yet" in why(dags, dag))
    dags.pool.api.act("remove", other)
    assert dags.exit_code(dag) == 0


def test_force_reaches_a_sub_dag_even_in_a_later_run_and_only_once(dags):
    Path("inner.dag").write_text("JOB X step.sub\nJOB Y step.sub\nPARENT X CHILD Y\n")
    Path("Y.fail").touch()
    first = dags.submit("SUBDAG EXTERNAL I inner.dag", "PARENT A CHILD I", nodes="A")
    assert dags.exit_code(first) == 1
    Path("A.fail").touch()
    assert dags.exit_code(dags.submit(flags=("-force",))) == 1
    Path("A.fail").unlink()

    def submit_the_same_description():
        (dag,) = dags.pool.api.submit("my.dag.condor.sub").clusters
        return dags.exit_code(dag)

    assert submit_the_same_description() == 1
    Path("Y.fail").unlink()
    assert submit_the_same_description() == 0
    assert "".join(dags.ran()) == "AXY" + "A" + "AXY" + "Y"


def test_a_sub_dag_inherits_the_config_and_the_environment(dags):
    program("post.sh", "echo $GREETING >> ran")
    Path("my.config").write_text("DAGMAN_ALWAYS_RUN_POST = true\n")
    Path("inner.dag").write_text("JOB X step.sub\nSCRIPT PRE X /bin/false\nSCRIPT POST X post.sh\n")
    dag = dags.submit("CONFIG my.config", "ENV SET GREETING=hello", "SUBDAG EXTERNAL I inner.dag")
    assert dags.exit_code(dag) == 0
    assert dags.ran() == ["hello"]


def test_the_advice_to_resume_keeps_the_options_of_the_run(dags):
    Path("A.fail").touch()
    Path("logs").mkdir()
    dag = dags.submit(nodes="A", flags=("-batch-name", "peaks", "-outfile_dir", "logs"))
    assert dags.exit_code(dag) == 1
    assert "/logs/my.dag.dagman.out" in why(dags, dag)
    Path("A.fail").unlink()
    dags.pool.run("sh", "-c", dags.pool.api.why(dag)[0].advice[-1].commands[0])
    until(lambda: dags.ran() == ["A", "A"], "the second run")
    (again,) = until(lambda: list(dags.pool.api.history(constraint=f"DAGManJobId > {dag}")))
    assert again["JobBatchName"] == "peaks"


def test_a_runner_whose_python_is_gone_fails_once_and_says_so(dags):
    dag = dags.submit(nodes="A", flags=("-append", "environment = KUNTUR_PYTHON=/gone/python"))
    assert (dags.exit_code(dag), dags.pool.ad(dag)["NumJobStarts"]) == (1, 1)
    assert "/gone/python, which runs this DAG, is gone" in why(dags, dag)
