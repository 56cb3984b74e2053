"""Arguments, environments, file lists and `$$()` macros, as the worker reads them from an ad."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kuntur.classad import UNDEFINED, ClassAd, parse
from kuntur.errors import KunturError
from kuntur.formats.arguments import job_arguments, join_new, split_new
from kuntur.formats.environment import format_new, job_environment
from kuntur.formats.match_macros import expand_match_macros, has_match_macros
from kuntur.formats.transfer_lists import parse_remaps, split_file_list, url_scheme

AWKWARD = st.text(" \t\n'\"\\a=é")
MACHINE = ClassAd({"OpSys": "LINUX", "Memory": 2048, "Odd": 'a"b $$(Memory)'})


@given(st.lists(AWKWARD))
def test_any_arguments_survive_the_new_style(words):
    assert split_new(join_new(words)) == words


@given(st.dictionaries(st.text("AB_", min_size=1), AWKWARD))
def test_any_environment_survives_the_new_style(variables):
    assert job_environment(ClassAd({"Environment": format_new(variables)})) == variables


@pytest.mark.parametrize(
    ("ad", "words"),
    [
        ({}, []),
        ({"Args": "a  'b c'"}, ["a", "'b", "c'"]),
        ({"Args": "old", "Arguments": "b c' 'd ''"}, ["b", "c d", ""]),
        ({"Args": "old", "Arguments": UNDEFINED}, ["old"]),
    ],
)
def test_new_arguments_come_before_old_ones(ad, words):
    assert job_arguments(ClassAd(ad)) == words


def test_unclosed_quote_is_an_error():
    with pytest.raises(KunturError, match="'c is never closed"):
        job_arguments(ClassAd({"Arguments": "a b'c"}))


def test_old_environment_splits_only_at_its_delimiter():
    assert job_environment(ClassAd({"Env": "A=1 B=2; C="})) == {"A": "1 B=2", "C": ""}
    assert job_environment(ClassAd({"Env": "A=1;2|B=3", "EnvDelim": "|"})) == {"A": "1;2", "B": "3"}


def test_file_names_may_hold_spaces():
    assert split_file_list(" a b.txt ,, dir/ ") == ["a b.txt", "dir/"]


def test_remaps_take_escapes_and_keep_the_first_rule():
    text = r"a = x/a b; stray; b\;c = u://h?k=v; d\=e=f; a = second;"
    assert parse_remaps(text) == {"a": "x/a b", "b;c": "u://h?k=v", "d=e": "f"}


def test_only_urls_have_a_scheme():
    names = ["osdf:///a", "tok+https://h", "a:b", "dir/http://h", "http://"]
    assert [url_scheme(name) for name in names] == ["osdf", "tok+https", None, None, None]


def test_match_macros_expand_and_are_recorded():
    job = ClassAd({"ProcId": 1, "Args": "$$(OpSys) $$(No:none) $$([ProcId + Memory])", "Cmd": "x"})
    expanded, records = expand_match_macros(job, MACHINE, now=0)
    assert expanded == {"Args": "LINUX none 2049"}
    assert records == {
        "MATCH_OpSys": "LINUX",
        "MATCH_No": "none",
        "MATCH_EXP_Args": "LINUX none 2049",
    }


def test_machines_value_is_only_text():
    job = ClassAd({"A": "$$(Odd) $$(DOLLARDOLLAR)(x)", "B": parse('strcat("$$(Odd)", 1)')})
    expanded, _ = expand_match_macros(job, MACHINE, now=0)
    assert expanded["A"] == 'a"b $$(Memory) $$(x)'
    assert expanded["B"].evaluate() == 'a"b $$(Memory)1'


@pytest.mark.parametrize("body", ["Absent", "[Absent + 1]", "[1 +]"])
def test_macro_without_a_value_is_named_in_the_error(body):
    with pytest.raises(KunturError) as failure:
        expand_match_macros(ClassAd({"Args": f"$$({body})"}), MACHINE, now=0)
    assert failure.value.cause == f"Cannot expand $$ expression ({body})."


def test_records_and_shell_text_are_not_macros():
    assert has_match_macros([("ProcId", 1), ("Args", "$$(Memory)")])
    assert not has_match_macros([("MATCH_Odd", "$$(Memory)"), ("Args", "kill $$; $$(a b)")])


def test_flood_of_macros_is_refused():
    assert not has_match_macros([("Args", "$$([" * 200_000)])
    with pytest.raises(KunturError, match="1,000 such macros"):
        expand_match_macros(ClassAd({"Args": "$$(Memory)" * 1001}), MACHINE, now=0)
