"""`kuntur tail` and `condor_tail`, and what comes back of a job's stdout and stderr."""

import os
import random
import subprocess

import pytest
from support.pools import KUNTUR, program, until

TRANSFER = "should_transfer_files = YES"
MODES = {"shared": "", "transferred": TRANSFER, "streamed": f"{TRANSFER}\nstream_output = true"}
CONDOR_TAIL = ("condor_tail", "-follow")
each_mode = pytest.mark.parametrize("mode", MODES.values(), ids=MODES)


def submit(pool, folder, script, settings=""):
    """`pause NAME` in the script says that it has got there, and waits for a file of that name."""
    pause = f"pause() {{ touch {folder}/at-$1; until [ -e {folder}/$1 ]; do sleep 0.02; done; }}"
    program(folder / "job.sh", f"{pause}\n{script}")
    cluster = pool.submit(f"executable = job.sh\noutput = out\nerror = err\n{settings}\nqueue")
    return f"{cluster}.0"


def reach(pool, job, folder, name):
    until((folder / f"at-{name}").exists, f"the job to reach {name}")
    until(lambda: pool.ad(job)["JobStatus"] == 2, "the job to be running")


@pytest.fixture
def follow(folder):
    """Start `kuntur tail -f` or another `command`, which writes to the files `seen` and `notes`."""
    processes = []

    def start(pool, job, *words, command=(KUNTUR, "tail", "-f")):
        if not pool.shims.exists():
            pool.run("kuntur", "shims", pool.shims)
        with open(folder / "seen", "wb") as seen, open(folder / "notes", "wb") as notes:
            line = [*command, job, *words]
            processes.append(subprocess.Popen(line, env=pool.environ, stdout=seen, stderr=notes))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()


def shows(path, text):
    until(lambda: text in path.read_text(errors="replace"), f"{text!r} in {path.name}")


def shows_only(folder, text):
    until(lambda: (folder / "seen").read_text() == text, f"{text!r} to be shown")


@each_mode
def test_tail_shows_the_end_of_a_running_job_and_of_a_finished_one(pool, folder, mode):
    job = submit(pool, folder, "seq 50000; echo oops >&2; pause go; printf last", mode)
    reach(pool, job, folder, "go")

    def tail(*words):
        return pool.run("kuntur", "tail", job, *words).stdout.split()

    assert tail() == [str(n) for n in range(49991, 50001)]
    assert tail("-n", "30000") == [str(n) for n in range(20001, 50001)]
    assert tail("--stderr") == ["oops"]
    assert (folder / "out").exists() == (mode != TRANSFER)
    (folder / "go").touch()
    pool.finish(job)
    assert tail("-n", "2") == ["50000", "last"]


@each_mode
def test_following_waits_for_the_start_and_loses_no_byte(pool, folder, follow, mode):
    data = random.Random(1).randbytes(2_500_000)
    (folder / "data").write_bytes(data)
    script = f"cat {folder}/data; echo middle; pause go; cat {folder}/data"
    job = submit(pool, folder, script, f"{mode}\nrequirements = MY.Go =?= true")
    tail = follow(pool, job)
    shows(folder / "notes", f"Waiting for job {job} to start")

    pool.api.edit(job, {"Go": True})
    shows(folder / "seen", "middle")
    (folder / "go").touch()

    assert tail.wait(60) == 0
    assert (folder / "seen").read_bytes() == data + b"middle\n" + data


@pytest.mark.parametrize("action", ["hold", "remove"])
def test_output_comes_back_from_a_job_that_is_stopped(pool, folder, follow, action):
    script = "trap 'echo bye; exit' TERM; echo hello; echo oops >&2; pause never"
    job = submit(pool, folder, script, TRANSFER)
    reach(pool, job, folder, "never")
    tail = follow(pool, job)
    shows(folder / "seen", "hello")

    pool.api.act(action, job)

    assert tail.wait(60) == 0
    assert (folder / "seen").read_text() == (folder / "out").read_text() == "hello\nbye\n"
    assert (folder / "err").read_text().startswith("oops\n")
    assert {"hold": "is held", "remove": "was removed"}[action] in (folder / "notes").read_text()


def test_following_goes_on_into_the_next_run_of_an_evicted_job(pool, folder, follow):
    script = f"""
        if [ -e {folder}/at-never ]; then echo second; pause go; exit; fi
        trap 'echo bye; exit' TERM; echo first; echo oops >&2; pause never"""
    job = submit(pool, folder, script, TRANSFER)
    reach(pool, job, folder, "never")
    tail = follow(pool, job)
    shows(folder / "seen", "first")

    pool.api.act("vacate", job)
    shows(folder / "seen", "second")
    assert (folder / "out").read_text() == "first\nbye\n"
    assert (folder / "err").read_text().startswith("oops\n")
    (folder / "go").touch()

    assert tail.wait(60) == 0
    assert (folder / "seen").read_text() == "first\nbye\nsecond\n"
    assert "has started again" in (folder / "notes").read_text()


def test_following_outlives_the_server_and_the_worker(own_pool, folder, follow):
    script = "echo one; pause a; echo two; pause b; echo three"
    job = submit(own_pool, folder, script, TRANSFER)
    tail = follow(own_pool, job)
    for seen, role, gate in (("one", "server", "a"), ("two", "worker", "b")):
        shows(folder / "seen", seen)
        os.kill(own_pool.home.pid(role), 9)
        (folder / gate).touch()

    assert tail.wait(60) == 0, (folder / "notes").read_text()
    assert (folder / "seen").read_text() == "one\ntwo\nthree\n"


def test_stream_error_is_in_its_file_while_the_job_runs(pool, folder):
    job = submit(pool, folder, "echo a; echo b >&2; pause go", f"{TRANSFER}\nstream_error = true")
    reach(pool, job, folder, "go")
    assert (folder / "err").read_text() == "b\n"
    assert not (folder / "out").exists()


@each_mode
def test_tail_finds_the_output_whether_or_not_a_remap_moved_it(pool, folder, mode):
    job = submit(pool, folder, "echo here", f'{mode}\ntransfer_output_remaps = "out = moved"')
    pool.finish(job)
    assert pool.run("kuntur", "tail", job).stdout == "here\n"


def test_a_pipe_in_place_of_the_output_is_refused_and_not_waited_for(pool, folder):
    job = submit(pool, folder, "rm _condor_stdout; mkfifo _condor_stdout; pause go", TRANSFER)
    reach(pool, job, folder, "go")
    assert "not a regular file" in pool.run("kuntur", "tail", job, check=False).stderr


@pytest.mark.parametrize(
    ("description", "words", "said"),
    [
        ("queue", ["-f"], "does not keep its stdout\nAdd `output = "),
        ("output = out\nqueue", ["--stderr"], "Add `error = "),
        ("output = out\nqueue", [], "has not started, so it has no output"),
        ("output = out\nqueue 2", [], "has 2 jobs\nName one"),
    ],
)
def test_tail_says_why_there_is_nothing_to_show(pool, folder, description, words, said):
    (folder / "out").write_text("from an earlier job\n")
    cluster = pool.submit(f"executable = /bin/true\nrequirements = false\n{description}")
    result = pool.run("kuntur", "tail", cluster, *words, check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert said in result.stderr


@pytest.mark.parametrize(
    "settings",
    ["", TRANSFER, f'{TRANSFER}\ntransfer_output_remaps = "out = moved"'],
    ids=["shared", "transferred", "remapped"],
)
def test_condor_tail_shows_each_byte_once_up_to_the_jobs_last(pool, folder, follow, settings):
    job = submit(pool, folder, "echo one; pause a; echo two; pause b; printf last", settings)
    tail = follow(pool, job, command=CONDOR_TAIL)

    shows_only(folder, "one\n")
    (folder / "a").touch()
    shows_only(folder, "one\ntwo\n")
    (folder / "b").touch()

    assert tail.wait(60) == 0
    assert (folder / "seen").read_text() == "one\ntwo\nlast"


def test_condor_tail_refuses_a_held_job_unless_it_is_to_wait(pool, folder, follow):
    job = submit(pool, folder, "echo oops >&2; pause a", "hold = true")

    refused = pool.run("condor_tail", job, check=False)
    tail = follow(pool, job, "-auto-retry", "-stderr", command=CONDOR_TAIL)
    pool.api.act("release", job)
    shows_only(folder, "oops\n")
    pool.api.act("remove", job)

    assert refused.returncode == 1 and f"Job {job} is not running" in refused.stderr
    assert tail.wait(60) == 0


def test_a_listed_file_is_empty_until_written_and_may_not_leave_the_sandbox(pool, folder):
    (folder / "private").write_text("not the job's")
    listed = f"{TRANSFER}\ntransfer_output_files = later, link"
    job = submit(pool, folder, f"ln -s {folder}/private link; pause a", listed)
    until((folder / "at-a").exists, "the job to make its link")

    later = pool.run("condor_tail", "-no-stdout", job, "later")
    link = pool.run("condor_tail", "-no-stdout", job, "link", check=False)

    assert (later.stdout, link.stdout, link.returncode) == ("", "", 1)
    assert "outside the sandbox" in link.stderr
