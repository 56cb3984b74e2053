"""`kuntur run`, `kuntur submit` and `kuntur wait`."""

import json
import re
import shlex
import shutil
import sys
from pathlib import Path

from support.pools import KUNTUR, program
from support.terminal import Terminal

EXAMPLES = Path(__file__).parents[2] / "examples"


def describe(script, *lines, jobs=1):
    program("job.sh", script)
    text = ["executable = job.sh", "arguments = $(Process)", *lines, f"queue {jobs}", ""]
    Path("job.sub").write_text("\n".join(text))
    return "job.sub"


def cluster_of(result):
    return re.search(r"as cluster (\d+)", result.stdout)[1]


def test_run_starts_a_pool_and_says_where_the_output_went(own_pool):
    result = own_pool.run("kuntur", "run", EXAMPLES / "hello.sub", "name=Ada")
    assert Path("hello.out").read_text() == "Hello, Ada!\n"
    assert re.sub(r" \(.+s\)", "", result.stdout) == (
        "Submitted 1 job as cluster 1.\n1 job succeeded.\nOutput is in hello.out.\n"
    )


def test_example_sweep_finds_the_percolation_threshold(pool, folder):
    shutil.copytree(EXAMPLES / "percolation", folder, dirs_exist_ok=True)
    result = pool.run("kuntur", "run", "percolation.sub", "trials=40")
    assert "20 jobs succeeded" in result.stdout
    assert "Output is in results/" in result.stdout
    assert "WARNING" not in result.stderr
    chart = pool.run(sys.executable, "summarize.py").stdout
    assert 0.57 < float(re.search(r"Estimated threshold: (0\.\d+)", chart)[1]) < 0.61


def test_failures_are_grouped_by_cause_with_each_distinct_stderr(pool):
    script = """case $1 in
        1|2|3) echo "row $1 is short" >&2; exit 3;;
        4) echo "no such table" >&2; exit 3;;
        5) kill -SEGV $$;;
    esac"""
    result = pool.run(
        "kuntur", "run", describe(script, "error = $(Process).err", jobs=6), check=False
    )
    c = cluster_of(result)
    assert result.returncode == 1
    assert "6 jobs: 1 succeeded, 5 failed" in result.stdout
    assert f"4 jobs failed: {c}.1-{c}.4\n  The program ended with exit code 3.\n" in result.stderr
    assert re.findall(r"\| (.*)", result.stderr) == ["row 1 is short", "no such table"]
    assert f"failed: {c}.5\n  The program was killed by signal 11 (SIGSEGV).\n" in result.stderr
    assert result.stderr.endswith(f"kuntur why {c}.1\n")


def test_success_exit_code_decides_what_failure_is(pool):
    lines = "success_exit_code = 1", "max_retries = 0"
    result = pool.run("kuntur", "run", "--json", describe("exit $1", *lines, jobs=2), check=False)
    summary = json.loads(result.stdout)
    assert (result.returncode, summary["succeeded"], summary["failed"]) == (1, 1, 1)
    (problem,) = summary["problems"]
    assert [job.partition(".")[2] for job in problem["jobs"]] == ["0"]


def test_failed_job_that_is_left_in_the_queue_is_explained(pool):
    lines = "leave_in_queue = JobStatus == 4", "error = err"
    result = pool.run("kuntur", "run", describe("echo oops >&2; exit 2", *lines), check=False)
    assert result.returncode == 1
    assert "exit code 2" in result.stderr
    assert "| oops" in result.stderr


def test_stderr_of_a_job_cannot_drive_the_terminal(pool):
    script = r"printf '\033]0;title\007[bold]caf\351\n' >&2; exit 1"
    result = pool.run("kuntur", "run", describe(script, "error = err"), check=False)
    assert r"| \x1b]0;title\x07[bold]caf" in result.stderr


def test_held_jobs_end_the_wait_and_the_suggested_command_frees_just_them(pool):
    lines = ("hold = $CHOICE(Process, false, true, true, true, true, true, true, true)",)
    result = pool.run("kuntur", "run", describe("true", *lines, jobs=8), check=False)
    c = cluster_of(result)
    assert result.returncode == 1
    assert f"7 jobs are held: {c}.1-{c}.7\n  It was submitted on hold" in result.stderr
    suggestion = re.search(r"kuntur release .*", result.stderr)[0]
    assert pool.run(*shlex.split(suggestion)).stdout == "Released 7 jobs.\n"
    assert "8 jobs succeeded" in pool.run("kuntur", "wait", c).stdout


def test_holds_that_differ_only_in_a_path_are_one_cause(pool):
    text = (
        "executable = /bin/true\nshould_transfer_files = YES\nskip_filechecks = true\n"
        "transfer_input_files = $(city).dat\nqueue city in Lima Quito Cusco\n"
    )
    result = pool.run("kuntur", "run", "-", input=text, check=False)
    c = cluster_of(result)
    assert f"3 jobs are held: {c}.0-{c}.2\n  For example, {c}.0: " in result.stderr
    assert "Lima.dat" in result.stderr


def test_job_that_fits_no_machine_ends_the_wait(pool):
    result = pool.run("kuntur", "run", describe("true", "request_memory = 900GB"), check=False)
    assert result.returncode == 1
    assert f"1 job fits no machine: {cluster_of(result)}.0" in result.stderr
    assert "Memory" in result.stderr


def test_terminal_gets_a_bar_and_its_cursor_back(pool, folder):
    script = f"while [ $1 = 1 -a ! -e '{folder}/go' ]; do sleep 0.05; done"
    terminal = Terminal(["kuntur", "run", describe(script, jobs=2)], pool.environ)
    terminal.expect("1/2")
    terminal.expect("1 succeeded, 1 running")
    (folder / "go").touch()
    assert terminal.finish() == 0
    assert "2 jobs succeeded" in terminal.text.rpartition("\x1b[?25h")[2]


def test_submit_reads_stdin_and_keeps_warnings_out_of_the_json(pool):
    text = "executable = /bin/true\nouptut = x\nhold = true\nqueue $(n)\n"
    result = pool.run("kuntur", "submit", "--json", "-", "n=3", input=text)
    (cluster,) = json.loads(result.stdout)["clusters"]
    assert cluster["jobs"] == len(list(pool.api.query(cluster["id"]))) == 3
    assert re.search(r"WARNING: .*ouptut", result.stderr)


def test_getenv_does_not_pass_on_the_locale_that_python_chose(pool):
    text = "executable = /bin/true\ngetenv = true\nhold = true\nqueue"
    environ = {"KUNTUR_HOME": str(pool.home.path), "LANG": "C"}
    job = pool.ad(cluster_of(pool.run(KUNTUR, "submit", "-", input=text, env=environ)))
    assert "LANG=C" in job["Environment"] and "LC_CTYPE" not in job["Environment"]


def test_faulty_file_queues_nothing_and_says_so(pool):
    result = pool.run("kuntur", "run", describe("true", "request_memory = 2 GB * 2"), check=False)
    assert result.returncode == 1
    assert result.stderr.startswith("ERROR: job.sub:3: ")
    assert result.stderr.count("No jobs were submitted.") == 1
    assert list(pool.api.query()) == []


def test_wait_times_out_and_then_reports_a_removal(pool):
    cluster = pool.submit("executable = /bin/sleep\narguments = 600\nqueue")
    result = pool.run("kuntur", "wait", "--timeout", "0.2", check=False)
    assert result.returncode == 124
    assert f"kuntur wait {cluster}\n" in result.stdout
    pool.run("kuntur", "rm", cluster, "--reason", "wrong input")
    result = pool.run("kuntur", "wait", f"{cluster}.0", check=False)
    assert result.returncode == 1
    assert f"1 job was removed: {cluster}.0\n  A user removed it: wrong input" in result.stderr


def test_wait_refuses_an_unknown_id_but_not_an_empty_queue(pool):
    result = pool.run("kuntur", "wait", "987654", check=False)
    assert result.returncode == 1
    assert "there is no job or cluster 987654" in result.stderr
    assert json.loads(pool.run("kuntur", "wait", "--json").stdout)["total"] == 0
