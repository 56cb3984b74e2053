"""Who a shared server runs as, and that an event log has its user's rights and no more."""

import os
import shutil
import stat
import tempfile
from pathlib import Path

import psutil
import pytest
from support.mounts import fill, hung_mount, small_disk
from support.pools import PersonalPool, until
from support.shared_pools import SharedPool, shared_pool

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can become other accounts")

IDS = 60704
CANNOT_INITIALIZE_LOG = 22


@pytest.fixture(scope="module")
def shared(open_folder):
    with shared_pool(open_folder, f"CONDOR_IDS={IDS}.{IDS}") as pool:
        yield pool


def submit_as(pool, user, *logs):
    """One job for each log, which no machine takes. `+UserLog` skips the client's own check."""
    jobs = "".join(f'+UserLog = "{log}"\nqueue\n' for log in logs)
    text = f"executable = /bin/true\nrequirements = false\n{jobs}"
    script = "import kuntur, sys; print(*kuntur.connect().submit(text=sys.stdin.read()).clusters)"
    return int(pool.run_as(user, "python", "-c", script, input=text).stdout)


def held(pool, cluster):
    def all_held():
        ads = list(pool.api.query(cluster))
        return all(ad["JobStatus"] == 5 for ad in ads) and ads

    return until(all_held, "the jobs to be held")


def numbers_in(log):
    return [line[:3] for line in log.read_text().splitlines() if line[3:5] == " ("]


def test_a_log_belongs_to_its_user_and_only_the_broker_is_root(shared, two_users):
    owner, stranger = two_users
    log = owner.new_folder() / "log"

    submit_as(shared, owner, log)

    assert numbers_in(log) == ["000"]
    assert (log.stat().st_uid, log.stat().st_gid) == (owner.uid, owner.gid)
    server = psutil.Process(shared.home.pid("server"))
    assert (set(server.uids()), set(server.gids())) == ({IDS}, {IDS})
    (broker,) = (each for each in server.children() if each.name() == "kuntur-broker")
    assert owner.uid in {helper.uids().real for helper in broker.children()}
    assert all(0 not in helper.uids() for helper in broker.children())
    for name in ("spool", "spool/queue.db", "log/server.log", "run", "tls"):
        assert shared.run_as(
            stranger, "test", "-r", shared.home.path / name, check=False
        ).returncode
    assert {(shared.home.path / name).stat().st_uid for name in ("", "log", "run", "tls")} == {0}


def test_a_log_reaches_no_file_that_its_user_could_not_write(shared, two_users):
    owner, stranger = two_users
    folder, home = stranger.new_folder(), shared.home.path
    (shared.folder / "roots").write_text("private")
    (home / "spool/its-own").write_text("private")
    os.chown(home / "spool/its-own", IDS, IDS)
    theirs = owner.write(owner.new_folder() / "file", "private", 0o666)
    victims = [theirs, owner.write(shared.folder / "owners", "private"), shared.folder / "roots"]
    victims.append(home / "spool/its-own")
    logs = [*victims, theirs.with_name("new"), home / "config.d/new", "/dev/stdout"]
    for number, victim in enumerate(victims):
        (folder / f"soft{number}").symlink_to(victim)
        (folder / f"folder{number}").symlink_to(victim.parent)
        logs += [folder / f"soft{number}", folder / f"folder{number}" / victim.name]
    for number, victim in enumerate(victims[1:]):
        (folder / f"hard{number}").hardlink_to(victim)
        logs.append(folder / f"hard{number}")

    ads = held(shared, submit_as(shared, stranger, *logs))

    for ad, log in zip(ads, logs, strict=True):
        assert ad["HoldReasonCode"] == CANNOT_INITIALIZE_LOG
        assert f"user log to {log}: Permission denied" in ad["HoldReason"]
    assert {victim.read_text() for victim in victims} == {"private"}
    assert not theirs.with_name("new").exists() and not (home / "config.d/new").exists()
    assert shared.complaints() == []


def test_logs_on_a_hung_mount_and_a_full_disk_catch_up_once_after_a_kill(shared, two_users):
    owner, stranger = two_users
    folder, way = owner.new_folder(), owner.new_folder() / "way"
    way.symlink_to(folder)
    stuck = submit_as(shared, owner, way / "log")
    with small_disk(shared.folder / "disk") as disk:
        ballast = fill(disk)
        with hung_mount(shared.folder / "hung") as hung:
            way.unlink()
            way.symlink_to(hung)
            shared.api.act("hold", stuck)
            full = submit_as(shared, stranger, disk / "log")

            (ad,) = held(shared, full)
            assert ad["HoldReasonCode"] == CANNOT_INITIALIZE_LOG
            assert ad["HoldReason"].endswith("No space left on device")
            assert "is behind: No space left" in shared.run("kuntur", "why", full).stdout
            assert (numbers_in(folder / "log"), numbers_in(disk / "log")) == (["000"], [])
            shared.server.kill()
        way.unlink()
        way.symlink_to(folder)
        shared.start_server()
        ballast.unlink()

        for log in (folder / "log", disk / "log"):
            until(lambda log=log: numbers_in(log) == ["000", "012"], f"{log} to catch up")


def test_a_personal_pools_home_in_a_closed_folder_becomes_a_shared_one(tmp_path, folder):
    personal = PersonalPool(tmp_path)
    personal.up()
    cluster = personal.submit("executable = /bin/true\nhold = true\nlog = log\nqueue")
    personal.down()
    tmp_path.chmod(0o700)
    (settings := tmp_path / "settings").write_text("")
    pool = SharedPool(tmp_path, "MAX_SCHEDD_LOG=1", prefix=["env", f"KUNTUR_CONFIG={settings}"])
    try:
        pool.start_server()
        pool.api.act("remove", cluster)
        settings.write_text("MACHINE_SET_ASIDE_TIME=7")

        assert "MACHINE_SET_ASIDE_TIME" in pool.run("kuntur", "reconfig").stdout
        settings.unlink()
        settings.write_text("MACHINE_SET_ASIDE_TIME=8")
        assert "Restart the server" in pool.run("kuntur", "reconfig", check=False).stderr
        assert numbers_in(folder / "log")[-1] == "009"
        server = psutil.Process(pool.home.pid("server"))
        spool = [pool.home.path / "spool", *(pool.home.path / "spool").rglob("*")]
        assert {path.stat().st_uid for path in spool} == {server.uids().real} != {0}
        newer, older = ((pool.home.path / f"log/server.log{end}").read_text() for end in ("", ".1"))
        assert newer and older and "started as process" not in newer + older
        assert stat.S_IMODE(tmp_path.stat().st_mode) == 0o700

        (broker,) = (each for each in server.children() if each.name() == "kuntur-broker")
        broker.kill()
        assert pool.server.process.wait(60) != 0
    finally:
        pool.close()


def test_a_server_that_may_not_mount_starts_where_it_can_and_else_says_why(open_folder):
    if not shutil.which("setpriv"):
        pytest.skip("needs setpriv")
    folder = Path(tempfile.mkdtemp(dir=open_folder))
    pool = SharedPool(folder, prefix=["setpriv", "--bounding-set", "-sys_admin"])
    try:
        pool.server.start()
        assert pool.server.process.wait(60) != 0
        assert f"Run `chmod o+x {folder}`" in pool.server.output.read_text()

        folder.chmod(0o711)
        pool.start_server()

        assert pool.complaints() == []
    finally:
        pool.close()
