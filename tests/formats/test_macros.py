"""The macro language, beside HTCondor's, and the reading of text as people save it."""

import os
import re
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.real_tools import OFFLINE_CONFIG, real_tool

from kuntur.errors import KunturError, SubmitError
from kuntur.formats.macros import MacroTable, Reader, run_command
from kuntur.formats.text import decode_text, read_text


def read(text, cwd=None):
    environ = {"PATH": os.defpath, "COLOUR": "red"}
    table = MacroTable(error=SubmitError, environ=environ, cwd=cwd)
    assert list(Reader(table, submit=True).read_text(text, "job.sub")) == []
    return table


PRELUDE = "f = /a/b/c.tar.gz\ng = plain\nn = 2+5\nl = p, q, r\ns = abcdef\nv_plain = deep\ne =\n"
AS_IN_HTCONDOR = {
    "x = $(N)*3 $(nothing)|": "2+5*3 |",
    "x = $(e:d) $(nothing:$(g)) $(g:d)": "d plain plain",
    "x = $(v_$(g)) $(cat $(g))": "deep $(cat plain)",
    "x = $(DOLLAR)(g) $$(g) $$([1+$(n)]) $HOME ${g}": "$(g) $$(g) $$([1+2+5]) $HOME ${g}",
    "x = a\nx = $(x) b $(later)\nlater = c": "a b c",
    "x = $(x:first) b": "first b",
    "x = a \\  \n   b\\\n# gone \\\nc # kept": "a bc # kept",
    "# comment \\\nx = 1": "1",
    "x @=end\n  a\n# gone\n  b\n@end": "a\nb",
    "x = $INT(n,%03d) $INT(7.9) $INT(255,%x) $REAL(n) $REAL(n,%.2f)": "007 7 ff 7 7.00",
    'q = strcat("a","b")\nx = $STRING(q) $STRING(g,%7s) $EVAL(n) $EVAL(q)': "ab   plain 7 ab",
    "x = $SUBSTR(s,2) $SUBSTR(s,-2) $SUBSTR(s,1,3) $SUBSTR(s,0,-1)": "cdef ef bcd abcde",
    "x = $CHOICE(1,l) $CHOICE(2,a,b,c) $RANDOM_INTEGER(4,5,3) $RANDOM_CHOICE(z,z)": "q c 4 z",
    "x = $ENV(COLOUR) $ENV(ABSENT) $ENV(ABSENT:d)": "red UNDEFINED d",
    "x = $Fp(f) $Fn(f) $Fx(f) $Fnx(f) $Fd(f) $Fdd(f)": "/a/b/ c.tar .gz c.tar.gz b/ a/b/",
    "x = $Fdb(f) $Fxb(f) $Fqn(f) $Fqan(f) $Fpn(f) <$Fp(g)>": "b gz \"c.tar\" 'c.tar' /a/b/c.tar <>",
    "x = $DIRNAME(f) $BASENAME(f) $BASENAME(f,.tar.gz)": "/a/b/ c.tar.gz c",
    "if defined e\nx = 1\nelif ! version < 9.0\nx = 2\nelse\nx = 3\nendif": "2",
    "if $(nothing)\nif 2 > 1\nx = 1\nendif\nelse\nx = 2\nendif": "2",
}
BEYOND_HTCONDOR = {
    "x = a \\\n# comment\ny = b": "a",
    "x = $(nothing:a-b*2) $INT($(n) * 2) $Fn($(f))": "a-b*2 12 c.tar",
    "x = a\nx += b\nx +&&= c": "a b && c",
    "x = /a/b.c\nx = $Fn(x)": "b",
    "if false\ny @=end\nendif\n@end\nendif\nx = 1": "1",
}


@pytest.mark.parametrize(("text", "expected"), (AS_IN_HTCONDOR | BEYOND_HTCONDOR).items())
def test_expansion(text, expected):
    assert read(PRELUDE + text).get("x") == expected


def ask_htcondor(folder, settings, tool, *arguments):
    program = real_tool(tool)
    (folder / "config").write_text(f"{OFFLINE_CONFIG}{settings}\n")
    environ = {"CONDOR_CONFIG": str(folder / "config"), "COLOUR": "red"}
    return subprocess.check_output([program, *arguments], cwd=folder, env=environ, text=True)


@pytest.mark.parametrize(("text", "expected"), AS_IN_HTCONDOR.items())
def test_htcondor_expands_alike(text, expected, tmp_path):
    assert ask_htcondor(tmp_path, PRELUDE + text, "condor_config_val", "x") == expected + "\n"


def test_macros_in_items_expand_as_in_condor_submit(tmp_path):
    items = ["a/b.txt", "$(g).$(Process)", "$(DOLLAR)(g)", "$INT(m,%02d)$(nothing:d)"]
    text = f'{PRELUDE}m = $(Process) % 2\n+Out = "$(Item) $INT(m)"\nexecutable = /bin/true\n'
    (tmp_path / "items").write_text("\n".join(items) + "\n")
    (tmp_path / "job.sub").write_text(text + "queue from items\n")
    ask_htcondor(tmp_path, "", "condor_submit", "-dry-run:full", "ads", "job.sub")

    table = read(text)
    live = table.declare_live(["Item", "Process"])
    compiled = table.compile("MY.Out")
    ours = []
    for process, item in enumerate(items):
        live.update(item=item, process=str(process))
        ours.append(compiled.expand())
    assert ours == re.findall(r"^Out ?= ?(.*)", (tmp_path / "ads").read_text(), re.MULTILINE)


def doubling(seed):
    return f"a0 = {seed}\n" + "".join(f"a{n + 1} = $(a{n})$(a{n})\n" for n in range(60))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x = $(y)\ny = $(x)", r"job.sub:2: macro x .* loop: x -> y -> x"),
        (doubling("boom") + "x = $(a60)", "more than the limit of 4 MiB"),
        (doubling("$RANDOM_CHOICE(a,b)") + "x = $(a60)", "200,000 steps"),
        ("x = boom\n" + "x = $(x)$(x)\n" * 60, "job.sub:22: .* 4 MiB"),
        ("x = $(a0)\n" + "".join(f"a{n} = $(a{n + 1})\n" for n in range(999)), "too long a chain"),
        ("x = " + "$(" * 999 + ")" * 999, "nested more than"),
        ("\nx = $INT(words)", "job.sub:2: .* needs a number"),
        ("x = $INT(1,%999999999d)", "not a format"),
        ("x = $CHOICE(5,a,b)", "no item 5"),
        ("if 2 > 1\nendif", "not a condition"),
        ("\nif true\nx = 1", "job.sub:2: .* no `endif`"),
        ("else", "has no `if`"),
        ("x @=end\na", "never closed"),
        ("why = broken\nerror : it is $(why)", "job.sub:2: it is broken"),
        ("include : absent", "job.sub:1: cannot read"),
        ("include command : false", "exited with status 1"),
        ('include command : "echo it\'s"', "job.sub:1: the single quote .* never closed"),
        ("include command : yes", "larger than the limit"),
    ],
    ids=lambda text: text[:30],
)
def test_refusals_give_place_cause_and_remedy(text, message):
    with pytest.raises(SubmitError, match=message) as refusal:
        read(text).get("x")
    assert refusal.value.where.startswith("job.sub:")
    assert refusal.value.remedy


def test_statements_see_the_table_as_it_stood_and_may_take_lines():
    table = MacroTable()
    text = "+A = 1\nqueue x from (\n a=b\n)\n+A = 2\nunused = 1\nqueue"
    statements = Reader(table, submit=True).read_text(text, "job.sub")
    first = next(statements)
    assert (first.text, first.where, table.get("my.a")) == ("queue x from (", "job.sub:2", "1")
    assert [first.lines.next_line().text for _ in range(2)] == ["a=b", ")"]
    assert (next(statements).where, table.get("MY.A")) == ("job.sub:7", "2")
    assert [each.name for each in table.definitions() if not table.was_used(each.name)] == [
        "unused"
    ]


def test_only_what_reads_live_variables_or_chance_differs_by_job():
    table = read(
        "a = $INT(1+1)\nb = $(a)%$(Item)\nc = $(Item:none) $Fn(b)\nd = $RANDOM_CHOICE(1,2)"
    )
    live = table.declare_live(["Item"])
    a, b, c, d = map(table.compile, "abcd")
    assert [each.constant for each in (a, b, c, d)] == ["2", None, None, None]
    assert c.expand() == "none 2%"
    live["item"] = "$(a).txt"
    assert (b.expand(), c.expand()) == ("2%2.txt", "2.txt 2%2")
    assert {d.expand() for _ in range(200)} == {"1", "2"}
    live["item"] = "$(b)"
    with pytest.raises(SubmitError, match="loop"):
        b.expand()


FRAGMENTS = ["$(", ")", "(", "$", "$$(", ":", "a", "b", "i", " ", ",", "$INT(", "$Fn(", "1", "%"]
VALUES = st.lists(st.sampled_from(FRAGMENTS), max_size=10).map("".join)


@given(VALUES, VALUES, VALUES)
def test_a_live_variable_expands_as_a_defined_one(a, b, item):
    def outcome(live):
        try:
            table = read(f"a = {a}\nb = {b}")
            if live:
                table.declare_live(["i"])["i"] = item
            else:
                table.define("i", item, "item")
            return table.get("a")
        except SubmitError:
            return None

    item = re.sub(r"[$i]", "x", item)
    assert outcome(live=True) == outcome(live=False)


def test_includes(tmp_path):
    (tmp_path / "more settings").write_text("a = 1")
    table = read(
        "include : more settings\ninclude ifexist : absent\ninclude : echo b = 2 |\n"
        "include command into kept : echo c = 3\ninclude command into kept : false",
        cwd=tmp_path,
    )
    assert table.expand("$(a)$(b)$(c)", "test") == "123"
    (tmp_path / "loop").write_text("include : loop")
    with pytest.raises(SubmitError, match=r"loop:1: the includes form a loop"):
        read("include : loop", cwd=tmp_path)


def test_a_command_is_quoted_as_arguments_are():
    table = read("""include command : "echo a = 'it''s  so' ""b\"\"\"\n""")

    assert table.get("a") == 'it\'s  so "b"'


def test_a_command_that_hangs_is_ended():
    with pytest.raises(KunturError, match="did not finish"):
        run_command("sleep 600", cwd=None, environ=os.environ, where="here", timeout=0.05)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_text_as_editors_save_it(encoding, newline):
    assert decode_text(f"a = é{newline}b".encode(encoding), "file") == "a = é\nb"


def test_latin_1_bytes_survive():
    assert os.fsencode(decode_text(b"caf\xe9", "file")) == b"caf\xe9"


@pytest.mark.parametrize(("path", "cause"), [("/dev/zero", "binary"), ("/", "a folder")])
def test_what_is_not_text_is_refused(path, cause):
    with pytest.raises(KunturError, match=cause):
        read_text(path)
