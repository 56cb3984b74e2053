import random

from support.simulation import EPOCH

from kuntur.classad import parse
from kuntur.model.tickets import Who


def test_a_job_goes_to_the_machine_that_it_ranks_highest_among_those_that_both_accept(sim):
    sim.add_worker(Speed=1)
    sim.add_worker(Speed=5)
    sim.add_worker(Speed=9, Requirements=parse('TARGET.Project == "other"'))
    sim.add_worker(Speed=7, Slow=True)

    (job,) = sim.submit(Rank=parse("Speed"), Requirements=parse("Slow =!= true"), Project="mine")

    assert sim.ad(job)["RemoteHost"] == "slot1_1@worker1"


def test_jobs_that_differ_only_in_what_a_later_machine_reads_are_told_apart(sim):
    unwelcome, welcome = sim.submit(each=[{"Project": "a"}, {"Project": "b"}])

    sim.add_worker(cpus=2, Requirements=parse('TARGET.Project == "b"'))

    assert sim.running() == [welcome]
    assert sim.ad(unwelcome)["JobStatus"] == 1


def test_jobs_that_differ_behind_a_chain_of_references_are_told_apart(sim):
    sim.add_worker(cpus=2, Colour="red")

    _, red = sim.submit(
        each=[{"Deep": "blue"}, {"Deep": "red"}],
        Requirements=parse("Colour == Wanted"),
        Wanted=parse("Deep"),
    )

    assert sim.running() == [red]


def test_higher_priority_goes_first_and_then_the_order_of_submission(sim):
    first = sim.submit(each=[{}, {"JobPrio": 5}])
    second = sim.submit(each=[{"JobPrio": 5, "RequestMemory": 256}, {}])
    sim.edit(second[1], JobPrio=9)
    sim.add_worker()

    order = []
    for _ in range(4):
        order += sim.running()
        sim.advance(10)

    assert order == [second[1], first[1], second[0], first[0]]


def test_priority_holds_within_a_submit_to_an_idle_machine(sim):
    sim.add_worker()

    jobs = sim.submit(each=[{"JobPrio": n} for n in range(8)])

    assert sim.running() == jobs[-1:]


def test_small_jobs_pass_one_for_which_there_is_no_room_yet(sim):
    sim.add_worker(cpus=4, memory=1000)

    half, whole, small = sim.submit(each=[{"RequestMemory": m} for m in (500, 1000, 100)])

    assert sim.running() == [half, small]
    sim.advance(10)
    assert sim.running() == [whole]


def test_a_request_may_be_for_whatever_is_free(sim):
    sim.add_worker(cpus=8)
    sim.submit(RequestCpus=3)

    (greedy,) = sim.submit(RequestCpus=parse("TARGET.Cpus"))

    assert sim.ad(greedy)["CpusProvisioned"] == 5


def test_requirements_on_free_memory_wait_for_it_to_be_free(sim):
    sim.add_worker(cpus=2, memory=1000)
    sim.submit(RequestMemory=500)

    (choosy,) = sim.submit(Requirements=parse("Memory > 900"))

    assert choosy not in sim.running()
    assert not sim.progress(choosy.cluster).settled
    sim.advance(10)
    assert sim.running() == [choosy]


def test_requirements_that_read_the_clock_are_tried_again(sim):
    sim.add_worker()

    (job,) = sim.submit(Requirements=parse(f"time() >= {EPOCH + 30}"))

    sim.advance(29)
    assert sim.running() == []
    assert not sim.progress(job.cluster).settled
    sim.advance(1)
    assert sim.running() == [job]


def test_a_job_that_fits_no_machine_is_told_the_clause_and_the_values(sim):
    sim.add_worker(memory=4096)
    (job,) = sim.submit(RequestMemory=8000)

    progress = sim.progress(job.cluster)

    assert (progress.settled, progress.unmatchable) == (True, 1)
    assert progress.obstacles == [
        "the job's requirement TARGET.Memory >= RequestMemory is not met: "
        "RequestMemory is 8000, TARGET.Memory is 4096"
    ]
    sim.add_worker(memory=8192)
    assert sim.running() == [job]


def test_an_obstacle_names_no_part_of_a_clause_that_holds(sim):
    sim.add_worker(Colour="red")

    (job,) = sim.submit(Requirements=parse("Wish"), Wish=parse('Memory > 1 && Colour == "blue"'))

    assert sim.progress(job.cluster).obstacles == [
        'the job\'s requirement Colour == "blue" is not met: Colour is "red"'
    ]


def test_the_work_for_each_start_does_not_grow_with_the_jobs_that_wait(sim):
    sim.add_worker()
    sim.submit(each=[{"RequestMemory": 10**6 + n} for n in range(300)])
    sim.submit(500, RunsFor=1)

    before = sim.steps
    sim.advance(20)

    assert sum(sim.starts.values()) == 21
    assert sim.steps - before <= 3 * 20


def test_a_refusal_is_recorded_with_its_clause_and_costs_the_job_nothing(sim):
    worker = sim.add_worker()
    worker.clock_error = -20

    (job,) = sim.submit(Requirements=parse(f"time() >= {EPOCH}"))
    sim.advance(60)

    *refusals, success = sim.tickets(job)
    assert 1 <= len(refusals) <= 8, sim.story(job)
    assert {ticket.cause.who for ticket in refusals} == {Who.REFUSAL}
    assert refusals[0].cause.evidence.expression == f"time() >= {EPOCH}"
    assert success.cause.who is Who.JOB
    assert [sim.ad(job)[name] for name in ("NumJobStarts", "NumShadowStarts")] == [1, 1]
    assert sim.event_numbers(job) == [0, 1, 5]


def test_a_sandbox_that_is_being_deleted_keeps_its_disk_and_nothing_else(sim):
    worker = sim.add_worker(disk=10_000)
    worker.starter.slow_to_clean = True
    _, small, large = sim.submit(each=[{"RequestDisk": n} for n in (6000, 1024, 6000)])

    sim.advance(10)
    assert sim.running() == [small]
    sim.advance(20)
    assert sim.running() == []
    assert sim.ad(large)["JobStatus"] == 1

    worker.starter.slow_to_clean = False
    sim.advance(1)
    assert sim.running() == [large]


def test_a_refusal_by_chance_still_names_the_expression(sim):
    random.seed(1)
    sim.add_worker(Requirements=parse("random(2) == 0"))

    jobs = sim.submit(40, RunsFor=0)
    while not sim.progress(jobs[0].cluster).settled:
        sim.advance(10)

    causes = [ticket.cause for job in jobs for ticket in sim.tickets(job)]
    refusals = {cause.evidence.expression for cause in causes if cause.who is Who.REFUSAL}
    assert refusals == {"random(2) == 0"}
