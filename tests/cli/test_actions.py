"""`kuntur hold`, `release` and `rm`, and `kuntur up` and `down`."""

import json

import pytest

from kuntur.host.home import ROLES

WAITING = "executable = /bin/true\nrequirements = false\nqueue 4"


def test_hold_release_and_remove_say_what_they_did(pool):
    cluster = pool.submit(WAITING)
    assert (
        pool.run("kuntur", "hold", f"{cluster}.1", "--reason", 'say "when"').stdout
        == "Held 1 job.\n"
    )
    assert pool.ad(f"{cluster}.1")["HoldReason"] == 'say "when"'
    result = pool.run("kuntur", "hold", cluster, "-c", "ProcId < 3")
    assert result.stdout == "Held 2 jobs. 1 job was already held.\n"
    assert pool.run("kuntur", "release", cluster).stdout == "Released 3 jobs. 1 job was not held.\n"
    assert pool.run("kuntur", "release", cluster, check=False).returncode == 1
    assert json.loads(pool.run("kuntur", "rm", "--all", "--json").stdout)["changed"] == 4
    assert pool.run("kuntur", "rm", "--all").stdout == "The queue is empty.\n"


def test_ids_that_name_no_queued_job_fail_without_stopping_the_rest(pool):
    ended = pool.submit("executable = /bin/true\nqueue")
    pool.finish(ended)
    cluster = pool.submit(WAITING)
    result = pool.run("kuntur", "rm", ended, f"{cluster}.0", f"{cluster}.9", check=False)
    assert (result.returncode, result.stdout) == (1, "Removed 1 job.\n")
    assert f"cluster {ended} has left the queue" in result.stderr
    assert f"there is no job {cluster}.9" in result.stderr


@pytest.mark.parametrize(
    ("words", "status"), [([], 2), (["--all", "1"], 2), (["-c", "ProcId > 9"], 1)]
)
def test_rm_removes_nothing_unless_jobs_are_plainly_chosen(pool, words, status):
    pool.submit(WAITING)
    assert pool.run("kuntur", "rm", *words, check=False).returncode == status
    assert len(list(pool.api.query())) == 4


def test_up_and_down_say_what_they_changed(own_pool):
    home = own_pool.home.path
    assert own_pool.down().stdout == f"The pool in {home} is not running.\n"
    assert own_pool.up("NUM_CPUS=3").stdout == f"Started the pool in {home}.\nSaved NUM_CPUS.\n"
    assert own_pool.api.slots()[0]["Cpus"] == 3
    said = own_pool.up("PERIODIC_EXPR_INTERVAL=7").stdout
    assert "already running" in said
    assert "Applied PERIODIC_EXPR_INTERVAL" in said
    own_pool.kill("worker")
    assert own_pool.up().stdout == f"Started the worker of the pool in {home}.\n"
    assert own_pool.down().stdout == f"Stopped the pool in {home}.\n"
    assert [own_pool.home.pid(role) for role in ROLES] == [None] * 3


@pytest.mark.parametrize("words", [["up"], ["submit", "-"]])
@pytest.mark.usefixtures("only_sqlite")
def test_misspelt_knob_gets_a_warning(own_pool, words):
    (own_pool.home.path / "config.d").mkdir(parents=True)
    (own_pool.home.path / "config.d" / "mine.conf").write_text("NUM_CPSU = 3\n")
    result = own_pool.run("kuntur", *words, input=WAITING)
    assert "WARNING" in result.stderr
    assert "NUM_CPSU" in result.stderr


def test_only_force_removes_a_job_that_asks_to_stay_in_the_queue(pool):
    job = pool.submit("executable = /bin/true\nleave_in_queue = true\nqueue")
    pool.finish(job)

    pool.run("kuntur", "rm", job)
    assert [ad["JobStatus"] for ad in pool.api.query(job)] == [3]
    pool.run("kuntur", "rm", "--force", job)

    assert list(pool.api.query(job)) == []
