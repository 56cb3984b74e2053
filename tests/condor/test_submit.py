"""`condor_submit`, beyond what the scenarios record."""

import re
from pathlib import Path

import pytest

from kuntur.classad import parse_ads

HELD = "executable = /bin/true\nhold = true\n"


def test_dry_run_writes_whole_ads_with_no_pool(no_pool, folder):
    Path("a=b.sub").write_text(HELD + "arguments = $(word) $(Process)\nqueue 2\n")
    words = ["-dry-run:full,cluster=7", "ads", "-batch-name", 'my "run"', "word=hi"]

    result = no_pool.run("condor_submit", *words, "-file", "a=b.sub")

    assert result.stdout == "Dry-Run job(s)..\n2 job(s) dry-run to cluster 7.\n"
    ads = parse_ads(Path("ads").read_text())
    assert [(ad["ClusterId"], ad["Args"], ad["JobBatchName"]) for ad in ads] == [
        (7, "hi 0", 'my "run"'),
        (7, "hi 1", 'my "run"'),
    ]


@pytest.mark.parametrize("flags", ["-dry-run", "-dry-run:full", "-terse -dry-run"])
def test_dry_run_to_stdout_frames_its_ads_as_htcondor_does(no_pool, htcondor, folder, flags):
    Path("job.sub").write_text(HELD + "queue 2\n")
    command = ["condor_submit", *flags.split(), "-", "job.sub"]

    def frame(result):
        return re.sub(r"(?m)(^\w+ ?=.*\n)+", "AD\n", result.stdout)

    assert frame(no_pool.run(*command)) == frame(htcondor(*command))


def test_warnings_go_to_stderr_and_the_job_is_still_made(no_pool, folder):
    description = HELD + "argumnets = 1\nqueue\n"

    result = no_pool.run("condor_submit", "-terse", "-dry", "ads", "-", input=description)

    assert result.stdout == "1.0 - 1.0\n"
    assert result.stderr.startswith("WARNING: <stdin>:3")
    assert "arguments" in result.stderr


def test_a_fault_is_named_with_its_place(no_pool, folder):
    Path("job.sub").write_text(HELD + "stray words\nqueue\n")

    result = no_pool.run("condor_submit", "job.sub", check=False)

    assert (result.returncode, result.stdout) == (1, "")
    assert "ERROR: job.sub:3: " in result.stderr
    assert "No jobs were submitted." in result.stderr


def test_getenv_gives_the_environment_as_it_was(no_pool, folder):
    Path("job.sub").write_text(HELD + "getenv = true\nqueue\n")
    environ = {"KUNTUR_HOME": str(no_pool.home.path), "LANG": "C"}

    no_pool.run(no_pool.shims / "condor_submit", "-dry-run", "ads", "job.sub", env=environ)

    (ad,) = parse_ads(Path("ads").read_text())
    assert "LANG=C" in ad["Environment"]
    assert "LC_CTYPE" not in ad["Environment"]


def test_several_files_are_queued_together_or_not_at_all(pool):
    Path("one.sub").write_text(HELD + "queue\n")
    Path("two.sub").write_text(HELD + "queue 2\n")
    Path("bad.sub").write_text(HELD + "initialdir = absent\nqueue\n")

    for more in ("bad.sub", "-single-cluster"):
        assert pool.run("condor_submit", "one.sub", "two.sub", more, check=False).returncode == 1
    assert list(pool.api.query()) == []

    ranges = pool.run("condor_submit", "-terse", "one.sub", "two.sub").stdout

    one, two = sorted({ad["ClusterId"] for ad in pool.api.query()})
    assert ranges == f"{one}.0 - {one}.0\n{two}.0 - {two}.1\n"


def test_the_first_command_starts_the_pool(own_pool):
    description = "executable = /bin/echo\narguments = hi\noutput = out\nlog = log\nqueue\n"

    submitted = own_pool.run("condor_submit", input=description)
    own_pool.run("condor_wait", "-wait", "60", "log")

    assert submitted.stdout == "Submitting job(s).\n1 job(s) submitted to cluster 1.\n"
    assert Path("out").read_text() == "hi\n"


def test_flags_that_stand_for_settings_take_effect(no_pool, folder):
    def dry_run(line, *flags):
        words = ["condor_submit", *flags, "-dry-run", "ads", "-"]
        return no_pool.run(*words, input=f"{HELD}{line}\nqueue\n")

    assert "argumnets" in dry_run("argumnets = 1").stderr
    assert dry_run("argumnets = 1", "-unused").stderr == ""
    assert "absent: it does not exist" in dry_run("input = absent").stderr
    assert dry_run("input = absent", "-disable").stderr == ""


def test_factory_makes_every_job(pool):
    printed = pool.run("condor_submit", "-factory", "-terse", input=f"{HELD}queue 3\n").stdout

    ads = list(pool.api.query(printed.partition(".")[0]))
    assert [ad["JobMaterializeLimit"] for ad in ads] == [3] * 3
