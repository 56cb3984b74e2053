"""What a release stored opens whole in every later one. The files in `stored` never change."""

import contextlib
import shutil
import sqlite3
from pathlib import Path

from support.pools import until
from support.probes import enders

from kuntur.dag.journal import Journal
from kuntur.dag.recovery import replay
from kuntur.dag.rules import Rules
from kuntur.dag.workflow import Workflow
from kuntur.formats.dag.options import DagOptions
from kuntur.formats.dag.reading import read_dag

FIRST = Path(__file__).with_name("stored") / "0.1.0"


def test_the_queue_of_0_1_0_opens_and_goes_on(own_pool):
    own_pool.home.create()
    (spool := own_pool.home.path / "spool").mkdir(exist_ok=True)
    with contextlib.closing(sqlite3.connect(spool / "queue.db")) as database:
        database.executescript((FIRST / "queue.sql").read_text())

    own_pool.up("FULL_HOSTNAME=host.example")

    api = own_pool.api
    assert {(ad["ProcId"], ad["ExitCode"]) for ad in api.history(1)} == {(0, 0), (1, 1)}
    assert enders(own_pool, "1.1") == ["job"]
    assert [event.number for event in api.events("1.1")][-1] == 5
    assert [(ad["Team"], ad.evaluate("Twice")) for ad in api.query(2)] == [("café", 0), ("café", 2)]
    assert len(api.why(4)[0].nodes) == 2 and api.wait(5, timeout=0).unmatchable == 1
    assert "not needed" in api.why(6)[0].cause
    assert "50.0" in own_pool.run("condor_userprio", "-allusers").stdout
    until(lambda: api.act("release", [2, 3]) and api.wait([2, 3], timeout=1).succeeded == 5)
    until(lambda: own_pool.ad(7)["NumJobStarts"] == 2, "the job that was running to run again")
    assert own_pool.submit("executable = /bin/true\nqueue") > 7


def test_the_dag_journal_of_0_1_0_replays(folder):
    shutil.copytree(FIRST, folder, dirs_exist_ok=True)
    Path("n.sub").write_text("executable = /bin/true\nqueue\n")
    workflow = Workflow(read_dag(DagOptions(("a.dag",)), cwd=folder), Rules())

    past = replay(Journal(folder / "a.dag.dagman.journal"), workflow)

    assert past.runners == {8}
    assert {run.name: run.phase.name for run in workflow.runs} == {
        "A": "DONE",
        "B": "ERROR",
        "C": "SUBMITTED",
    }
