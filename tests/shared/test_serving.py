"""`kuntur server`, `kuntur worker` and `kuntur reconfig`, as an administrator uses them."""

import os
import shutil
import socket
import subprocess
from pathlib import Path

import psutil
import pytest
from support.pools import until
from support.probes import is_alive
from support.shared_pools import Service, SharedPool, free_port, new_folder_in, shared_pool

from kuntur.errors import PoolError
from kuntur.host.home import ROLES, Home
from kuntur.host.remote import endpoint_of
from kuntur.host.spawning import spawn, start_lock


@pytest.fixture(scope="module")
def pool(open_folder):
    with shared_pool(open_folder) as shared:
        shared.add_worker()
        yield shared


def in_home(pool, home, *command, **options):
    return pool.run(*command, env=pool.environ | {"KUNTUR_HOME": str(home.path)}, **options)


def test_server_tells_how_to_add_a_machine(pool):
    said = pool.server.output.read_text()

    assert pool.address in said
    assert f"KUNTUR_HOME={pool.home.path} kuntur token join" in said
    assert "kuntur worker --join TOKEN" in said


def test_a_new_spool_or_domain_that_hides_jobs_is_warned_of(new_shared_pool, only_sqlite):
    pool = new_shared_pool("UID_DOMAIN=old.example")
    pool.server.stop()
    pool.server.configure("UID_DOMAIN=new.example", f"SPOOL={pool.home.path}/other")

    pool.start_server()

    spool, domain = pool.complaints()
    assert f"still in {pool.home.path}/spool" in spool and "set UID_DOMAIN=old.example" in domain


def test_token_is_kept_private_and_off_the_command_line(pool):
    (worker,) = pool.workers
    token = worker.arguments[-1]

    assert token not in " ".join(psutil.Process(worker.process.pid).cmdline())
    assert worker.home.servers_file.read_text() == f"{token}\n"
    assert worker.home.servers_file.stat().st_mode & 0o077 == 0


def test_reconfig_reaches_server_and_worker_while_a_job_runs(pool, folder):
    (worker,) = pool.workers
    cluster = pool.submit("executable = /bin/sleep\narguments = 600\nqueue")
    until(lambda: pool.api.wait(cluster, timeout=0).running, "the job to run")

    here = in_home(pool, worker.home, "kuntur", "reconfig", "NUM_CPUS=5").stdout
    worker.configure("START = TARGET.RequestCpus < 4")
    everywhere = pool.run("kuntur", "reconfig", "MAX_JOBS_PER_OWNER=7", "UID_DOMAIN=x.test").stdout
    refused = pool.run("kuntur", "reconfig", "MAX_JOBS_PER_OWNER=many", check=False)

    assert "Applied NUM_CPUS" in here
    assert "Applied MAX_JOBS_PER_OWNER and START" in everywhere
    assert "UID_DOMAIN needs a restart" in everywhere
    assert refused.returncode == 1 and "MAX_JOBS_PER_OWNER" in refused.stderr
    assert pool.api.slots()[0]["TotalCpus"] == 5
    assert (pool.ad(cluster)["JobStatus"], pool.ad(cluster)["NumJobStarts"]) == (2, 1)
    pool.api.act("remove", cluster)


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        (["server", "--listen", "127.0.0.1:0"], "a server is already running"),
        (["up"], "`kuntur up` is for a personal pool"),
        (["worker"], "no token is saved"),
        (["worker", "--join", "nonsense"], "token"),
    ],
)
def test_mistake_in_a_running_servers_home_changes_nothing(pool, command, complaint):
    result = pool.run("kuntur", *command, check=False)

    assert result.returncode == 1 and complaint in result.stderr
    assert pool.home.saved_address() == pool.address and not pool.home.is_joined()


@pytest.mark.parametrize("address", ["no:such:port", "BUSY"])
def test_address_that_does_not_work_leaves_a_personal_home_personal(pool, own_pool, address):
    address = address.replace("BUSY", pool.address)
    result = own_pool.run("kuntur", "server", "--listen", address, check=False)

    assert result.returncode == 1 and address in result.stderr
    assert not own_pool.home.is_shared()


def test_server_takes_over_from_a_pool_that_a_command_started_meanwhile(open_folder, folder):
    pool = SharedPool(new_folder_in(open_folder))
    pool.server.arguments = ["server", "--listen", "127.0.0.1:0"]
    try:
        pool.run("kuntur", "q")
        pool.start_server()

        assert pool.home.pid("server") == pool.server.process.pid
        assert not pool.home.pid("worker")
        assert str(endpoint_of(pool.join_token()).token.address) == pool.home.saved_address()
        with start_lock(pool.home) as lock, pytest.raises(PoolError, match="shared pool"):
            spawn(pool.home, "worker", lock)
    finally:
        pool.close()


def test_one_home_serves_a_server_a_worker_and_local_jobs_until_down(new_shared_pool, two_users):
    pool, (owner, _) = new_shared_pool(), two_users
    worker = Service(pool.home, pool.environ, ["worker", "--join", pool.join_token()])
    pool.workers.append(worker)
    worker.start()
    work = owner.new_folder()
    owner.write(work / "job.sh", "#!/bin/sh\nid -un\nuntil [ -e go ]; do sleep 0.1; done\n", 0o755)
    for universe, program in (("local", "job.sh"), ("vanilla", "/usr/bin/whoami")):
        text = f"universe = {universe}\nexecutable = {program}\noutput = {universe}.out\nqueue\n"
        owner.write(work / f"{universe}.sub", text)
        pool.run_as(owner, "kuntur", "submit", f"{universe}.sub", cwd=work)
    until(lambda: pool.api.wait(1, timeout=0).running, "the local job to run")

    pool.server.kill()
    pool.server.arguments = ["server"]  # the address was saved
    pool.start_server()
    (work / "go").touch()

    assert pool.api.wait([1, 2], timeout=60).succeeded == 2
    assert pool.ad(1)["NumJobStarts"] == 1
    assert {path.read_text() for path in work.glob("*.out")} == {f"{owner.name}\n"}
    family = psutil.Process(pool.server.process.pid).children(recursive=True)
    pool.down()
    assert not any(home.pid(role) for home in (pool.home, pool.home.companion()) for role in ROLES)
    until(lambda: not any(is_alive(each.pid) for each in family), "the server's helpers to end")
    assert pool.complaints() == []


def unit_settings(path):
    lines = [line.partition("=") for line in path.read_text().splitlines() if "=" in line]
    return [(key, value) for key, _, value in lines if not key.startswith("#")]


def test_units_start_what_was_saved_and_tell_systemd_when_they_are_ready(pool, open_folder):
    home, units = Home(open_folder / "by units"), open_folder / "units"
    in_home(
        pool, home, "kuntur", "server", "--listen", f"127.0.0.1:{free_port()}", "--units", units
    )
    in_home(
        pool, home, "kuntur", "worker", "--join", "-", "--units", units, input=pool.join_token()
    )
    assert not any(home.pid(role) for role in ROLES)

    for role in ("server", "starter"):
        settings = unit_settings(units / f"kuntur-{role}.service")
        assert ("Environment", f'"KUNTUR_HOME={home.path}"') in settings
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
            systemd.bind(address := str(open_folder / f"{role}.notify"))
            os.chmod(address, 0o777)
            systemd.settimeout(60)
            environ = pool.environ | {"KUNTUR_HOME": str(home.path), "NOTIFY_SOCKET": address}
            command = ["sh", "-c", f"exec {dict(settings)['ExecStart']}"]
            with subprocess.Popen(command, env=environ, stdout=subprocess.DEVNULL) as process:
                try:
                    assert systemd.recv(100) == b"READY=1"
                    assert home.pid(role) == process.pid
                finally:
                    process.terminate()

    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd-analyze is not installed")
    verdict = pool.run("systemd-analyze", "verify", *Path(units).iterdir())
    assert "kuntur" not in verdict.stdout + verdict.stderr
