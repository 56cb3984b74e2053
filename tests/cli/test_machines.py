"""`kuntur suspend`, `continue`, `vacate` and `drain`, and what `kuntur status` says of them."""

import json
import re
import shutil

import psutil
import pytest
from support.pools import program, until


def start(pool, folder):
    """A running job that notes each SIGTERM, and ends when there is a file named `go`."""
    script = (
        "trap 'touch asked; exit' TERM; echo $$ > new; mv new pid\n"
        "until [ -e go ]; do sleep 0.02; done"
    )
    program(folder / "job.sh", script)
    job = str(pool.submit("executable = job.sh\nqueue")) + ".0"
    until(lambda: (folder / "pid").exists() and pool.ad(job)["JobStatus"] == 2, "the start")
    return job


def said(pool, *words):
    return re.sub(" +", " ", pool.run("kuntur", *words).stdout)


def status_shows(pool, text):
    return until(lambda: text in (shown := said(pool, "status")) and shown, text)


@pytest.fixture
def drainable(pool):
    yield pool
    pool.run("kuntur", "drain", "--cancel")


def test_a_suspended_job_stands_still_and_is_shown_so_until_it_is_continued(pool, folder):
    job = start(pool, folder)
    process = psutil.Process(int((folder / "pid").read_text()))

    assert said(pool, "suspend", job, "--reason", "lunch").startswith("Suspended 1 job.")
    until(lambda: pool.ad(job)["JobStatus"] == 7, "the suspension")
    assert said(pool, "suspend", job) == "1 job was already suspended.\n"
    assert f"{job} suspended" in said(pool, "q", job)
    assert "1 job in the queue: 1 suspended." in said(pool, "q")
    shown = status_shows(pool, f"Claimed/Suspended {job}")
    assert "lunch" in shown
    assert "Jobs: 1 suspended\n" in shown
    (folder / "go").touch()
    assert not pool.api.wait(job, timeout=0.3).settled
    assert process.is_running()

    assert said(pool, "continue", job) == "Continued 1 job.\n"
    ad = pool.finish(job)
    assert (ad["ExitCode"], ad["NumJobStarts"]) == (0, 1)


@pytest.mark.parametrize("command", ["suspend", "continue", "vacate"])
def test_only_a_job_on_a_machine_can_be_suspended_continued_or_vacated(pool, command):
    job = pool.submit("executable = /bin/true\nrequirements = false\nqueue")
    result = pool.run("kuntur", command, job, "--json", check=False)
    assert (result.returncode, json.loads(result.stdout)["wrong_status"]) == (1, 1)


@pytest.mark.parametrize("fast", [[], ["--fast"]])
def test_a_vacated_job_runs_again_and_is_warned_unless_that_is_fast(pool, folder, fast):
    job = start(pool, folder)
    assert said(pool, "vacate", job, *fast).startswith("Vacating 1 job.")
    until(lambda: pool.ad(job)["NumJobStarts"] == 2, "the second start")
    assert (folder / "asked").exists() == (not fast)


def test_a_peaceful_drain_lets_jobs_finish_and_starts_none_until_it_is_cancelled(drainable, folder):
    pool = drainable
    job = start(pool, folder)

    told = said(pool, "drain", "--peaceful", "--reason", "new disks")
    assert "1 running job will run to the end." in told
    assert "kuntur drain --cancel" in told
    assert "new disks" in status_shows(pool, "Drained/Retiring")
    later = pool.submit("executable = /bin/true\nqueue")
    (folder / "go").touch()
    assert pool.finish(job)["NumJobStarts"] == 1
    status_shows(pool, "Drained/Idle")
    assert pool.ad(later)["NumJobStarts"] == 0
    assert "new disks" in said(pool, "q")

    pool.run("kuntur", "drain", "--cancel")
    assert pool.finish(later)["ExitCode"] == 0


@pytest.mark.parametrize("pace", [[], ["--quick"], ["--fast"]])
def test_other_drains_evict_and_may_resume_by_themselves(drainable, folder, pace):
    job = start(drainable, folder)
    machine = drainable.api.slots()[0]["Name"]
    assert "go back to the queue" in said(drainable, "drain", machine, "--resume", *pace)
    until(lambda: drainable.ad(job)["NumJobStarts"] == 2, "the second start")
    assert (folder / "asked").exists() == (pace != ["--fast"])


@pytest.mark.parametrize(
    ("words", "status", "complaint"),
    [
        (["elsewhere"], 1, "no machine named elsewhere"),
        (["--fast", "--peaceful"], 2, "only one of"),
        (["--cancel", "--fast"], 2, "cannot be combined"),
    ],
)
def test_a_mistaken_drain_drains_nothing(pool, words, status, complaint):
    result = pool.run("kuntur", "drain", *words, check=False)
    assert result.returncode == status
    assert complaint in result.stderr
    assert pool.api.slots()[0]["State"] == "Unclaimed"


def test_status_shows_static_slots_other_resources_and_why_the_owner_has_the_machine(own_pool):
    own_pool.up(
        "NUM_CPUS=2",
        "MEMORY=2048",
        "SLOT_TYPE_1=cpus=1",
        "NUM_SLOTS_TYPE_1=2",
        "SLOT_TYPE_1_PARTITIONABLE=false",
        "MACHINE_RESOURCE_Licences=6",
        "IS_OWNER=ClockDay < 7",
    )
    shown = status_shows(own_pool, "are Owner/Idle:")
    assert "DISK LICENCES\n" in shown
    assert len(re.findall(r"^slot\d@\S+ Owner/Idle 1 1 GiB .* 3$", shown, re.MULTILINE)) == 2
    assert "ClockDay < 7" in shown
    assert re.search("^Limits: enforced by (cgroup v[12]|process tracking)$", shown, re.MULTILINE)
    assert "\nContainers: " in shown


def test_status_says_that_a_machine_is_set_aside_and_up_gives_it_another_try(own_pool):
    own_pool.up("MACHINE_SET_ASIDE_TIME=3600")
    execute = own_pool.home.path / "execute"
    shutil.rmtree(execute)
    execute.touch()
    cluster = own_pool.submit("executable = /bin/true\nqueue 3")

    shown = status_shows(own_pool, "is set aside for another")
    assert re.search(r"another (1h00m|5\dm\d\ds):\n.*Not a directory", shown), shown
    assert any("WARNING" in line and "set aside" in line for line in own_pool.complaints())

    execute.unlink()
    own_pool.up()
    own_pool.api.act("release", cluster)
    assert own_pool.api.wait(cluster, timeout=60).succeeded == 3
