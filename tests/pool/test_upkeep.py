"""A pool on a full disk, and the site's policy and retention."""

import contextlib
import sqlite3
from pathlib import Path

import pytest
from support.mounts import fill, small_disk
from support.pools import KNOBS, PersonalPool, program, until

from kuntur.errors import PoolError

WAITS = 'echo started >> "$1.runs"; until [ -e "$1" ]; do sleep 0.05; done; echo done'


@pytest.fixture
def cramped(tmp_path, folder):
    """A pool whose whole home, with its logs, is on a small disk. Its sandboxes are not."""
    with small_disk(tmp_path / "disk", kib=8192) as disk:
        pool = PersonalPool(disk)
        pool.disk = disk
        try:
            pool.up(*KNOBS, f"EXECUTE={tmp_path / 'execute'}")
            yield pool
        finally:
            (disk / "ballast").unlink(missing_ok=True)
            pool.down()


def waiting_job(pool, name, more=""):
    program("job", WAITS)
    return pool.submit(
        f"executable = job\narguments = {Path(name).absolute()}\noutput = {name}.out\n"
        f"log = {name}.log\n{more}\nqueue"
    )


def event_numbers(log):
    lines = Path(log).read_text().splitlines()
    return [line[:3] for line in lines if line[3:5] == " (" and line[:3] not in ("006", "040")]


def use_up_the_reserve(pool, job):
    """Returns the error of the first request that cannot be stored."""
    for number in range(10_000):
        try:
            pool.api.edit(job, {"Padding": f"{number}" * 20_000})
        except PoolError as error:
            return error
        with contextlib.suppress(OSError), (pool.disk / "ballast").open("ab", 0) as ballast:
            ballast.write(bytes(2**20))
    raise AssertionError("the disk never filled")


@pytest.mark.usefixtures("only_sqlite")
def test_on_a_full_disk_new_jobs_are_refused_and_the_rest_goes_on(cramped):
    running = waiting_job(cramped, "go")
    held = cramped.submit("executable = /bin/true\nhold = true\nqueue 20")
    until(lambda: cramped.ad(running)["JobStatus"] == 2)
    ballast = fill(cramped.disk)

    with pytest.raises(PoolError, match=r"(?s)is (too )?full.*No jobs were queued"):
        cramped.submit("executable = /bin/true\nqueue")
    assert cramped.api.act("remove", held).changed == 20
    cramped.kill("server")
    fill(cramped.disk)
    Path("go").touch()
    assert cramped.finish(running)["ExitCode"] == 0

    ballast.unlink()
    assert cramped.finish(cramped.submit("executable = /bin/true\nqueue"))["ExitCode"] == 0
    assert len(list(cramped.api.history())) == 22


@pytest.mark.usefixtures("only_sqlite")
def test_results_wait_while_nothing_can_be_stored_and_none_is_lost(cramped):
    plain = waiting_job(cramped, "plain", "should_transfer_files = no")
    carried = waiting_job(cramped, "carried", "should_transfer_files = yes")
    held = cramped.submit("executable = /bin/true\nhold = true\nqueue")
    until(lambda: [cramped.ad(job)["JobStatus"] for job in (plain, carried)] == [2, 2])
    ballast = fill(cramped.disk)

    assert "is carried out as soon as it can be stored" in str(use_up_the_reserve(cramped, held))
    with pytest.raises(PoolError, match="Nothing was changed"):
        cramped.api.act("release", held)
    Path("plain").touch()
    Path("carried").touch()
    until(lambda: cramped.ad(plain)["JobStatus"] == 4)
    assert not cramped.api.wait(plain, timeout=0.2).settled
    for command in (["q"], ["history"], ["status"], ["why", held]):
        assert cramped.run("kuntur", *command).stdout
    cramped.kill("worker")
    cramped.up()
    until(cramped.api.slots, "a new worker to be welcomed", timeout=20)
    cramped.kill("server")

    ballast.unlink()
    for name, job in (("plain", plain), ("carried", carried)):
        assert cramped.finish(job)["ExitCode"] == 0, cramped.story(job)
        assert (
            Path(f"{name}.runs").read_text() + Path(f"{name}.out").read_text() == "started\ndone\n"
        )
        assert event_numbers(f"{name}.log") == ["000", "001", "005"]
    assert cramped.ad(held)["JobStatus"] == 5
    cramped.down()
    with contextlib.closing(sqlite3.connect(cramped.home.path / "spool/queue.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_the_sites_policy_and_retention_come_from_the_configuration(own_pool):
    own_pool.up(*KNOBS)
    old = own_pool.submit("executable = /bin/true\nqueue 3")
    own_pool.finish(old)
    queued = own_pool.submit("executable = /bin/true\nrequirements = false\n+Size = 9\nqueue")

    faulty = ("SYSTEM_PERIODIC_HOLD_NAMES=Big", "SYSTEM_PERIODIC_HOLD_Big=Size >")
    refused = own_pool.run("kuntur", "up", *faulty, check=False)
    assert "SYSTEM_PERIODIC_HOLD_Big = Size > is not a ClassAd expression" in refused.stderr
    changed = own_pool.up(
        "SYSTEM_PERIODIC_HOLD_NAMES=Big",
        "SYSTEM_PERIODIC_HOLD_Big=Size > 5",
        'SYSTEM_PERIODIC_HOLD_Big_REASON=strcat("size ", Size)',
        "SYSTEM_PERIODIC_HOLD_Big_SUBCODE=Size + 1",
        "SYSTEM_PERIODIC_HOLD_Unlisted=true",
        "MAX_HISTORY_JOBS=1",
        "MAX_HISTORY_LOG=1000",
    )

    assert changed.stderr.count("WARNING") == 2
    assert "SYSTEM_PERIODIC_HOLD_Unlisted has no effect" in changed.stderr
    until(lambda: own_pool.ad(queued)["JobStatus"] == 5)
    codes = [own_pool.ad(queued)[f"HoldReason{name}"] for name in ("", "Code", "SubCode")]
    assert codes == ["size 9", 26, 10]
    assert "by SYSTEM_PERIODIC_HOLD_Big: size 9" in own_pool.run("kuntur", "why", queued).stdout
    until(lambda: len(list(own_pool.api.history())) == 1, "the history to shrink")
    (kept,) = own_pool.api.history()
    expired = f"{old}.{(kept['ProcId'] + 1) % 3}"
    assert "has expired" in own_pool.run("kuntur", "why", expired, check=False).stderr
