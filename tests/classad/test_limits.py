"""Big expressions that people really write work. Runaway ones are refused, and nothing crashes."""

import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kuntur.classad import ClassAd, EvaluationLimit, ParseError, parse, parse_ads, unparse
from kuntur.classad.limits import MAX_NESTING, MAX_TEXT, MAX_TOKENS


def chain(link, length, last):
    """An ad's a0, where each attribute is `link` with the next in place of X."""
    links = "".join(f"a{i} = {link.replace('X', f'a{i + 1}')}; " for i in range(length))
    return f"[{links} a{length} = {last}].a0"


def nested(opening, closing, depth):
    return opening * depth + "1" + closing * depth


NESTINGS = [("(", ")"), ("{", "}"), ("[a = ", "]"), ("int(", ")"), ("~", ""), ("1 ? ", " : 0")]
HOSTS = "|".join(f"node{number}" for number in range(1500))
LARGE = {
    "or": (" || ".join(["false"] * 5000), False),
    "sum": (" + ".join(["1"] * 5000), 5000),
    "else": ("false ? 1 : " * 5000 + "2", 2),
    "default": ("x ?: " * 5000 + "2", 2),
    "list": (f"member(19999, {{{','.join(map(str, range(20_000)))}}})", True),
    "string list": (f'stringListMember("b", "{"a, " * 100_000}b")', True),
    "attributes": (chain("X + 1", 250, "0"), 250),
    "hosts": (f'regexp("^({HOSTS})$", "node1499")', True),
    "literal pattern": (f'regexp("{"a" * 15_000}", "{"a" * 20_000}")', True),
}
RUNAWAY = {
    "doubling sum": chain("X + X", 60, "1"),
    "doubling string": chain("strcat(X, X)", 60, '"ab"'),
    "doubling list": chain("{X, X}", 60, "1"),
    "multiplying replacement": chain(f'replaceAll("a", X, "{"a" * 100}")', 30, '"a"'),
    "multiplying join": f'join("{"a" * 100_000}", split("{"a " * 10_000}"))',
    "repeated comparison": chain("{X, X}", 40, f'"{"é" * 100_000}" == "a"'),
    "long chain": chain("X + 1", 2000, "0"),
    "eval of itself": '[s = "eval(s)"; a = eval(s)].a',
    "context of itself": "[a = countMatches(a, {[]})].a",
    "every operator at every level": nested("0 || 1 && 1 | 1 ^ 1 & 1 == 1 < 1 + 1 * (", ")", 200),
    "backtracking": f'regexp("(a|aa)+$", "{"a" * 80}b")',
    "recursive pattern": 'regexp("(?R)", "a")',
    "unrolled pattern": 'regexp("((a{1000}){1000}){1000}", "a")',
    "unrolled behind a comment": 'regexp("(a{1000}) #\\n {1000}", "a", "x")',
    "many patterns": " || ".join(f'regexp("a{{{60_000 + i}}}", "a")' for i in range(100)),
    "many groups": f'regexp("{"()" * 5000}", "a")',
    "deep pattern": f'regexp("{nested("(", ")", 500)}", "1")',
    "long pattern": f'regexp("{"a" * 100_000}", "a")',
}


def use_in_every_way(expr):
    ad = ClassAd({"x": expr})
    assert ClassAd.from_wire(ad.to_wire()) == ad
    assert parse(str(expr)) in {expr}
    assert len(ad.to_old().splitlines()) == 1
    assert ad.to_json().startswith('{\n  "x": ')
    assert not expr.references.volatile
    return expr.evaluate()


@pytest.mark.parametrize("name", LARGE)
def test_a_large_expression_works(name):
    text, value = LARGE[name]
    assert use_in_every_way(parse(text)) == value


@pytest.mark.parametrize(("opening", "closing"), NESTINGS)
def test_nesting_works_up_to_the_limit_and_is_refused_past_it(opening, closing):
    assert "1" in unparse(use_in_every_way(parse(nested(opening, closing, MAX_NESTING))))
    for depth in (MAX_NESTING + 1, 100_000):
        with pytest.raises(ParseError, match="nested more than"):
            parse(nested(opening, closing, depth))


@pytest.mark.parametrize("name", RUNAWAY)
def test_a_runaway_expression_is_stopped(name):
    expr = parse(RUNAWAY[name])
    with pytest.raises(EvaluationLimit, match="limit") as error:
        expr.evaluate()
    assert error.value.remedy


def test_too_much_text_is_refused():
    with pytest.raises(ParseError, match="characters"):
        parse('"' + "a" * MAX_TEXT + '"')
    with pytest.raises(ParseError, match="operators"):
        parse("1+" * MAX_TOKENS + "1")


def test_deep_data_is_refused():
    endless = []
    endless.append(endless)
    with pytest.raises(ParseError, match="nested more than"):
        ClassAd({"a": endless})
    with pytest.raises(ParseError, match="nested more than"):
        list(parse_ads(nested('{"a": ', "}", 100_000)))


def test_a_caller_with_little_stack_left_gets_the_same_kinds_of_error():
    def deep_in_the_stack(action, frames=800):
        return deep_in_the_stack(action, frames - 1) if frames else action()

    with pytest.raises(ParseError):
        deep_in_the_stack(lambda: parse(nested("( ", ")", 150)))
    with pytest.raises(EvaluationLimit):
        deep_in_the_stack(parse(chain("X + 1", 200, "0")).evaluate)


@given(st.text("()[]{}\"'\\.,;=?:!<-+/* \n019aeé\0\udce9\ud800", max_size=12), st.booleans())
def test_any_text_gives_a_value_or_a_parse_error(text, old):
    with contextlib.suppress(ParseError):
        assert "\n" not in unparse(parse(text, old=old).evaluate())
    with contextlib.suppress(ParseError):
        assert all(isinstance(ad, ClassAd) for ad in parse_ads(text))
