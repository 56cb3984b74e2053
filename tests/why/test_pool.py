"""`kuntur why` and the warnings of a submit, on real processes."""

import contextlib
import os
import signal
import time
from pathlib import Path

import pytest
from support.pools import until

from kuntur.classad import parse
from kuntur.model.jobs import HoldCode
from kuntur.scheduler.explain import holds

SLEEPER = "executable = /bin/sleep\narguments = 600\n"


@contextlib.contextmanager
def stopped(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def why(pool, job):
    (answer,) = pool.api.why(job)
    return answer


def test_job_in_a_slow_transfer_is_not_running_and_shows_its_bytes(pool):
    with open("big", "wb") as file:
        file.truncate(2 * 2**30)
    job = pool.submit(
        f"{SLEEPER}should_transfer_files = YES\ntransfer_input_files = big\nlog = log\nqueue"
    )

    def bytes_so_far():
        return sum(int(f.values.get("BytesSoFar", 0)) for f in why(pool, job).evidence)

    until(bytes_so_far, "the transfer to begin")
    with stopped(pool.home.pid("worker")):
        assert 0 < bytes_so_far() < 2 * 2**30
        text = pool.run("kuntur", "why", job).stdout
        assert f"Job {job}.0 is starting." in text
        assert "of about 2 GiB so far" in text
        assert (pool.ad(job)["JobStatus"], pool.ad(job)["NumJobStarts"]) == (1, 0)
        assert "Job executing" not in Path("log").read_text()


def test_refusal_is_in_the_timeline_with_its_clause_and_is_no_start(pool):
    with stopped(pool.home.pid("worker")):
        deadline = int(time.time()) + 3
        job = pool.submit(f"executable = /bin/true\nrequirements = time() < {deadline}\nqueue")
        assert "has yet to accept it" in why(pool, job).cause
        until(lambda: time.time() > deadline)
    until(lambda: why(pool, job).state == "idle")
    assert pool.ad(job)["NumJobStarts"] == 0

    pool.api.edit(job, {"Requirements": parse("true")})

    assert pool.finish(job)["NumJobStarts"] == 1
    _, refusal, *rest = (line.text for line in why(pool, job).timeline)
    assert refusal.startswith("refused by the worker")
    assert f"time() < {deadline}" in refusal
    assert rest.count("started") == 1


def test_running_suspended_vacated_drained_and_removed(pool):
    job = pool.submit(f"{SLEEPER}queue")
    until(lambda: why(pool, job).state == "running")
    pool.run("kuntur", "suspend", job)
    until(lambda: why(pool, job).state == "suspended")
    assert why(pool, job).cause.startswith("A user suspended it")
    pool.run(*why(pool, job).advice[0].commands[0].split())
    until(lambda: why(pool, job).state == "running")

    pool.run("kuntur", "drain")
    try:
        pool.api.act("vacate", job)
        until(lambda: why(pool, job).waits_for == "closed")
        answer = why(pool, job)
        assert "drain" in answer.cause
        assert "evicted" in answer.timeline[-1].text
        waiting = pool.run("kuntur", "wait", job, "--timeout", "0.3", check=False)
        assert "drain" in waiting.stderr
    finally:
        pool.run("kuntur", "drain", "--cancel")
    assert answer.advice[0].commands == ["kuntur drain --cancel"]

    pool.run("kuntur", "rm", job, "--reason", "wrong input")
    pool.finish(job)
    assert why(pool, job).cause.startswith("A user removed it: wrong input")


def test_policy_hold_shows_its_expression_and_values(pool):
    job = pool.submit("executable = /bin/false\non_exit_hold = ExitCode != 0\nqueue")
    pool.finish(job)
    text = pool.run("kuntur", "why", job).stdout
    assert "`ExitCode != 0`" in text
    assert "ExitCode was 1" in text


def test_without_an_id_it_groups_the_queue_and_an_unknown_id_is_refused(pool):
    assert "The queue is empty" in pool.run("kuntur", "why").stdout
    held = pool.submit(f"{SLEEPER}hold = true\nqueue 300")
    fetching = pool.submit(
        f"{SLEEPER}should_transfer_files = YES\ntransfer_input_files = gopher://host/x\nqueue 2"
    )
    until(lambda: len(list(pool.api.query(attributes=[]))) == 302)
    text = pool.run("kuntur", "why").stdout
    assert text.startswith("302 jobs: 300 held, 2 idle.\n")
    assert f"kuntur release {held}\n" in text
    assert f"2 jobs fit no machine: {fetching}.0, {fetching}.1\n" in text
    assert "gopher://" in text
    refusal = pool.run("kuntur", "why", f"{held}.300", check=False)
    assert refusal.returncode == 1
    assert f"there is no job or cluster {held}.300" in refusal.stderr


@pytest.mark.parametrize(
    ("lines", "warning"),
    [
        ("request_memory = 8\nqueue", "`request_memory = 8GB`"),
        ("request_disk = 4\nqueue", "`request_disk = 4GB`"),
        ("request_memory = 2147483648\nqueue", "`request_memory = 2GB`"),
        ("request_cpus = 64\nqueue 3", "`request_cpus = 16`"),
        ("request_memory = 15000 + $(Process)\nqueue 1\nrequest_gpus = 999\nqueue 2", "999 GPUs"),
        ("m = 15000 + $(Process)\nrequest_memory = $INT(m)\nqueue 1400", "`request_memory = 16GB`"),
        ("request_memory = 8MB\nrequest_disk = 4K\nqueue", None),
        ("request_memory = 2048\nrequest_disk = 1000000\nrequest_cpus = 16\nqueue 2", None),
        ("deferral_time = time() + 9000\nqueue", None),
        ("universe = local\nqueue", None),
    ],
)
def test_submit_warns_with_the_line_to_write(pool, lines, warning):
    warnings = pool.api.submit(text=f"{SLEEPER}hold = true\n{lines}").warnings
    if warning is None:
        assert warnings == []
    else:
        assert warning in warnings[0]


def test_every_hold_code_has_a_remedy():
    assert {*holds.REMEDIES, *holds.TIME_LIMITS} == set(HoldCode)
