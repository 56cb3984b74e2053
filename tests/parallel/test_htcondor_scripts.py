"""HTCondor's own MPI scripts, from an installed package, and the commands that they call."""

import shutil
import subprocess
from pathlib import Path

import pytest
from support.chirping import HTCONDOR
from support.namespaces import network
from support.pools import KNOBS, program, until

SCRIPTS = HTCONDOR / "etc/examples/condor"
SOURCE = Path(__file__).parents[2] / "examples/mpi/allreduce.c"

needs_scripts = pytest.mark.skipif(
    not (SCRIPTS.exists() and shutil.which("mpicc.openmpi")),
    reason="it needs HTCONDOR_UTILS_BIN and Open MPI",
)


def prepare(folder, *lines):
    shutil.copy(SCRIPTS / "openmpiscript", folder)
    (folder / "openmpiscript").chmod(0o755)
    subprocess.run(["mpicc.openmpi", SOURCE, "-o", folder / "allreduce"], check=True)
    common = "universe = parallel", "executable = openmpiscript", "machine_count = 2"
    streams = "output = out.$(Node)", "error = err.$(Node)", "request_cpus = 2"
    return "\n".join([*common, *streams, *lines, ""])


def said(folder):
    return "".join(each.read_text() for each in sorted(folder.glob("[oe][ur][tr].?")))


def assert_four_ranks_agree(folder):
    lines = sorted((folder / "out.0").read_text().splitlines())
    expected = [f"rank {rank} of 4, in node {rank // 2}" for rank in range(4)]
    assert [line.partition(":")[0] for line in lines] == expected, said(folder)
    assert len({line.partition(":")[2] for line in lines}) == 1


@needs_scripts
def test_openmpiscript_runs_in_a_personal_pool_and_ends_if_mpirun_fails(own_pool, folder):
    text = prepare(folder, '+ParallelShutdownPolicy = "WAIT_FOR_ALL"')
    with network(1) as (host,):
        subprocess.run([*host.prefix, "ip", "link", "delete", "eth0"], check=True)  # only loopback
        own_pool.run(*host.prefix, "kuntur", "up", *KNOBS)
        job = own_pool.submit(f"{text}arguments = allreduce\nqueue")
        assert own_pool.finish(job)["ExitCode"] == 0, said(folder)
        assert_four_ranks_agree(folder)
        job = own_pool.submit(f"{text}arguments = --no-such-flag\nqueue")
        assert own_pool.finish(job)["ExitCode"] != 0
    assert own_pool.complaints() == []


@needs_scripts
@pytest.mark.long
def test_openmpiscript_runs_as_a_guest_on_two_machines(new_shared_pool, two_users):
    user = two_users[0]
    folder = user.new_folder()
    text = prepare(folder, "should_transfer_files = YES", "transfer_input_files = allreduce")
    user.write(folder / "job.sub", f"{text}arguments = allreduce\nqueue")
    with network(3) as (first, *others):
        pool = new_shared_pool(host=first.ipv4, prefix=first.prefix)
        for host in others:
            pool.add_worker("NUM_CPUS=2", prefix=host.hiding(user.home, pool.home.path))
        pool.run_as(user, "kuntur", "submit", "job.sub", cwd=folder)
        assert pool.finish(1).get("ExitCode") == 0, said(folder) + pool.story(1)
        assert_four_ranks_agree(folder)
        assert pool.complaints() == []


def test_nodes_meet_in_a_bounded_remote_spool_that_goes_with_the_attempt(pool, folder):
    program(
        folder / "job.sh",
        """spool=$_CONDOR_REMOTE_SPOOL_DIR
        echo "node $_CONDOR_PROCNO" | condor_chirp put -mode cwa - "$spool/contact"
        if [ "$_CONDOR_PROCNO" = 1 ]; then
            condor_chirp set_job_attr Port 29500 && condor_chirp ulog "node 1 is ready"
            exit
        fi
        until [ "$(condor_chirp get_job_attr Port)" = 29500 ]; do sleep 0.1; done
        condor_chirp fetch "$spool/contact" - | sort
        condor_chirp truncate "$spool/contact" 100000000
        condor_chirp link -s /etc "$spool/out"
        condor_chirp stat "$spool/../etc"
        . "$(condor_config_val libexec)/sshd.sh" 0 2""",
    )
    job = pool.submit(
        """universe = parallel
        executable = job.sh
        output = out.$(Node)
        error = err.$(Node)
        log = log
        +WantIOProxy = false
        +WantRemoteUpdates = true
        +ParallelShutdownPolicy = "WAIT_FOR_ALL"
        machine_count = 1
        queue 2"""
    )
    assert pool.finish(job)["ExitCode"] == 1
    assert (folder / "out.0").read_text().splitlines() == [
        "node 0",
        "node 1",
        "\tError: 28 (No space left on device)",
        "\tError: 13 (Permission denied)",
        "\tError: 22 (Invalid argument)",
    ]
    assert [ad["Port"] for ad in pool.api.history(job)] == [29500, 29500]
    assert "node 1 is ready" in (folder / "log").read_text()
    assert "kuntur-mpirun" in pool.run("kuntur", "why", job).stdout
    until(lambda: not list(pool.home.path.glob("spool/gangs/*")), "the remote spool to go")


def test_config_val_and_jobads_need_no_running_pool(own_pool, folder):
    own_pool.environ |= {"_CONDOR_NUM_CPUS": "3", "_CONDOR_STARTD_OWN": "$(NUM_CPUS) * 2"}
    done = own_pool.run("condor_config_val", "libexec", "Absent", "startd_own", check=False)
    libexec, own = done.stdout.splitlines()
    assert (done.returncode, done.stderr, own) == (1, "Not defined: ABSENT\n", "3 * 2")
    assert (Path(libexec) / "condor_chirp").exists()
    assert own_pool.run("condor_config_val", "-eval", "STARTD_OWN").stdout == "6\n"
    dumped = own_pool.run("condor_config_val", "-dump", "_own$").stdout
    assert "\nSTARTD_OWN = $(NUM_CPUS) * 2\n" in dumped
    assert "-set" in own_pool.run("condor_config_val", "-set", "A=1", check=False).stderr

    (folder / "ads").write_text("ClusterId = 7\nCpus = 2\n\nClusterId = 8\nCpus = 4\n")
    assert own_pool.run("condor_q", "-jobads", "ads", "8", "-af", "Cpus * 2").stdout == "8\n"
    assert own_pool.home.pid("server") is None
