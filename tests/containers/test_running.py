"""A job in a container is given, and gives back, what it would outside one."""

import os
import signal
from pathlib import Path

import pytest
from support.containers import MARKER, ContainerPool, make_root
from support.pools import until

INSIDE = "transfer_executable = false"


def script(text):
    Path("job.sh").write_text(f"#!/bin/sh\n{text}\n")
    Path("job.sh").chmod(0o755)
    return "executable = job.sh\noutput = out\nerror = err"


def submit(pool, *lines, count=1):
    return pool.submit("\n".join([*lines, f"queue {count}"]))


def printed(pool, *lines):
    job = submit(pool, "output = out", *lines)
    assert pool.finish(job).get("ExitCode") == 0, pool.story(job)
    return Path("out").read_text()


def test_only_what_works_is_advertised(either):
    slot = either.api.slots()[0]
    names = ("Container", "DockerURL", "SIF", "SandboxImage", "Singularity", "Docker")
    offered = {name for name in names if slot.get(f"Has{name}")}
    if either.runtime == "podman":
        assert offered == {"Container", "DockerURL", "Docker"}
        assert slot["DockerVersion"].startswith("podman version")
    else:
        assert offered == set(names) - {"Docker"}
        assert slot["SingularityVersion"].startswith("apptainer version")
    assert "ContainerProblem" not in slot


@pytest.mark.parametrize("transfer", ["YES", "IF_NEEDED"])
def test_streams_arguments_and_environment_arrive_exactly(either, image, transfer):
    odd = Path('a, "b":c')
    odd.mkdir()
    (odd / "in").write_bytes(b"\xff\0 no newline")
    text = 'cat /etc/marker; printf "[%s]" "$@" "$ODD" "$LD_PRELOAD"; cat; echo e >&2; echo m >made'
    job = submit(
        either,
        image,
        script(f'{text}; cat "$_CONDOR_JOB_AD" >/tmp/ad || exit 1; exit 255'),
        f"initialdir = {odd}\ninput = in\nshould_transfer_files = {transfer}",
        """arguments = "--rm '' 'a  b' `id` $HOME ""é"" *" """,
        """environment = "ODD='`id` $HOME,x=\\n ""''' LD_PRELOAD=/nowhere.so" """,
    )

    ad = either.finish(job)

    assert (ad["JobStatus"], ad["ExitCode"], ad["NumJobStarts"]) == (4, 255, 1), either.story(job)
    words = """[--rm][][a  b][`id`][$HOME]["é"][*][`id` $HOME,x=\\n "'][/nowhere.so]"""
    assert (odd / "out").read_bytes() == f"{MARKER}\n{words}".encode() + b"\xff\0 no newline"
    assert (odd / "err").read_text() == "e\n"
    assert sorted(os.listdir(odd)) == ["err", "in", "made", "out"]


def test_a_job_with_chirp_has_its_tools_and_is_told_that_they_need_python(either, image):
    text = 'test -s "$_CONDOR_CHIRP_CONFIG" && condor_chirp ulog hello'
    job = submit(either, image, script(text), "want_io_proxy = true")
    assert either.finish(job)["ExitCode"] == 127
    assert "condor_chirp: found no python3" in Path("err").read_text()


def test_a_signal_is_told_from_an_exit_code(either, image):
    lines = script("[ $1 = 0 ] && kill -SEGV $$; exit $((124 + $1))"), "arguments = $(Process)"
    cluster = submit(either, image, *lines, count=2)
    either.finish(cluster)
    killed, exited = (either.ad(f"{cluster}.{proc}") for proc in range(2))
    assert (killed["ExitBySignal"], killed["ExitSignal"]) == (True, signal.SIGSEGV)
    assert (exited["ExitBySignal"], exited["ExitCode"]) == (False, 125)


def test_the_folder_can_be_mounted_elsewhere(either, image):
    text = "echo $PWD $_CONDOR_JOB_IWD $_CONDOR_SCRATCH_DIR $0; ls $_CONDOR_JOB_AD"
    lines = image, script(text), "container_target_dir = /srv"
    assert printed(either, *lines, "should_transfer_files = YES").split() == [
        *("/srv", "/srv", "/srv", "/srv/job.sh", "/srv/.job.ad")
    ]
    assert printed(either, *lines).split() == [
        *("/srv", "/srv", "/condor_scratch", "/srv/job.sh", "/condor_scratch/.job.ad")
    ]


def test_a_program_is_found_in_an_image_that_has_no_shell(either, registry, tmp_path):
    bare = make_root(tmp_path / "bare", applets="cat")
    image = bare if either.runtime == "apptainer" else f"docker://{registry.publish('bare', bare)}"
    lines = f"container_image = {image}", INSIDE, "arguments = /etc/marker"
    assert printed(either, *lines, "executable = cat") == f"{MARKER}\n"

    ad = either.finish(submit(either, *lines, "executable = /bin/dog"))

    assert (ad["HoldReasonCode"], ad["HoldReasonSubCode"], ad["NumJobStarts"]) == (6, 2, 0)
    assert f"'/bin/dog' in the container image '{image}': No such file" in ad["HoldReason"]


def test_an_image_has_an_entry_point(either, registry, root):
    name = registry.publish("entry", root, Entrypoint=["echo", "entry"], Cmd=["default"])
    image = f"container_image = docker://{name}"
    assert printed(either, image) == "entry default\n"
    assert printed(either, image, "arguments = `id` $HOME") == "entry `id` $HOME\n"
    assert "IMAGE_NAME=entry\n" in printed(either, image, "executable = /bin/env")
    if either.runtime == "podman":
        lines = f"docker_image = {name}", INSIDE, "executable = /bin/echo", "arguments = x"
        assert printed(either, *lines) == "entry /bin/echo x\n"
        assert printed(either, *lines, "docker_override_entrypoint = true") == "x\n"


@pytest.mark.parametrize(
    "lines",
    [
        '+SingularityImage = "{sif}"',
        '+SingularityImage = "{root}"\nuniverse = scheduler',
        "container_image = {sif}\nuniverse = local",
        "container_image = {sif}\ntransfer_container = false\nshould_transfer_files = YES",
        '+SingularityImage = "./{sif.name}"\ntransfer_input_files = {sif}\n'
        "should_transfer_files = YES",
        "container_image = {root}/\nshould_transfer_files = YES",
    ],
)
def test_every_way_to_ask_gets_a_container(apptainer, sif, root, lines):
    asked = lines.format(sif=sif, root=root)
    assert printed(apptainer, asked, script("cat /etc/marker")) == f"{MARKER}\n"


def test_the_network_is_the_one_asked_for(podman, plain_image):
    lines = f"docker_image = {plain_image}", script("busybox readlink /proc/self/ns/net")
    ours = os.readlink("/proc/self/ns/net")
    assert printed(podman, *lines, "docker_network_type = host").strip() == ours
    assert printed(podman, *lines, "docker_network_type = none").strip() != ours


def test_a_job_is_suspended_and_gets_its_kill_signal(either, image):
    text = "trap 'echo caught >caught; exit' USR1\nwhile :; do echo >>beats; sleep 0.02; done"
    job = submit(either, image, script(text), "kill_sig = SIGUSR1")
    beats = Path("beats")
    until(beats.exists, "the job to beat")

    either.run("kuntur", "suspend", job)
    until(lambda: either.ad(job)["JobStatus"] == 7, "the suspension")
    printed(either, image, "executable = /bin/true", INSIDE)  # by which time it is surely still
    size = beats.stat().st_size
    printed(either, "executable = /bin/sleep", "arguments = 0.2")
    assert beats.stat().st_size == size
    either.run("kuntur", "continue", job)
    until(lambda: beats.stat().st_size > size, "the job to go on")

    either.api.act("remove", job)
    until(Path("caught").exists, "the signal to be caught")


def test_memory_is_limited_and_use_is_measured(either, image):
    text = "dd if=/dev/zero of=/dev/null bs=$1M count=20; exit 0"
    lines = image, script(text), "request_memory = 128MB"
    modest, greedy = (submit(either, *lines, f"arguments = {size}") for size in (80, 400))

    ad = either.finish(modest)
    assert ad["ExitCode"] == 0
    assert 80 <= ad.evaluate("MemoryUsage") <= 100
    assert either.finish(greedy)["HoldReasonCode"] == 34


def test_a_job_that_creeps_up_to_its_limit_is_held_and_does_not_thrash(apptainer, sif):
    text = "busybox head -c 200000000 /dev/zero | busybox sort >/dev/null"
    job = submit(apptainer, f"container_image = {sif}", script(text), "request_memory = 128MB")

    assert apptainer.finish(job)["HoldReasonCode"] == 34


def test_what_a_job_leaves_running_is_ended(either, image):
    printed(either, image, script("busybox setsid sleep 1000 &\nsleep 0.1"))
    assert either.leftovers() == []


def test_a_job_goes_on_in_a_new_container_after_a_checkpoint(either, image):
    text = "cat /etc/marker; [ -e state ] || { echo >state; exit 85; }"
    lines = script(text), "checkpoint_exit_code = 85", "should_transfer_files = YES"
    assert printed(either, image, *lines) == f"{MARKER}\n" * 2


def test_the_machine_can_impose_an_image_and_mounts_and_pass_on_gpus(tmp_path, folder, sif):
    pool = ContainerPool(tmp_path, "apptainer")
    pool.hook.write_text(f'echo "$*" >{tmp_path}/asked')
    (tmp_path / "data").write_text("shared\n")
    try:
        pool.up(
            "SINGULARITY_JOB=TARGET.RequestGPUs > 0",
            f'SINGULARITY_IMAGE_EXPR="{sif}"',
            f'SINGULARITY_BIND_EXPR="{tmp_path}/data:/data:ro, /not/on/this/machine"',
            "SINGULARITY_EXTRA_ARGUMENTS=--env 'SITE=far away'",
            "MACHINE_RESOURCE_GPUs=GPU-aaaa1111",
        )
        text = "echo >/data; cat /etc/marker /data; echo $SITE $CUDA_VISIBLE_DEVICES"
        output = printed(pool, script(text), "request_gpus = 1")
        assert output == f"{MARKER}\nshared\nfar away GPU-aaaa1111\n"
        assert " --nv " in (tmp_path / "asked").read_text()
        assert printed(pool, script("[ -e /etc/marker ] || echo outside")) == "outside\n"
    finally:
        pool.down()


def test_an_engine_mounts_the_volumes_that_a_job_is_due(podman, plain_image, root):
    podman.up(
        "DOCKER_VOLUMES=all, some",
        "DOCKER_MOUNT_VOLUMES=all",
        f"DOCKER_VOLUME_DIR_all={root}/etc:/all:ro",
        f"DOCKER_VOLUME_DIR_some={root}/etc:/some",
        "DOCKER_VOLUME_DIR_some_MOUNT_IF=TARGET.WantSome",
    )
    lines = f"docker_image = {plain_image}", script("echo /*/marker")
    assert printed(podman, *lines) == "/all/marker /etc/marker\n"
    assert printed(podman, *lines, "+WantSome = true") == "/all/marker /etc/marker /some/marker\n"


def test_a_runtime_is_not_tried_again_at_each_start(apptainer, tmp_path):
    apptainer.hook.write_text(f"echo >{tmp_path}/tried")
    apptainer.kill("worker")
    apptainer.up()
    assert apptainer.api.slots()[0]["HasSIF"] is True
    assert not (tmp_path / "tried").exists()
