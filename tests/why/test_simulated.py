"""Explanations on simulated pools, which can have several machines."""

import random
import re

import pytest
from support.simulation import EPOCH

from kuntur.classad import parse
from kuntur.model.ids import JobId


def blamed(answer):
    return {(f.side, f.clause): f.machines for f in answer.evidence if f.clause}


def submit_lines(answer):
    return [line for advice in answer.advice for line in advice.submit_lines]


def test_each_side_rules_out_its_machines_and_the_nearest_request_really_runs(sim):
    sim.add_worker(memory=2048)
    sim.add_worker(memory=8192)
    picky = parse('TARGET.RequestCpus >= 1 && TARGET.Owner == "ada"')
    sim.add_worker(memory=65536, Start=picky, Requirements=parse("Start"))
    (job,) = sim.submit(RequestMemory=10000)

    answer, text = sim.why_one(job)

    assert answer.waits_for == "unmatchable"
    assert blamed(answer) == {
        ("job", "TARGET.Memory >= RequestMemory"): 2,
        ("machine", 'TARGET.Owner == "ada"'): 1,
    }
    assert "2048 (2 GiB) on worker0 and 8192 (8 GiB) on worker1" in text
    assert "Disk" not in text
    assert "RequestCpus" not in text
    assert submit_lines(answer) == ["request_memory = 8GB"]
    sim.edit(job, RequestMemory=8192)
    assert sim.running() == [job]


@pytest.mark.parametrize(
    ("requirements", "culprit"),
    [
        ("(Innocent && (Speed > 9))", "Speed > 9"),
        ("(Innocent && Speed > 9) || (Speed < 2 && Innocent)", "Speed > 9 || Speed < 2"),
        ("(Innocent || Speed == 0) && Speed > 9", "Speed > 9"),
        ("!(Speed == 5 || !Innocent)", "!(Speed == 5)"),
        ("MY.Wish", "TARGET.Speed > 9"),
        ("TARGET.IsFast", "Speed >= 100"),
        ("(Innocent && Speed > 9) =?= true", "Speed > 9"),
        ("Innocent ? Speed > 9 : true", "Speed > 9"),
        ("ifThenElse(Speed > 9, Innocent, false)", "Speed > 9"),
    ],
)
def test_no_clause_that_holds_is_named(sim, requirements, culprit):
    sim.add_worker(Innocent=True, Speed=5, IsFast=parse("Innocent && Speed >= 100"))
    wish = parse("TARGET.Innocent && TARGET.Speed > 9")
    (job,) = sim.submit(Requirements=parse(requirements), Wish=wish)
    answer, text = sim.why_one(job)
    assert blamed(answer) == {("job", culprit): 1}
    assert "Innocent" not in text


@pytest.mark.parametrize(
    ("requirements", "said"),
    [
        ("TARGET.HasMatlap", "did you mean HasMatlab?"),
        ("Site == Lima", 'did you mean "Lima"?'),
        ('Site == "Lmia"', 'requirements = Site == "Lima"'),
        ("Speed > 9", "requirements = Speed >= 5"),
        ("Speed >= MY.Wanted", "+Wanted = 5"),
        ("has_avx512", "No machine has an attribute has_avx512\n"),
    ],
)
def test_slips_get_their_mending(sim, requirements, said):
    sim.add_worker(HasMatlab=True, Site="Lima", Speed=5, has_avx2=True)
    (job,) = sim.submit(Requirements=parse(requirements), Wanted=7)
    assert said in sim.why_one(job)[1]


def test_several_requests_are_lowered_together_for_one_machine(sim):
    sim.add_worker(cpus=2, memory=30000)
    sim.add_worker(cpus=12, memory=28672)
    (job,) = sim.submit(RequestCpus=16, RequestMemory=32768)
    assert sorted(submit_lines(sim.why_one(job)[0])) == [
        "request_cpus = 12",
        "request_memory = 28GB",
    ]


def test_busy_machines_say_what_is_short_and_only_real_rivals_are_ahead(sim):
    sim.add_worker(cpus=4, memory=1024)
    sim.submit(RequestMemory=900)
    sim.submit(5, RequestMemory=99999)
    sim.submit(3, RequestMemory=512)
    _, job, _ = sim.submit(3, RequestMemory=256)
    sim.submit(2, RequestMemory=256, JobPrio=1)

    answer, text = sim.why_one(job)

    assert answer.waits_for == "busy"
    assert "(short of memory), and 6 jobs are ahead of it" in answer.cause
    assert "core" not in text
    assert not blamed(answer)


def test_other_reasons_to_wait(sim):
    (job,) = sim.submit()
    assert sim.why_one(job)[0].waits_for == "no_worker"
    sim.add_worker()
    assert "its universe (9)" in sim.why_one(*sim.submit(JobUniverse=9))[0].cause
    near = parse("time() >= DeferralTime - DeferralPrepTime")
    (later,) = sim.submit(Requirements=near, DeferralTime=EPOCH + 7200, DeferralPrepTime=300)
    assert "`deferral_time` is 2h00m from now" in sim.why_one(later)[0].cause
    (nightly,) = sim.submit(Requirements=parse(f"time() > {EPOCH + 50}"))
    assert sim.why_one(nightly)[0].waits_for == "not_now"
    *_, last = sim.submit(5, JobMaterializeLimit=2)
    assert "`max_materialize` allows 2 jobs" in sim.why_one(last)[0].cause


def test_cluster_is_grouped_by_cause_across_queue_history_and_backlog(sim):
    sim.add_worker(cpus=2)
    quick = [{"RunsFor": 1}, {"RunsFor": 1, "ExitsWith": 3}, {"RunsFor": 1}, {"RunsFor": 1}]
    huge = [{"RequestMemory": 5000 + n} for n in range(8)]
    sim.submit(each=quick + huge + [{"RunsFor": 99}] * 9, JobMaterializeLimit=14)
    sim.advance(3)

    answers = sim.explanations(1)

    assert [(a.waits_for or a.state, [j.proc for j in a.job_ids()]) for a in answers] == [
        ("failed", [1]),
        ("unmatchable", [*range(4, 12)]),
        ("busy", [14, 15, 16, 17]),
        ("not_materialized", [18, 19, 20]),
        ("running", [12, 13]),
        ("succeeded", [0, 2, 3]),
    ]
    assert answers[1].advice[-1].commands == [
        "kuntur rm -c 'ClusterId == 1 && ProcId >= 4 && ProcId <= 11'"
    ]


def test_jobs_that_move_on_during_the_answer_are_counted_once(sim):
    sim.add_worker(cpus=4)
    jobs = sim.submit(40, RunsFor=1, JobMaterializeLimit=20)
    sim.advance(2)
    steps = sim.steps_of_why(1)
    with pytest.raises(StopIteration) as end:  # noqa: PT012
        while True:
            next(steps)
            sim.advance(1)
    assert sorted(job for answer in end.value.value for job in answer.job_ids()) == jobs


def test_timeline_has_every_attempt_with_its_machine_and_duration(sim):
    first = sim.add_worker()
    (job,) = sim.submit(RunsFor=30)
    sim.advance(5)
    sim.act("hold", job, reason="lunch")
    first.cut_off()
    sim.add_worker()
    sim.advance(2)
    sim.act("release", job)
    sim.advance(31)

    answer, _ = sim.why_one(JobId(1, 0))

    assert [(h.text.partition(":")[0], h.machine, h.seconds) for h in answer.timeline] == [
        ("submitted", None, None),
        ("matched", "worker0", None),
        ("started", "worker0", None),
        ("held", None, None),
        ("ended after 5.0s", "worker0", 5),
        ("released", None, None),
        ("matched", "worker1", None),
        ("started", "worker1", None),
        ("ended after 30s", "worker1", 30),
    ]


def test_gpus_are_shown_with_the_property_that_fails(sim):
    sim.add_worker(gpus={"GPU-a": {"Capability": 7.5, "GlobalMemoryMb": 16000}})
    sim.add_worker(gpus={"GPU-b": {"Capability": 8.6, "GlobalMemoryMb": 16000}})
    (job,) = sim.submit(
        RequestGPUs=1,
        GPUsMinCapability=9.0,
        RequireGPUs=parse("GlobalMemoryMb > 1000 && Capability >= GPUsMinCapability"),
        Requirements=parse("countMatches(MY.RequireGPUs, TARGET.AvailableGPUs) >= RequestGPUs"),
    )
    answer, text = sim.why_one(job)
    assert blamed(answer) == {("job", "Capability >= GPUsMinCapability"): 2}
    assert 'worker0 has a device with Id = "GPU-a", Capability = 7.5' in text
    assert "GlobalMemoryMb" not in text
    assert submit_lines(answer) == ["gpus_minimum_capability = 8.6"]


def test_missing_runtime_is_given_in_the_machines_words_and_is_never_advised_away(sim):
    sim.add_worker(ContainerProblem="apptainer is not installed")
    (job,) = sim.submit(Requirements=parse("TARGET.HasContainer && TARGET.HasSIF"))
    answer, text = sim.why_one(job)
    assert answer.cause.count("container runtime") == 1
    assert "worker0 says: apptainer is not installed" in text
    assert "nearest" not in text


def test_resource_that_no_machine_has(sim):
    sim.add_worker()
    wish = parse("TARGET.Licenses >= RequestLicenses")
    assert (
        "leave out `request_licenses`"
        in sim.why_one(*sim.submit(RequestLicenses=1, Requirements=wish))[1]
    )


def test_static_slots_and_owners(sim):
    sim.add_worker(static=True, cpus=4)
    sim.add_worker(policy={"IS_OWNER": "Lunch =!= true"})
    _, job = sim.submit(2)
    answer, text = sim.why_one(job)
    assert answer.cause == "The machines that could run it are busy, and no job is ahead of it."
    assert "worker0 is taken by another job" in text
    assert "worker1 takes no jobs: the machine's IS_OWNER" in text


def test_suspension_and_eviction_give_their_expressions(sim):
    policy = {
        "WANT_SUSPEND": "true",
        "SUSPEND": f"time() > {EPOCH + 2}",
        "CONTINUE": "false",
        "PREEMPT": f"time() > {EPOCH + 6}",
    }
    sim.add_worker(policy=policy)
    (job,) = sim.submit(RunsFor=99, Requirements=parse("NumJobStarts =!= 1"))
    sim.advance(4)
    answer, _ = sim.why_one(job)
    assert answer.state == "suspended"
    assert f"SUSPEND expression 'time() > {EPOCH + 2}'" in answer.cause
    sim.advance(5)
    answer, _ = sim.why_one(job)
    assert answer.cause.startswith("It was evicted from worker0, and now no machine")
    assert f"PREEMPT expression 'time() > {EPOCH + 6}'" in answer.timeline[-1].text


def test_advice_for_a_cluster_that_is_still_growing_names_the_cluster(sim):
    sim.add_worker()
    sim.submit(50, RequestMemory=99999, JobMaterializeMaxIdle=2)
    stuck = next(answer for answer in sim.explanations(1) if answer.waits_for == "unmatchable")
    assert stuck.advice[-1].commands == ["kuntur rm 1"]


def test_in_random_conditions_only_what_fails_is_named(sim):
    """Yes... attributes stand where they help, and No... ones where they hinder."""
    chance = random.Random(1)

    def condition(depth, truth):
        if not depth:
            if chance.random() < 0.5:
                return "YesTrue" if truth else "YesFalse"
            return chance.choice(["NoFalse" if truth else "NoTrue", "NoSuchThing"])
        if chance.random() < 0.2:
            return f"!({condition(depth - 1, not truth)})"
        parts = [condition(chance.randrange(depth), truth) for _ in range(chance.randint(2, 3))]
        return "(" + chance.choice([" && ", " || "]).join(parts) + ")"

    sim.add_worker(cpus=200, memory=10**6, YesTrue=True, YesFalse=False, NoTrue=True, NoFalse=False)
    jobs = sim.submit(each=[{"Requirements": parse(condition(4, True))} for _ in range(100)])
    stuck = set(jobs) - set(sim.running())
    assert len(stuck) > 20
    for job in stuck:
        answer, _ = sim.why_one(job)
        named = " ".join(clause for _, clause in blamed(answer))
        assert re.search("No[A-Z]", named)
        assert "Yes" not in named + answer.cause


def test_a_past_suspension_keeps_its_values_in_the_timeline(sim):
    worker = sim.add_worker(policy={"WANT_SUSPEND": "true", "SUSPEND": "TotalLoadAvg > 2"})
    (job,) = sim.submit()
    worker.load = 3.5
    sim.advance(1)
    worker.load = 0.0
    sim.advance(20)
    answer, _ = sim.why_one(job)
    assert any(line.text.endswith("(TotalLoadAvg was 3.5)") for line in answer.timeline)


def test_an_edit_is_advised_only_for_the_job_that_it_was_worked_out_for(sim):
    sim.add_worker(memory=4096)
    sim.submit(each=[{"RequestMemory": 8000}, {"RequestMemory": 9000}])
    (answer,) = sim.explanations(1)
    commands = [command for advice in answer.advice for command in advice.commands]
    assert commands == ["condor_qedit 1.0 RequestMemory 4096", "kuntur rm 1.0 1.1"]


def test_a_hold_for_a_full_disk_says_to_free_some_space(sim):
    (job,) = sim.submit()
    sim.scheduler.cannot_log(job, "Failed to initialize user log to /l: No space left on device")
    sim.settle()

    assert "Free some space on that disk" in sim.why_one(job)[1]


@pytest.mark.parametrize(("restart", "patience"), [(False, 60), (True, 15)])
def test_a_wait_outlasts_a_short_absence_of_the_one_machine_that_fits(sim, restart, patience):
    sim.add_worker(remote=True)
    large = sim.add_worker(memory=8192, remote=True)
    large.cut_off()
    sim.settle()
    if restart:
        sim.crash_server()
        sim.start_server()
    (job,) = sim.submit(RequestMemory=8000)

    sim.advance(patience - 1)
    assert not sim.progress(job.cluster).settled
    assert "worker1 is out of contact" in sim.why_one(job)[1]
    sim.advance(3)
    assert sim.progress(job.cluster).unmatchable == 1
