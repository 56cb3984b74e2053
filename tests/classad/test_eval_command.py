"""`kuntur eval`, as a real process."""

import subprocess
import sys

import pytest

from kuntur.classad.limits import MAX_TEXT

COMMAND = [sys.executable, "-c", "from kuntur.cli.main import main; main()", "eval"]


def evaluate(*arguments, stdin=b""):
    done = subprocess.run([*COMMAND, *arguments], input=stdin, capture_output=True)
    return done.returncode, done.stdout.decode().splitlines(), done.stderr.decode()


def test_each_argument_gives_a_line_and_error_is_a_value_like_any_other():
    arguments = ["-7/2", "-hours", "-1==-1", 'strcat("a", "\\n")', "1/0"]
    assert evaluate(*arguments) == (0, ["-3", "undefined", "true", '"a\\n"', "error"], "")


def test_a_faulty_line_is_explained_and_the_rest_still_run():
    lines = [b"1 +", b"", b'[s = "eval(s)"; a = eval(s)].a', b"1" * (2 * MAX_TEXT), b"2"]
    status, printed, complaints = evaluate(stdin=b"\n".join(lines))
    assert (status, printed) == (1, ["error", "", "error", "error", "2"])
    assert "ERROR: line 1, column 4 of `1 +`: expected a value" in complaints
    assert "ERROR: line 3: evaluation passed its depth limit" in complaints
    assert "ERROR: line 4: the expression is longer than the limit" in complaints


@pytest.mark.parametrize(
    ("encoding", "printed"),
    [("utf-8-sig", r'"\303\251"'), ("utf-16", r'"\303\251"'), ("latin-1", r'"\351"')],
)
def test_files_from_any_editor_work(encoding, printed):
    assert evaluate(stdin='1\r\n"é"\r\n'.encode(encoding)) == (0, ["1", printed], "")


def test_each_answer_comes_before_the_next_line_is_sent(monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    with subprocess.Popen(COMMAND, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        for question, answer in [(b"1\n", b"1\n"), (b"2 * 3\n", b"6\n")]:
            process.stdin.write(question)
            process.stdin.flush()
            assert process.stdout.readline() == answer


def test_an_unknown_option_is_not_taken_for_an_expression():
    status, printed, complaints = evaluate("--json", "1")
    assert (status != 0, printed) == (True, [])
    assert "--json" in complaints


@pytest.mark.parametrize("option", ["--help", "-h"])
def test_help_has_examples(option):
    status, printed, _ = evaluate(option)
    assert status == 0
    assert any("kuntur eval '" in line for line in printed)
