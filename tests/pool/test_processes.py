"""How a job's processes start and end."""

import os
import signal
from pathlib import Path

import pytest
from support.pools import until
from support.probes import Gate, is_alive, run_script, submit_script, tickets


def test_a_job_inherits_nothing_from_the_shell_that_started_the_pool(own_pool):
    own_pool.run(
        "bash", "-c", "umask 0; trap '' HUP INT TERM USR1; SECRET=1 kuntur up 7< /dev/null"
    )

    script = "umask; echo $SECRET; grep ^SigIgn /proc/self/status; [ -e /dev/fd/7 ] && echo open"
    run_script(own_pool, script, "output = out")

    umask, _, ignored = Path("out").read_text().split()
    libc_own = 0b11 << 31  # signals 32 and 33, which make leaves ignored and no program can set
    assert (umask, int(ignored, 16) & ~libc_own) == ("0022", 0)


def test_a_held_job_gets_its_kill_sig_and_time_to_tidy_up(pool):
    gate = Gate()
    script = f"trap 'sleep 0.3; touch tidied; exit 0' USR1\n{gate.script}"
    job = submit_script(pool, script, "kill_sig = SIGUSR1")
    gate.wait_for()

    pool.api.act("hold", job)

    assert pool.finish(job)["JobStatus"] == 5
    assert Path("tidied").exists()


def test_a_job_that_ignores_its_signal_is_killed_after_its_vacate_time(pool):
    gate = Gate()
    job = submit_script(pool, f"trap '' TERM\n{gate.script}", "job_max_vacate_time = 1")
    gate.wait_for()

    pool.api.act("remove", job, reason="enough")

    assert pool.finish(job)["JobStatus"] == 3
    (ticket,) = tickets(pool, job)
    assert (ticket["cause"]["reason"], ticket["exit"]) == ("enough", {"signal": signal.SIGKILL})


def test_a_stopped_job_is_woken_to_take_its_signal(pool):
    gate = Gate()
    job = submit_script(pool, f"trap 'exit 0' TERM\n{gate.script}")
    os.kill(*gate.wait_for(), signal.SIGSTOP)

    pool.api.act("remove", job)

    assert pool.api.wait(job, timeout=10).settled


@pytest.mark.parametrize("ending", ["exit", "removal"])
@pytest.mark.parametrize("launcher", ["", "nohup", "timeout 300", "setsid", "setsid env -i"])
def test_no_process_outlives_its_job(pool, launcher, ending):
    child, parent = Gate("child"), Gate("parent")
    Path("child.sh").write_text(child.script)
    job = submit_script(pool, f"{launcher} /bin/bash child.sh &\n{parent.script}")
    (pid,) = child.wait_for()

    if ending == "exit":
        parent.open()
    else:
        pool.api.act("remove", job)
    pool.finish(job)

    try:
        until(lambda: not is_alive(pid), "the child to be killed", timeout=5)
    finally:
        child.open()


def test_one_jobs_end_spares_anothers_daemon(pool):
    daemon, parent = Gate("daemon"), Gate("parent")
    Path("daemon.sh").write_text(daemon.script)
    submit_script(pool, f"(setsid bash daemon.sh &)\n{parent.script}", name="parent.sh")
    (pid,) = daemon.wait_for()

    run_script(pool, "setsid sleep 60 &")

    assert is_alive(pid)


def test_a_ticket_keeps_the_signal_and_the_end_of_stderr(pool):
    gate = Gate()
    job = submit_script(pool, f"echo last words >&2\n{gate.script}", "error = err")

    os.kill(*gate.wait_for(), signal.SIGKILL)

    assert pool.finish(job)["ExitSignal"] == signal.SIGKILL
    (ticket,) = tickets(pool, job)
    assert (ticket["cause"]["who"], ticket["stderr_tail"]) == ("job", "last words\n")


def test_a_program_that_cannot_start_is_held_at_once_and_never_shown_as_running(pool):
    Path("job").write_text("#!/no/such/shell\n")
    Path("job").chmod(0o755)

    job = pool.submit("executable = job\nqueue")

    ad = pool.finish(job)
    assert (ad["HoldReasonCode"], ad["NumJobStarts"]) == (6, 0)
    assert "/no/such/shell" in ad["HoldReason"]
    assert [ticket["cause"]["evidence"]["operation"] for ticket in tickets(pool, job)] == ["exec"]
