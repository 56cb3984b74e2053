"""What expressions mean, without needing HTCondor at hand."""

import logging
import pwd
from concurrent.futures import ThreadPoolExecutor

import pytest

from kuntur.classad import (
    ERROR,
    UNDEFINED,
    AbsTime,
    ClassAd,
    Expr,
    ParseError,
    all_of,
    any_of,
    clauses,
    is_true,
    parse,
    parse_ads,
    unparse,
)

VALUES = r"""
undefined && false                          => false
error || true                               => error
2 && 0.5                                    => true
10 ?: 2 * 3                                 => 30
undefined ? 1 : 2                           => undefined
false ? 1 : false ? 2 : 3                   => 3
"a" == "A" && "a" isnt "A" && 1 =!= 1.0     => true
{-7 / 2, -7 % 2, -8 >> 1, -1 >>> 60}        => { -3,-1,-4,15 }
9223372036854775807 + 1                     => -9223372036854775808
{1.0 / 0, -1.0 / 0, 1.5}                    => { error,real("-INF"),1.500000000000000E+00 }
1 /* one */ + 2 // two                      => 3
"é\q" "\n"                                  => "\303\251q\n"
size("é")                                   => 2
strcat(substr("é", 0, 1), substr("é", 1)) is "é"  => true
['a b' = 1; c = [d = parent.'A B']].c.d     => 1
[a = 1; b = [a = 2; c = .a]].b.c            => undefined
[a = b; b = a].a                            => undefined
{[a = 1], [a = 2]}.a                        => { 1,2 }
{1 + 1}                                     => { 2 }
string({1 + 1})                             => "{ 1 + 1 }"
noSuchFunction(1) is size(1, 2)             => true
split("a, b,,c")                            => { "a","b","","c" }
replaceAll("(a)(b)", "abAB", "\\2\\1", "i") => "baBA"
versionLT("8.9", "8.10")                    => true
interval(1472523)                           => "17+01:02:03"
interval(8640000000)                        => "100000+00:00:00"
formatTime(absTime(0, 3600), "%F %H")       => "1970-01-01 01"
absTime(strcat("2040-01-01", "T00:00Z"))    => absTime("2040-01-01T00:00:00-00:00")
relTime("1:00") > 59                        => true
mergeEnvironment("B=1 A='x y'", "B=2")      => "A=x' 'y B=2"
{isError(random(0)), random(1), random() < 1}  => { true,0,true }
"""


@pytest.mark.parametrize("row", VALUES.strip().splitlines())
def test_value(row):
    text, value = row.split(" => ")
    assert unparse(parse(text).evaluate()) == value


def test_printing_keeps_parentheses_and_uses_htcondors_spacing():
    expr = parse("((a=?=1.5)&&!f(b,{c}))")
    assert str(expr) == "((a is 1.500000000000000E+00) &&  !f(b,{ c }))"
    assert unparse(expr, old=True) == "((a =?= 1.5) &&  !f(b,{ c }))"


@pytest.mark.parametrize(
    ("text", "value"),
    [(r'"c:\temp"', r"c:\temp"), (r'"a\\b"', r"a\\b"), (r'"c:\d\"', "c:\\d\\"), (r'"a\"b"', 'a"b')],
)
def test_old_syntax_escapes_only_the_quote(text, value):
    assert parse(text, old=True).evaluate() == value


def test_a_bare_name_is_sought_in_the_own_ad_and_then_in_the_target():
    job, slot = parse_ads("[A = 1; B = 2] [B = 20; C = B + A]")
    assert parse("{B, C, MY.C, TARGET.B, other.A}").evaluate(job, slot) == [
        2,
        21,
        UNDEFINED,
        20,
        UNDEFINED,
    ]


def test_a_list_is_evaluated_in_the_ad_that_holds_it():
    job, slot = parse_ads("[x = 1] [x = 2; Members = {x}]")
    assert parse("member(2, TARGET.Members)").evaluate(job, slot) is True


def test_now_is_what_every_clock_function_sees():
    expr = parse("{time(), CurrentTime, MY.CurrentTime, int(absTime()), int(currentTime())}")
    assert expr.evaluate(now=1234.5) == [1234] * 5
    assert parse("int(dayTime() - timeZoneOffset()) % 900").evaluate(now=86400 * 9 + 7) == 7


def test_debug_logs_its_argument_and_value(caplog):
    with caplog.at_level(logging.DEBUG, "kuntur.classad"):
        assert parse("debug(1 + 2)").evaluate() == 3
    assert caplog.messages == ["1 + 2 is 3"]


def test_only_true_and_numbers_other_than_zero_are_true():
    assert all(map(is_true, [True, 2, -0.5]))
    assert not any(map(is_true, [False, 0, 0.0, "true", [1], UNDEFINED, ERROR, AbsTime(1)]))


def test_expressions_are_equal_by_structure():
    assert {parse("a+1")} == {parse(" a + 1 // the same")}
    different = ["1", "1.0", "true", "(1)", "-1", "- 1", "0.3", "0.30000000000000004"]
    assert len(set(map(parse, different))) == len(different)


def test_calling_expr_with_text_points_to_parse():
    with pytest.raises(TypeError, match=r"parse\(text\)"):
        Expr("1 + 1")


def test_references():
    read = parse("A + MY.B + TARGET.C + other.D + size({e})").references
    assert (read.bare, read.my, read.target) == ({"a", "e"}, {"b"}, {"c", "d"})
    assert not read.volatile
    assert not read.dynamic


@pytest.mark.parametrize("text", ["time()", "TARGET.CurrentTime", "random(5)", "formatTime()"])
def test_volatile_references(text):
    assert parse(text).references.volatile


@pytest.mark.parametrize("text", ["eval(a)", "TARGET[a]", "size(MY)"])
def test_dynamic_references(text):
    assert parse(text).references.dynamic


def test_clauses_are_found_through_parentheses():
    found = clauses(parse("((a && (b || c)) && !(d && e)) && (f)"))
    assert found == [parse("a"), parse("b || c"), parse("!(d && e)"), parse("f")]


def test_joined_conditions_keep_their_meaning_when_printed():
    parts = [parse("a || b"), parse("c && d"), parse("e ? f : g"), parse("h ?: i")]
    assert str(all_of(*parts)) == "(a || b) && c && d && (e ? f : g) && h ?: i"
    assert str(any_of(*parts)) == "a || b || c && d || (e ? f : g) || h ?: i"
    assert (all_of().evaluate(), any_of().evaluate()) == (True, False)


@pytest.mark.parametrize(
    ("text", "where", "advice"),
    [
        ("Memory > 10GB", "column 12", "no unit"),
        ('OpSys = "LINUX"', "column 7", "`==`"),
        ("a and b", "column 3", "`&&`"),
        ("a &&\n(b", "line 2, column 3", "expected `)`"),
        ('x == "abc', "column 6", "never closed"),
        ("x == “abc”", "column 6", "straight double quotes"),
        ("010", "column 1", "leading zeros"),
        (r'"\0"', "column 1", "NUL"),
        ("1 /* 2", "column 3", "`*/`"),
        ("", "column 1", "expected a value"),
    ],
)
def test_a_syntax_error_names_the_place_and_the_remedy(text, where, advice):
    with pytest.raises(ParseError) as error:
        parse(text)
    assert error.value.where.startswith(where)
    assert advice in str(error.value)


def test_threads_share_expressions_and_ads_without_seeing_each_others_cycles():
    ad = ClassAd({f"a{i}": parse(f"a{i + 1} + a{i + 1}") for i in range(11)})

    def evaluate(number):
        return ad.evaluate("a0", ClassAd({"a11": number}))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(evaluate, range(24))) == [number << 11 for number in range(24)]


def test_user_home_is_the_accounts_or_else_the_default():
    account = pwd.getpwall()[0]
    home = parse('userHome(Name, "/default")')
    assert home.evaluate(ClassAd({"Name": account.pw_name})) == account.pw_dir
    for name in ("no such user", "", "a\0b", "\ud800", "x" * 100_000):
        assert home.evaluate(ClassAd({"Name": name})) == "/default"
    assert parse('userHome("no such user")').evaluate() is UNDEFINED
