"""Each state and activity of a real machine, and the knob that drives it."""

import signal
import sys
import time
from pathlib import Path

from machine.observing import (
    COMPLETED,
    HELD,
    IDLE,
    SUSPENDED,
    activities,
    changes,
    first_ticket,
    start,
    wait_for_activity,
    wait_for_status,
)
from support.limits import is_stopped
from support.pools import until
from support.probes import Gate, is_alive, logged, milestones, submit_script, tickets

# A job that is evicted must not start again at once, or its test could not look at it.
EVICTING = ("PREEMPT = TARGET.Leave =?= true", "START = TARGET.Leave =!= true")


def test_suspend_stops_a_jobs_processes_and_continue_wakes_them(machine):
    pool = machine("WANT_SUSPEND = true", "SUSPEND = TARGET.Noise > 5", "CONTINUE = Noise < 2")
    job, gate = start(pool, settings="log = log\n+Noise = 0")
    (pid,) = gate.arrivals()

    pool.api.edit(job, {"Noise": 9})
    wait_for_status(pool, job, SUSPENDED)
    wait_for_activity(pool, "Claimed/Suspended")
    until(lambda: is_stopped(pid), "the process to stop", timeout=10)
    gate.open()
    pool.api.edit(job, {"Noise": 1})

    ad = pool.finish(job)
    assert (ad["ExitCode"], ad["TotalSuspensions"], ad["NumJobStarts"]) == (0, 1, 1)
    assert milestones(logged("log")[0]) == [0, 1, 10, 11, 5]
    recorded = changes(first_ticket(pool, job))
    assert "TARGET.Noise > 5" in recorded["Claimed/Suspended"]["expression"]
    assert recorded["Claimed/Suspended"]["values"] == {"TARGET.Noise": "9"}
    assert recorded["Claimed/Busy"]["values"] == {"Noise": "1"}


def test_a_job_that_stays_suspended_too_long_is_evicted(machine):
    pool = machine(
        "WANT_SUSPEND = true",
        "SUSPEND = true",
        "CONTINUE = false",
        'PREEMPT = Activity == "Suspended" && $(ActivityTimer) >= 1',
        "START = TARGET.NumJobStarts == 0",
    )
    job = submit_script(pool, f"trap 'exit 0' TERM\n{Gate().script}")

    ticket = first_ticket(pool, job)

    assert next(iter(changes(ticket))) == "Claimed/Suspended"
    assert "Preempting/Vacating" in changes(ticket)
    assert pool.ad(job)["JobStatus"] == IDLE


def test_preempt_asks_a_job_to_leave_and_its_exit_code_is_no_success(machine):
    pool = machine(*EVICTING)
    job, _ = start(pool, "trap 'touch asked; exit 0' USR1", "kill_sig = SIGUSR1\nlog = log")

    pool.api.edit(job, {"Leave": True})

    ticket = first_ticket(pool, job)
    assert Path("asked").exists()
    assert ticket["cause"]["who"] == "machine"
    assert ticket["cause"]["evidence"]["values"] == {"TARGET.Leave": "true"}
    assert "PREEMPT" in ticket["cause"]["reason"]
    ad = pool.ad(job)
    assert (ad["JobStatus"], ad["VacateReasonCode"]) == (IDLE, 1011)
    until(lambda: milestones(logged("log")[0]) == [0, 1, 4], "the eviction's event", timeout=10)


def test_a_job_may_finish_in_its_retirement(machine):
    pool = machine(*EVICTING, "MaxJobRetirementTime = $(HOUR)")
    job, gate = start(pool)

    pool.api.edit(job, {"Leave": True})
    wait_for_activity(pool, "Claimed/Retiring")
    gate.open()

    assert pool.finish(job)["ExitCode"] == 0
    assert list(changes(first_ticket(pool, job))) == ["Claimed/Retiring"]


def test_a_job_may_ask_for_less_retirement_but_not_for_more(machine):
    pool = machine(*EVICTING, "MaxJobRetirementTime = TARGET.Allowed", "MachineMaxVacateTime = 0")
    modest, _ = start(pool, settings="+Allowed = 3600\nmax_job_retirement_time = 0", name="a")
    greedy, _ = start(pool, settings="+Allowed = 3\nmax_job_retirement_time = 3600", name="b")

    pool.api.edit([modest, greedy], {"Leave": True})

    assert first_ticket(pool, modest)["cause"]["who"] == "machine"
    ticket = first_ticket(pool, greedy)
    assert ticket["when"] - ticket["started_at"] >= 2


def test_without_want_vacate_a_job_is_killed_unwarned(machine):
    pool = machine(*EVICTING, "WANT_VACATE = false")
    job, _ = start(pool, "trap 'touch asked' TERM")

    pool.api.edit(job, {"Leave": True})

    ticket = first_ticket(pool, job)
    assert ticket["exit"] == {"signal": signal.SIGKILL}
    assert "Preempting/Killing" in changes(ticket)
    assert "Preempting/Vacating" not in changes(ticket)
    assert not Path("asked").exists()


def test_kill_ends_a_job_that_is_slow_to_vacate(machine):
    pool = machine(*EVICTING, "KILL = TARGET.Now =?= true")
    job, gate = start(pool, "trap '' TERM")

    pool.api.edit(job, {"Leave": True})
    wait_for_activity(pool, "Preempting/Vacating")
    assert is_alive(*gate.arrivals())
    pool.api.edit(job, {"Now": True})

    ticket = first_ticket(pool, job)
    assert ticket["exit"] == {"signal": signal.SIGKILL}
    assert changes(ticket)["Preempting/Killing"]["values"] == {"TARGET.Now": "true"}


def test_the_machines_vacate_time_is_an_expression_and_bounds_the_jobs(machine):
    pool = machine(*EVICTING, "MachineMaxVacateTime = TARGET.Grace ?: 600")
    job, _ = start(pool, "trap '' TERM", "+Grace = 1\njob_max_vacate_time = 600")

    pool.api.edit(job, {"Leave": True})

    ticket = first_ticket(pool, job)
    assert ticket["exit"] == {"signal": signal.SIGKILL}
    assert list(changes(ticket))[-2:] == ["Preempting/Vacating", "Preempting/Killing"]


def test_want_hold_holds_with_the_sites_reason(machine):
    pool = machine(
        "PREEMPT = TARGET.Rude =?= true",
        "WANT_HOLD = $(PREEMPT)",
        'WANT_HOLD_REASON = strcat("rude in slot ", SlotID)',
        "WANT_HOLD_SUBCODE = 6 * 7",
    )
    job, _ = start(pool)

    pool.api.edit(job, {"Rude": True})

    ad = pool.finish(job)
    assert (ad["JobStatus"], ad["HoldReasonCode"], ad["HoldReasonSubCode"]) == (HELD, 21, 42)
    assert "rude in slot 1" in ad["HoldReason"]


def test_a_stock_template_holds_a_job_that_runs_too_long(machine):
    pool = machine("use POLICY : Always_Run_Jobs, Hold_If_Runtime_Exceeds(1)")

    ad = pool.finish(submit_script(pool, Gate().script))

    assert (ad["HoldReasonCode"], ad["HoldReasonSubCode"]) == (21, 103)
    assert "limit of 1 s" in ad["HoldReason"]


def test_the_owner_takes_a_machine_back_through_an_attribute(machine):
    policy = ("STARTD_ATTRS = Wanted", "START = !Wanted", "IS_OWNER = START =?= false")
    policy += ("PREEMPT = Wanted",)
    pool = machine(*policy, "Wanted = false")
    job, gate = start(pool)

    machine(*policy, "Wanted = true")

    assert first_ticket(pool, job)["cause"]["evidence"]["values"] == {"Wanted": "true"}
    until(lambda: activities(pool) == {"slot1": "Owner/Idle"}, "the Owner state", timeout=20)
    gate.open()
    machine(*policy, "Wanted = false")
    wait_for_status(pool, job, COMPLETED)
    until(lambda: activities(pool) == {"slot1": "Unclaimed/Idle"}, "an idle slot", timeout=20)


def test_a_refusing_start_is_quoted_by_its_own_clause(machine):
    pool = machine('START = Cpus > 0 && TARGET.Project == "owls"')

    progress = pool.api.wait(submit_script(pool, "true", '+Project = "cats"'), timeout=20)

    assert progress.unmatchable == 1
    assert 'TARGET.Project == "owls"' in progress.obstacles[0]


def test_a_job_of_higher_rank_takes_the_slot_of_a_lower_one(machine):
    pool = machine("use FEATURE : StaticSlots(1, 1)", "RANK = TARGET.Worth")
    humble, gate = start(pool, settings="+Worth = 1")
    equal = submit_script(pool, "true", "+Worth = 1", name="equal.sh")

    grand = submit_script(pool, "true", "+Worth = 2", name="grand.sh")

    assert pool.finish(grand)["ExitCode"] == 0
    cause = first_ticket(pool, humble)["cause"]
    assert (cause["hold_code"], "Worth" in cause["evidence"]["expression"]) == (1018, True)
    gate.open()
    assert [pool.finish(job)["ExitCode"] for job in (humble, equal)] == [0, 0]
    assert len(tickets(pool, humble)) == 2


def test_rank_evicts_only_as_many_dynamic_slots_as_it_needs(machine):
    pool = machine("RANK = TARGET.Worth ?: 0")
    gate, favoured = Gate(), Gate("favoured")
    humble = submit_script(pool, gate.script, count=4)
    gate.wait_for(4)

    submit_script(pool, favoured.script, "+Worth = 1", count=2, name="grand.sh")

    favoured.wait_for(2)
    assert sorted(len(tickets(pool, f"{humble}.{proc}")) for proc in range(4)) == [0, 0, 1, 1]


def test_an_evicted_job_finds_its_files_again(machine):
    pool = machine(*EVICTING)
    prelude = "[ -e state ] && { cp state result; exit; }\ntrap 'echo saved > state; exit' TERM"
    transfer = "should_transfer_files = YES\nwhen_to_transfer_output = ON_EXIT_OR_EVICT"
    job, _ = start(pool, prelude, transfer)

    pool.api.edit(job, {"Leave": True})
    first_ticket(pool, job)
    assert not Path("state").exists()
    pool.api.edit(job, {"Leave": False})

    wait_for_status(pool, job, COMPLETED)
    assert Path("result").read_text() == "saved\n"


def test_a_stock_template_holds_a_job_that_uses_more_memory_than_its_slot(machine):
    pool = machine("use POLICY : Hold_If_Memory_Exceeded")
    hog = f"{sys.executable} -c 'import time; x = b\"x\" * 200_000_000; time.sleep(60)'"

    ad = pool.finish(submit_script(pool, hog))

    assert (ad["HoldReasonCode"], ad["HoldReasonSubCode"]) == (21, 102)


def test_start_may_read_the_clock_and_the_load(machine):
    soon = int(time.time()) + 2
    pool = machine(f"START = MyCurrentTime >= {soon} && LoadAvg >= 0 && KeyboardIdle >= 0")

    job = submit_script(pool, "true")

    wait_for_status(pool, job, COMPLETED)
    assert pool.ad(job)["JobStartDate"] >= soon


def test_a_new_worker_goes_on_with_the_policy_and_with_a_users_suspension(machine):
    pool = machine(*EVICTING)
    leaving, _ = start(pool, name="leaving")
    paused, gate = start(pool, name="paused")
    pool.api.act("suspend", paused)
    wait_for_status(pool, paused, SUSPENDED)

    pool.kill("worker")
    pool.api.edit(leaving, {"Leave": True})
    pool.up()

    assert first_ticket(pool, leaving)["cause"]["hold_code"] == 1011
    assert is_stopped(*gate.arrivals())
    assert pool.ad(paused)["JobStatus"] == SUSPENDED
    pool.api.act("continue", paused)
    gate.open()
    assert pool.finish(paused)["ExitCode"] == 0
