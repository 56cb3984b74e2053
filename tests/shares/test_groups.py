import pytest
from support.sharing import config_of

from kuntur.errors import ConfigError

TREE = (
    "GROUP_NAMES = Physics, physics.hep, physics.lep, chemistry",
    "GROUP_QUOTA_physics = 8",
    "GROUP_QUOTA_PHYSICS.HEP = 6",
    "GROUP_QUOTA_physics.lep = 2",
    "GROUP_QUOTA_chemistry = 4",
)
WITHIN_PHYSICS = (
    "GROUP_ACCEPT_SURPLUS_physics.hep = true",
    "GROUP_ACCEPT_SURPLUS_physics.lep = true",
)
HEP, LEP = "physics.hep", "physics.lep"


@pytest.mark.parametrize(
    ("knobs", "cores", "asked", "expected"),
    [
        ((), 16, {HEP: 9, "chemistry": 9}, {HEP: 6, "chemistry": 4}),
        ((), 16, {HEP: 9, "chemistry": 9, None: 9}, {HEP: 6, "chemistry": 4, None: 6}),
        ((), 10, {None: 9, HEP: 9, "chemistry": 9}, {HEP: 6, "chemistry": 4}),
        ((), 6, {HEP: 9, LEP: 9, "chemistry": 9}, {HEP: 3, LEP: 1, "chemistry": 2}),
        ((), 16, {"physics": 9, LEP: 9}, {"physics": 6, LEP: 2}),
        (WITHIN_PHYSICS, 16, {LEP: 12}, {LEP: 8}),
        (WITHIN_PHYSICS, 16, {LEP: 12, HEP: 3}, {LEP: 5, HEP: 3}),
        (
            ("GROUP_ACCEPT_SURPLUS = true",),
            12,
            {LEP: 12, "chemistry": 12},
            {LEP: 8, "chemistry": 4},
        ),
        (("GROUP_ACCEPT_SURPLUS = true",), 16, {HEP: 20, LEP: 20}, {HEP: 12, LEP: 4}),
        (
            ("GROUP_AUTOREGROUP_chemistry = true",),
            16,
            {"chemistry": 20, LEP: 9},
            {"chemistry": 14, LEP: 2},
        ),
        (
            ("NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION = false",),
            6,
            {"chemistry": 9},
            {"chemistry": 2},
        ),
        (
            ("GROUP_QUOTA_chemistry = 1000000",),
            6,
            {"chemistry": 5, HEP: 9},
            {"chemistry": 5, HEP: 1},
        ),
    ],
)
def test_groups_get_their_quotas_and_the_surplus_that_they_accept(
    sim, knobs, cores, asked, expected
):
    sim.configure(*TREE, *knobs)
    for group, count in asked.items():
        sim.submit_in(group, count) if group else sim.submit(count)

    sim.add_worker(cpus=cores)

    assert sim.cores_by("AcctGroup") == expected
    due = {user.group.lower(): round(user.share) for user in sim.census().users if user.share > 0.1}
    assert due == {group or "<none>": n for group, n in expected.items()}


def test_surplus_comes_back_as_jobs_end(sim):
    sim.configure(*TREE, "GROUP_ACCEPT_SURPLUS = true")
    sim.add_worker(cpus=12)
    sim.submit_in("chemistry", 40)
    assert sim.cores_by("AcctGroup") == {"chemistry": 12}

    sim.submit_in(HEP, 20)
    sim.advance(10)

    assert sim.cores_by("AcctGroup") == {"chemistry": 4, HEP: 8}


def test_a_job_records_the_group_under_which_it_got_its_turn(sim):
    sim.configure(*TREE, "GROUP_AUTOREGROUP = true")
    sim.add_worker(cpus=3)

    sim.submit_in(LEP, 3)

    assert sim.cores_by("SubmitterGroup") == {LEP: 3}
    assert sim.cores_by("SubmitterNegotiatingGroup") == {LEP: 2, "<none>": 1}


def test_users_within_a_group_share_its_quota_and_take_its_factor(sim):
    sim.configure(*TREE, "GROUP_PRIO_FACTOR_chemistry = 2")
    sim.submit_in("chemistry", 9, owner="ana")
    sim.submit_in("CHEMISTRY", 9, owner="ben")

    sim.add_worker(cpus=8)

    assert sim.cores_by() == {"ana": 2, "ben": 2}
    assert sim.user("chemistry.ben").factor == 2


def test_a_dynamic_quota_follows_the_pool_s_size(sim):
    sim.configure("GROUP_NAMES = a", "GROUP_QUOTA_DYNAMIC_a = 0.33")
    sim.submit_in("a", 20)

    sim.add_worker(cpus=6)
    assert len(sim.running()) == 2
    second = sim.add_worker(cpus=6)
    assert len(sim.running()) == 4
    second.cut_off()
    assert sim.census().groups[0].quota == pytest.approx(1.98)


def test_new_quotas_count_the_jobs_that_already_run(sim):
    sim.add_worker(cpus=8)
    sim.submit_in("chemistry", 5)
    sim.configure(*TREE)

    (job,) = sim.submit_in("chemistry")

    answer, text = sim.why_one(job)
    assert (answer.waits_for, len(sim.running())) == ("quota", 5)
    assert "uses 5 cores of a quota of 4, and accepts no surplus" in text
    assert not sim.progress(job.cluster).settled
    sim.configure("GROUP_QUOTA_chemistry = 6")
    assert job in sim.running()


def test_a_job_larger_than_its_quota_is_told_so_and_blocks_nothing(sim):
    sim.configure(*TREE)
    sim.add_worker(cpus=16)

    (large,) = sim.submit_in(LEP, RequestCpus=3)
    small = sim.submit_in(LEP, 2)

    assert sim.running() == small
    answer, _ = sim.why_one(large)
    assert answer.waits_for == "over_limit"
    assert "it needs 3 of the quota of the group physics.lep, which is 2" in answer.cause
    assert sim.progress(large.cluster).settled


def test_a_group_that_is_unknown_or_closed_counts_as_none_and_why_says_so(sim):
    sim.configure(*TREE, "GROUP_MEMBERS_physics = ana, lab-*")
    sim.add_worker()
    sim.submit(owner="other")

    (typo,) = sim.submit_in("chemistyr", owner="ben")
    (intruder,) = sim.submit_in(HEP, owner="ben")
    sim.submit_in(HEP, owner="lab-2")

    assert "no group chemistyr, so it counts as <none>" in sim.why_one(typo)[1]
    assert "may not use the group physics.hep" in sim.why_one(intruder)[1]
    assert (sim.user("ben").idle, sim.user("physics.hep.lab-2").idle) == (2, 1)


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("GROUP_QUOTA_physics.hep = lots", "is not a number"),
        ("GROUP_QUOTA_DYNAMIC_chemistry = 33", "at most 1"),
        ("GROUP_ACCEPT_SURPLUS_chemistry = maybe", "neither true nor false"),
        ("GROUP_NAMES = a.b", "not its parent a"),
        ("GROUP_NAMES = a..b", "cannot name a group"),
        ("NEGOTIATOR.XSW_LIMIT = -1", "at least 0"),
        ("large.db_LIMIT = three", "is not a number"),
    ],
)
def test_a_bad_setting_is_an_error_with_its_place(tmp_path, line, complaint):
    with pytest.raises(ConfigError) as raised:
        config_of(tmp_path, *TREE, line).check()

    assert "shares.conf:6" in str(raised.value)
    assert complaint in str(raised.value)


def test_a_quota_of_no_listed_group_gets_a_warning(tmp_path):
    (warning,) = config_of(tmp_path, *TREE, "XSW_LIMIT = 3", "GROUP_QUOTA_bio = 3").warnings()

    assert "GROUP_NAMES does not list bio" in warning
