"""A constraint that names jobs by id is tried on those alone, and chooses what it always would."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kuntur.classad import ClassAd, is_true, parse
from kuntur.scheduler.pinning import pinned


@pytest.mark.parametrize(
    ("constraint", "expected"),
    [
        ("ClusterId == 7", {(7, None)}),
        ("procid =?= 2 && (7 == MY.ClusterID) && JobStatus == 1", {(7, 2)}),
        ('Owner == "a" && (ClusterId == 1 || ClusterId == 2 && ProcId == 0)', {(1, None), (2, 0)}),
        ("ClusterId == 7 || JobStatus == 5", set()),
        ("ProcId == 0", set()),
        ("!(ClusterId == 7)", set()),
        ("TARGET.ClusterId == 7", set()),
        ("ClusterId == 7 == false", set()),
    ],
)
def test_the_ids_in_a_constraint_are_found(constraint, expected):
    assert set(pinned(parse(constraint))) == expected


ATOMS = st.builds(
    "{} {} {}".format,
    st.sampled_from(["ClusterId", "MY.ClusterId", "ProcId", "Other", "Missing"]),
    st.sampled_from(["==", "=?=", "!=", "<"]),
    st.sampled_from(["0", "1", "2", "1.0", "true", "ProcId"]),
)
SHAPES = st.sampled_from(["{} && {}", "{} || {}", "({}) && ({})", "!({}) || {}", "({}) ?: ({})"])


@given(st.recursive(ATOMS, lambda part: st.builds(str.format, SHAPES, part, part), max_leaves=8))
def test_no_job_that_meets_a_constraint_is_left_out(text):
    constraint = parse(text)
    targets = set(pinned(constraint))
    for cluster, proc in itertools.product(range(3), repeat=2):
        if is_true(
            constraint.evaluate(ClassAd({"ClusterId": cluster, "ProcId": proc, "Other": 1}))
        ):
            assert not targets or targets & {(cluster, proc), (cluster, None)}
