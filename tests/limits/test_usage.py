"""Disk limits, and what is recorded of a job's use and of its end."""

import re
from pathlib import Path

from support.limits import allocate, python
from support.pools import until
from support.probes import TRANSFER, Gate, assert_tidy, run_script, submit_script, tickets

FILL = 'dd if=/dev/zero of="$_CONDOR_SCRATCH_DIR/big" bs=1M count=30'


def test_a_job_that_overfills_its_sandbox_is_held(pool):
    ad = run_script(pool, f"{FILL}; sleep 600", f"request_disk = 5MB\n{TRANSFER}")

    assert (ad["JobStatus"], ad["HoldReasonCode"], ad["HoldReasonSubCode"]) == (5, 34, 104)
    suggested = re.search(r"request_disk = (\d+)MB", ad["HoldReason"])
    assert int(suggested[1]) * 1024 > ad["DiskUsage"] > 5 * 1024


def test_holes_and_links_take_no_disk(pool):
    gate = Gate()
    script = f"""
        truncate -s 1G sparse; ln -s /usr elsewhere
        dd if=/dev/zero of=one bs=1M count=3; ln one two; ln one three
        {gate.script}
        rm sparse elsewhere one two three"""
    job = submit_script(pool, script, f"request_disk = 5MB\n{TRANSFER}")

    until(lambda: pool.ad(job)["DiskUsage"] >= 3 * 1024, "the sandbox to be measured")
    gate.open()

    ad = pool.finish(job)
    assert ad["JobStatus"] == 4
    assert ad["DiskUsage"] < 5 * 1024


def test_usage_is_in_the_ad_and_the_event_log_and_includes_orphans(pool):
    spin = python("import time\nwhile time.process_time() < 1: sum(range(9999))\nopen('spun', 'w')")
    script = f"""
        (setsid {spin} &)
        until [ -e spun ]; do sleep 0.2; done
        {allocate(100)}
        {FILL}"""

    ad = run_script(pool, script, "log = job.log\nrequest_memory = 256\nrequest_disk = 100MB")

    assert 1 <= ad["RemoteUserCpu"] + ad["RemoteSysCpu"] < 4
    assert 100 <= ad.evaluate("MemoryUsage") < 150
    assert 30 * 1024 <= ad["DiskUsage"] < 40 * 1024
    ending = Path("job.log").read_text().partition("Job terminated")[2]
    assert 100 <= int(re.search(r"Memory \(MB\) +: +(\d+)", ending)[1]) < 150
    assert 30 * 1024 <= int(re.search(r"Disk \(KB\) +: +(\d+)", ending)[1]) < 40 * 1024


def test_healthy_jobs_get_their_tickets_and_nobody_complains(pool):
    script = """
        cd "$_CONDOR_SCRATCH_DIR"
        case $(($1 % 5)) in
            1) rm .job.ad ;;
            2) mkdir -p closed/inner; touch closed/inner/file; chmod 0 closed/inner closed ;;
            3) rm .job.ad; mkdir .job.ad; chmod 0 .job.ad ;;
            4) chmod 0 . ;;
        esac"""
    job = submit_script(pool, script, "arguments = $(Process)", count=100)

    assert pool.api.wait(job, timeout=60).settled

    for proc in range(100):
        (ticket,) = tickets(pool, f"{job}.{proc}")
        assert (ticket["cause"]["who"], ticket["exit"]) == ("job", {"code": 0})
    assert [ad.evaluate("ToE")["How"] for ad in pool.api.history(job)] == [
        "OF_ITS_OWN_ACCORD"
    ] * 100
    assert_tidy(pool)
    assert pool.complaints() == []
    assert f"job {job}." not in (pool.home.path / "log/starter.log").read_text()
