"""Real MPI programs, started by `kuntur-mpirun` in the nodes of real pools."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from support.namespaces import network
from support.pools import program, until

EXAMPLE = Path(__file__).parents[2] / "examples/mpi"
PROBE = Path(__file__).with_name("probe.c")
GANG = "universe = parallel\nmachine_count = 2\nrequest_cpus = 2\nexecutable = kuntur-mpirun\n"


def build(flavour, source, target):
    if not shutil.which(f"mpicc.{flavour}"):
        pytest.skip(f"mpicc.{flavour} is not installed")
    subprocess.run([f"mpicc.{flavour}", "-o", target, source], check=True)


def ranks(path):
    """What each rank of the probe printed."""
    lines = Path(path).read_text().splitlines() if Path(path).exists() else []
    words = (line.split() for line in sorted(lines) if line.startswith("rank="))
    return [dict(word.split("=", 1) for word in each) for each in words]


def succeed(pool, cluster, errors):
    assert pool.finish(cluster).get("ExitCode") == 0, (
        pool.story(cluster),
        Path(errors).read_text(),
    )


def test_four_ranks_add_up_over_two_workers_with_nothing_in_common(new_shared_pool, folder):
    build("openmpi", EXAMPLE / "allreduce.c", "allreduce")
    for flavour in ("openmpi", "mpich"):
        build(flavour, PROBE, flavour)
    with network(3) as (server_host, *hosts):
        pool = new_shared_pool(host="", prefix=server_host.prefix)
        token = ("--address", server_host.ipv4 + pool.address)
        for host in hosts:
            # Like docker0, this has the same address on every machine.
            decoy = "link add docker0 type bridge\naddress add 172.17.0.1/16 dev docker0\n"
            lines = decoy + "link set docker0 up"
            subprocess.run([*host.prefix, "ip", "-batch", "-"], input=lines, text=True, check=True)
            prefix = host.hiding(folder, pool.home.path, "/dev/shm")
            pool.add_worker("NUM_CPUS=2", tokens=[pool.join_token(*token)], prefix=prefix)

        succeed(pool, pool.submit((EXAMPLE / "allreduce.sub").read_text()), "allreduce.err")
        assert sorted(Path("allreduce.out").read_text().splitlines()) == [
            f"rank {rank} of 4, in node {rank // 2}: sum = 10" for rank in range(4)
        ]
        assert Path("allreduce.err").read_text() == ""

        for flavour in ("openmpi", "mpich"):
            Path("in").write_text("typed\n")
            lines = f"arguments = ./{flavour} read n$(Node)\ninput = in\noutput = out\nerror = err"
            succeed(pool, pool.submit(f"{GANG}{lines}\nqueue"), "err")
            found = ranks("out")
            assert [(each["sum"], each["word"], each["neighbours"]) for each in found] == [
                ("10", f"n{rank // 2}", "2") for rank in range(4)
            ]
            assert found[0]["read"] == "typed"
            for each in found:
                assert each["folder"] == each["scratch"] == each["tmp"]
                assert (each["uid"] != "0", each["threads"]) == (True, "1")
            assert len({(each["net"], each["folder"]) for each in found}) == 2
            assert found[0]["net"] != found[2]["net"]
        assert pool.complaints() == []


def test_script_launches_twice_and_a_ranks_crash_is_laid_at_its_node(pool):
    for flavour in ("openmpi", "mpich"):
        build(flavour, PROBE, flavour)
    program("job.sh", "kuntur-mpirun --ranks-per-node 1 ./mpich && kuntur-mpirun ./openmpi abort")
    twice = pool.submit(f"{GANG}executable = job.sh\noutput = twice.$(Node)\nqueue")
    lines = "should_transfer_files = YES\nerror = err\narguments = ./openmpi crash"
    crashing = pool.submit(f"{GANG}{lines}\nqueue")

    ad = pool.finish(twice)
    assert (ad["ExitCode"], ad["NumJobStarts"]) == (7, 1), pool.story(twice)
    sums = sorted((each["sum"], each["threads"]) for each in ranks("twice.0"))
    assert sums == [("10", "1")] * 4 + [("3", "2")] * 2

    assert pool.finish(crashing).get("ExitSignal") == signal.SIGSEGV, pool.story(crashing)
    assert "rank 3 in node 1 on" in Path("err").read_text()
    assert "Node 1 on" in pool.run("kuntur", "why", crashing).stdout


def test_killed_rank_restarts_the_job_and_is_named(pool):
    build("mpich", PROBE, "probe")
    job = pool.submit(f"{GANG}arguments = ./probe wait\noutput = out\nerror = err\nqueue")
    first = until(lambda: len(found := ranks("out")) == 4 and found, "the ranks to start")
    assert first[0]["scratch"] != first[2]["scratch"]
    os.kill(int(first[2]["pid"]), signal.SIGKILL)
    until(lambda: pool.ad(job)["NumJobStarts"] == 2, "the job to start again")
    Path("go").touch()
    succeed(pool, job, "err")
    why = pool.run("kuntur", "why", job).stdout
    assert "Node 1 on" in why and "signal 9" in why
