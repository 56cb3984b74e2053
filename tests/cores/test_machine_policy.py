import pytest
from support.simulation import EPOCH

from kuntur.classad import parse
from kuntur.model.tickets import Blame
from kuntur.protocol.link import Drain, DrainPace

WHILE_BUSY = {"WANT_SUSPEND": "true", "SUSPEND": "TotalLoadAvg > 2", "CONTINUE": "TotalLoadAvg < 1"}


def test_a_job_is_suspended_and_continued_in_one_attempt_and_the_values_are_kept(sim):
    worker = sim.add_worker(policy=WHILE_BUSY)
    (job,) = sim.submit()

    worker.load = 3.5
    sim.advance(20)
    assert sim.ad(job)["JobStatus"] == 7
    worker.load = 0.0
    sim.advance(11)

    assert sim.event_numbers(job) == [0, 1, 10, 11, 5], sim.story(job)
    suspended, continued = sim.tickets(job)[0].moments
    assert (suspended.what, continued.what) == ("Claimed/Suspended", "Claimed/Busy")
    assert suspended.cause.evidence.expression == "TotalLoadAvg > 2"
    assert suspended.cause.evidence.values == {"TotalLoadAvg": "3.5"}
    assert (sim.ad(job)["TotalSuspensions"], sim.ad(job)["CumulativeSuspensionTime"]) == (1, 20)


def test_a_users_suspension_outlasts_continue_and_a_restart_of_the_worker(sim):
    worker = sim.add_worker(policy=WHILE_BUSY)
    (job,) = sim.submit()

    sim.act("suspend", job)
    worker.restart()
    sim.advance(30)
    assert sim.ad(job)["JobStatus"] == 7
    sim.act("continue", job)
    sim.advance(10)

    assert sim.event_numbers(job) == [0, 1, 10, 11, 5], sim.story(job)


def test_changes_made_while_the_server_was_away_are_told_once_and_in_their_time(sim):
    worker = sim.add_worker(policy=WHILE_BUSY)
    (job,) = sim.submit()

    sim.crash_server()
    worker.load = 3.0
    sim.advance(5)
    worker.load = 0.0
    sim.advance(3)
    sim.start_server()
    sim.settle()
    worker.hang_up()
    sim.advance(20)

    assert [moment.when - EPOCH for moment in sim.tickets(job)[0].moments] == [1, 6]


def test_preemption_retires_then_vacates_then_kills_by_the_end_of_retirement(sim):
    policy = {
        "PREEMPT": "TARGET.Go =?= true",
        "MaxJobRetirementTime": "60",
        "MachineMaxVacateTime": "10",
    }
    sim.add_worker(policy=policy)
    (job,) = sim.submit(RunsFor=1000, IgnoresSignals=True)

    sim.edit(job, Go=True)
    sim.advance(60)

    ticket = sim.tickets(job)[0]
    assert [(moment.what, moment.when - EPOCH) for moment in ticket.moments] == [
        ("Claimed/Retiring", 1),
        ("Preempting/Vacating", 50),
        ("Preempting/Killing", 60),
    ]
    assert ticket.cause.evidence.values == {"TARGET.Go": "true"}
    assert sim.ad(job)["ToE"]["How"] == "DEACTIVATE_CLAIM_FORCIBLY"
    assert sim.ad(job)["VacateReasonCode"] == 1011


@pytest.mark.parametrize(
    ("policy", "changes"),
    [
        ({"WANT_VACATE": "false"}, ["Preempting/Killing"]),
        (
            {"KILL": "time() - EnteredCurrentActivity > 3"},
            ["Preempting/Vacating", "Preempting/Killing"],
        ),
        (
            {
                "WANT_SUSPEND": "true",
                "SUSPEND": "true",
                "CONTINUE": "false",
                "MachineMaxVacateTime": "0",
            },
            ["Claimed/Suspended", "Preempting/Killing"],
        ),
    ],
)
def test_the_policy_chooses_the_way_out(sim, policy, changes):
    sim.add_worker(policy={"PREEMPT": "true"} | policy)
    (job,) = sim.submit(RunsFor=1000, IgnoresSignals=True)

    sim.advance(6)

    assert sim.changes(job) == changes


def test_want_hold_turns_a_preemption_into_a_hold(sim):
    sim.add_worker(
        policy={
            "PREEMPT": "true",
            "WANT_HOLD": "true",
            "WANT_HOLD_REASON": '"no"',
            "WANT_HOLD_SUBCODE": "7",
        }
    )
    (job,) = sim.submit()

    sim.advance(1)

    assert [sim.ad(job)[f"HoldReason{part}"] for part in ("", "Code", "SubCode")] == ["no", 21, 7]


def test_an_owner_keeps_new_jobs_away_and_they_are_told_so(sim):
    worker = sim.add_worker(policy={"IS_OWNER": "TotalLoadAvg > 2"})
    worker.load = 3.0
    sim.advance(1)

    (job,) = sim.submit()
    assert next(sim.scheduler.slot_ads())["State"] == "Owner"
    assert "IS_OWNER" in sim.progress(job.cluster).delays[0]
    worker.load = 0.0
    sim.advance(1)

    assert sim.running() == [job]


def test_start_that_reads_the_load_is_tried_again(sim):
    worker = sim.add_worker(Requirements=parse("LoadAvg < 1"))
    worker.load = 3.0
    sim.advance(1)
    (job,) = sim.submit()

    assert not sim.progress(job.cluster).settled
    worker.load = 0.0
    sim.advance(2)

    assert sim.running() == [job]


def test_a_job_of_higher_rank_displaces_one_job_and_gets_its_room(sim):
    sim.add_worker(cpus=2, Rank=parse("TARGET.Urgent =?= true"))
    older, newer, _ = sim.submit(each=[{}, {"DeferralTime": EPOCH + 1}, {}], RunsFor=100)
    sim.advance(5)

    (urgent,) = sim.submit(Urgent=True)

    assert urgent in sim.running()
    assert sum(len(sim.tickets(job)) for job in (older, newer)) == 1


def test_free_room_that_a_favoured_job_also_needs_is_kept_for_it(sim):
    sim.add_worker(cpus=2, Rank=parse("TARGET.Urgent =?= true"))
    sim.submit(RunsFor=100, IgnoresSignals=True, JobMaxVacateTime=5)
    (urgent,) = sim.submit(Urgent=True, RequestCpus=2)

    sim.submit(5)
    sim.advance(5)

    assert sim.running() == [urgent]


def test_a_retiring_job_is_reprieved_when_the_job_that_wanted_its_room_goes(sim):
    policy = {"MaxJobRetirementTime": "50", "MachineMaxVacateTime": "1"}
    sim.add_worker(Rank=parse("TARGET.Urgent =?= true"), policy=policy)
    (job,) = sim.submit(RunsFor=100)

    sim.act("remove", *sim.submit(Urgent=True))
    sim.advance(100)

    assert sim.changes(job) == ["Claimed/Retiring", "Claimed/Busy"]
    assert sim.ad(job)["JobStatus"] == 4


@pytest.mark.parametrize(
    ("pace", "changes", "status"),
    [
        (DrainPace.PEACEFUL, ["Claimed/Retiring"], 4),
        (DrainPace.GRACEFUL, ["Preempting/Vacating"], 1),
        (DrainPace.FAST, ["Preempting/Killing"], 1),
    ],
)
def test_a_drained_machine_takes_nothing_until_the_drain_is_cancelled(sim, pace, changes, status):
    sim.add_worker()
    job, _ = sim.submit(2)

    sim.scheduler.drain(None, Drain(pace))
    sim.advance(20)
    assert (sim.changes(job), sim.ad(job)["JobStatus"], sim.running()) == (changes, status, [])
    (slot,) = sim.scheduler.slot_ads()
    assert (slot["State"], slot["Activity"]) == ("Drained", "Idle")

    sim.scheduler.drain(None, Drain(None))
    sim.settle()
    assert len(sim.running()) == 1


def test_a_retirement_that_a_restarted_worker_has_forgotten_is_not_shown_for_ever(sim):
    worker = sim.add_worker()
    (job,) = sim.submit()
    sim.scheduler.drain(None, Drain(DrainPace.PEACEFUL))
    sim.advance(1)

    worker.drains = {}
    worker.restart()
    sim.advance(10)

    assert sim.changes(job) == ["Claimed/Retiring", "Claimed/Busy"]


def test_a_hold_during_a_vacate_wins(sim):
    sim.add_worker()
    (job,) = sim.submit(RunsFor=1000, IgnoresSignals=True, JobMaxVacateTime=5)

    sim.act("vacate", job)
    sim.act("hold", job)
    sim.advance(10)

    assert (sim.ad(job)["JobStatus"], sim.event_numbers(job)) == (5, [0, 1, 4, 12])


def test_a_static_slot_is_given_whole_to_one_job(sim):
    sim.add_worker(cpus=4, static=True)

    first, _ = sim.submit(2)

    assert sim.running() == [first]
    assert (sim.ad(first)["CpusProvisioned"], sim.ad(first)["RemoteHost"]) == (4, "slot1@worker0")
    assert [slot["State"] for slot in sim.scheduler.slot_ads()] == ["Claimed"]


def test_each_job_gets_gpus_of_its_own_that_meet_its_needs(sim):
    worker = sim.add_worker(cpus=8, gpus={"old": {"Capability": 6.0}, "new": {"Capability": 9.0}})
    choosy = {"RequestGPUs": 1, "RequireGPUs": parse("Capability >= Least"), "Least": 8}

    first, waiting, easy, plain = sim.submit(each=[choosy, choosy, {"RequestGPUs": 1}, {}])

    assert sim.running() == [first, easy, plain]
    seen = [p.launch.program.environment["CUDA_VISIBLE_DEVICES"] for p in worker.starter.running()]
    assert seen == ["new", "old", ""]
    sim.advance(10)
    assert sim.ad(waiting)["AssignedGPUs"] == "new"


def test_running_out_of_memory_raises_the_request_step_by_step_and_then_holds(sim):
    sim.add_worker()
    lines = [
        "REQUIREMENTS VacateReasonCode == 34 && VacateReasonSubCode == 102",
        "EVALSET RequestMemory MIN({RequestMemory * 2, 512})",
    ]
    growing = {
        "TransformOnEvict": "RequestMemory",
        "TransformBody_RequestMemory": "\x1e".join(lines),
    }
    enough, never = sim.submit(each=[{"UsesMemory": 200}, {"UsesMemory": 600}], **growing)
    (unlimited,) = sim.submit(UsesMemory=600, DefaultRequests="Memory")

    sim.advance(30)

    assert [ticket.granted["Memory"] for ticket in sim.tickets(never)] == [128, 256, 512]
    assert [sim.ad(job)["JobStatus"] for job in (enough, never, unlimited)] == [4, 5, 4]


def test_a_broken_machine_is_set_aside_before_it_holds_a_job_and_is_tried_again_later(sim):
    broken = sim.add_worker()
    broken.starter.fault = Blame.MACHINE
    jobs = sim.submit(20, RunsFor=1)

    sim.advance(30)
    assert "cannot make the sandbox" in next(sim.scheduler.slot_ads())["SetAsideReason"]
    assert sim.progress(jobs[0].cluster).idle == 20
    broken.starter.fault = None
    sim.advance(100)

    assert sim.progress(jobs[0].cluster).succeeded == 20


def test_unclear_faults_set_a_machine_aside_only_once_they_strike_a_second_user(sim):
    sim.add_worker().starter.fault = Blame.UNCLEAR

    sim.submit(10, owner="ann")
    assert "SetAsideReason" not in next(sim.scheduler.slot_ads())
    sim.submit(owner="bob")

    assert "SetAsideReason" in next(sim.scheduler.slot_ads())
