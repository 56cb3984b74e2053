"""The benchmark runs, and counts only work that was done. Its speed is not tested."""

import importlib
import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


def test_it_measures_kuntur_with_no_peer():
    command = [sys.executable, BENCHMARKS / "run.py", "--jobs", "10", "--runs", "1", "--peers"]

    result = subprocess.run(command, capture_output=True, text=True)

    assert result.returncode == 0, result.stderr
    assert "10 jobs on 8 slots" in result.stdout
    assert result.stdout.splitlines()[-1].startswith("| kuntur ")


def test_a_failed_or_missing_job_spoils_a_run(pool, monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    work = importlib.import_module("work")
    for name in ("true", "false"):
        pool.submit(f"executable = /bin/{name}\nlog = {name}.log\nqueue 2\n")
        pool.run("condor_wait", "-wait", "60", f"{name}.log")

    work.check_log(Path("true.log"), 2)
    for log, jobs in (("false.log", 2), ("true.log", 3)):
        with pytest.raises(work.BenchmarkError):
            work.check_log(Path(log), jobs)
