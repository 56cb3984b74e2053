"""`kuntur q --watch`, `usage`, `doctor` and `completion`."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.mounts import fill, small_disk
from support.pools import program
from support.raw_requests import issue
from support.terminal import Terminal


def test_the_watch_has_a_bar_for_each_batch_and_keeps_those_that_end(pool):
    program("job.sh", "until [ -e go ]; do sleep 0.05; done; exit $1")
    pool.submit("executable = job.sh\narguments = $(Process)\nbatch_name = [red]one\nqueue 2")
    pool.submit("executable = /bin/true\nhold = true\nqueue 3")
    terminal = Terminal(["env", "--default-signal=INT", "kuntur", "q", "-w"], pool.environ, 100)

    terminal.expect(f"[red]one  [{'=' * 24}] 0/2  2 running")
    terminal.expect("0/3  3 held")
    Path("go").touch()
    terminal.expect("2/2  1 succeeded, 1 failed")
    pool.submit("executable = /bin/false\nbatch_name = brief\nqueue")
    terminal.expect("1/1  1 failed")
    terminal.process.send_signal(signal.SIGINT)

    assert terminal.finish() == 0 and "Traceback" not in terminal.text


def test_the_watch_follows_a_batch_beyond_the_cluster_that_was_named(pool):
    text = "executable = /bin/true\nhold = true\nbatch_name = twins\nqueue"
    first, second = pool.submit(text), pool.submit(text)
    terminal = Terminal(["kuntur", "q", "--watch", first], pool.environ, 100)
    terminal.expect("0/2  2 held")

    pool.api.act("remove", first)
    terminal.expect("1/2  1 removed, 1 held")
    pool.api.act("release", second)

    terminal.expect("2/2  1 succeeded, 1 removed")
    terminal.process.terminate()
    assert terminal.finish() == 0


def test_the_watch_says_that_the_server_is_away_and_finds_its_batch_again(new_shared_pool):
    shared = new_shared_pool()
    text = "executable = /bin/true\nhold = true\nbatch_name = twins\nqueue"
    first, second = shared.submit(text), shared.submit(text)
    terminal = Terminal(["kuntur", "q", "--watch", first], shared.environ, 100)
    terminal.expect("2 held")
    shared.api.act("remove", first)
    terminal.expect("1 removed, 1 held")

    shared.server.stop()
    terminal.expect("This is out of date")
    shared.start_server()
    shared.api.act("release", second)

    terminal.expect("0/1  1 idle")
    terminal.process.terminate()
    assert terminal.finish() == 0


def test_usage_of_a_dag_is_that_of_its_nodes(pool):
    Path("node.sub").write_text("executable = /bin/true\nrequest_memory = 700\nqueue\n")
    Path("a.dag").write_text("JOB A node.sub\nJOB B node.sub\n")
    pool.run("kuntur", "run", "a.dag")
    dag = next(pool.api.history(constraint='DAGNodeName == "A"'))["DAGManJobId"]

    report = json.loads(pool.run("kuntur", "usage", dag, "--json").stdout)

    assert (report["jobs"], report["resources"]["cpus"]["fits"]) == (2, 1)


def test_usage_suggests_requests_with_which_the_jobs_run(pool):
    program("job.sh", f"exec {sys.executable} -c \"x = b'x' * $1 * 2**20\"")
    text = "executable = job.sh\narguments = $(size)\n{}\nqueue size in 20 100"
    cluster = pool.submit(text.format("request_memory = 2GB\nrequest_cpus = 4"))
    pool.finish(cluster)

    said = pool.run("kuntur", "usage", cluster).stdout
    memory = json.loads(pool.run("kuntur", "usage", cluster, "--json").stdout)["resources"][
        "memory"
    ]

    assert "2 of 2 jobs measured" in said and "2 GiB" in said and "request_cpus = 1\n" in said
    assert memory["used"]["least"] < 100 < memory["used"]["most"] < memory["fits"] <= 256
    lines = "\n".join(line for line in said.splitlines() if "request_" in line)
    assert pool.api.wait(pool.submit(text.format(lines)), timeout=60).succeeded == 2
    assert "no cluster 99999" in pool.run("kuntur", "usage", "99999", check=False).stderr


def test_usage_of_a_parallel_job_is_that_of_one_node(pool):
    program("job.sh", f"exec {sys.executable} -c \"x = b'x' * 100 * 2**20\"")
    cluster = pool.submit(
        "universe = parallel\nexecutable = job.sh\nmachine_count = 3\nrequest_memory = 1GB\n"
        '+ParallelShutdownPolicy = "WAIT_FOR_ALL"\nqueue'
    )
    pool.finish(cluster)

    found = json.loads(pool.run("kuntur", "usage", cluster, "--json").stdout)["resources"]

    assert 100 < found["memory"]["used"]["most"] < 200 and found["cpus"]["fits"] == 1


def doctor(pool, *prefix, **variables):
    done = pool.run(
        *prefix, "kuntur", "doctor", "--json", check=False, env=pool.environ | variables
    )
    troubles = [each for each in json.loads(done.stdout) if each["verdict"] != "ok"]
    assert all(each["remedy"] for each in troubles)
    assert done.returncode == any(each["verdict"] == "fault" for each in troubles)
    return {each["name"]: f"{each['verdict']}: {each['finding']}" for each in troubles}


def test_the_doctor_finds_what_is_wrong_with_the_machine_and_starts_no_pool(own_pool, tmp_path):
    with small_disk(tmp_path / "disk") as disk:
        fill(disk)
        settings = {"_CONDOR_EXECUTE": str(disk), "_CONDOR_DOCKER": "/no/docker"}
        found = doctor(own_pool, KUNTUR_CGROUPS="off", **settings)

    assert found["disk"].startswith("fault: EXECUTE") and "/no/docker" in found["containers"]
    assert "KUNTUR_CGROUPS" in found["cgroups"] and own_pool.home.pid("server") is None
    assert "NUM_CPUS" in doctor(own_pool, _CONDOR_NUM_CPUS="many")["configuration"]


def test_the_doctor_finds_what_is_wrong_with_the_link(new_shared_pool, own_pool):
    if not shutil.which("faketime"):
        pytest.skip("needs faketime")
    shared = new_shared_pool()
    token = issue(shared, "ana", lifetime=3600)

    found = doctor(own_pool, "faketime", "-f", "-10m", KUNTUR_TOKEN=token)

    assert "behind the server's" in found["clock"] and "expires" in found["token"]
    assert "none is connected" in found["machines"] and not {"server", "certificate"} & set(found)
    of_worker = str(shared.add_worker().home.path)
    assert not {"server", "clock", "certificate"} & set(doctor(own_pool, KUNTUR_HOME=of_worker))
    shared.server.stop()
    for link in ({"KUNTUR_TOKEN": token}, {"KUNTUR_HOME": of_worker}):
        assert doctor(own_pool, **link)["server"].startswith("fault: cannot reach")


def test_bash_completes_commands_options_and_ids(pool):
    cluster = pool.submit("executable = /bin/true\nhold = true\nqueue 2")
    script = f"""
        eval "$(kuntur completion bash)"
        offer() {{
            COMP_WORDS=(kuntur "$@") COMP_CWORD=$# COMPREPLY=()
            _kuntur_completion kuntur; echo "${{COMPREPLY[*]}}"
        }}
        offer doc; offer q --wa; offer why ""; offer rm {cluster}."""

    said = subprocess.check_output(["bash", "-c", script], env=pool.environ, text=True)

    assert said.splitlines() == ["doctor", "--watch", str(cluster), f"{cluster}.0 {cluster}.1"]


def test_fish_and_a_plain_zsh_complete_ids(pool):
    if not (shutil.which("fish") and shutil.which("zsh")):
        pytest.skip("needs fish and zsh")
    cluster = pool.submit("executable = /bin/true\nhold = true\nqueue 2")
    environ = pool.environ | {"HOME": str(Path.cwd())}
    asked = f"kuntur completion fish | source; complete -C 'kuntur rm {cluster}.'"
    Path(".zshrc").write_text('eval "$(kuntur completion zsh)"; PS1=ready:\n')

    offered = subprocess.check_output(["fish", "-c", asked], env=environ, text=True)
    zsh = Terminal(["zsh", "--no-globalrcs"], environ)
    zsh.expect("ready:")
    os.write(zsh.master, f"kuntur rm {cluster}.\t".encode())

    zsh.expect(f"{cluster}.1")
    os.write(zsh.master, b"\x15exit\n")
    assert zsh.finish() == 0 and "not found" not in zsh.text
    assert offered.split() == [f"{cluster}.0", "held", f"{cluster}.1", "held"]
