"""A job whose container cannot start is never Running, and is told why."""

import errno
import os
import shutil
import signal
from pathlib import Path

import pytest
from support.containers import ContainerPool
from support.pools import KNOBS, PersonalPool, program, until

from kuntur.errors import SubmitError

JOB = "executable = /bin/true\ntransfer_executable = false\nlog = log"
SLEEPER = "executable = /bin/sleep\narguments = 1000\ntransfer_executable = false"


def held_at_once(pool, job):
    ad = pool.finish(job)
    assert (ad["JobStatus"], ad["NumJobStarts"], ad["NumShadowStarts"]) == (5, 0, 1), pool.story(
        job
    )
    assert "Job executing" not in Path("log").read_text()
    return ad


@pytest.mark.parametrize(
    ("spoil", "number"), [(lambda path: path.chmod(0), errno.EACCES), (Path.unlink, errno.ENOENT)]
)
def test_an_unreadable_or_missing_image_holds_the_job(apptainer, sif, spoil, number):
    mine = Path(shutil.copy(sif, "mine.sif")).absolute()
    job = apptainer.submit(f"{JOB}\ncontainer_image = mine.sif\nhold = true\nqueue")
    spoil(mine)
    apptainer.api.act("release", job)

    ad = held_at_once(apptainer, job)

    assert (ad["HoldReasonCode"], ad["HoldReasonSubCode"]) == (45, number)
    assert f"image '{mine}': {os.strerror(number)} (errno {number})" in ad["HoldReason"]


@pytest.mark.parametrize("size", [100, 100_000])
def test_a_corrupt_image_is_named_as_its_owner_knows_it(apptainer, sif, size):
    Path("cut.sif").write_bytes(sif.read_bytes()[:size])
    job = apptainer.submit(f"{JOB}\ncontainer_image = cut.sif\nshould_transfer_files = YES\nqueue")

    reason = held_at_once(apptainer, job)["HoldReason"]

    assert f"from the image '{Path('cut.sif').absolute()}'" in reason
    assert any(words in reason for words in ("not recognized", "superblock", "extract", "corrupt"))
    assert str(apptainer.home.path / "execute") not in reason
    assert "build or copy it again" in " ".join(apptainer.explanation(job).split())


def test_damage_that_shows_only_after_the_start_is_put_down_to_the_image(apptainer, sif):
    data = bytearray(sif.read_bytes())
    data[len(data) // 3 : -len(data) // 4] = bytes(len(data[len(data) // 3 : -len(data) // 4]))
    Path("holed.sif").write_bytes(data)

    ad = apptainer.finish(apptainer.submit(f"{JOB}\ncontainer_image = holed.sif\nqueue"))

    assert (ad["JobStatus"], ad["NumShadowStarts"]) == (5, 1)
    assert str(Path("holed.sif").absolute()) in ad["HoldReason"]


def test_a_held_job_can_be_given_another_image(apptainer, sif):
    Path("junk.sif").write_text("not an image")
    job = apptainer.submit(f"{JOB}\ncontainer_image = junk.sif\nqueue")
    held_at_once(apptainer, job)
    apptainer.run("condor_qedit", job, "ContainerImage", f'"{sif}"')
    apptainer.api.act("release", job)
    assert apptainer.finish(job)["ExitCode"] == 0


def test_the_hold_survives_a_worker_that_is_killed_just_as_the_start_fails(apptainer):
    Path("junk.sif").write_text("not an image")
    worker = apptainer.home.pid("worker")
    apptainer.hook.write_text(f"rm {apptainer.hook}; kill -9 {worker}")
    job = apptainer.submit(f"{JOB}\ncontainer_image = junk.sif\nqueue")
    until(lambda: apptainer.home.pid("worker") != worker, "the worker to die")
    apptainer.up()

    assert "junk.sif" in held_at_once(apptainer, job)["HoldReason"]


def test_a_broken_runtime_is_not_the_fault_of_the_job(either, image):
    either.hook.write_text("echo 'FATAL: out of order' >&2; exit 255")
    job = either.submit(f"{JOB}\n{image}\nqueue")
    until(lambda: "has stopped working: out of order" in Path("log").read_text(), "a failure")
    either.hook.unlink()

    ad = either.finish(job)

    assert (ad["JobStatus"], ad["NumJobStarts"]) == (4, 1)


def test_a_script_whose_interpreter_is_not_in_the_image_says_so(either, image):
    program("job.sh", "true")
    job = either.submit(f"executable = job.sh\nlog = log\n{image}\nqueue")
    assert "the image lacks its interpreter, /bin/bash" in held_at_once(either, job)["HoldReason"]


def test_an_image_name_cannot_be_an_option(podman):
    job = podman.submit(f"{JOB}\ndocker_image = --help\nqueue")
    assert "`--help` is not the name of an image" in podman.finish(job)["HoldReason"]


def test_no_container_outlives_a_killed_keeper(either, image):
    job = either.submit(f"{SLEEPER}\n{image}\nrequirements = NumJobStarts == 0\nqueue")
    either.wait_until_running(job)
    (kept,) = either.home.path.glob("containers/*/kuntur-*")

    os.kill(int(kept.name.split("-")[1]), signal.SIGKILL)

    until(lambda: "kept the job's container died" in either.story(job), "the ticket")
    assert either.finish(either.submit(f"{JOB}\n{image}\nqueue"))["ExitCode"] == 0
    either.wait_until_clean()


def test_the_scheduler_universe_refuses_an_image_rather_than_ignore_it(own_pool):
    with pytest.raises(SubmitError, match="scheduler universe takes no `docker_image`"):
        own_pool.submit(f"{JOB}\nuniverse = scheduler\ndocker_image = debian\nqueue")


@pytest.mark.parametrize("runtime", ["apptainer", "podman"])
@pytest.mark.long
def test_no_container_outlives_a_killed_starter(runtime, tmp_path, folder, plain_image):
    pool = ContainerPool(tmp_path, runtime)
    try:
        pool.up(*KNOBS)
        once = "requirements = NumJobStarts == 0"
        job = pool.submit(f"{SLEEPER}\ncontainer_image = docker://{plain_image}\n{once}\nqueue")
        pool.wait_until_running(job)
        assert pool.leftovers()

        pool.kill("starter")

        until(lambda: "The starter died" in pool.story(job), "the ticket")
        pool.wait_until_clean()
    finally:
        pool.down()


def test_a_runtime_that_does_not_work_is_not_offered_and_no_job_runs_without(tmp_path, folder):
    fake = program(tmp_path / "apptainer", "echo 'FATAL: no namespaces here' >&2; exit 255")
    pool = PersonalPool(tmp_path)
    pool.environ |= {"_CONDOR_SINGULARITY": str(fake), "_CONDOR_DOCKER": ""}
    pool.environ["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    try:
        pool.up(*KNOBS)
        slot = pool.api.slots()[0]
        assert "HasContainer" not in slot
        assert slot["ContainerProblem"] == f"{fake}: no namespaces here"

        touch = "executable = /bin/touch\narguments = ran\n"
        for asked in ('+DockerImage = "x"', '+ContainerImage = "/x.sif"\nuniverse = scheduler'):
            ad = pool.finish(pool.submit(f"{touch}{asked}\nqueue"))
            assert "no namespaces here" in ad["HoldReason"]
        assert not Path("ran").exists()
    finally:
        pool.down()
