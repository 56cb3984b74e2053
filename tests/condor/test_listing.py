"""`condor_q` and `condor_history`, beyond what the scenarios record."""

import json
import os
import re
import shlex
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support.pools import until

from kuntur.classad import ClassAd
from kuntur.cli.condor import job_columns, q
from kuntur.cli.condor.batches import batch_table

JOBS = r"""
executable = /bin/sleep
arguments = 1$(Process)
hold = true
priority = $(Process)
+Text = "say \"$(Process)\" c:\temp"
+Real = 1.5
+Huge = 1e20
+Flag = $(Process) > 0
+List = {1, "a", 2.5}
+Nested = [a = 1; b = "x"]
+Next = ProcId + 1
+Indirect = Next * 2
+Dangling = Absent
queue 2
"""
VALUES = "Text Real Huge Flag List Nested Indirect Dangling Absent 'MY.Next / 0' 'size(Text)'"
FORMATTED = "Text Real Flag List Nested Indirect Dangling Absent ProcId+1"
FORMATS = r"%s %d %ld%% %5.2f %e %-9v %V %r %x %04o %.2s %10d"
LINES = [
    *(f"-af:{modifiers} {VALUES}" for modifiers in ("j", "V", "r", "l,", "jlt", "n", "lrng", ",t")),
    *(
        " ".join(rf"-format '<{kind}>\n' {v}" for kind in FORMATS.split())
        for v in FORMATTED.split()
    ),
    r"-format 'a\tb\\ ' Absent -format '%c\n' 65",
    "-format '[%d]' ProcId -af Real -af:l Next",
    "-long -attributes text,Real,Nested,Indirect,Absent",
    "-long:new -attributes Text,Real,ProcId",
    "-json -attributes Text,List,Nested,Next",
    "-json -af Real",
]


def test_values_are_printed_as_htcondor_prints_them(pool, htcondor):
    pool.submit(JOBS)
    Path("ads").write_text(pool.run("condor_q", "-long").stdout)

    for words in map(shlex.split, LINES):
        theirs = htcondor("condor_q", "-jobads", "ads", *words).stdout
        assert pool.run("condor_q", *words).stdout == theirs != "", words


def test_tables_have_htcondors_columns(pool, htcondor):
    pool.submit(JOBS)
    Path("ads").write_text(pool.run("condor_q", "-long").stdout)

    def table(result):
        return [line.split() for line in result.stdout.split("\n\n")[1].splitlines()[1:]]

    for words in ([], ["-nobatch"], ["-hold"]):
        theirs = htcondor("condor_q", "-jobads", "ads", *words)
        assert table(pool.run("condor_q", *words)) == table(theirs) != []


def test_a_suspended_job_counts_as_idle_but_its_clock_runs(tmp_path, htcondor, capsys):
    start = int(time.time()) - 7200
    job = ClassAd({"ClusterId": 1, "ProcId": 0, "JobStatus": 7, "TotalSubmitProcs": 1})
    job.update(MyType="Job", Owner="ada", Cmd="/bin/sleep", JobUniverse=5, ImageSize=0, JobPrio=0)
    job.update(QDate=start, JobCurrentStartDate=start, ShadowBday=start, ServerTime=start + 7200)
    job.update(RemoteWallClockTime=0.0, RemoteUserCpu=0.0)
    (tmp_path / "ads").write_text(job.to_old())
    arguments = q.SYNTAX.parse([])
    tables = {
        "-batch": batch_table(arguments, whole_clusters=True),
        "-nobatch": job_columns.job_table(job_columns.QUEUED, arguments),
    }

    def row(printed):
        return re.sub(r"(\+\d\d:\d\d):\d\d", r"\1", re.findall(r".*ada.*", printed)[0]).split()

    for flag, table in tables.items():
        table.print([job])
        theirs = htcondor("condor_q", "-jobads", tmp_path / "ads", flag).stdout
        assert row(capsys.readouterr().out) == row(theirs)


def test_nobatch_rows_follow_the_heading_and_end_at_a_blank_line(pool):
    cluster = pool.submit(JOBS)

    lines = pool.run("condor_q", "--nob").stdout.split("\n")

    assert lines[3].startswith(" ID ")
    assert [line.split()[0:6:5] for line in lines[4:7]] == [
        [f"{cluster}.0", "H"],
        [f"{cluster}.1", "H"],
        [],
    ]


def test_totals_cover_the_query_and_the_whole_queue(pool):
    cluster = pool.submit(JOBS)
    pool.submit(JOBS)

    printed = pool.run("condor_q", f"{cluster}.1").stdout

    assert re.findall(r"Total for (.*): (\d+) jobs", printed) == [
        ("query", "1"),
        ("all users", "4"),
    ]


def test_totals_can_be_had_as_an_ad(pool):
    cluster = pool.submit(JOBS)

    printed = pool.run("condor_q", f"{cluster}.1", "-totals", "-af", "Held", "AllusersHeld").stdout

    assert printed == "1 2\n"


def test_a_site_can_make_nobatch_the_default(pool):
    environ = pool.environ | {"_CONDOR_CONDOR_Q_DASH_BATCH_IS_DEFAULT": "false"}

    assert "\n ID " in pool.run("condor_q", env=environ).stdout
    assert "BATCH_NAME" in pool.run("condor_q", "-batch", env=environ).stdout


def test_attributes_without_whole_ads_are_not_ignored_in_silence(pool):
    assert "only with -long" in pool.run("condor_q", "-attributes", "Cmd").stderr


def test_ids_and_owners_are_alternatives_that_constraints_narrow(pool):
    first, second = pool.submit(JOBS), pool.submit(JOBS)
    owner = pool.ad(first)["Owner"]

    def listed(*words):
        return pool.run("condor_q", *words, "-af:j", "Real").stdout.split()[::2]

    assert listed(f"{first}.1", 'a" || true || "') == [f"{first}.1"]
    assert listed(f"{first}.", "-c", "ProcId == 0 || false", "-c", "true") == [f"{first}.0"]
    assert listed(owner, "-constraint", "ProcId == 1") == [f"{first}.1", f"{second}.1"]


def test_an_expression_may_read_attributes_that_it_does_not_name(pool):
    pool.submit(JOBS)

    assert pool.run("condor_q", "-af", 'eval(strcat("Ne", "xt"))').stdout == "1\n2\n"


def test_history_prints_json_lines_and_aligned_headings(pool):
    cluster = pool.submit(JOBS)
    pool.run("condor_rm", cluster)

    lines = pool.run("condor_history", cluster, "-jsonl", "-attr", "ProcId,List").stdout
    table = pool.run("condor_history", cluster, "-match", "1", "-af:h", "Cmd", "Real").stdout

    ads = sorted(map(json.loads, lines.splitlines()), key=lambda ad: ad["ProcId"])
    assert ads == [{"ProcId": proc, "List": [1, "a", 2.5]} for proc in (0, 1)]
    assert table == "Cmd        Real\n/bin/sleep 1.5\n"


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_bytes_come_out_as_they_went_in(pool, locale):
    cluster = pool.submit(JOBS)
    options = {"env": pool.environ | {"LC_ALL": locale}, "text": False}
    name = "é".encode() + b" caf\xe9"

    pool.run("condor_qedit", cluster, "Name", f'"{os.fsdecode(name)}"', **options)
    constraint = f'Name == "{os.fsdecode(name)}"'
    printed = pool.run("condor_q", "-const", constraint, "-af", "Name", **options).stdout

    assert printed == (name + b"\n") * 2


def test_output_that_cannot_be_written_ends_it_without_a_traceback(pool):
    pool.submit(JOBS)
    options = {"capture_output": False, "stderr": subprocess.PIPE, "check": False}
    reader, writer = os.pipe()
    os.close(reader)

    with open(writer, "wb") as pipe, open("/dev/full", "wb") as full:
        piped = pool.run("condor_q", "-long", stdout=pipe, **options)
        filled = pool.run("condor_q", stdout=full, **options)

    assert (piped.returncode, piped.stderr) == (-signal.SIGPIPE, "")
    assert (filled.returncode, filled.stderr) == (1, "condor_q: No space left on device\n")


def test_a_suspended_job_is_shown_as_htcondor_shows_it(pool):
    cluster = pool.submit("executable = /bin/sleep\narguments = 600\nqueue")
    until(lambda: pool.ad(cluster)["JobStatus"] == 2, "the job to start")
    pool.api.act("suspend", cluster)
    until(lambda: pool.ad(cluster)["JobStatus"] == 7, "the job to be suspended")

    def row(*words):
        return pool.run("condor_q", *words).stdout.split("\n")[4].split()

    assert row()[-5:-1] == ["_", "_", "1", "1"]  # DONE, RUN, IDLE and TOTAL
    assert row("-nobatch")[5] == "S"
    assert row("-run")[0] == f"{cluster}.0"
    assert row("-idle") == []
    assert "0 idle, 0 running, 0 held, 1 suspended" in pool.run("condor_q", "-totals").stdout


def test_analysis_submitters_and_slots_tell_of_the_same_jobs(pool):
    held = pool.submit(JOBS)
    running = pool.submit(
        "executable = /bin/sleep\narguments = 600\nconcurrency_limits = a:2\n"
        "should_transfer_files = yes\nqueue"
    )
    until(lambda: pool.ad(running)["JobStatus"] == 2, "the job to start")

    analysis = pool.run("condor_q", "-better", f"{held}.1").stdout
    counts = pool.run("condor_status", "-subm", "-af", "RunningJobs", "IdleJobs", "HeldJobs").stdout
    parent, child = pool.api.slots()

    assert analysis.endswith(pool.run("kuntur", "why", f"{held}.1").stdout)
    assert counts == "1 0 2\n"
    assert (parent["ChildName"], child["ConcurrencyLimits"]) == ([child["Name"]], "a:2")
    assert pool.ad(running)["NumInputTransferStarts"] == 1
    assert "TransferringInput" not in pool.ad(running)
