"""The benchmark runs, and counts only work that was done. Its speed is not tested."""

import importlib
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"


def benchmark(out, *arguments, **options):
    command = [sys.executable, BENCHMARKS / "run.py", "--runs", "1", "--out", out, *arguments]
    result = subprocess.run(command, capture_output=True, text=True, **options)
    return result, json.loads((out / "results.json").read_text())


@pytest.mark.long
def test_a_peer_that_fails_or_is_missing_costs_no_other_result(tmp_path):
    (tmp_path / "xargs").write_text("#!/bin/sh\necho out of order; exit 1\n")
    (tmp_path / "xargs").chmod(0o755)
    environ = os.environ | {"PATH": f"{tmp_path}:{os.defpath}", "HTCONDOR_PEER_ROOT": "/nowhere"}
    work, peers = ["--work", "empty-jobs", "chain"], ["--peers", "xargs", "htcondor-tuned"]

    result, saved = benchmark(tmp_path, "--scale", "0.02", *work, *peers, env=environ)

    assert result.returncode == 1
    assert result.stdout == (tmp_path / "results.md").read_text()
    assert "FAILED: empty-jobs on xargs" in result.stdout and "out of order" in result.stdout
    assert "Left out: htcondor-tuned" in result.stdout
    assert [(line["what"], list(line["samples"])) for line in saved["lines"]] == [
        ("40 `/bin/true` jobs", ["kuntur"]),
        ("A chain of 1 DAG nodes", ["kuntur"]),
    ]
    assert {each["met"] for line in saved["lines"] for each in line["targets"]} == {None}


def test_roots_own_pool_runs_jobs_through_a_pilot(tmp_path):
    _, saved = benchmark(tmp_path, "--scale", "0.02", "--work", "pilots", "--peers")

    if saved["left_out"]:
        pytest.skip(saved["left_out"][0])
    assert saved["failures"] == [] and list(saved["lines"][0]["samples"]) == ["kuntur"]


@pytest.mark.parametrize(
    ("row", "ours", "theirs", "met"),
    [
        ("TRANSFER_JOBS", [1, 300, 310], [30], True),
        ("TRANSFER_JOBS", [280, 290, 9000], [30], False),
        ("EMPTY_LISTING", [100], [26], True),
        ("EMPTY_LISTING", [110], [26], False),
        ("IDLE", [0.4], [], True),
        ("IDLE", [0.6], [], False),
    ],
)
def test_medians_are_held_against_the_target(monkeypatch, row, ours, theirs, met):
    monkeypatch.syspath_prepend(BENCHMARKS)
    rows, results = map(importlib.import_module, ("rows", "results"))

    line = results.Line(getattr(rows, row), 1, {"kuntur": ours, "htcondor-tuned": theirs})

    assert [finding.met for finding in line.findings()] == [met]


def test_a_failed_or_missing_job_spoils_a_run(pool, monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    checks = importlib.import_module("checks")
    for name in ("true", "false"):
        pool.submit(f"executable = /bin/{name}\nlog = {name}.log\nqueue 2\n")
        pool.run("condor_wait", "-wait", "60", f"{name}.log")

    checks.check_log(Path("true.log"), 2)
    for log, jobs in (("false.log", 2), ("true.log", 3)):
        with pytest.raises(checks.BenchmarkError):
            checks.check_log(Path(log), jobs)
