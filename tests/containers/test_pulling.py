"""Images from a registry are pulled once, in plain sight, and hold nothing up."""

import pytest
from support.pools import until

JOB = "executable = /bin/true\ntransfer_executable = false\ncontainer_image = docker://"


@pytest.fixture
def slow_registry(registry):
    registry.gate.clear()
    yield registry
    registry.gate.set()


def test_jobs_that_start_together_share_one_pull(either, slow_registry, root):
    name = f"shared-{either.runtime}"
    image = slow_registry.publish(name, root)
    pulls = either.hook.with_name("pulls")
    either.hook.write_text(f'[[ " $* " = *" pull "* ]] && echo >>{pulls}')
    # Less memory than a pull takes.
    cluster = either.submit(f"{JOB}{image}\nrequest_memory = 16MB\nqueue 3")

    def steps():
        return " ".join(" ".join(either.explanation(f"{cluster}.{n}") for n in range(3)).split())

    until(lambda: "pulling the image" in steps() and "waiting for another job" in steps(), "steps")
    assert {ad["JobStatus"] for ad in either.api.query(cluster)} == {1}
    slow_registry.gate.set()

    either.finish(cluster)
    assert [ad["ExitCode"] for ad in either.api.history(cluster)] == [0, 0, 0]
    assert pulls.read_text() == "\n"
    job = either.submit(f"{JOB}{image}\ndocker_pull_policy = always\nqueue")
    assert either.finish(job)["ExitCode"] == 0
    assert pulls.read_text() == "\n\n"


def test_a_removal_does_not_wait_for_the_pull(either, slow_registry, root):
    name = f"endless-{either.runtime}"
    job = either.submit(f"{JOB}{slow_registry.publish(name, root)}\nqueue")
    until(lambda: any(name in path for _, path in list(slow_registry.requests)), "the pull")

    either.api.act("remove", job)

    assert either.finish(job)["JobStatus"] == 3
    either.wait_until_clean()


def test_an_image_that_the_registry_lacks_holds_the_job_at_once(either, registry):
    ad = either.finish(either.submit(f"{JOB}{registry.address}/absent\nqueue"))
    assert (ad["JobStatus"], ad["NumShadowStarts"]) == (5, 1)
    assert f"pull the container image 'docker://{registry.address}/absent'" in ad["HoldReason"]
    assert "manifest unknown" in ad["HoldReason"]


def test_a_registry_that_ails_is_tried_again(apptainer, registry, root):
    job = apptainer.submit(f"{JOB}{registry.address}/ailing\nqueue")
    until(lambda: "Cannot pull" in apptainer.story(job), "the first failure")
    registry.publish("ailing", root)
    assert apptainer.finish(job)["ExitCode"] == 0
