"""Pilots on a real HTCondor. It sees only /tmp and its own loopback, so Kuntur runs inside it."""

import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import pytest
from support.pools import NO_CONTAINERS, until

CHECKOUT = Path(__file__).parents[2]
HTCONDOR = CHECKOUT / "benchmarks/htcondor"
ROOT = Path(os.environ.get("HTCONDOR_PEER_ROOT", "/var/tmp/htcondor-peer"))
TIMERS = ("NEGOTIATOR_INTERVAL", "NEGOTIATOR_CYCLE_DELAY", "NEGOTIATOR_MIN_INTERVAL")
MAIN = "import sys; from kuntur.cli.main import main; sys.exit(main())"
JOBS = """executable = /bin/sh
transfer_executable = false
arguments = "-c 'echo ran >> runs; until [ -e go ]; do sleep 0.1; done'"
queue 2
"""


def install_for(python, target):
    version = python.resolve().name.removeprefix("python")
    needs = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["dependencies"]
    options = ["--target", target, "--python-version", version, "--only-binary", ":all:"]
    options += ["--no-compile", "--quiet", "--constraint", CHECKOUT / "constraints.txt"]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, *needs], check=True)
    shutil.copytree(CHECKOUT / "src/kuntur", target / "kuntur")
    subprocess.run(["chmod", "-R", "a+rwX", target], check=True)


@pytest.fixture
def inside():
    """Runs a command as HTCondor's user, in `inside.folder`."""
    if os.geteuid() != 0 or not (ROOT / "usr/sbin/condor_master").exists():
        pytest.skip("it needs a whole HTCondor: as root, run `benchmarks/htcondor install`")
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        (top := Path(name)).chmod(0o777)
        install_for(ROOT / "usr/bin/python3", top / "packages")
        settings = NO_CONTAINERS | {"PYTHONPATH": top / "packages", "KUNTUR_HOME": top / "home"}

        def run(*command, **options):
            words = [
                HTCONDOR,
                "run",
                top / "pool",
                "env",
                *map("{}={}".format, *zip(*settings.items(), strict=True)),
            ]
            words += ["python3", "-c", MAIN, *command[1:]] if command[0] == "kuntur" else command
            done = subprocess.run(words, cwd=top, capture_output=True, text=True, **options)
            assert done.returncode == 0, done.stderr
            return " ".join(done.stdout.split())

        run.folder, knobs = top, [f"{timer}=1" for timer in (*TIMERS, "SCHEDD_MIN_INTERVAL")]
        subprocess.run([HTCONDOR, "up", top / "pool", "NUM_CPUS=4", *knobs], check=True)
        try:
            yield run
        finally:
            subprocess.run([HTCONDOR, "down", top / "pool"], check=True)


def test_a_pilot_runs_jobs_is_removed_is_replaced_and_leaves(inside):
    runs = inside.folder / "runs"
    inside("kuntur", "up", "NUM_CPUS=0")
    inside(
        "kuntur",
        "pilots",
        "add",
        "htcondor",
        "--cpus=2",
        "--memory=500M",
        "--idle=2s",
        "--",
        "+Lab = 7",
    )
    inside("kuntur", "submit", "-", input=JOBS)

    until(lambda: "2 running" in inside("kuntur", "status"), "the jobs to run")
    granted = inside("condor_q", "-af", "Lab", "CpusProvisioned", "MemoryProvisioned").split()
    offered = inside(
        "kuntur",
        "status",
        "-c",
        "PartitionableSlot && PilotEndsAt > 0",
        "-a",
        "TotalCpus,TotalMemory",
    )
    assert granted[0] == "7" and offered.split()[-2:] == ["2.0", granted[2]]
    inside("condor_rm", "1")
    until(lambda: runs.read_text().count("ran") == 4, "the jobs to run again")
    (inside.folder / "go").touch()

    assert "2 jobs succeeded" in inside("kuntur", "wait", "1")
    assert "HTCondor's job 1.0 was removed: via condor_rm" in inside("kuntur", "why", "1.0")
    until(lambda: not inside("condor_q", "-af", "ProcId"), "the pilot to leave")
    inside("kuntur", "pilots", "remove", "htcondor")
    inside("kuntur", "pilots", "add", "htcondor", "--name=bad", "--", "transfer_input_files = /no")
    inside("kuntur", "submit", "-", input=JOBS)
    until(lambda: "No such file" in inside("kuntur", "why", "2.0"), "HTCondor's own error")
