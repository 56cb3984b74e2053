"""A user without root, a personal pool that offers no cores, and a real one-node Slurm."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import psutil
import pytest
from support.pools import NO_CONTAINERS, until
from support.shared_pools import new_folder_in
from support.sweeps import Sweep

SLURM = Path(__file__).parents[2] / "benchmarks/slurm"
QUICK = "SchedulerParameters=batch_sched_delay=0,sched_min_interval=0"
CLOSED = "PartitionName=closed Nodes=localhost State=DOWN"
WAITER = """executable = /bin/sh
transfer_executable = false
arguments = "-c 'echo ran >> runs; until [ -e go ]; do sleep 0.1; done'"
log = log
"""


class Login:
    """The user's shell on the login node."""

    def __init__(self, cluster, user):
        self.cluster, self.user, self.folder = cluster, user, user.new_folder()
        self._environ = NO_CONTAINERS | {
            "PATH": f"{user.bin}:/usr/sbin:{os.defpath}",
            "HOME": str(user.home),
            "KUNTUR_HOME": str(self.folder / "pool"),
        }

    def run(self, *command, check=True, **options):
        user = ["setpriv", f"--reuid={self.user.uid}", f"--regid={self.user.gid}", "--clear-groups"]
        words = [SLURM, "run", self.cluster, *user, *map(str, command)]
        options |= {"env": self._environ, "cwd": self.folder, "capture_output": True, "text": True}
        done = subprocess.run(words, **options)
        assert (done.returncode == 0) == check and "Traceback" not in done.stderr, done.stderr
        return done.stdout + done.stderr

    def kuntur(self, *arguments, **options):
        return self.run("kuntur", *arguments, **options)

    def ads(self, *command):
        return json.loads(self.kuntur(*command, "--json"))

    def add(self, *options):
        return self.kuntur("pilots", "add", "slurm", *options)

    def submit(self, text):
        return self.kuntur("submit", "-", input=text)

    def allocations(self):
        return self.run("squeue", "--me", "--noheader", "--format=%i").split()

    def why(self, job):
        return " ".join(self.kuntur("why", job).split())

    def runs(self):
        return len(file.read_text().split()) if (file := self.folder / "runs").exists() else 0

    def processes(self):
        return [
            each
            for each in psutil.process_iter(["uids", "cmdline", "environ"])
            if each.info["uids"].real == self.user.uid
        ]


@pytest.fixture(scope="module")
def cluster(open_folder, two_users):
    if not shutil.which("slurmd", path="/usr/sbin"):
        pytest.skip("Slurm is not installed")
    folder = new_folder_in(open_folder)
    try:
        subprocess.run([SLURM, "up", folder, "8", QUICK, CLOSED], check=True)
        yield folder
    finally:
        subprocess.run([SLURM, "down", folder], check=True)


@pytest.fixture
def login(cluster, two_users):
    login = Login(cluster, two_users[0])
    login.kuntur("up", "NUM_CPUS=0")
    yield login
    login.kuntur("down")
    until(lambda: not login.allocations(), "`kuntur down` to take the pilots along")


def test_from_no_workers_to_pilots_and_back_to_none(login):
    ports = login.run("ss", "-Hltn")
    login.add("--cpus", "3", "--memory", "2G", "--max", "2", "--idle", "2s", "--time", "0:10:00")
    assert login.allocations() == []
    sweep = Sweep(login.user.new_folder(), 500)

    assert "stay idle" not in login.submit(sweep.text)

    sweep.wait_for(0.1)
    assert len(login.allocations()) == 2
    slots = [ad for ad in login.ads("status", "-c", "PartitionableSlot") if "PilotName" in ad]
    assert {(ad["TotalSlotCpus"], ad["TotalSlotMemory"]) for ad in slots} == {(3, 2048)}
    assert "kuntur_" not in str([process.info for process in login.processes()])
    assert "500 jobs succeeded" in login.kuntur("wait", "1")
    assert sorted(map(int, sweep.runs())) == list(range(500))
    assert (sweep.folder / "out.499").read_text() == "499\n"
    until(lambda: not login.allocations(), "the pilots to leave")
    until(lambda: login.ads("pilots", "list")[0]["pilots"] == [], "the server to notice")
    assert len(login.ads("status")) <= 1 and login.run("ss", "-Hltn") != ports
    login.kuntur("pilots", "remove", "slurm")
    until(lambda: login.run("ss", "-Hltn") == ports, "the pool to stop listening")


def test_a_cancelled_pilots_jobs_run_again_and_say_why(login):
    login.add("--cpus", "2")
    login.submit(f"{WAITER}queue 2")
    until(lambda: login.runs() == 2 and "2 running" in login.kuntur("status"))
    (first,) = login.allocations()

    login.run("scancel", first)

    until(lambda: login.runs() == 4, "the jobs to run again")
    (server,) = (each for each in login.processes() if "kuntur.server" in str(each.info["cmdline"]))
    server.send_signal(signal.SIGKILL)
    (login.folder / "go").touch()
    assert "2 jobs succeeded" in login.kuntur("wait", "1")
    assert f"Slurm's job {first} was cancelled" in login.why("1.1")
    assert login.runs() == 4 and len(login.allocations()) == 1
    assert "1 pilot will leave" in login.kuntur("pilots", "remove", "slurm")
    until(lambda: not login.allocations() and login.ads("pilots", "list") == [])


def test_a_pilot_takes_no_job_that_would_outlast_it_and_drains_in_time(login):
    login.add("--cpus", "4", "--time", "30s")
    too_long = login.submit(f"{WAITER}allowed_execute_duration = 60\nqueue")
    login.submit(f"{WAITER}request_cpus = 5\nqueue")
    assert "will stay idle" in too_long
    assert "`slurm` would not run it" in login.why("1.0") and "PilotEndsAt" in login.why("1.0")
    assert "`slurm` would not run it" in login.why("2.0") and login.allocations() == []

    login.submit(f"{WAITER}queue")

    until(lambda: login.runs() == 1)
    (first,) = login.allocations()
    until(lambda: "time limit" in (login.folder / "log").read_text(), "the eviction")
    until(lambda: first not in login.allocations(), "the pilot to leave")
    assert "COMPLETED" in login.run("squeue", "--states=all", "-j", first, "--format=%T")
    assert [ad["NumJobStarts"] for ad in login.ads("q", "1", "2")] == [0, 0]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--", "--partition=nowhere"], "invalid partition specified: nowhere"),
        (["--python", "/no/python"], "/no/python: not found"),
    ],
)
def test_pilots_that_fail_to_start_back_off_and_why_has_the_error(login, options, words):
    login.add("--max", "1", *options)
    login.submit(f"{WAITER}queue 5")

    until(lambda: words in login.why("1.0"), "the error")

    assert "fail to start" in login.why("1.0") and "The next try is in" in login.why("1.0")
    assert words in login.kuntur("pilots", "list")
    assert login.ads("pilots", "list")[0]["retry_in"] > 0


def test_a_pilot_that_waits_is_shown_and_is_withdrawn_when_nothing_needs_it(login):
    login.add("--idle", "1s", "--max", "3", "--cpus", "2", "--", "-p", "closed")
    login.submit(f"{WAITER}queue 3")

    until(lambda: "PartitionDown" in login.why("1.0"), "Slurm's reason")

    assert "2 pilots of `slurm` are waiting in Slurm's queue" in login.why("1.0")
    login.kuntur("rm", "1")
    until(lambda: not login.allocations(), "the pilots to be cancelled")


def test_faulty_orders_are_refused(login):
    refusals = {
        ("--", "--time=5"): "cannot pass on '--time=5'",
        ("--", "--job=mine"): "cannot pass on '--job=mine'",
        ("--time", "60"): "with a unit",
        ("--memory", "lots"): "such as 500M",
        ("--set", "NUM_CPUS=many"): "NUM_CPUS",
        ("--name", "a b"): "letters, digits",
    }
    for options, words in refusals.items():
        assert words in login.kuntur("pilots", "add", "slurm", *options, check=False)
    assert "no pilots have that name" in login.kuntur("pilots", "remove", "slurm", check=False)
    assert login.ads("pilots", "list") == []
