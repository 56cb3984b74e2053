"""The short cuts that a flood of brief jobs takes change nothing that a job or its owner sees."""

import os
from pathlib import Path

import pytest
from support.mounts import hung_mount
from support.pools import until
from support.probes import assert_tidy, logged, milestones, still_runs_jobs, submit_script

from kuntur.starter.spares import Spares, refill, stamp_of

FILES = {".job.ad": "ProcId = 1000\n", ".machine.ad": "Cpus = 1\n"}


def test_each_job_of_a_flood_has_a_clean_sandbox_and_its_own_ad(own_pool):
    own_pool.up("NUM_CPUS=2")
    script = """
        cd "$_CONDOR_SCRATCH_DIR"
        shopt -s dotglob
        while read -r name _ value; do [ "$name" = ProcId ] && proc=$value; done < .job.ad
        echo "$1 $proc" * >> "$2"
        (($1 % 7)) || : > litter
        (($1 % 5)) || echo 'ProcId = -1' >> .job.ad
    """
    settings = f"arguments = $(Process) {Path.cwd()}/seen\nlog = log"

    own_pool.api.wait(submit_script(own_pool, script, settings, count=100), timeout=60)

    seen = sorted(Path("seen").read_text().splitlines(), key=lambda line: int(line.split()[0]))
    furniture = seen[0].split(" ", 2)[2]
    assert seen == [f"{proc} {proc} {furniture}" for proc in range(100)]
    assert [milestones(each) for each in logged("log").values()] == [[0, 1, 5]] * 100
    assert_tidy(own_pool)
    assert own_pool.complaints() == []


def test_a_spawn_that_hangs_keeps_no_other_job_waiting(own_pool, tmp_path):
    own_pool.up("NUM_CPUS=2")
    with hung_mount(tmp_path / "hung") as place:
        stuck = own_pool.submit(f'executable = /bin/cat\n+In = "{place}/input"\nqueue')
        until(lambda: own_pool.ad(stuck).get("RemoteHost"), "the job to be accepted")

        assert still_runs_jobs(own_pool)
        assert own_pool.ad(stuck)["JobStatus"] == 1
        own_pool.api.act("remove", stuck)
        assert own_pool.finish(stuck)["JobStatus"] == 3


@pytest.fixture
def sandbox(tmp_path):
    path = tmp_path / "job-1"
    path.mkdir(0o700)
    for name, text in FILES.items():
        (path / name).write_text(text)
    return path


def is_reused(sandbox, job):
    spares, following = Spares(), sandbox.with_name("job-2")
    stamp = stamp_of(str(sandbox))
    job(sandbox)
    files = dict.fromkeys(FILES, "A = 1\n")
    if not (
        spares.keep(str(sandbox), FILES.keys(), stamp)
        and spares.take(str(following), files.keys())
        and refill(str(following), files)
    ):
        return False
    assert {file.name: file.read_text() for file in following.iterdir()} == files
    return True


def replace_by_link(sandbox):
    (sandbox.parent / "precious").write_text("kept")
    (sandbox / ".job.ad").unlink()
    (sandbox / ".job.ad").symlink_to(sandbox.parent / "precious")


def test_a_sandbox_that_its_job_left_alone_serves_the_next(sandbox):
    assert is_reused(sandbox, lambda _: None)


@pytest.mark.parametrize(
    "job",
    [
        lambda sandbox: (sandbox / "result").touch(),
        lambda sandbox: sandbox.chmod(0o755),
        lambda sandbox: (sandbox / ".job.ad").chmod(0o400),
        lambda sandbox: os.link(sandbox / ".job.ad", sandbox.parent / "precious"),
        replace_by_link,
    ],
)
def test_one_that_it_changed_does_not(sandbox, job):
    assert not is_reused(sandbox, job)
    precious = sandbox.parent / "precious"
    assert not precious.exists() or precious.read_text() in ("kept", FILES[".job.ad"])
