"""Whom a shared pool's jobs run as, and what that keeps from them."""

import contextlib
import os
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from support.job_accounts import DOMAIN, FIRST_GUEST, Submitter
from support.mounts import hung_mount, small_disk
from support.pools import until
from support.probes import is_alive
from support.shared_pools import SharedPool, shared_pool

IN_PLACE = "should_transfer_files = NO"


@pytest.fixture(scope="module")
def site(open_folder, two_users):
    """One worker that trusts the server's users, and shares its file system."""
    knobs = f"UID_DOMAIN={DOMAIN}", "FILESYSTEM_DOMAIN=disk.test"
    with shared_pool(open_folder, *knobs) as pool:
        pool.environ["KUNTUR_SECRET"] = "of the worker's"
        pool.add_worker(
            *knobs,
            "JOB_INHERITS_STARTER_ENVIRONMENT=true",
            "STARTER_ALLOW_RUNAS_OWNER=TARGET.Untrusted =!= true",
            "START=TARGET.Elsewhere =!= true",
            prefix=("setpriv", "--groups=0,4", "--inh-caps=+kill", "--ambient-caps=+kill"),
        )
        yield pool
        assert pool.complaints() == []


@pytest.fixture(scope="module")
def owner(site, two_users):
    return Submitter(site, two_users[0])


@pytest.fixture(scope="module")
def stranger(site, two_users):
    return Submitter(site, two_users[1])


def test_job_runs_as_its_owner_with_nothing_of_the_daemons(site, owner):
    user, home = owner.user, site.workers[0].home.path
    said = owner.output_of(
        f"""
        id -u; id -G; echo $HOME $USER $LOGNAME; pwd
        grep -E '^Cap(Inh|Prm|Eff|Amb)' /proc/self/status | cut -f2 | sort -u
        ls /proc/self/fd | xargs
        env | grep -c ^KUNTUR
        stat -c '%a %U' $_CONDOR_SCRATCH_DIR $_CONDOR_SCRATCH_DIR/.. $_CONDOR_JOB_AD | xargs
        cat {home}/run/servers {home}/run/starter.journal 2>&1 | grep -c 'Permission denied'
        """
    )
    assert said.splitlines() == [
        str(user.uid),
        str(user.gid),
        f"{user.home} {user.name} {user.name}",
        str(owner.folder),  # with the same file system, nothing is transferred
        "0" * 16,
        "0 1 2 3",
        "0",
        f"700 {user.name} 711 root 644 {user.name}",
        "2",
    ]


@pytest.mark.parametrize("line", ["run_as_owner = false", "+Untrusted = true"])
def test_job_that_may_not_be_its_owner_is_a_guest_and_gets_its_files_by_transfer(owner, line):
    said = owner.output_of("id -u; id -G; [ $HOME = $PWD -a $PWD = $_CONDOR_SCRATCH_DIR ]", line)
    uid, groups = said.split()
    assert int(uid) >= FIRST_GUEST
    assert groups == uid
    assert (owner.folder / "out").stat().st_uid == owner.user.uid


def test_guest_has_a_name_that_the_machine_does_not(owner):
    if subprocess.run(["unshare", "--mount", "true"]).returncode:
        pytest.skip("root may not make mount namespaces here")
    script = 'whoami; echo $USER; [ "$(getent passwd $USER | cut -d: -f6)" = $HOME ]'
    name, variable = owner.output_of(script, "run_as_owner = false").split()
    assert name == variable
    assert name not in Path("/etc/passwd").read_text()


def test_roots_job_is_a_guest(site, folder):
    job = site.submit("executable = /usr/bin/id\narguments = -u\noutput = out\nqueue")
    assert site.finish(job)["ExitCode"] == 0
    assert int((folder / "out").read_text()) >= FIRST_GUEST


@pytest.mark.parametrize("line", ["should_transfer_files = YES", "run_as_owner = false"])
def test_jobs_of_two_users_cannot_read_or_signal_each_other(site, owner, stranger, line):
    job = owner.submit("echo secret > mine; echo $$ $PWD; exec sleep 600", line)
    pid, sandbox = owner.first_line(job).split()
    said = stranger.output_of(
        f"""
        exec 2>&1
        cat {sandbox}/mine; ls {sandbox}/..; cat /proc/{pid}/environ; kill -0 {pid}; true
        """,
        line,
    )
    owner.remove(job)
    lines = said.strip().splitlines()
    assert [line.rpartition(" ")[2] for line in lines] == ["denied"] * 3 + ["permitted"]


def test_streams_are_opened_with_the_jobs_rights(site, owner, stranger):
    secret = owner.user.write(owner.user.home / "secret", "the owner's\n")
    starter = site.workers[0].home.pid("starter")
    log = site.workers[0].home.run / "starter.stderr"  # anyone may read it, but not its folder
    assert os.readlink(f"/proc/{starter}/fd/2") == str(log)
    for attribute, target, code in [
        ("In", secret, 8),
        ("Out", secret, 7),
        ("Err", "/etc/passwd", 7),
        ("In", "/proc/self/fd/2", 8),
        ("In", "/proc/self/maps", 8),
    ]:
        link = stranger.user.new_folder() / "link"
        link.symlink_to(target)
        ad = site.finish(stranger.submit("cat", IN_PLACE, f'+{attribute} = "{link}"'))
        assert (ad["HoldReasonCode"], ad["HoldReasonSubCode"]) == (code, 13), target
    assert secret.read_text() == "the owner's\n"


def test_guest_that_may_not_transfer_is_told_why_its_folder_is_closed(site, owner):
    ad = site.finish(owner.submit("true", IN_PLACE, "run_as_owner = false"))
    assert "Permission denied (errno 13). The job runs as guest" in ad["HoldReason"]
    assert "not as its owner, since it has run_as_owner = false" in ad["HoldReason"]


def test_links_left_in_a_sandbox_lead_the_starter_nowhere(site, owner, stranger):
    private = owner.user.new_folder()
    secret = owner.user.write(private / "secret", "the owner's\n" * 100_000)
    job = stranger.submit(
        f"""
        cd $_CONDOR_SCRATCH_DIR; echo $PWD
        ln -s {private} folder; mkdir -p closed/in; ln -s {private} closed/in/folder
        head -c 300000 /dev/zero > closed/in/hidden; chmod 0 closed/in closed .
        ln -sf {secret} $OLDPWD/err
        """
    )
    ad = site.finish(job)
    sandbox = Path((stranger.folder / "out").read_text().strip())
    until(lambda: not sandbox.exists(), "the sandbox to go")
    assert secret.exists()
    assert 290 < ad["DiskUsage"] < 1000
    assert "the owner's" not in site.run("kuntur", "why", f"{job}.0").stdout


def test_fifo_as_input_or_output_keeps_nobody_waiting(site, owner):
    fifo = owner.user.new_folder() / "fifo"
    os.mkfifo(fifo)
    os.chown(fifo, owner.user.uid, owner.user.gid)
    assert site.finish(owner.submit("cat", f'+In = "{fifo}"'))["ExitCode"] == 0
    assert site.finish(owner.submit("echo", f'+Out = "{fifo}"'))["HoldReasonCode"] == 7


def test_job_whose_input_hangs_can_be_removed_and_keeps_nobody_waiting(site, owner, stranger):
    with hung_mount(site.folder / "hung") as place:
        stuck = owner.submit("cat", f'+In = "{place}/input"')
        assert stranger.output_of("echo free") == "free\n"
        assert site.ad(stuck)["JobStatus"] == 1
        owner.remove(stuck)
        assert next(site.api.history(stuck))["JobStatus"] == 3


def test_default_request_is_a_limit(site, owner):
    hog = "head -c 400M /dev/zero | tail -c 400M | sleep 60"
    ad = site.finish(owner.submit(hog))
    assert (ad["HoldReasonCode"], ad["HoldReasonSubCode"]) == (34, 102)


def test_leftovers_are_killed_and_the_users_other_processes_are_not(site, owner):
    login = subprocess.Popen(["sleep", "600"], cwd="/", **owner.user.popen_options())
    other = owner.submit("echo $$; exec sleep 600")
    other_pid = int(owner.first_line(other))
    daemon = int(owner.output_of("setsid sleep 600 >/dev/null & echo $!"))
    until(lambda: not is_alive(daemon), "the leftover to die")
    assert login.poll() is None
    assert is_alive(other_pid)
    login.kill()
    login.wait()
    owner.remove(other)


def test_local_job_runs_as_its_owner_and_roots_is_held_with_the_cause(site, owner, folder):
    said = owner.output_of("id -u; echo $KUNTUR_HOME", "universe = local")
    assert said.split() == [str(owner.user.uid), str(site.home.path)]
    ad = site.finish(site.submit("universe = local\nexecutable = /bin/true\nqueue"))
    assert "not as its owner, since no job runs as root" in ad["HoldReason"]


def test_worker_in_a_closed_folder_without_cgroups(site, owner, stranger):
    """Its sandboxes move, its guests are the other worker's, and a killed starter's jobs end."""
    worker = site.new_worker(
        "START=TARGET.Elsewhere =?= true", prefix=("env", "KUNTUR_CGROUPS=off")
    )
    worker.home.path.chmod(0o700)
    worker.start()
    site.wait_for(worker)
    elsewhere = "+Elsewhere = true"
    here = owner.output_of("id -u", "run_as_owner = false")
    assert owner.output_of("id -u", elsewhere) == here != stranger.output_of("id -u", elsewhere)

    daemon = int(owner.output_of("setsid sleep 600 >/dev/null & echo $!", elsewhere))
    until(lambda: not is_alive(daemon), "the leftover to die")
    job = owner.submit("(setsid sleep 600 & echo $!); sleep 600", elsewhere)
    daemon = int(owner.first_line(job))
    os.kill(worker.home.pid("starter"), signal.SIGKILL)
    until(lambda: not is_alive(daemon), "the dead starter's job to die")
    owner.remove(job)
    worker.close()
    site.workers.remove(worker)


def test_spooled_local_job_of_a_user_with_no_account_runs_as_a_guest(open_folder, folder):
    """The server's home is closed to other accounts, as a temporary folder is."""
    pool = SharedPool(Path(tempfile.mkdtemp(dir=open_folder)))
    with contextlib.closing(pool):
        pool.start_server()
        (folder / "job.sub").write_text(
            "universe = local\nexecutable = /usr/bin/id\noutput = out\nqueue"
        )
        remote = pool.environ | {"KUNTUR_TOKEN": pool.token("far")}
        pool.run("kuntur", "run", "job.sub", env=remote, timeout=60)
    assert (folder / "out").read_text().startswith("uid=2100")


def test_worker_refuses_an_execute_folder_that_jobs_cannot_reach(site, tmp_path):
    worker = site.new_worker(f"EXECUTE={tmp_path}/execute", name="refusing")
    site.workers.remove(worker)
    worker.start()
    assert worker.process.wait(60) != 0
    worker.close()
    assert "Run `chmod o+x " in worker.output.read_text()


@pytest.fixture
def disk(site):
    with small_disk(site.folder / "disk", kib=2048) as place:
        yield place


def test_full_disk_is_blamed_on_the_job_only_if_it_took_too_much(site, owner, disk):
    knobs = f"EXECUTE={disk}", "DISK=10000000", "NOBODY_SLOT_USER=nobody"
    worker = site.add_worker(*knobs, "START=TARGET.Elsewhere =?= true", name="small")
    try:
        fill = "cat /dev/zero > big; echo cut short"
        greedy = site.finish(owner.submit(fill, "+Elsewhere = true", "request_disk = 1MB"))
        assert "exceeded allocated disk" in greedy["HoldReason"]
        assert greedy["NumJobStarts"] == 1

        job = owner.submit(fill, "+Elsewhere = true")
        until(lambda: site.ad(job).get("NumJobStarts", 0) > 1, "another try")
        assert "No space left on device (errno 28)" in site.story(job)
        owner.remove(job)
        assert owner.output_of("whoami", "+Elsewhere = true") == "nobody\n"
    finally:
        worker.close()
        site.workers.remove(worker)


def test_worker_that_is_not_root_says_so_and_runs_all_jobs_as_itself(site, owner, stranger):
    knobs = f"UID_DOMAIN={DOMAIN}", "FILESYSTEM_DOMAIN=disk.test", "START=TARGET.Elsewhere =?= true"
    worker = site.add_worker(*knobs, name="humble", user=stranger.user)
    try:
        assert owner.output_of("id -u", "+Elsewhere = true") == f"{stranger.user.uid}\n"
        slots = {slot["Machine"]: slot for slot in site.api.slots()}
        assert slots["humble"]["HasJobAccounts"] is False
        assert slots["worker0"]["HasJobAccounts"] is True
        (warning,) = worker.complaints()
        assert f"every job runs as {stranger.user.name}" in warning
    finally:
        worker.close()
        site.workers.remove(worker)
