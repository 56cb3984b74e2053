"""A machine that stops taking jobs: drained, shut down or set aside."""

import os
import signal
from pathlib import Path

from machine.observing import (
    COMPLETED,
    HELD,
    IDLE,
    activities,
    first_ticket,
    start,
    wait_for_activity,
    wait_for_status,
)
from support.pools import until
from support.probes import still_runs_jobs, submit_script


def test_a_drain_honours_retirement_and_takes_no_job_until_it_is_cancelled(own_pool):
    own_pool.up("MaxJobRetirementTime=3600", "NUM_CPUS=2")
    job, gate = start(own_pool)

    own_pool.run("kuntur", "drain")
    later = own_pool.submit("executable = /bin/true\nqueue")
    wait_for_activity(own_pool, "Claimed/Retiring")
    gate.open()

    assert own_pool.finish(job)["ExitCode"] == 0
    until(lambda: activities(own_pool) == {"slot1": "Drained/Idle"}, "the drain's end", timeout=20)
    assert own_pool.ad(later)["JobStatus"] == IDLE
    own_pool.run("kuntur", "drain", "--cancel")
    wait_for_status(own_pool, later, COMPLETED)


def test_sigterm_lets_jobs_tidy_up_and_sigquit_does_not(own_pool):
    own_pool.up()
    job, gate = start(own_pool, "trap 'touch asked' TERM")
    worker = own_pool.home.pid("worker")

    os.kill(worker, signal.SIGTERM)
    until(Path("asked").exists, "the job's warning", timeout=20)
    wait_for_activity(own_pool, "Preempting/Vacating")
    assert own_pool.home.pid("worker") == worker
    os.kill(worker, signal.SIGQUIT)

    until(lambda: own_pool.home.pid("worker") != worker, "the worker to exit", timeout=20)
    ticket = first_ticket(own_pool, job)
    assert (ticket["cause"]["hold_code"], ticket["exit"]) == (1013, {"signal": signal.SIGKILL})
    gate.open()
    own_pool.up()
    assert own_pool.finish(job)["ExitCode"] == 0
    assert own_pool.complaints() == []


def test_a_machine_whose_scratch_disk_breaks_is_set_aside_until_it_mends(own_pool):
    own_pool.up("MACHINE_SET_ASIDE_TIME=2", "NUM_CPUS=2")
    execute = own_pool.home.path / "execute"
    execute.rename("away")
    execute.touch()

    job = own_pool.submit("executable = /bin/true\nqueue 20")

    until(lambda: own_pool.api.wait(job, timeout=0).delays, "the machine to be set aside")
    assert "set aside" in own_pool.run("kuntur", "status").stdout.lower()
    execute.unlink()
    Path("away").rename(execute)
    assert own_pool.api.wait(job, timeout=60).succeeded == 20


def test_faulty_jobs_do_not_set_a_machine_aside(machine):
    pool = machine()
    Path("garbage").write_bytes(b"\0" * 64)
    Path("garbage").chmod(0o755)
    faults = [
        "executable = garbage",
        "executable = /bin/true\nshould_transfer_files = YES\ntransfer_input_files = absent",
        "executable = /bin/true\nshould_transfer_files = YES\ntransfer_output_files = absent",
    ]

    jobs = [pool.submit(f"{fault}\nqueue 8") for fault in faults]
    jobs.append(submit_script(pool, "kill -9 $$", "on_exit_hold = true", count=8))

    progress = pool.api.wait(jobs, timeout=30)
    assert (progress.held, progress.delays) == (32, [])
    assert pool.ad(jobs[0])["JobStatus"] == HELD
    assert "set aside" not in pool.run("kuntur", "status").stdout.lower()
    assert still_runs_jobs(pool)
