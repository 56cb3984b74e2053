"""dask-jobqueue, Parsl and pycondor, unchanged, with only the shims on their PATH.

Each runs in a process of its own, as one of the programs beside this file.
"""

import importlib.util
import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
from support.pools import program, until

PROGRAMS = Path(__file__).with_name("programs")
SUM_OF_SQUARES = sum(number**2 for number in range(20))


def needs(module):
    missing = importlib.util.find_spec(module) is None
    return pytest.mark.skipif(missing, reason=f"{module} is not installed: run `make clients`")


@contextmanager
def running(pool, name):
    """Runs a program, which must end well. Its stderr is the test's."""
    pool.run("kuntur", "shims", pool.shims)
    environ = pool.environ | {"PYTHONPATH": str(PROGRAMS)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen([sys.executable, PROGRAMS / name], env=environ, **pipes) as process:
        try:
            yield process
            process.communicate(timeout=120)
            assert process.returncode == 0
        finally:
            if process.poll() is None:
                for child in psutil.Process(process.pid).children(recursive=True):
                    child.kill()
                process.kill()


def queue_is_empty(pool):
    return not list(pool.api.query())


@needs("dask_jobqueue")
def test_dask_computes_a_result_and_scales_down(pool):
    with running(pool, "with_dask.py") as dask:
        report = json.loads(dask.stdout.readline())
        assert report["total"] == SUM_OF_SQUARES
        assert len(set(report["sandboxes"])) == 2

        workers = list(pool.api.query())
        assert [ad["JobStatus"] for ad in workers] == [2, 2]
        for ad in workers:
            job = f"{ad['ClusterId']}.0"
            assert ad["DaskWorkerName"] == f"htcondor--{job}--"
            assert (ad.evaluate("RequestMemory"), ad.evaluate("RequestDisk")) == (512, 10240)
            streamed = Path(f"logs/worker-{job}.err")
            until(lambda: "Registered to" in streamed.read_text(), "a worker's log")  # noqa: B023

        dask.stdin.write("scale down\n")
        until(lambda: queue_is_empty(pool), "the workers to leave the queue")
        assert dask.poll() is None

    assert [pool.ad(ad["ClusterId"])["NumJobStarts"] for ad in workers] == [1, 1]


@needs("parsl")
@pytest.mark.long
def test_parsl_runs_apps_and_cancels_its_blocks(default_pool):
    pool = default_pool  # its workers make sockets in the sandbox
    with running(pool, "with_parsl.py") as parsl:
        report = json.loads(parsl.stdout.readline())

    assert report["total"] == SUM_OF_SQUARES
    request, greeting = Path("runinfo/000/app.out").read_text().splitlines()
    assert (float(request.split("=")[1]), greeting) == (512, "two words")
    assert report["states"] == ["RUNNING", "PENDING"]
    assert report["cancelled"] == [True]
    assert report["last"] == ["CANCELLED", "CANCELLED"]
    # In spite of their `leave_in_queue = TRUE`.
    until(lambda: queue_is_empty(pool), "the blocks to leave the queue")
    assert [pool.ad(block)["JobStatus"] for block in report["blocks"]] == [3, 3]


@needs("pycondor")
def test_pycondor_runs_a_dag_and_its_monitor_follows(pool, folder):
    from pycondor.cli import Status, status_generator

    program(
        "step.sh",
        f"""
        cd '{folder}'
        echo $1 | tee -a steps
        case $1 in
            first) until [ -e go ]; do sleep 0.05; done ;;
            shaky) [ $(grep -c shaky steps) = 2 ] ;;
        esac
        """,
    )
    with running(pool, "with_pycondor.py"):
        pass
    (runner,) = pool.api.query(constraint="JobUniverse == 7")

    debug_log = Path("submit/outer.submit.dagman.out")
    until(debug_log.exists, debug_log)
    statuses = (status for status, _ in status_generator(debug_log))
    waiting = Status(Done=0, Pre=0, Queued=1, Post=0, Ready=0, UnReady=3, Failed=0)
    until(lambda: next(statuses) == waiting, "the monitor to see the first node")
    Path("go").touch()
    monitor = pool.run("pycondor", "monitor", "--time=0.05", "submit/outer.submit", timeout=120)

    assert "100% Done | 4 done, 0 queued, 0 ready, 0 unready, 0 failed" in monitor.stdout
    assert pool.finish(runner["ClusterId"])["ExitCode"] == 0
    first, *middle, last = Path("steps").read_text().split()
    assert (first, sorted(middle), last) == ("first", ["shaky", "shaky", "steady"], "last")
    assert Path("output/middle_steady.output").read_text() == "steady\n"

    queue = "from pycondor.utils import get_queue; import sys; print(get_queue(sys.argv[1]))"
    assert "0 jobs;" in pool.run(sys.executable, "-c", queue, runner["Owner"]).stdout
