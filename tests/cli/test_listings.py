"""`kuntur q`, `kuntur history` and `kuntur status`."""

import json
import re

import pytest
from support.pools import until
from support.terminal import Terminal

from kuntur.classad import parse_ads

HELD = "executable = /bin/true\nhold = true\n"


def table(text):
    """The rows of a table that has no empty cell before a full one, by column title."""
    titles, *rows = (
        re.split(r" {2,}", line.strip()) for line in text.split("\n\n")[0].splitlines()
    )
    return [dict(zip(titles, row, strict=False)) for row in rows]


def test_batch_counts_include_the_jobs_that_have_left(pool):
    cluster = pool.submit(
        "shell = exit $(code)\nbatch_name = my sweep\n"
        "hold = $CHOICE(Process, false, false, false, true)\nqueue code in 0 0 1 0"
    )
    pool.finish(cluster)
    shown = pool.run("kuntur", "q").stdout
    (row,) = table(shown)
    assert (row["CLUSTER"], row["BATCH"]) == (str(cluster), "my sweep")
    assert [row[title] for title in ("HELD", "SUCCEEDED", "FAILED", "TOTAL")] == [
        "1",
        "2",
        "1",
        "4",
    ]
    assert f"1 job is held: {cluster}.3\n  It was submitted on hold" in shown


def test_clusters_with_one_name_are_one_batch(pool):
    first, second = (pool.submit(HELD + "batch_name = twins\nqueue 2") for _ in range(2))
    pool.submit(HELD + "queue")
    rows = table(pool.run("kuntur", "q").stdout)
    assert [(row["BATCH"], row["TOTAL"]) for row in rows] == [("twins", "4"), ("true", "1")]
    assert rows[0]["CLUSTER"] == f"{first},{second}"


def test_running_job_shows_in_the_queue_and_on_its_machine(pool):
    cluster = pool.submit("executable = /bin/sleep\narguments = 600\nrequest_cpus = 3\nqueue")
    until(lambda: pool.api.wait(cluster, timeout=0).running)
    (job,) = table(pool.run("kuntur", "q", cluster).stdout)
    assert (job["ID"], job["STATE"], job["CPUS"]) == (f"{cluster}.0", "running", "3")
    assert job["COMMAND"] == "sleep 600"
    machine, slot = table(pool.run("kuntur", "status").stdout)
    assert (machine["JOB"], machine["CPUS"]) == ("1 job", "3/16")
    assert (slot["STATE"], slot["JOB"], slot["CPUS"]) == ("Claimed/Busy", f"{cluster}.0", "3")
    slots = pool.run("kuntur", "status", "--json", "-c", "DynamicSlot", "-a", "Cpus").stdout
    assert json.loads(slots) == [{"Cpus": 3}]


def test_arguments_are_shown_as_a_shell_would_take_them(pool):
    pool.submit(f"{HELD}arguments = \"-c 'echo bad' ''\"\nqueue")
    assert table(pool.run("kuntur", "q", "--jobs").stdout)[0]["COMMAND"] == "true -c 'echo bad' ''"


def test_idle_jobs_that_fit_no_machine_are_pointed_out(pool):
    pool.submit("executable = /bin/true\nrequest_cpus = 99\nqueue 2")
    assert "2 idle jobs can never start" in pool.run("kuntur", "q").stdout


def test_json_is_the_whole_ads_in_any_locale(pool):
    cluster = pool.submit(
        HELD + '+Names = {"caf\u00e9", 1.5, [a = undefined]}\n+Mine = $(Process) + Other\n'
        "arguments = caf\udce9 \u65e5\u672c\nqueue 2"
    )
    ascii_only = pool.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    printed = pool.run("kuntur", "q", cluster, "--json", env=ascii_only).stdout
    assert printed.isascii()
    assert json.loads(printed)[1]["Mine"] == "/Expr(1 + Other)/"
    for shown, stored in zip(parse_ads(printed), pool.api.query(cluster), strict=True):
        assert set(shown) == set(stored)
        assert [shown[name] for name in ("Names", "Args")] == [stored["Names"], stored["Args"]]
    shown = pool.run("kuntur", "q", cluster, env=ascii_only).stdout
    assert r"true caf\xe9 \u65e5\u672c" in shown


@pytest.mark.parametrize("command", ["q", "history", "status"])
def test_json_of_nothing_is_an_empty_array(pool, command):
    assert json.loads(pool.run("kuntur", command, "--json", "-c", "false").stdout) == []


def test_ids_constraints_attributes_and_limit_combine(pool):
    pool.submit(HELD + "queue 9")
    cluster = pool.submit(HELD + "+Twice = 2 * ProcId\nqueue 9")
    chosen = ["-c", "ProcId > 2", "-c", "ProcId % 2 == 1", "-a", "ClusterId,Twice", "--limit", 2]
    assert table(pool.run("kuntur", "q", cluster, *chosen).stdout) == [
        {"ClusterId": str(cluster), "Twice": "6"},
        {"ClusterId": str(cluster), "Twice": "10"},
    ]


def test_long_text_is_cut_on_a_terminal_and_whole_in_a_pipe(pool):
    arguments = "[red]" + "\u65e5" * 100 + "\x1b[2Jend"
    cluster = pool.submit(f"{HELD}arguments = {arguments}\nqueue")
    (piped,) = table(pool.run("kuntur", "q", "--jobs").stdout)
    assert piped["COMMAND"] == "true " + arguments.replace("\x1b", r"\x1b")
    assert piped["HOLD REASON"].startswith("submitted on hold")
    terminal = Terminal(["kuntur", "q", cluster], pool.environ, columns=60)
    assert terminal.finish() == 0
    row = re.sub(r"\x1b\[\d+m", "", terminal.text).splitlines()[1]
    assert "true [red]\u65e5" in row
    assert row.endswith("...")
    assert len(row) + row.count("\u65e5") == 60


def test_history_gives_results_and_q_points_to_it(pool):
    cluster = pool.submit("shell = $(what)\nqueue what from (\ntrue\nexit 7\nkill -9 $$\n)")
    pool.finish(cluster)
    rows = {row["ID"]: row for row in table(pool.run("kuntur", "history", cluster).stdout)}
    assert [(row["RESULT"], row.get("CAUSE")) for _, row in sorted(rows.items())] == [
        ("succeeded", None),
        ("failed", "exit code 7"),
        ("failed", "signal 9 (SIGKILL)"),
    ]
    assert len(json.loads(pool.run("kuntur", "history", "--json", "--limit", 2).stdout)) == 2
    assert f"see `kuntur history {cluster}`" in pool.run("kuntur", "q", cluster).stderr
