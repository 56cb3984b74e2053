"""Jobs that a test can steer, and ways to look at a pool from outside."""

import contextlib
import json
import os
from pathlib import Path

import psutil
import pytest
from support.pools import program, until

from kuntur.host.endpoints import LocalEndpoint

SUBMITTED, EXECUTING, EVICTED, TERMINATED, HELD, RELEASED = 0, 1, 4, 5, 12, 13
TRANSFER = "should_transfer_files = YES"


def submit_script(pool, script, settings="", count=1, name="job.sh"):
    program(name, script)
    return pool.submit(f"executable = {name}\n{settings}\nqueue {count}")


def run_script(pool, script, settings=""):
    """Run one job until it has ended or is held, and return its ad."""
    return pool.finish(submit_script(pool, script, settings))


def run_transferring(pool, script, settings=""):
    return run_script(pool, script, f"{TRANSFER}\noutput = out\nerror = err\n{settings}")


def still_runs_jobs(pool):
    return pool.finish(pool.submit("executable = /bin/true\nqueue")).get("ExitCode") == 0


class Gate:
    """Jobs that run `gate.script` note their process id, and wait there until it opens."""

    def __init__(self, name="gate"):
        self._opened = Path(f"{name}.open").absolute()
        self._arrivals = Path(f"{name}.arrivals").absolute()
        self._arrivals.touch()
        self.script = (
            f"echo $$ >> '{self._arrivals}'\nuntil [ -e '{self._opened}' ]; do sleep 0.1; done"
        )

    def arrivals(self):
        return [int(pid) for pid in self._arrivals.read_text().split()]

    def wait_for(self, count=1):
        until(lambda: len(self.arrivals()) >= count, f"{count} jobs to reach the gate")
        return self.arrivals()

    def open(self):
        self._opened.touch()


def wait_until_running(pool, job, count=1):
    until(lambda: pool.api.wait(job, timeout=0).running >= count, f"{count} running jobs")


def pid_in(name):
    """Wait for a process to write its id to this file."""
    return int(until(lambda: Path(name).exists() and Path(name).read_text(), f"a pid in {name}"))


def hold_codes(ad):
    return ad.get("HoldReasonCode"), ad.get("HoldReasonSubCode")


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def request(pool, method, route, body=b""):
    """The status and the JSON of an answer of the HTTP API."""
    if not isinstance(body, bytes):
        body = json.dumps(body).encode()
    with contextlib.closing(LocalEndpoint(pool.home).connection()) as connection:
        with contextlib.suppress(BrokenPipeError):  # a refusal may come before the body is sent
            connection.request(method, f"/api/v1{route}", body)
        response = connection.getresponse()
        assert response.headers.get_content_type() == "application/json", response.read()
        return response.status, json.load(response)


def tickets(pool, job):
    return request(pool, "GET", f"/jobs/{job}/tickets")[1]


def enders(pool, job):
    """Who ended each of the job's attempts."""
    return [ticket["cause"]["who"] for ticket in tickets(pool, job)]


def logged(path):
    """The numbers of each proc's events, as HTCondor's own reader finds them in a log."""
    os.environ.setdefault("CONDOR_CONFIG", os.devnull)
    htcondor = pytest.importorskip("htcondor2")
    numbers = {}
    for event in htcondor.JobEventLog(str(path)).events(stop_after=0):
        numbers.setdefault(event.proc, []).append(int(event.type))
    return numbers


def milestones(numbers):
    """Without transfers and memory reports, whose number depends on timing."""
    return [number for number in numbers if number not in (6, 40)]


def sandboxes(pool):
    return list((pool.home.path / "execute").iterdir())


def assert_tidy(pool):
    until(lambda: not sandboxes(pool), "the sandboxes to be deleted")

    def staged():  # not by rglob, which fails on a folder that is being deleted
        names = (name for _, folders, files in os.walk(".") for name in folders + files)
        return [name for name in names if name.startswith(".kuntur-")]

    until(lambda: not staged(), "staged outputs to be deleted", timeout=10)
