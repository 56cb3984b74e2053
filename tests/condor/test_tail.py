"""`condor_tail`, beyond what its scenario records."""

import subprocess

import pytest
from support.pools import program, until

TRANSFER = "should_transfer_files = YES"


def submit(pool, folder, script, settings):
    """`pause NAME` in the script says that it has got there, and waits for a file of that name."""
    pause = f"pause() {{ touch {folder}/at-$1; until [ -e {folder}/$1 ]; do sleep 0.02; done; }}"
    program(folder / "job.sh", f"{pause}\n{script}")
    return str(pool.submit(f"executable = job.sh\noutput = out\nerror = err\n{settings}\nqueue"))


@pytest.fixture
def follow(pool, folder):
    """Start `condor_tail -follow`, which writes to the file `seen`."""
    processes = []
    pool.run("condor_version")  # writes the shims

    def start(*words):
        with open(folder / "seen", "wb") as seen:
            command = ["condor_tail", "-follow", *words]
            processes.append(subprocess.Popen(command, env=pool.environ, stdout=seen))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()


def shows(folder, text):
    until(lambda: (folder / "seen").read_text() == text, f"{text!r} to be shown")


@pytest.mark.parametrize("settings", ["", TRANSFER], ids=["shared", "transferred"])
def test_follow_shows_each_byte_once_up_to_the_jobs_last(pool, folder, follow, settings):
    job = submit(pool, folder, "echo one; pause a; echo two; pause b; printf last", settings)
    tail = follow(job)

    shows(folder, "one\n")
    (folder / "a").touch()
    shows(folder, "one\ntwo\n")
    (folder / "b").touch()

    assert tail.wait(60) == 0
    assert (folder / "seen").read_text() == "one\ntwo\nlast"


def test_a_held_job_is_refused_unless_it_is_to_be_waited_for(pool, folder, follow):
    job = submit(pool, folder, "echo oops >&2; pause a", "hold = true")

    refused = pool.run("condor_tail", job, check=False)
    tail = follow("-auto-retry", "-stderr", job)
    pool.api.act("release", job)
    shows(folder, "oops\n")
    pool.api.act("remove", job)

    assert refused.returncode == 1 and f"Job {job}.0 is not running" in refused.stderr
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
