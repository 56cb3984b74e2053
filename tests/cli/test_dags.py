"""`kuntur run`, `wait`, `q`, `history` and `why` on real DAGs."""

import json
import signal
from pathlib import Path

from support.pools import program, until
from support.terminal import Terminal

STEP = "executable = step.sh\narguments = $(JOB)\nerror = $(JOB).err\nqueue\n"


def test_a_failed_dag_says_why_then_resumes_and_then_runs_afresh(pool):
    program("step.sh", "echo $1 >> ran; [ $1 != B -o -e fixed ] || { echo no rows >&2; exit 3; }")
    Path("step.sub").write_text(f"should_transfer_files = NO\n{STEP}")
    jobs = "".join(f"JOB {name} step.sub\n" for name in "ABC")
    Path("flow.dag").write_text(f"{jobs}PARENT A CHILD B\nPARENT B CHILD C\nRETRY B 1\n")

    failed = pool.run("kuntur", "run", "flow.dag", check=False)
    assert failed.returncode == 1
    assert "The DAG flow.dag failed: 1 of 3 nodes done" in failed.stdout
    for words in ("failed after 1 retry", "exit code 3", "| no rows", "1 cannot run", "rescue001"):
        assert words in failed.stderr

    Path("fixed").touch()
    resumed = pool.run("kuntur", "run", "--json", "flow.dag")
    assert "It resumes from flow.dag.rescue001" in resumed.stderr
    (dag,) = json.loads(resumed.stdout)["dags"]
    assert (dag["state"], dag["done"], dag["total"]) == ("succeeded", 3, 3)
    assert "resumes" not in pool.run("kuntur", "run", "flow.dag").stdout
    assert "".join(Path("ran").read_text().split()) == "ABBBCABC"
    history = pool.run("kuntur", "history", "-n", 2).stdout
    assert "3 of 3 nodes done" in history
    assert "C: step.sh C" in history


def test_run_returns_from_a_dag_that_is_stuck_and_ctrl_c_leaves_it_running(pool):
    program("step.sh", "exec sleep 600")
    Path("step.sub").write_text(f"hold = true\n{STEP}")
    Path("flow.dag").write_text("JOB A step.sub\nJOB B step.sub\nPARENT A CHILD B\n")

    stuck = pool.run("kuntur", "run", "flow.dag", check=False)
    (node,) = pool.api.query(constraint='DAGNodeName == "A"')
    dag, job = node["DAGManJobId"], f"{node['ClusterId']}.0"
    assert stuck.returncode == 1
    assert "cannot go on until someone acts" in stuck.stdout
    assert f"Node A (job {job}) is held" in stuck.stderr
    assert f"kuntur release {job}" in stuck.stderr
    listing = pool.run("kuntur", "q").stdout
    assert listing.count("flow.dag") == 1 and f"\n{dag}  " in listing
    assert f"DAG {dag}: 0 of 2 nodes done, 1 under way, 1 waiting." in listing

    pool.api.act("release", job)
    terminal = Terminal(["kuntur", "wait"], pool.environ, columns=120)
    terminal.expect("1 under way, 1 waiting")
    terminal.process.send_signal(signal.SIGTERM)
    assert terminal.finish() == 130
    assert f"kuntur rm {dag}\n" in terminal.text

    pool.api.act("hold", dag)
    pool.api.act("remove", dag)
    until(lambda: not list(pool.api.query([dag, job])), "the DAG and its node to go")
    assert f"along with its DAG, job {dag}.0" in pool.api.why(job)[0].cause


def test_a_shared_pool_runs_a_users_dag_as_that_user_and_refuses_what_cannot_work(
    new_shared_pool, two_users
):
    pool = new_shared_pool("DAGMAN_MAX_JOBS_SUBMITTED=1")
    user, stranger = two_users
    folder = user.new_folder()
    user.write(folder / "step.sh", "#!/bin/sh\nid -un > $1.who; echo private >&2; exit 1\n", 0o755)
    user.write(folder / "step.sub", f"universe = local\n{STEP}")
    user.write(folder / "flow.dag", "JOB A step.sub\n")

    token = {"KUNTUR_TOKEN": pool.token(user.name)}
    by_token = pool.run_as(user, "kuntur", "run", "flow.dag", cwd=folder, env=token, check=False)
    assert "a DAG cannot be submitted by token" in by_token.stderr
    as_root = pool.run("kuntur", "submit", "flow.dag", cwd=folder, check=False)
    assert "no job runs as root" in as_root.stderr
    assert not list(folder.glob("flow.dag.*"))

    result = pool.run_as(user, "kuntur", "run", "flow.dag", cwd=folder, check=False)
    assert "| private" in result.stderr, result
    assert (folder / "A.who").read_text().strip() == user.name
    assert (folder / "flow.dag.rescue001").stat().st_uid == user.uid
    assert pool.ad(1)["DAGMan_MaxJobs"] == 1
    outline = pool.run_as(stranger, "kuntur", "why", "--json", 1).stdout
    assert "0 of its 1 nodes are done" in outline
    assert "private" not in outline
    assert pool.complaints() == []
