"""Ads as mappings, and their trips through text and the wire."""

import copy
import enum
import math
import pickle

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.classad_generator import Generator

from kuntur.classad import ERROR, UNDEFINED, ClassAd, ParseError, parse, parse_ads, unparse
from kuntur.classad.names import is_allowed
from kuntur.classad.values import from_bytes

AWKWARD = ['"', "\\", "\n", "\r", "'", " ", "a", "é", "\u2028", "\udce9", "=", "/", "\nOwner = 1\n"]
texts = st.one_of(
    st.lists(st.sampled_from(AWKWARD), max_size=6).map("".join),
    st.binary(max_size=8).map(lambda data: from_bytes(data.replace(b"\0", b""))),
    st.just("/Expr(1)/"),
)
names = st.one_of(st.sampled_from(["A", "b_1", "true", "parent"]), texts.filter(is_allowed))
scalars = st.one_of(
    texts,
    st.booleans(),
    st.integers(-(2**63), 2**63 - 1),
    st.integers(-1000, 1000).map(lambda number: number / 8),
    st.sampled_from([UNDEFINED, ERROR, parse("x + 1"), parse(r'f("\\", "\n")')]),
)
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=3),
    max_leaves=6,
)
ads = st.dictionaries(names, values, min_size=1, max_size=4).map(ClassAd)


def through_json(ad):
    return ClassAd.from_wire(msgspec.json.decode(msgspec.json.encode(ad.to_wire())))


def test_names_ignore_case_and_keep_their_first_spelling():
    ad = ClassAd({"JobStatus": 1})
    ad["JOBSTATUS"] = 2
    assert list(ad.items()) == [("JobStatus", 2)]
    assert ad["jobstatus"] == ad.get("JobSTATUS") == 2
    assert list(ClassAd({"jobstatus": 1})) == ["jobstatus"]


def test_literals_are_stored_as_plain_values():
    class Status(enum.IntEnum):
        HELD = 5

    ad = ClassAd({"A": parse("-3"), "B": parse('{"x", [c = 1]}'), "C": "1 + 1", "D": Status.HELD})
    assert dict(ad) == {"A": -3, "B": ["x", ClassAd({"c": 1})], "C": "1 + 1", "D": 5}
    assert unparse(ad["D"], old=True) == "5"
    with pytest.raises(TypeError, match="NoneType"):
        ad["E"] = None


def test_a_job_sees_its_cluster_and_never_changes_it():
    cluster = ClassAd({"Memory": 1, "Twice": parse("2 * Memory")})
    job = ClassAd({"memory": 4, "ProcId": 0}, base=cluster)
    assert job.evaluate("Twice") == 8
    assert job.to_old() == "Memory = 4\nTwice = 2 * Memory\nProcId = 0\n"
    assert job.to_wire(own=True) == dict(job.own_items()) == {"memory": 4, "ProcId": 0}
    assert job.pop("Twice", None) is None
    with pytest.raises(KeyError):
        del job["Twice"]
    twin = job.copy()
    job.clear()
    assert (job.evaluate("Twice"), twin.evaluate("Twice"), len(cluster)) == (2, 8, 2)


def test_changing_a_value_does_not_change_the_expression_that_gave_it():
    expr = parse("[a = {1}]")
    expr.evaluate()["a"].append(2)
    ClassAd({"x": expr})["x"]["a"].append(3)
    assert expr.evaluate() == ClassAd({"a": [1]})


def test_an_ad_assigned_to_itself_is_a_copy():
    ad = ClassAd({"a": 1})
    ad["me"] = ad
    assert str(ad) == "[ a = 1; me = [ a = 1 ] ]"


def test_typed_look_ups_coerce_numbers_and_booleans_only():
    ad = ClassAd({"R": parse("-2.7 * 1"), "B": True, "S": "7"})
    assert [ad.integer(name, None) for name in "RBSX"] == [-2, 1, None, None]
    assert [ad.real(name, None) for name in "RBSX"] == [-2.7, 1.0, None, None]
    assert [ad.boolean(name, None) for name in "RBSX"] == [True, True, None, None]
    assert [ad.string(name, "") for name in "RBSX"] == ["", "", "7", ""]
    assert type(ad.integer("B", None)) is int


@pytest.mark.parametrize("name", ["", "A\nOwner", "A\\", "A\udce9"])
def test_a_name_that_cannot_be_written_is_refused(name):
    with pytest.raises(ParseError, match="name of an attribute"):
        ClassAd()[name] = 1
    with pytest.raises(ParseError, match="name of an attribute"):
        ClassAd.from_wire({name: 1})


@pytest.mark.parametrize("value", [None, [1], {"expr": 1}, {"expr": "1 +"}])
def test_faulty_wire_data_is_refused_by_name(value):
    with pytest.raises(ParseError, match="Rank"):
        ClassAd.from_wire({"Rank": value})


@given(ads)
def test_old_syntax_has_one_line_for_each_attribute(ad):
    assert len(ad.to_old().splitlines()) == len(ad)


@given(ads)
def test_an_ad_survives_every_form(ad):
    for text in (ad.to_old(), str(ad), ad.to_json()):
        [read] = parse_ads(text)
        assert str(read).lower() == str(ad).lower()
        assert read == ad
    assert through_json(ad) == pickle.loads(pickle.dumps(ad)) == copy.deepcopy(ad) == ad


@given(st.floats(allow_nan=False))
def test_the_wire_keeps_every_digit_of_a_real(real):
    assert through_json(ClassAd({"a": real, "b": [real]})) == {"a": real, "b": [real]}


def test_the_wire_carries_nan():
    assert math.isnan(through_json(ClassAd({"a": math.nan})).evaluate("a"))


def test_printed_expressions_parse_back():
    generator = Generator(4)
    for text in (generator.expression(3) for _ in range(1500)):
        if "Time(" in text or "?:" in text:  # The generator can give these what does not parse.
            continue
        expr = parse(text)
        assert pickle.loads(pickle.dumps(expr)) == expr
        for old in (False, True):
            printed = unparse(expr, old=old)
            reprinted = unparse(parse(printed, old=old), old=old)
            assert reprinted.replace(" ", "") == printed.replace(" ", "")  # ` -2` becomes `-2`.


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff# two jobs\r\nA = 1\r\nB=A + 1\r\n\r\n\r\nA = 2\r\n*** Offset = 0\r\n",
        "// two jobs\n[A = 1; B = A + 1;]\n[A = 2]",
        "{ [A = 1; B = A + 1], [A = 2] }",
        r'[ {"A": 1, "B": "\/Expr(A + 1)\/"}, {"A": 2} ]',
        r'{"A": 1, "B": "\/Expr(A + 1)\/"} {"A": 2}',
    ],
)
def test_several_ads_in_any_syntax(text):
    assert list(parse_ads(text)) == [{"A": 1, "B": parse("A + 1")}, {"A": 2}]


@pytest.mark.parametrize("text", ["A = 1\nB = +", "A = 1\nwords", "[A = 1;\nB]", '{"A": 1,\nB}'])
def test_a_faulty_ad_is_refused_with_its_line(text):
    with pytest.raises(ParseError, match=r"^line 2"):
        list(parse_ads(text))


def test_printing_again_shows_what_has_changed():
    ad = ClassAd({"A": 1, "B": [1], "C": {"x": 1, "why": 'a "b"'}})
    assert ad.to_old() == 'A = 1\nB = { 1 }\nC = [ x = 1; why = "a \\"b\\"" ]\n'

    ad["A"] = True
    ad["B"].append(2)
    ad["C"].clear()

    assert ad.to_old() == "A = true\nB = { 1,2 }\nC = [  ]\n"
