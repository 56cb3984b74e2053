import pytest

from kuntur.classad import parse
from kuntur.errors import PoolError

LONG = 10**6


def test_a_newcomer_gets_half_as_soon_as_jobs_end_and_evicts_none(sim):
    sim.add_worker(cpus=8)
    sim.submit(300, owner="early")

    sim.submit(20, owner="late")

    assert sim.cores_by() == {"early": 8}
    sim.advance(10)
    assert sim.cores_by() == {"early": 4, "late": 4}


def test_shares_are_inverse_to_the_factors_and_what_one_leaves_goes_to_the_rest(sim):
    sim.adjust("heavy", factor=3000)
    for owner, count in (("heavy", 30), ("light", 30), ("modest", 1)):
        sim.submit(count, owner=owner)

    sim.add_worker(cpus=13)

    assert sim.cores_by() == {"heavy": 3, "light": 9, "modest": 1}
    assert {user.name: user.share for user in sim.census().users} == {
        "heavy@domain": 3,
        "light@domain": 9,
        "modest@domain": 1,
    }


def test_past_usage_counts_against_a_user_until_it_has_faded(sim):
    sim.configure("PRIORITY_HALFLIFE=10")
    sim.add_worker(cpus=8)
    sim.submit(8, owner="early", RunsFor=20)
    sim.advance(19)
    for owner in ("early", "late"):
        sim.submit(130, owner=owner, RunsFor=3)

    sim.advance(1)

    assert sim.user("early").real_priority == pytest.approx(0.5 / 4 + 8 * 3 / 4)
    assert sim.cores_by()["late"] >= 7
    sim.advance(42)
    assert sim.cores_by() == {"early": 4, "late": 4}


def test_users_take_turns_on_a_single_core_even_with_jobs_that_take_no_time(sim):
    for owner in "abc":
        sim.submit(4, owner=owner, RunsFor=0)

    sim.add_worker()

    assert [job.cluster for job in sim.starts] == [1, 2, 3] * 4


def test_on_a_single_core_the_time_is_shared_by_priority(sim):
    sim.configure("PRIORITY_HALFLIFE=20")
    sim.adjust("heavy", factor=2000)
    for owner in ("heavy", "light"):
        sim.submit(120, owner=owner, RunsFor=1)
    sim.add_worker()
    sim.advance(60)

    used = sim.core_seconds_by(80)

    ratio = sim.user("heavy").effective_priority / sim.user("light").effective_priority
    assert used["light"] / used["heavy"] == pytest.approx(ratio, rel=0.15)


def test_a_job_s_priority_orders_only_its_owner_s_jobs(sim):
    sim.submit(4, owner="pushy", JobPrio=1000)
    *_, urgent = sim.submit(each=[{"JobPrio": -5}] * 3 + [{}], owner="patient")

    sim.add_worker(cpus=2)

    assert sim.cores_by() == {"pushy": 1, "patient": 1}
    assert urgent in sim.running()


@pytest.mark.parametrize("nice", [{"AccountingGroup": "nice-user.kind"}, {"NiceUser": True}])
def test_nice_jobs_get_only_what_nobody_else_wants(sim, nice):
    sim.submit(4, owner="kind", **nice)
    sim.submit(5, owner="other")

    sim.add_worker(cpus=4)

    assert sim.cores_by() == {"other": 4}
    sim.advance(10)
    assert sim.cores_by() == {"other": 1, "kind": 3}
    assert sim.user("nice-user.kind").factor == 1e10


def test_users_of_other_domains_get_the_remote_factor(sim):
    sim.submit()

    sim.configure("ACCOUNTANT_LOCAL_DOMAIN=elsewhere")

    assert sim.user("user").factor == 1e7


def test_slots_are_weighed_by_slot_weight(sim):
    sim.configure("SLOT_WEIGHT=max({Cpus, Memory / 1024})")
    sim.submit(9, owner="hungry", RequestMemory=3072)
    sim.submit(9, owner="lean")

    sim.add_worker(cpus=8, memory=16384)

    assert sim.cores_by() == {"hungry": 2, "lean": 6}
    assert sim.user("hungry").in_use == 6


def test_an_invented_name_neither_escapes_usage_nor_spends_another_s(sim):
    names = ["victim", "fresh", "nogroup.victim", "other.fresh"]
    sim.submit(each=[{"AccountingGroup": name} for name in names * 2], owner="cheat")
    sim.submit(8, owner="victim")

    sim.add_worker(cpus=8)

    assert sim.cores_by() == {"cheat": 4, "victim": 4}
    assert {user.name: user.in_use for user in sim.census().users} == {
        "cheat@domain": 4,
        "victim@domain": 4,
    }


def test_a_delegate_s_jobs_are_charged_to_the_names_that_it_gives(sim):
    sim.configure("ACCOUNTING_DELEGATES=portal")
    for name in ("ana", "ben"):
        sim.submit(4, owner="portal", AccountingGroup=name)

    sim.add_worker(cpus=4)

    assert sim.cores_by("AccountingGroup") == {"ana": 2, "ben": 2}


def test_a_floor_comes_first_and_a_ceiling_holds_though_cores_are_idle(sim):
    sim.adjust("floored", floor=3, factor=10**6)
    sim.adjust("capped", ceiling=2)
    sim.submit(3, owner="floored")
    *_, last = sim.submit(4, owner="capped")

    sim.add_worker(cpus=4)
    assert sim.cores_by() == {"floored": 3, "capped": 1}
    sim.add_worker(cpus=4)
    assert sim.cores_by() == {"floored": 3, "capped": 2}
    assert sim.why_one(last)[0].waits_for == "ceiling"

    sim.adjust("capped", ceiling="default")
    assert sim.cores_by()["capped"] == 4


def test_usage_outlasts_the_server_and_follows_what_ran_while_it_was_down(sim):
    sim.configure("PRIORITY_HALFLIFE=20")
    sim.adjust("done", factor=77)
    sim.add_worker(cpus=8)
    sim.submit(4, owner="done", RunsFor=20)
    sim.submit(4, owner="busy", RunsFor=LONG)
    sim.advance(21)

    sim.crash_server()
    sim.advance(19)
    sim.start_server()
    sim.settle()

    done, busy = sim.user("done"), sim.user("busy")
    assert (done.factor, done.accumulated) == (77, 80)
    assert done.real_priority == pytest.approx((0.5 / 2 + 4 / 2) / 2)
    assert (busy.in_use, busy.accumulated) == (4, 160)
    assert busy.real_priority == pytest.approx(0.5 / 4 + 4 * 3 / 4)


@pytest.mark.parametrize("jump", [-LONG, LONG])
def test_a_jump_of_the_date_changes_nobody_s_usage(sim, jump):
    sim.add_worker(cpus=2)
    sim.submit(2, RunsFor=100)
    sim.advance(10)
    before = sim.user("user")

    sim.scheduler.set_time(sim.scheduler.queue.now + jump, sim.clock)
    sim.scheduler.shares.tick(sim.clock)

    after = sim.user("user")
    assert (after.real_priority, after.accumulated) == (before.real_priority, 20)


def test_an_administrator_resets_usage_and_bad_requests_change_nothing(sim):
    sim.add_worker()
    sim.submit()
    sim.advance(5)

    for names, changes in (
        (["user"], {"factor": 0.5}),
        (["user", "nobody"], {"reset_usage": True}),
        (["user"], {"forget": True}),
        (["two words"], {"factor": 5}),
    ):
        with pytest.raises(PoolError):
            sim.adjust(*names, **changes)
    assert (sim.user("user").accumulated, sim.user("user").factor) == (5, 1000)

    sim.adjust("user", reset_usage=True)
    assert (sim.user("user").accumulated, sim.user("user").real_priority) == (0, 0.5)


def test_one_machine_s_rank_gives_no_precedence_on_the_others(sim):
    sim.add_worker(Rank=parse('TARGET.Owner == "owner"'))
    sim.add_worker(cpus=5)
    sim.submit(30, owner="owner")
    sim.submit(30, owner="stranger")

    sim.advance(10)

    assert sim.cores_by() == {"owner": 3, "stranger": 3}
    assert sim.workers[0].starter.running()[0].ad["Owner"] == "owner"


def test_why_says_whose_turn_it_is_and_counts_only_the_owner_s_jobs_as_ahead(sim):
    sim.add_worker(cpus=4)
    early = sim.submit(8, owner="early", Environment="SECRET=1")
    late = sim.submit(5, owner="late")

    answer, text = sim.why_one(early[-1])
    assert answer.waits_for == "fair_share"
    assert "next turn is late@domain's; 3 of its owner's jobs are ahead" in answer.cause
    assert "early@domain has 4 cores and is due 2, at priority 500" in text

    answer, text = sim.why_one(late[0])
    assert answer.waits_for == "busy"
    assert "by fair share the next turn is this job's" in answer.cause
    assert "SECRET" not in text


def test_the_work_for_each_start_does_not_grow_with_users_or_kinds_of_job(sim):
    sim.add_worker(cpus=4, memory=1500)
    for user in range(20):
        sizes = [{"RequestMemory": 1000 + n} for n in range(10)]
        sim.submit(each=sizes, owner=f"user{user}", RunsFor=1)

    before = sim.steps
    sim.advance(20)

    assert sum(sim.starts.values()) == 21
    assert sim.steps - before <= 4 * 20


def test_a_flood_of_brief_jobs_keeps_its_share_beside_long_ones(sim):
    flood = sim.submit(300, owner="brief", RunsFor=0)
    sim.submit(20, owner="long", RunsFor=LONG)

    sim.add_worker(cpus=8)

    meanwhile = list(sim.starts)[: list(sim.starts).index(flood[250])]
    assert len(set(meanwhile) - set(flood)) == 4


def test_a_newcomer_is_offered_no_room_ahead_while_another_user_waits(sim):
    worker = sim.add_worker(cpus=4)
    sim.submit(10, owner="brief", RunsFor=0)
    sim.submit(4, owner="brief", RunsFor=LONG)
    sim.submit(owner="brief", Requirements=False)

    sim.submit(20, owner="late", RunsFor=LONG, Cmd="/bin/other")

    assert worker.machine.early_offers() == 0


def test_brief_jobs_that_wait_on_the_worker_count_once_they_have_their_room(sim):
    worker = sim.add_worker(cpus=2)
    sim.submit(10, RunsFor=0)

    first, *_ = sim.submit(6, RunsFor=LONG)

    assert (worker.machine.early_offers(), sim.user("user").in_use) == (4, 2)
    sim.act("remove", first)
    assert (len(sim.running()), sim.user("user").in_use) == (2, 2)
    sim.advance(2)
    assert (worker.machine.early_offers(), sim.user("user").in_use) == (0, 2)
