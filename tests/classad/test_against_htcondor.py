"""Generated expressions have the same values and printed forms here and in HTCondor's library."""

import pytest
from support.classad_generator import FUNCTIONS, MY, TARGET, Generator, deliberate_difference
from support.classad_oracle import CRASHED, REFUSED, htcondor_answers, kuntur_answers

from kuntur.classad.functions.registry import COMPILERS

pytest.importorskip("htcondor2", reason="the htcondor wheel is not installed")


def assert_same_answers(expressions, my=MY, target=TARGET, *, only=None):
    theirs = htcondor_answers(expressions, my, target)
    ours = kuntur_answers(expressions, my, target)
    compared = [row for row in zip(expressions, theirs, ours, strict=True) if row[1] != CRASHED]
    assert len(compared) > 0.99 * len(expressions)
    assert [text for text, a, b in compared if part(a, only) != part(b, only)] == []


def part(answer, name):
    return answer[name] if name and answer != REFUSED else answer


def comparable(expressions):
    return [text for text in expressions if not deliberate_difference(text)]


def test_the_generator_calls_every_function_whose_value_is_repeatable():
    left_out = set(COMPILERS) - {name.lower() for name in FUNCTIONS}
    assert left_out == {"time", "currenttime", "daytime", "timezoneoffset", "random"}


def test_every_function():
    generator = Generator(1)
    assert_same_answers(comparable(generator.call(0, name) for name in list(FUNCTIONS) * 60))


def test_nested_expressions():
    generator = Generator(2)
    assert_same_answers(comparable(generator.expression(3) for _ in range(3000)))


def test_damaged_expressions_are_refused_or_accepted_alike():
    generator = Generator(3)
    damaged = (generator.damaged(generator.expression(1)) for _ in range(3000))
    # Kuntur reads more dates than HTCondor, which for its part reads `..5` as zero.
    kept = [text for text in damaged if "absTime" not in text and ".." not in text]
    assert_same_answers(kept, only="new")


def test_functions_that_take_the_name_of_an_attribute():
    job = """[Want = Capability >= 7 && GlobalMemoryMb > MinMemory; MinMemory = 8000;
        Needs = TARGET.Cpus > 1 && absent || Want; Table = {1, [a = {}; b = 2]}]"""
    slot = """[AvailableGPUs = {GPU_a, GPU_b}; GPU_a = [Capability = 8.0; GlobalMemoryMb = 16000];
        GPU_b = [Capability = 7.5; GlobalMemoryMb = 4000]; Cpus = 8]"""
    expressions = [
        "countMatches(MY.Want, TARGET.AvailableGPUs)",
        "evalInEachContext(Want, AvailableGPUs)",
        "countMatches(Want, TARGET.Absent)",
        "TARGET.AvailableGPUs[1].Capability",
        "unresolved(Needs)",
        "unresolved(Absent)",
        'unresolved(Needs, "^CAP")',
        'unresolved(Needs, "^x")',
        "unparse(Table)",
        "[a = TARGET.x + y; b = unresolved(a)].b",
    ]
    assert_same_answers(expressions, job, slot)


def test_pcre_syntax():
    patterns = r"""\Qa.b\E a\z a\Z \Aa \h \H+ \v \R \N+ \e \cA \x{61} \x6 \o{141} \141
        (a)\g1 (a)\g{-1}
        (?'n'a)\k'n' (?P<n>a)(?P=n) (?<n>a)\g<n> (a)(?1) (?U)a+ (?U)a+? (?i)A(?-i)a (?i:A)b a(?#c)b
        (?x)a#c a{,2} a{2 a{e<=1} [\h\d]+ []a]+ [^]a] [[:alpha:]]+ [a\]] [\Qa.\E]+ (?|(a)|(b))
        (a)?(?(1)a|b) (?>a+)b a\Kb (?<=a)b \m \u0061 (?r)a a** (a a) [a \bab\b \p{L}+ (*FAIL)|b"""
    texts = ["aa", "a.b", "ab a\\n", "a \\t\\r\\n1]", "a{2", "\\001\\033\\006"]
    assert_same_answers(
        [
            f'regexps("{pattern}", "{text}", "<\\\\0>")'
            for pattern in patterns.replace("\\", "\\\\").split()
            for text in texts
        ],
        only="value",
    )
