"""A job is held for the memory that it really needs, and for nothing else."""

import re
from pathlib import Path

import pytest
from support.limits import allocate, cgroups_of, mechanism, python
from support.probes import TRANSFER, run_script, submit_script, tickets

LIMIT = "request_memory = 128"


@pytest.mark.parametrize("seconds", [600, 0], ids=["lasting", "brief"])
def test_going_over_holds_the_job_though_its_wrapper_would_exit_0(pool, seconds):
    script = f"{allocate(300, seconds)}\nsleep {seconds}\nexit 0"

    ad = run_script(pool, script, f"{LIMIT}\nlog = job.log")

    assert (ad["JobStatus"], ad["HoldReasonCode"], ad["HoldReasonSubCode"]) == (5, 34, 102)
    wording = (
        r"Job has gone over cgroup memory limit of 128 megabytes\. "
        r"Last measured usage: (\d+) megabytes\..*request_memory = (\d+)"
    )
    peak, suggested = map(int, re.search(wording, ad["HoldReason"]).groups())
    assert 128 <= peak < 340
    assert suggested > peak
    assert ad.evaluate("MemoryUsage") >= 128
    (ticket,) = tickets(pool, f"{ad['ClusterId']}.0")
    assert ticket["usage"]["peak_memory_kib"] / 1024 == pytest.approx(peak, abs=1)
    assert f"request_memory = {suggested}" in ticket["cause"]["remedy"]
    assert "Code 34 Subcode 102" in Path("job.log").read_text()


def test_the_limit_is_on_all_the_processes_together(pool):
    ad = run_script(pool, f"for n in 1 2 3; do {allocate(60, 600)} & done; wait", LIMIT)

    assert ad["HoldReasonCode"] == 34


def test_retry_request_memory_runs_it_again_with_more(pool):
    ad = run_script(pool, allocate(200), f"{LIMIT}\nretry_request_memory = 512")

    assert (ad["JobStatus"], ad["ExitCode"], ad["NumJobStarts"]) == (4, 0, 2)


@pytest.mark.parametrize("settings", ["", f"universe = local\n{LIMIT}"], ids=["unset", "local"])
def test_some_jobs_have_no_limit_but_are_measured(pool, settings):
    ad = run_script(pool, allocate(200), settings)

    assert (ad["JobStatus"], ad["ExitCode"]) == (4, 0)
    assert 200 <= ad.evaluate("MemoryUsage") < 260


def test_cached_files_and_shared_pages_are_not_held_against_a_job(pool):
    write = "dd if=/dev/zero of=big bs=1M count=200"
    mapped = "import mmap, time, zlib; f = open('big'); m = mmap.mmap(f.fileno(), 0, prot=1)"
    forks = "import os, time; x = b'x' * (40 << 20); os.fork(); os.fork(); os.fork()"
    scripts = {
        "written.sh": f"{write}; cat big > /dev/null; rm big",
        "mapped.sh": f"{write}; {python(f'{mapped}; zlib.adler32(m); time.sleep(3)')}; rm big",
        "forked.sh": python(f"{forks}; time.sleep(3)"),
    }
    settings = f"{LIMIT}\nrequest_disk = 300MB\n{TRANSFER}"
    jobs = {name: submit_script(pool, text, settings, name=name) for name, text in scripts.items()}

    for name, job in jobs.items():
        ad = pool.finish(job)
        assert (ad["JobStatus"], ad["ExitCode"]) == (4, 0), name
        assert tickets(pool, f"{job}.0")[0]["usage"].get("peak_memory_kib", 0) < 80 * 1024, name


@pytest.mark.parametrize("mode", ["best"], indirect=True)
def test_a_shortage_around_the_pool_is_not_the_jobs_fault(own_pool):
    own_pool.up("MEMORY=4096")
    if mechanism(own_pool) == "process tracking":
        pytest.skip("this user cannot make cgroups")
    group = cgroups_of(own_pool)[0]
    size = 100 * 2**20
    limits = {"limit_in_bytes": size, "memsw.limit_in_bytes": size, "max": size, "swap.max": 0}
    for name, value in limits.items():
        if (group / f"memory.{name}").exists():
            (group / f"memory.{name}").write_text(str(value))
    script = f"[ -e tried ] && exit 0\ntouch tried\n{allocate(200)}\nexit 0"

    ad = run_script(own_pool, script, "request_memory = 1024")

    assert (ad["JobStatus"], ad["NumJobStarts"]) == (4, 2)
    cause = tickets(own_pool, f"{ad['ClusterId']}.0")[0]["cause"]
    assert (cause["who"], cause["blame"]) == ("kernel", "unclear")
    assert "within its own limit of 1024 megabytes" in cause["reason"]
