"""Each job in examples/mistakes gets an answer that names its mistake, and advice that works."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

MISTAKES = Path(__file__).parents[2] / "examples" / "mistakes"


@pytest.fixture
def mistake(pool, folder):
    shutil.copytree(MISTAKES, folder, dirs_exist_ok=True)

    def run(name):
        """What `kuntur run` complains of, the job, and what `kuntur why` prints."""
        result = pool.run("kuntur", "run", name, check=False)
        assert result.returncode == 1
        job = re.search(r"kuntur why (\S+)\n$", result.stderr)[1]
        return result.stderr, job, pool.run("kuntur", "why", job).stdout

    return run


def follow(pool, answer, *programs):
    for program in programs:
        pool.run(*shlex.split(re.search(rf"^ +({program} .*)", answer, re.MULTILINE)[1]))


def test_too_much_memory(pool, mistake):
    complaints, job, answer = mistake("too-much-memory.sub")
    assert re.match(r"WARNING: job \S+ will stay idle.*`request_memory = 16GB`", complaints)
    assert "64 TiB of memory, and the most that any machine has is 16 GiB" in answer
    assert "\n      request_memory = 16GB\n" in answer
    assert not re.search("Arch|OpSys|Disk|Cpus|FileTransfer", answer)
    follow(pool, answer, "condor_qedit")
    assert pool.finish(job)["ExitCode"] == 0


def test_too_little_memory(pool, mistake):
    _, job, answer = mistake("too-little-memory.sub")
    assert re.search(r"ran out of memory: it reached 2\d\d MiB, and its limit is 256 MiB", answer)
    (request,) = re.findall(r"\n +(request_memory = \d+)MB\n", answer)
    assert request in pool.ad(job)["HoldReason"]


def test_crash_comes_before_the_missing_output(pool, mistake):
    _, job, answer = mistake("crash.sub")
    order = ["exit code 1", "| readings.csv, line 3", "average.txt, which"]
    order += ["What to do", "Timeline"]
    assert sorted(order, key=answer.index) == order
    (same,) = json.loads(pool.run("kuntur", "why", "--json", job).stdout)
    assert same["cause"] == answer.splitlines()[1]
    assert same["evidence"][0]["tail"] == ["readings.csv, line 3: 'n/a' is not a number"]

    Path("readings.csv").write_text("1 2 3")
    follow(pool, answer, "kuntur release")
    assert pool.api.wait(job, timeout=60).succeeded == 1
    story = pool.run("kuntur", "why", job).stdout
    assert re.findall(r"attempt (\d): ended after .*?: exit code (\d)", story) == [
        ("1", "1"),
        ("2", "0"),
    ]


def test_typo(mistake):
    complaints, _, answer = mistake("typo.sub")
    assert "did you mean `OpSysMajorVer`?" in complaints.splitlines()[0]
    assert "write `OpSysMajorVer >= 0` for `OpSysMajorVers >= 0`" in answer
    assert "Cpus" not in answer


def test_missing_input(mistake, folder):
    _, _, answer = mistake("missing-input.sub")
    assert answer.splitlines()[1] == f"The input file {folder}/reading.csv does not exist."
    assert "never started" in answer
