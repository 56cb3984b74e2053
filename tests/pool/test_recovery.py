"""`kill -9` of the pool's processes at each stage of a job's life, and orderly restarts."""

import contextlib
import os
import random
import threading
from pathlib import Path

import pytest
from support.mounts import hung_mount
from support.pools import PersonalPool, until
from support.probes import (
    EVICTED,
    EXECUTING,
    HELD,
    RELEASED,
    SUBMITTED,
    TERMINATED,
    TRANSFER,
    Gate,
    assert_tidy,
    enders,
    is_alive,
    logged,
    milestones,
    pid_in,
    sandboxes,
    submit_script,
    tickets,
    wait_until_running,
)

from kuntur.host.home import ROLES

ONE_RUN = [SUBMITTED, EXECUTING, TERMINATED]
TWO_RUNS = [SUBMITTED, EXECUTING, EVICTED, EXECUTING, TERMINATED]
WITH_FILES = f"{TRANSFER}\nlog = log\noutput = out"
IN_A_PARCEL = 200_000  # bytes, and more than a pipe holds


@pytest.fixture(scope="module")
def _battered_pool(tmp_path_factory):
    pool = PersonalPool(tmp_path_factory.mktemp("battered"))
    pool.up("NUM_CPUS=8", "MEMORY=8192")
    yield pool
    pool.down()


@pytest.fixture
def pool(_battered_pool, folder):
    """One pool takes all the blows. The only thing that it may complain of is a dead starter."""
    yield _battered_pool
    _battered_pool.empty_queue()
    assert_tidy(_battered_pool)
    assert [line for line in _battered_pool.complaints() if "starter has died" not in line] == []


def test_idle_and_held_jobs_outlive_the_whole_pool(pool):
    idle = pool.submit("executable = /bin/true\nrequirements = MY.Ready\n+Ready = false\nqueue 2")
    held = pool.submit("executable = /bin/true\nhold = true\nqueue")
    pool.api.edit(held, {"Note": "edited"})

    for role in ROLES:
        pool.kill(role)

    assert [ad["JobStatus"] for ad in pool.api.query()] == [1, 1, 5]
    assert pool.ad(held)["Note"] == "edited"
    pool.api.edit(idle, {"Ready": True})
    pool.api.act("release", held)
    assert pool.api.wait([idle, held], timeout=60).succeeded == 3


@pytest.mark.parametrize("role", ["server", "worker"])
def test_a_running_job_does_not_notice_a_restart(pool, role):
    gate = Gate()
    job = submit_script(pool, f"{gate.script}\necho done", WITH_FILES)
    gate.wait_for()

    pool.kill(role)
    pool.up()
    wait_until_running(pool, job)
    gate.open()

    assert pool.finish(job)["NumJobStarts"] == 1
    assert len(gate.arrivals()) == 1
    assert Path("out").read_text() == "done\n"
    assert milestones(logged("log")[0]) == ONE_RUN


@pytest.mark.parametrize("roles", ["server", "worker", "server worker"])
def test_a_job_that_ends_while_nobody_listens_is_not_run_again(pool, roles):
    gate = Gate()
    job = submit_script(pool, f"{gate.script}\necho result > file\nexit 3", WITH_FILES)
    (pid,) = gate.wait_for()

    for role in roles.split():
        pool.kill(role)
    gate.open()
    until(lambda: not is_alive(pid), "the job to end")

    assert pool.finish(job)["ExitCode"] == 3
    assert gate.arrivals() == [pid]
    assert Path("file").read_text() == "result\n"
    assert enders(pool, job) == ["job"]
    assert milestones(logged("log")[0]) == ONE_RUN


def test_a_job_whose_starter_dies_is_killed_before_it_runs_again(pool):
    gate = Gate()
    job = submit_script(pool, gate.script, WITH_FILES)
    wait_until_running(pool, job)
    gate.wait_for()

    pool.kill("starter")
    first, _ = gate.wait_for(2)  # no command is needed: the worker replaces it

    assert not is_alive(first)
    gate.open()
    assert pool.finish(job)["NumJobStarts"] == 2
    assert enders(pool, job) == ["machine", "job"]
    assert milestones(logged("log")[0]) == TWO_RUNS


def test_a_job_removed_while_the_worker_is_away_is_killed_on_its_return(pool):
    gate = Gate()
    job = submit_script(pool, gate.script)
    (pid,) = gate.wait_for()

    pool.kill("worker")
    pool.api.act("remove", job)

    assert pool.api.wait(job, timeout=60).removed == 1
    assert not is_alive(pid)
    assert enders(pool, job) == ["user"]


@pytest.mark.parametrize("role", ROLES)
def test_a_job_whose_fetch_is_cut_runs_once_on_whole_inputs(pool, role):
    size = 200 * 2**20
    with open("big", "wb") as big:
        big.truncate(size)
    settings = f"{WITH_FILES}\ntransfer_input_files = big"
    job = submit_script(pool, "stat -c %s big", settings)
    until(lambda: any((sandbox / "big").exists() for sandbox in sandboxes(pool)), "the fetch")

    pool.kill(role)

    assert pool.finish(job)["NumJobStarts"] == 1
    assert Path("out").read_text() == f"{size}\n"


@pytest.mark.parametrize("role", ["server", "worker"])
def test_a_job_whose_parcel_of_inputs_is_cut_runs_once_and_logs_one_transfer(pool, folder, role):
    Path("real").write_text("data")
    with hung_mount(folder / "hung") as hung:
        os.symlink(hung / "data", "input")
        job = submit_script(pool, "cat input", f'{WITH_FILES}\n+TransferInput = "input"')
        until(lambda: "waiting for the disk" in str(pool.api.why(job)), "the inputs to hang")
        os.unlink("input")
        os.symlink("real", "input")

        pool.kill(role)

        assert pool.finish(job)["NumJobStarts"] == 1
    assert Path("out").read_text() == "data"
    assert logged("log")[0].count(40) == 4


@contextlib.contextmanager
def upload_stuck_halfway(pool, size=4_000_000):
    """A job whose second output goes to a pipe, which is read only after the block."""
    os.mkfifo("pipe")
    pipe = os.open("pipe", os.O_RDWR)
    Path("first").write_text("old")
    script = f"echo new > first; head -c {size} /dev/zero > pipe; echo last > third"
    job = submit_script(pool, script, WITH_FILES)
    os.read(pipe, 1)

    def drain():
        while b"." not in os.read(pipe, 2**16):
            pass

    reader = threading.Thread(target=drain, daemon=True)
    try:
        yield job
    finally:
        reader.start()
        pool.finish(job)
        os.write(pipe, b".")
        reader.join()
        os.close(pipe)


@pytest.mark.parametrize(
    ("role", "size"),
    [*((role, 4_000_000) for role in ROLES), ("server", IN_A_PARCEL), ("worker", IN_A_PARCEL)],
)
def test_outputs_appear_together_and_whole_though_their_upload_is_cut(pool, role, size):
    with upload_stuck_halfway(pool, size) as job:
        pool.kill(role)
        assert Path("first").read_text() == "old"

    assert (Path("first").read_text(), Path("third").read_text()) == ("new\n", "last\n")
    assert enders(pool, job) == ["job"]
    assert milestones(logged("log")[0]) == ONE_RUN


@pytest.mark.parametrize("size", [4_000_000, IN_A_PARCEL])
def test_removing_a_job_by_force_breaks_off_its_upload(pool, size):
    with upload_stuck_halfway(pool, size) as job:
        pool.api.act("remove", job, force=True)

        assert pool.api.wait(job, timeout=10).settled

    assert Path("first").read_text() == "old"


def test_an_upload_that_a_reboot_cuts_leaves_no_litter(pool):
    with upload_stuck_halfway(pool) as job:
        for role in ROLES:
            pool.kill(role)
        (pool.home.run / "starter.journal").unlink()  # one from an earlier boot is dropped

    assert enders(pool, job) == ["machine", "job"]
    assert_tidy(pool)


def test_hundreds_of_jobs_each_run_once_through_repeated_kills(pool):
    count, runs = 300, Path("runs").absolute()
    settings = f"{TRANSFER}\nlog = log\narguments = $(Process)\noutput = out.$(Process)"
    job = submit_script(
        pool, f"echo $1 >> {runs}; seq $1 5000 > result.$1; echo $1", settings, count
    )

    victims = ["server", "worker"] * 3
    random.Random(1).shuffle(victims)
    for blow, role in enumerate(victims, 1):
        until(lambda: pool.api.wait(job, timeout=0.02).ended >= 40 * blow)  # noqa: B023
        pool.kill(role)

    assert pool.api.wait(job, timeout=120).succeeded == count
    assert sorted(map(int, runs.read_text().split())) == list(range(count))
    events = logged("log")
    for proc in range(count):
        assert Path(f"out.{proc}").read_text() == f"{proc}\n"
        assert Path(f"result.{proc}").read_text().split() == [str(n) for n in range(proc, 5001)]
        assert milestones(events[proc]) == ONE_RUN, pool.story(f"{job}.{proc}")
        assert enders(pool, f"{job}.{proc}").count("job") == 1


def test_a_large_submit_is_queued_once_though_the_server_dies_while_admitting_it(pool):
    count, log = 5000, Path("log")

    def kill_at_first_event():
        until(lambda: log.exists() and log.stat().st_size)
        pool.kill("server")

    killer = threading.Thread(target=kill_at_first_event)
    killer.start()
    job = submit_script(pool, "", "hold = true\nlog = log\n+Item = $(Process)", count)
    killer.join()

    ads = pool.api.query(attributes=["ClusterId", "ProcId", "Item"])
    found = [(ad["ClusterId"], ad["ProcId"], ad["Item"]) for ad in ads]
    assert found == [(job, proc, proc) for proc in range(count)]
    assert logged(log) == {proc: [SUBMITTED] for proc in range(count)}


def test_a_cluster_with_max_materialize_goes_on_where_it_was(pool):
    gate, runs = Gate(), Path("runs").absolute()
    script = f"echo $1 >> {runs}\n[ $1 -lt 5 ] && exit\n{gate.script}"
    job = submit_script(pool, script, "arguments = $(Process)\nmax_materialize = 2", count=12)
    gate.wait_for(2)

    pool.kill("server")

    assert [ad["ProcId"] for ad in pool.api.query(job)] == [5, 6]
    gate.open()
    assert pool.api.wait(job, timeout=60).succeeded == 12
    assert sorted(map(int, runs.read_text().split())) == list(range(12))


def test_down_evicts_running_jobs_and_up_runs_them_again(pool):
    gate = Gate()
    script = f"trap 'exit 0' TERM\n{gate.script}"  # an evicted job that exits 0 has not succeeded
    job = submit_script(pool, script, WITH_FILES)
    (pid,) = gate.wait_for()

    pool.down()

    assert not is_alive(pid)
    assert milestones(logged("log")[0]) == TWO_RUNS[:3]
    gate.open()
    pool.up()
    assert pool.finish(job)["NumJobStarts"] == 2
    evicted, finished = tickets(pool, job)
    assert "shut down" in evicted["cause"]["reason"]
    assert finished["cause"]["who"] == "job"


def test_on_exit_or_evict_brings_a_jobs_files_to_its_next_run(pool):
    gate = Gate()
    settings = f"{WITH_FILES}\nwhen_to_transfer_output = ON_EXIT_OR_EVICT"
    job = submit_script(pool, f"echo run >> progress; echo said\n{gate.script}", settings)
    gate.wait_for()

    pool.down()
    assert not Path("progress").exists()
    gate.open()
    pool.up()

    assert pool.finish(job)["ExitCode"] == 0
    assert Path("progress").read_text() == "run\nrun\n"
    assert Path("out").read_text() == "said\n"


def test_a_checkpoint_survives_a_hold_and_a_restart(pool):
    gate = Gate()
    script = f"""
        step=$(( $(cat state 2>/dev/null) + 1 ))
        echo $step > state
        echo step $step
        [ $step -lt 3 ] && exit 85
        {gate.script}
    """
    settings = f"{WITH_FILES}\ncheckpoint_exit_code = 85\ntransfer_checkpoint_files = state"
    job = submit_script(pool, script, settings)
    gate.wait_for()

    pool.api.act("hold", job)
    assert pool.finish(job)["CheckpointNumber"] == 1
    pool.kill("server")
    gate.open()
    pool.api.act("release", job)

    assert pool.finish(job)["NumJobStarts"] == 2
    assert Path("out").read_text() == "step 1\nstep 2\nstep 3\n"
    assert Path("state").read_text() == "3\n"
    assert enders(pool, job) == ["user", "job"]
    until(lambda: not list(pool.home.path.glob("spool/checkpoints/*")), "the checkpoint to go")


def test_checkpointing_jobs_lose_and_repeat_no_output_through_holds_and_kills(pool):
    count, dice = 60, random.Random(1)
    script = """
        step=$(( $(cat state 2>/dev/null) + 1 ))
        echo $step | tee state
        sleep 0.1
        [ $step -eq 3 ] || exit 85
    """
    settings = f"{TRANSFER}\nlog = log\noutput = out.$(Process)\ncheckpoint_exit_code = 85"
    job = submit_script(pool, script, settings, count)

    for role in ROLES:
        for _ in range(5):
            pool.api.wait(job, timeout=dice.uniform(0, 0.2))
            pool.api.act("hold", job, constraint=f"ProcId % 3 == {dice.randrange(3)}")
            pool.api.act("release", job)
        pool.kill(role)

    assert pool.api.wait(job, timeout=120).succeeded == count
    events = logged("log")
    for proc in range(count):
        assert Path(f"out.{proc}").read_text() == "1\n2\n3\n", pool.story(f"{job}.{proc}")
        assert events[proc].count(HELD) == events[proc].count(RELEASED)
        assert events[proc].index(TERMINATED) == len(events[proc]) - 1


def test_down_ends_the_jobs_of_a_pool_that_was_killed(own_pool):
    submit_script(own_pool, "echo $$ > pid.new; mv pid.new pid; exec sleep 600")
    pid = pid_in("pid")
    for role in ("worker", "server", "starter"):
        own_pool.kill(role)
    assert is_alive(pid)

    own_pool.down()

    until(lambda: not is_alive(pid), "the job to be killed")


def test_looking_at_the_pool_does_not_bring_back_a_worker(own_pool):
    job = own_pool.submit("executable = /bin/true\nrequirements = false\nqueue")
    own_pool.kill("worker")

    for words in (["status"], ["q"], ["why", job]):
        own_pool.run("kuntur", *words)

    assert own_pool.home.pid("worker") is None
