"""Ctrl-C and SIGTERM leave the jobs alone, and what is said of them is true."""

import contextlib
import re
import signal
import subprocess
from pathlib import Path

import psutil
import pytest
from support.pools import program, until
from support.terminal import heed_ctrl_c

SLEEPERS = "executable = /bin/sleep\narguments = 600\n"


def start(pool, text):
    Path("job.sub").write_text(text)
    return subprocess.Popen(
        ["kuntur", "run", "job.sub"],
        env=pool.environ,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=heed_ctrl_c,
    )


def last_words(process):
    stderr = process.communicate(timeout=60)[1]
    assert process.returncode == 130, stderr
    assert "Traceback" not in stderr
    return stderr


def interrupt(process, number=signal.SIGINT):
    process.send_signal(number)
    return last_words(process)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_jobs_keep_running_after_an_interrupted_wait(pool, number):
    process = start(pool, SLEEPERS + "queue 2")
    cluster = re.search(r"cluster (\d+)", process.stdout.readline())[1]
    until(lambda: pool.api.wait(cluster, timeout=0).running == 2)
    said = interrupt(process, number)
    assert "The jobs stay in the queue and keep running.\n" in said
    # The latter if the signal came before the command had begun to wait.
    assert "2 jobs: 2 running." in said or "Submitted 2 jobs" in said
    assert f"kuntur wait {cluster}\n" in said
    assert f"kuntur rm {cluster}\n" in said
    assert pool.api.wait(cluster, timeout=0).running == 2


def test_interrupt_while_the_file_is_read_queues_nothing(pool):
    program("items.sh", "touch reading; while [ -e reading ]; do sleep 0.05; done")
    process = start(pool, SLEEPERS + "queue x from ./items.sh |")
    until(Path("reading").exists)
    process.send_signal(signal.SIGINT)
    process.wait(timeout=60)
    Path("reading").unlink()
    assert "Interrupted. No jobs were submitted." in last_words(process)
    assert list(pool.api.query()) == []


def test_interrupt_while_the_pool_starts_queues_nothing(own_pool):
    process = start(own_pool, SLEEPERS + "queue")
    until((own_pool.home.run / "server.stderr").exists)
    assert "Interrupted. No jobs were submitted." in interrupt(process)
    assert list(own_pool.api.query()) == []


@contextlib.contextmanager
def frozen(pid):
    psutil.Process(pid).suspend()
    try:
        until(lambda: psutil.Process(pid).status() == psutil.STATUS_STOPPED)
        yield
    finally:
        psutil.Process(pid).resume()


def awaited_socket(process):
    """The socket on which the process sleeps, if it does."""
    files = subprocess.getoutput(f"ls -l /proc/{process.pid}/fd")
    asleep = psutil.Process(process.pid).status() == psutil.STATUS_SLEEPING
    return asleep and "".join(re.findall(r"socket:\S+", files))


def test_interrupt_while_the_pool_takes_the_jobs_waits_for_its_answer(pool):
    # The command asks for a cluster's id, and then sends the jobs. Only the first is answered.
    server = pool.home.pid("server")
    with contextlib.ExitStack() as client_paused:
        with frozen(server):
            process = start(pool, SLEEPERS + "batch_name = mine\nqueue 2")
            first = until(lambda: awaited_socket(process))
            client_paused.enter_context(frozen(process.pid))
        pool.submit(SLEEPERS + "queue")  # answered after the command's first request
        with frozen(server):
            client_paused.close()
            until(lambda: awaited_socket(process) not in (False, "", first))
            process.send_signal(signal.SIGINT)
    assert "Interrupted. Submitted 2 jobs" in last_words(process)
    assert len(list(pool.api.query(constraint='JobBatchName == "mine"'))) == 2


def test_interrupt_does_not_hang_on_a_frozen_pool(pool):
    process = start(pool, SLEEPERS + "queue")
    cluster = re.search(r"cluster (\d+)", process.stdout.readline())[1]
    with frozen(pool.home.pid("server")):
        assert f"kuntur wait {cluster}\n" in interrupt(process)


def test_a_waiting_run_does_not_undo_kuntur_down(own_pool):
    process = start(own_pool, SLEEPERS + "log = log\nqueue")
    until(lambda: Path("log").exists() and "executing" in Path("log").read_text(), "the start")

    own_pool.down()

    assert "stopped with `kuntur down`" in process.communicate(timeout=60)[1]
    assert process.returncode == 1
    assert own_pool.home.pid("server") is None
