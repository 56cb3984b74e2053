"""A real MPI job on two joined workers pauses as one, ends as one, and says why."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from support.limits import is_stopped
from support.pools import program, until
from support.shared_pools import shared_pool

# Each rank goes on counting in a file of its own, with no help from the others, so one that stands
# still has been stopped and is not merely waiting for another.
RANKS = r"""
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int rank, sum;
    char name[32];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (chdir(argv[1])) return 1;
    sprintf(name, "rank.%d", rank);
    unlink(name);
    FILE *beats = fopen(name, "w");
    fprintf(beats, "%d\n", getpid());
    for (; access("finish", F_OK); usleep(20000)) fputc('.', beats), fflush(beats);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) printf("sum %d\n", sum);
    return MPI_Finalize();
}
"""
POLICY = (
    "NUM_CPUS=2",
    "POLLING_INTERVAL=1",
    'WANT_SUSPEND=TARGET.Trouble =!= "preempt"',
    'SUSPEND=TARGET.Node == 2 && TARGET.Trouble == "suspend"',
    'CONTINUE=TARGET.Trouble =!= "suspend"',
    'PREEMPT=TARGET.Node == 2 && TARGET.Trouble == "preempt"',
)
RUNNING, SUSPENDED = 2, 7


@pytest.fixture(scope="module")
def pool(open_folder):
    with shared_pool(open_folder) as pool:
        workers = [pool.new_worker(*POLICY) for _ in range(2)]
        for worker in workers:
            worker.start()
        for worker in workers:
            pool.wait_for(worker)
        yield pool
        assert pool.complaints() == []


@pytest.fixture
def here(pool, open_folder, monkeypatch):
    """The current folder, in which jobs of any account can write."""
    path = Path(tempfile.mkdtemp(dir=open_folder))
    path.chmod(0o777)
    monkeypatch.chdir(path)
    yield path
    pool.api.act("remove", constraint="true", force=True)
    pool.api.wait(timeout=60)


@pytest.fixture(scope="module")
def ranks(open_folder):
    if not shutil.which("mpicc.openmpi"):
        pytest.skip("Open MPI is not installed")
    path = Path(tempfile.mkdtemp(dir=open_folder)) / "ranks"
    path.parent.chmod(0o755)
    subprocess.run(["mpicc.openmpi", "-xc", "-", "-o", path], input=RANKS.encode(), check=True)
    return path


class Gang:
    """Four nodes, each with a process that beats in `rank.N`."""

    def __init__(self, pool, here, commands):
        self.pool, self.here = pool, here
        self.id = pool.submit(
            f"universe = parallel\nmachine_count = 4\nrequest_disk = 100MB\nrequest_memory = 256\n"
            f"should_transfer_files = YES\n{commands}\nqueue"
        )
        self.wait_for_start()

    def wait_for_start(self, earlier=()):
        def has_started():
            assert self.ad()["JobStatus"] != 5, self.why()
            return all(self.beats()) and not set(self.pids()) & set(earlier)

        until(has_started, "every rank to start")

    def ad(self):
        return self.pool.ad(self.id)

    def why(self):
        return " ".join(self.pool.run("kuntur", "why", self.id).stdout.split())

    def _files(self):
        paths = [self.here / f"rank.{rank}" for rank in range(4)]
        return [(path.read_text() if path.exists() else "").partition("\n") for path in paths]

    def pids(self):
        return [int(pid or 0) for pid, _, _ in self._files()]

    def beats(self):
        return [len(beats) for _, _, beats in self._files()]

    def slot(self, node):
        return self.ad()["RemoteHosts"].split(",")[node]

    def suspend(self):
        self.pool.api.edit(self.id, {"Trouble": "suspend"})
        until(lambda: self.ad()["JobStatus"] == SUSPENDED, "the job to be suspended")
        until(lambda: all(map(is_stopped, self.pids())), "every rank to stop")

    def resume(self):
        before = self.beats()
        self.pool.api.edit(self.id, {"Trouble": "none"})
        until(lambda: all(map(int.__gt__, self.beats(), before)), "every rank to go on")
        until(lambda: self.ad()["JobStatus"] == RUNNING, "the job to run")

    def finish(self):
        (self.here / "finish").touch()
        ad = self.pool.finish(self.id)
        assert (ad["JobStatus"], ad["ExitCode"]) == (4, 0), self.why()
        return ad


def is_gone(pid):
    return not Path(f"/proc/{pid}").exists()


@pytest.fixture
def mpi_job(pool, here, ranks):
    commands = f"executable = kuntur-mpirun\narguments = {ranks} {here}\noutput = out\nerror = err"
    return Gang(pool, here, commands)


def test_suspend_on_one_slot_pauses_all_ranks_and_the_job_finishes_in_one_attempt(mpi_job, here):
    slot = mpi_job.slot(2)
    mpi_job.suspend()
    stopped_at = mpi_job.beats()
    why = mpi_job.why()
    assert "node 2" in why.lower()
    assert slot in why
    assert 'TARGET.Trouble == "suspend"' in why
    assert mpi_job.beats() == stopped_at

    mpi_job.resume()
    ad = mpi_job.finish()

    assert (ad["NumJobStarts"], ad["TotalSuspensions"]) == (1, 1)
    assert (here / "out").read_text() == "sum 6\n"
    assert 'TARGET.Trouble == "suspend"' in mpi_job.why()


def test_preempt_on_one_slot_stops_all_ranks_and_is_named(mpi_job, pool):
    slot, pids = mpi_job.slot(2), mpi_job.pids()
    pool.api.edit(mpi_job.id, {"Trouble": "preempt", "Requirements": False})
    until(lambda: all(map(is_gone, pids)), "every rank to end")
    until(lambda: mpi_job.ad()["JobStatus"] == 1, "the job to be queued again")

    why = mpi_job.why()
    assert f"node 2 on {slot}" in why.lower()
    assert "PREEMPT" in why
    assert 'TARGET.Trouble == "preempt"' in why


def test_rank_killed_while_suspended_stops_all_ranks_and_is_named(mpi_job, pool):
    slot, pids = mpi_job.slot(1), mpi_job.pids()
    mpi_job.suspend()
    pool.api.edit(mpi_job.id, {"Requirements": False})
    os.kill(pids[1], signal.SIGKILL)
    until(lambda: all(map(is_gone, pids)), "every rank to end")
    until(lambda: mpi_job.ad()["JobStatus"] not in (RUNNING, SUSPENDED), "the attempt to end")

    why = mpi_job.why()
    assert f"node 1 on {slot}" in why.lower()
    assert f"{pids[1]} (ranks) was killed by signal 9 while the job was suspended" in why


NODE = """
env > seen.$1; cp "$KUNTUR_NODEFILE" nodes.$1; grep '^Node =' "$_CONDOR_JOB_AD" > ad.$1
stat -c %a "$KUNTUR_SECRET_FILE" > mode.$1; cat "$KUNTUR_SECRET_FILE" > $2/secret.$1
echo $$ > $2/rank.$1
until [ $1 = 0 -a -e $2/finish ]; do echo -n . >> $2/rank.$1; sleep 0.1; done
"""


def test_suspended_gang_outlives_its_server_and_workers_and_returns_all_files(pool, here):
    program("node.sh", NODE)
    gang = Gang(pool, here, f"executable = node.sh\narguments = $(Node) {here}")
    pids = gang.pids()
    gang.suspend()
    for service in (pool.server, *pool.workers):
        service.kill()
    for worker in pool.workers:
        worker.start()
    pool.start_server()
    for worker in pool.workers:
        pool.wait_for(worker)
    assert gang.ad()["JobStatus"] == SUSPENDED
    assert all(map(is_stopped, pids))

    gang.resume()
    assert (gang.finish()["NumJobStarts"], gang.pids()) == (1, pids)

    (nodes,) = {(here / f"nodes.{node}").read_text() for node in range(4)}
    rows = [line.split() for line in nodes.splitlines()]
    assert [row[:3] for row in rows] == [[str(node), "127.0.0.1", "1"] for node in range(4)]
    assert sorted(row[3] for row in rows) == ["worker0", "worker0", "worker1", "worker1"]
    meeting_places = set()
    for node in map(str, range(4)):
        seen = dict(line.split("=", 1) for line in (here / f"seen.{node}").read_text().splitlines())
        assert [seen[name] for name in ("_CONDOR_PROCNO", "PET_NODE_RANK", "RANK")] == [node] * 3
        assert [seen[name] for name in ("_CONDOR_NPROCS", "PET_NNODES", "WORLD_SIZE")] == ["4"] * 3
        meeting_places |= {
            (seen["KUNTUR_MAIN_ADDRESS"], seen["KUNTUR_MAIN_PORT"]),
            (seen["PET_MASTER_ADDR"], seen["PET_MASTER_PORT"]),
        }
        assert (here / f"ad.{node}").read_text() == f"Node = {node}\n"
        assert (here / f"mode.{node}").read_text() == "600\n"
    assert len(meeting_places) == 1
    assert not list(here.glob(".*"))
    (secret,) = {path.read_text() for path in here.glob("secret.*")}
    logs = [*pool.folder.glob("*/log/*.log"), *here.glob("seen.*")]
    assert secret not in gang.ad().to_old() + "".join(path.read_text() for path in logs)
