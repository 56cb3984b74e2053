"""No process outlives its job, whatever state the job or the starter is in."""

import fcntl
from pathlib import Path

import pytest
from support.limits import cgroups_of, daemon, mechanism, python
from support.pools import KNOBS, until
from support.probes import (
    Gate,
    is_alive,
    pid_in,
    run_script,
    submit_script,
    tickets,
    wait_until_running,
)

LIMIT = "request_memory = 128"


def suspend(pool, job, ticks):
    """Returns once the daemon has been seen to miss many of its ticks."""
    wait_until_running(pool, job)
    pool.run("kuntur", "suspend", job)
    sizes = []

    def has_stopped():
        sizes.append(ticks.stat().st_size)
        return sizes[-25:] == sizes[-1:] * 25

    until(ticks.exists)
    until(has_stopped, "the daemon to stand still", timeout=20)


def test_status_says_what_enforces_limits(pool, mode):
    assert mechanism(pool) in pool.run("kuntur", "status").stdout
    assert mode == "best" or mechanism(pool) == "process tracking"


@pytest.mark.parametrize("settings", ["", LIMIT], ids=["unlimited", "limited"])
def test_a_daemon_is_gone_by_the_time_its_job_is_complete(pool, settings):
    ad = run_script(pool, daemon("daemon"), settings)

    assert ad["ExitCode"] == 0
    assert not is_alive(pid_in("daemon"))


def test_a_process_that_keeps_changing_its_pid_is_gone_too(pool):
    hop = """
import fcntl, os, time
lock = open('lock', 'w'); fcntl.flock(lock, fcntl.LOCK_EX)
end = time.time() + 10
while time.time() < end and not os.fork(): os.setsid()
os._exit(0)"""

    assert run_script(pool, python(hop))["ExitCode"] == 0

    with open("lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # raises while any of them lives


def test_a_suspended_job_stands_still_goes_on_and_can_take_its_signal(pool):
    script = f"trap 'touch tidied; exit' TERM\n{daemon('daemon')}\n{Gate().script}"
    job = submit_script(pool, script, LIMIT)
    pid, ticks = pid_in("daemon"), Path("daemon.ticks")

    suspend(pool, job, ticks)
    still = ticks.stat().st_size
    pool.run("kuntur", "continue", job)
    until(lambda: ticks.stat().st_size > still, "the daemon to go on")
    suspend(pool, job, ticks)
    pool.run("kuntur", "hold", job)

    until(lambda: tickets(pool, f"{job}.0"), "the job to end")
    assert Path("tidied").exists()
    assert not is_alive(pid)


def test_a_killed_starters_jobs_are_ended_and_its_groups_removed(own_pool):
    own_pool.up(*KNOBS)
    jobs = {
        name: submit_script(
            own_pool, f"[ -e {name} ] && exit\n{daemon(name)}\nsleep 600", LIMIT, name=f"{name}.sh"
        )
        for name in ("running", "suspended")
    }
    pids = [pid_in(name) for name in jobs]
    wait_until_running(own_pool, jobs["running"])
    suspend(own_pool, jobs["suspended"], Path("suspended.ticks"))
    groups = cgroups_of(own_pool)
    assert bool(groups) == (mechanism(own_pool) != "process tracking")

    own_pool.kill("starter")

    for job in jobs.values():
        assert own_pool.finish(job)["ExitCode"] == 0
        cause = tickets(own_pool, f"{job}.0")[0]["cause"]
        assert cause["reason"] == "The starter died, and the job's processes were killed"
        assert cause["blame"] == "unclear"
    assert not any(map(is_alive, pids))
    groups += cgroups_of(own_pool)
    own_pool.down()
    assert not any(group.exists() for group in groups)
